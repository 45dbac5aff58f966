"""Exact nearest neighbours: the one engine for the question of which rows are nearest."""
