"""Attention and its gradients with whole matrices, in float64. Hidden pairs are left out of every sum."""

import numpy as np


def product(weights, rows):
    """weights @ rows, in which a zero weight hides even NaN."""
    if np.isfinite(rows).all():
        return weights @ rows
    return np.where(weights[..., None] == 0, 0, weights[..., None] * rows[..., None, :, :]).sum(axis=-2)


def visible(n_queries, n_keys, is_causal=False, window=None):
    ahead = np.arange(n_keys) - np.arange(n_queries)[:, None] - (n_keys - n_queries) * (is_causal == "bottom_right")
    left, right = window if isinstance(window, tuple) else (None, None) if window is None else (window - 1,) * 2
    return (ahead <= (0 if is_causal else np.inf if right is None else right)) & (
        -ahead <= (np.inf if left is None else left)
    )


def attention(q, k, v, attn_mask=None, scale=None, kept=1, grad=None, **reach):
    """The output, and if `grad` is given the three gradients too. `kept` multiplies the weights."""
    group, scale = q.shape[1] // k.shape[1], q.shape[-1] ** -0.5 if scale is None else scale
    q, k, v = q.astype(np.float64), k.astype(np.float64).repeat(group, 1), v.astype(np.float64).repeat(group, 1)
    bias = 0.0 if attn_mask is None else np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else attn_mask
    shown = visible(q.shape[2], k.shape[2], **reach) & (bias != -np.inf)
    with np.errstate(all="ignore"):
        scores = np.where(shown, scale * q @ k.swapaxes(2, 3) + bias, -np.inf)
        weights = np.exp(scores - scores.max(axis=3, keepdims=True))
        weights = np.where(shown, weights / weights.sum(axis=3, keepdims=True), 0)
        out = product(weights * kept, v)
        if grad is None:
            return out
        slopes = grad @ v.swapaxes(2, 3) * kept - (grad * out).sum(axis=3, keepdims=True)
        slopes = np.where(shown, scale * weights * slopes, 0)
        dk, dv = product(slopes.swapaxes(2, 3), q), product((weights * kept).swapaxes(2, 3), grad)
        return out, product(slopes, k), *(x.reshape(len(x), -1, group, *x.shape[2:]).sum(axis=2) for x in (dk, dv))
