"""The arguments of attention, checked and in the form that native code reads."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._core.checks import FLOAT32, FLOAT64, as_array, as_count, as_floats, as_number
from ..._core.types import ArrayLike, Floats
from ._spans import spans_of

Window: TypeAlias = int | tuple[int | None, int | None] | None

NATIVE, FLOAT16, BFLOAT16 = range(3)  # as `Storage` in csrc/table.h
MOST_KEYS = 2**31 - 256
FLAGS = bool, np.bool_


class Problem(NamedTuple):
    """Every array has four axes. Query i looks at those keys from i + before up to i + after that the mask shows."""

    q: Floats
    k: NDArray[Any]
    v: NDArray[Any]
    k_storage: int
    v_storage: int
    mask: NDArray[Any] | None
    spans: NDArray[np.int32] | None
    before: int
    after: int
    scale: float
    dropout_p: float
    seed: int

    def nanoseconds(self) -> float:
        """Of a forward pass on one thread, roughly."""
        (batch, heads, n_queries, width), (_, kv_heads, n_keys, value_width) = self.q.shape, self.v.shape
        per_key = (0.1 * kv_heads + 0.02 * heads * n_queries) * (width + value_width)
        return float(batch * (min(n_keys, self.after - self.before) * per_key + 1000 * kv_heads))


def as_stored(value: Any, name: str) -> tuple[NDArray[Any], int]:
    """Keeps 16-bit floats as they are, since widening a block at a time halves the traffic."""
    if type(value) is not np.ndarray:
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
            return value.detach().view(torch.uint16).numpy(), BFLOAT16
        value = as_array(value, name)
    if value.itemsize == 2 and value.dtype.name.endswith("float16") and value.dtype.isnative and value.flags.aligned:
        return value.view(np.uint16), FLOAT16 if value.dtype.name == "float16" else BFLOAT16
    return as_floats(value, name), NATIVE


def widened(array: NDArray[Any], storage: int, dtype: np.dtype[Any]) -> Floats:
    if storage != NATIVE:
        array = array.view(np.float16) if storage == FLOAT16 else (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(dtype, copy=False)


def with_four_axes(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim > 4:
        return array.reshape(math.prod(array.shape[:-3]), *array.shape[-3:])
    return array if array.ndim == 4 else array[(None,) * (4 - array.ndim)]


@functools.lru_cache(maxsize=64)
def check_shapes(q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...]) -> None:
    if not (2 <= len(q) == len(k) and q[:-3] == k[:-3] and k[:-1] == v[:-1]):
        need = "must be ([batch, heads,] length, width), with one batch, and k and v alike but for their widths"
    elif q[-1] != k[-1] or not (q[-1] and v[-1]):
        need = "must have a width, and q and k the same one"
    elif len(q) > 2 and q[-3] != k[-3] and (k[-3] == 0 or q[-3] % k[-3]):
        need = "must have heads such that those of k divide those of q"
    elif k[-2] > MOST_KEYS:
        need = f"must have at most {MOST_KEYS} keys"
    else:
        return
    raise ValueError(f"q, k and v {need}, but their shapes are {q}, {k} and {v}")


def as_mask(value: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Boolean or of this type, and of length 1 wherever it repeats, but as long as the keys."""
    mask = as_array(value, "attn_mask")
    if mask.dtype.kind in "iu":
        raise TypeError(f"attn_mask must be boolean, or floats to add to the scores, but its dtype is {mask.dtype}")
    if mask.ndim > len(shape) or any(n not in (1, m) for n, m in zip(mask.shape[::-1], shape[::-1], strict=False)):
        raise ValueError(f"attn_mask must broadcast to the scores, {shape}, but its shape is {mask.shape}")
    if 0 in mask.strides:
        mask = mask[tuple(slice(None) if step else slice(1) for step in mask.strides)]
    if mask.dtype.kind != "b":
        mask = as_floats(mask, "attn_mask")
        if mask.itemsize > dtype.itemsize:  # finite values stay finite
            mask = np.where(np.isfinite(mask), mask.clip(np.finfo(dtype).min, np.finfo(dtype).max), mask)
        mask = mask.astype(dtype, copy=False)
    if len(shape) > 4 and mask.ndim > 3:
        mask = np.broadcast_to(mask, (*shape[:-3], *mask.shape[-3:]))
    mask = with_four_axes(mask)
    return mask if mask.shape[3] == shape[-1] else np.broadcast_to(mask, (*mask.shape[:3], shape[-1]))


def reach_of(is_causal: bool | str, window: Window, n_queries: int, n_keys: int) -> tuple[int, int]:
    """(before, after) of `Problem`."""
    if not (isinstance(is_causal, FLAGS) or (isinstance(is_causal, str) and is_causal in ("top_left", "bottom_right"))):
        raise ValueError(f"is_causal must be False, True, 'top_left' or 'bottom_right', not {is_causal!r}")
    left = right = everything = n_queries + n_keys
    if window is not None:
        is_pair = isinstance(window, tuple | list) and len(window) == 2
        sides: Any = window if is_pair else [as_count(window, "window") - 1] * 2
        left, right = (everything if side is None else min(everything, as_count(side, "window", 0)) for side in sides)
    shift = n_keys - n_queries if is_causal == "bottom_right" else 0
    return shift - left, shift + 1 + (0 if is_causal else right)


def as_problem(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    attn_mask: ArrayLike | None,
    is_causal: bool | str,
    scale: float | None,
    window: Window,
    dropout_p: float,
    seed: int,
    n_jobs: int | None,
) -> tuple[Problem, tuple[int, ...]]:
    """With the shape of the result. The arithmetic is float64 if any of the three arrays is."""
    queries, (keys, k_storage), (values, v_storage) = as_floats(q, "q"), as_stored(k, "k"), as_stored(v, "v")
    check_shapes(queries.shape, keys.shape, values.shape)
    shape, dtype = queries.shape[:-1], FLOAT32
    if 8 in (queries.itemsize, keys.itemsize, values.itemsize):
        dtype, queries = FLOAT64, queries.astype(FLOAT64, copy=False)
        keys, values = widened(keys, k_storage, dtype), widened(values, v_storage, dtype)
        k_storage = v_storage = NATIVE
    mask = None if attn_mask is None else as_mask(attn_mask, (*shape, keys.shape[-2]), dtype)
    if len(shape) != 3:
        queries, keys, values = map(with_four_axes, (queries, keys, values))
    problem = Problem(
        queries,
        keys,
        values,
        k_storage,
        v_storage,
        mask,
        spans_of(mask, n_jobs) if mask is not None and mask.size else None,
        *reach_of(is_causal, window, shape[-1], keys.shape[-2]),
        queries.shape[-1] ** -0.5 if scale is None else as_number(scale, "scale"),
        dropout_p,
        seed,
    )
    return problem, (*shape, values.shape[-1])
