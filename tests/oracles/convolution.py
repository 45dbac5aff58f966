"""Convolution and its gradients, one tap at a time, in float64."""

import numpy as np


def windows(padded, weight, out_size, stride, dilation):
    for i, j in np.ndindex(*weight.shape[2:]):
        rows, cols = (slice(tap * d, None, s) for tap, s, d in zip((i, j), stride, dilation, strict=True))
        yield (..., i, j), padded[..., rows, cols][..., : out_size[0], : out_size[1]]


def split(images, groups):
    return images.reshape(len(images), groups, -1, *images.shape[2:])


def pad(x, padding):
    return np.pad(x.astype(np.float64), ((0, 0), (0, 0), *padding))


def conv2d(x, weight, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1):
    padded, filters = pad(x, padding), weight.astype(np.float64).reshape(groups, -1, *weight.shape[1:])
    size = [(padded.shape[2 + a] - (weight.shape[2 + a] - 1) * dilation[a] - 1) // stride[a] + 1 for a in (0, 1)]
    taps = windows(split(padded, groups), weight, size, stride, dilation)
    y = sum(np.einsum("ngchw,gkc->ngkhw", window, filters[tap], optimize=True) for tap, window in taps)
    return y.reshape(len(x), -1, *size)


def conv2d_backward(dy, x, weight, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1):
    padded, filters = split(pad(x, padding), groups), weight.astype(np.float64).reshape(groups, -1, *weight.shape[1:])
    slopes, dx, dw = split(dy.astype(np.float64), groups), np.zeros_like(padded), np.zeros_like(filters)
    for tap, window in windows(padded, weight, dy.shape[2:], stride, dilation):
        dw[tap] = np.einsum("ngchw,ngkhw->gkc", window, slopes, optimize=True)
    for tap, window in windows(dx, weight, dy.shape[2:], stride, dilation):
        window += np.einsum("ngkhw,gkc->ngchw", slopes, filters[tap], optimize=True)
    dx = dx[..., padding[0][0] :, padding[1][0] :][..., : x.shape[2], : x.shape[3]]
    return dx.reshape(x.shape), dw.reshape(weight.shape), dy.sum(axis=(0, 2, 3), dtype=np.float64)
