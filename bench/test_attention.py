"""Races for attention. Each engine runs every form of it that it has, and the fastest counts."""

import importlib
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import mlkernels
from mlkernels._core._outputs import aligned_empty

from . import engines
from .race import Race


class Case(NamedTuple):
    batch: int
    heads: int
    length: int
    width: int
    is_causal: bool = False
    kv_heads: int = 0
    decodes: bool = False
    trains: bool = False
    is_padded: bool = False
    is_projected: bool = False
    dropout_p: float = 0
    dtype: str = "float32"

    def __str__(self):
        notes = {"trains": "forward and backward", "is_causal": "causal", "decodes": "one query", "is_padded": "padded"}
        notes |= {"is_projected": "transposed", "dropout_p": "dropout"}
        heads = f"{self.heads} on {self.kv_heads}" if self.kv_heads else self.heads
        parts = [note for field, note in notes.items() if getattr(self, field)] + [self.dtype] * (
            self.dtype != "float32"
        )
        return ", ".join([*parts, f"{self.batch}, {heads}, {self.length}x{self.width}"])

    def data(self):
        rng, kv = np.random.default_rng(0), (self.kv_heads or self.heads, self.length)
        shapes = [
            (self.batch, *shape, self.width) for shape in ((self.heads, 1 if self.decodes else self.length), kv, kv)
        ]
        order = (0, 2, 1, 3) if self.is_projected else (0, 1, 2, 3)
        dtype = np.dtype(self.dtype.replace("bfloat16", "float32"))
        arrays = [aligned_empty(tuple(shape[axis] for axis in order), dtype).transpose(order) for shape in shapes]
        for array in arrays:
            array[...] = rng.standard_normal(array.shape, np.float32)
        lengths = rng.integers(self.length // 8, self.length + 1, (self.batch, 1, 1, 1))
        return self, *arrays, np.arange(self.length) < lengths if self.is_padded else None

    def work(self, _, q, k, v, mask):
        pairs = q.size * k.shape[2] * (0.5 if self.is_causal else 1 if mask is None else mask.mean())
        if self.decodes:
            return {"memory": (k.nbytes + v.nbytes) // (2 if self.dtype == "bfloat16" else 1)}
        return {"float64" if self.dtype == "float64" else "float32": (14 if self.trains else 4) * pairs}


def function(case, q, k, v, mask):
    options = {"attn_mask": mask, "is_causal": case.is_causal, "dropout_p": case.dropout_p}
    return partial(mlkernels.attention, q, k, v, **options)


def through_torch(module, case, q, k, v, mask):
    import torch

    inputs = [torch.from_numpy(x).to(getattr(torch, case.dtype)).requires_grad_(case.trains) for x in (q, k, v)]
    mask = None if mask is None else torch.from_numpy(mask)
    attend = importlib.import_module(module).scaled_dot_product_attention
    call = partial(attend, *inputs, mask, case.dropout_p, case.is_causal, enable_gqa=bool(case.kv_heads))
    slopes = inputs[0].detach().sign()
    return (lambda: torch.autograd.grad(call(), inputs, slopes)) if case.trains else call


def named(q, k, v, mask):
    arrays = {"q": q, "k": k, "v": v} | ({} if mask is None else {"mask": mask.repeat(q.shape[2], 2)})
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def onnx_attention(case, *arrays):
    inputs = named(*arrays)
    node = "Attention", list(inputs), ["y"], {"is_causal": int(case.is_causal)}
    return engines.onnxruntime(engines.model_of([node], inputs), inputs)


def onnx_multi_head(case, q, k, v, mask):
    """ONNX Runtime's own operator. It takes heads inside positions, and a group's heads as more queries."""
    if case.kv_heads and not case.decodes:
        k, v = (x.repeat(case.heads // case.kv_heads, 1) for x in (k, v))
    rows = q.reshape(len(q), k.shape[1], -1, case.width)
    inputs = {"q": rows, "k": k, "v": v}
    inputs = {
        name: x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1).copy() if name == "q" or not case.decodes else x
        for name, x in inputs.items()
    }
    sources = list(inputs) + ([] if mask is None else ["", "mask"])
    inputs |= {} if mask is None else {"mask": mask[:, 0, 0].astype(np.int32)}
    options = {"domain": "com.microsoft", "num_heads": k.shape[1], "unidirectional": int(case.is_causal)}
    call = engines.onnxruntime(engines.model_of([("MultiHeadAttention", sources, ["y"], options)], inputs), inputs)
    return lambda: partial(
        lambda y: y.reshape(len(q), -1, k.shape[1], case.width).swapaxes(1, 2).reshape(q.shape), call()
    )


def on_openvino(case, q, k, v, mask):
    import openvino
    from openvino import opset13

    rows = q.reshape(len(q), case.kv_heads, -1, case.width) if case.decodes and case.kv_heads else q
    inputs = named(rows, *(x.repeat(rows.shape[1] // x.shape[1], 1) for x in (k, v)), mask)
    parameters = [opset13.parameter(x.shape, x.dtype.type) for x in inputs.values()]
    node = opset13.scaled_dot_product_attention(*parameters, causal=case.is_causal)
    call = engines.openvino(openvino.Model([node], parameters), inputs)
    return lambda: call().reshape(q.shape)


TORCH, OURS_IN_TORCH = (partial(through_torch, module) for module in ("torch.nn.functional", "mlkernels.torch"))
ENGINES = {"ONNX Runtime": onnx_attention, "ONNX Runtime MHA": onnx_multi_head, "OpenVINO": on_openvino}


def alike(ours, theirs):
    """Under dropout or in half precision, only the sizes of the answers can agree."""
    return all(abs(a.std() / b.std() - 1) < 0.02 for a, b in zip(ours, theirs, strict=True))


def race(group, case, ours=function):
    is_rough = case.dropout_p or "16" in case.dtype
    only_torch = ours is OURS_IN_TORCH or is_rough or case.is_projected or case.dtype != "float32"
    peers = {"torch": TORCH} | ({} if only_torch else ENGINES)
    return Race(
        group, str(case), case.data, ours, peers, alike if is_rough else engines.are_close, case.work, engines.as_arrays
    )


MAIN = [
    Case(8, 12, 128, 64),
    Case(4, 12, 512, 64),
    Case(64, 4, 49, 32),
    Case(1, 12, 1024, 64, is_causal=True),
    Case(1, 16, 2048, 128, is_causal=True, kv_heads=4),
    Case(1, 32, 4096, 128, kv_heads=8, decodes=True),
]
MORE = [
    Case(16, 12, 256, 64, is_padded=True),
    Case(2, 8, 1024, 40),
    Case(2, 8, 512, 80),
    Case(1, 4, 512, 256),
    Case(1, 8, 7, 64),
    Case(64, 8, 7, 64),
    Case(8, 12, 197, 64),
    Case(8, 12, 197, 64, is_projected=True),
    Case(1, 2, 8192, 64),
    Case(2, 8, 256, 64, dtype="float64"),
    Case(1, 12, 500, 64, decodes=True),
    Case(4, 32, 8192, 128, kv_heads=8, decodes=True),
    Case(4, 32, 8192, 128, kv_heads=8, decodes=True, dtype="float16"),
    Case(8, 6, 256, 64, is_causal=True, dropout_p=0.1),
]
TRAINED = Case(8, 6, 256, 64, is_causal=True, trains=True)
ONLY_TORCH = [TRAINED._replace(dropout_p=0.1, is_projected=True), MAIN[-1]._replace(dtype="bfloat16")]
RACES = [
    *(race("attention", case) for case in MAIN),
    race("attention", TRAINED, OURS_IN_TORCH),
    *(race("attention, other uses", case) for case in MORE),
    *(race("attention, through torch", case, OURS_IN_TORCH) for case in (*MAIN, *MORE, *ONLY_TORCH)),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
