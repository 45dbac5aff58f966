"""Runs unchanged programs on our kernels."""
