"""Convolution: direct, Winograd and depthwise."""
