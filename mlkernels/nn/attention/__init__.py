"""Attention, tiled with an online softmax."""
