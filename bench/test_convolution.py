"""Races for convolution, with "same" padding and a bias. Engines may prepare their weights; torch cannot."""

import importlib
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import mlkernels
from mlkernels._core._outputs import aligned_empty

from . import engines
from .race import Race


class Layer(NamedTuple):
    taps: int
    n_in: int
    n_out: int
    size: int
    batch: int = 1
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    dtype: type = np.float32

    def __str__(self):
        notes = [f" {name} {getattr(self, name)}" for name in ("stride", "dilation") if getattr(self, name) > 1]
        kind = "depthwise " if self.groups == self.n_in > 1 else f"{self.groups} groups " * (self.groups > 1)
        layer = f"{kind}{self.taps}x{self.taps}{''.join(notes)}, {self.n_in}→{self.n_out}"
        return f"{layer}, {self.size} px, batch {self.batch}" + ", f64" * (self.dtype is np.float64)

    @property
    def options(self):
        padding = self.taps // 2 * self.dilation
        return {"stride": self.stride, "padding": padding, "dilation": self.dilation, "groups": self.groups}

    def data(self):
        shapes = (self.batch, self.n_in, self.size, self.size), (self.n_out, self.n_in // self.groups, *[self.taps] * 2)
        rng = np.random.default_rng(0)
        return self, *(rng.standard_normal(shape, self.dtype) for shape in (*shapes, self.n_out))


def arranged(x, layout):
    """On a cache line, as the peers' own arrays are."""
    order = (0, 2, 3, 1) if layout == "NHWC" else (0, 1, 2, 3)
    out = aligned_empty(x.transpose(order).shape, x.dtype).transpose(np.argsort(order))
    out[...] = x
    return out


def prepared(layout, layer, x, weight, bias):
    return partial(mlkernels.Conv2d(weight, bias, **layer.options), arranged(x, layout))


def function(layout, layer, x, weight, bias):
    return partial(mlkernels.conv2d, arranged(x, layout), weight, bias, **layer.options)


def through_torch(module, layout, trains, layer, x, weight, bias):
    import torch

    convolve = partial(importlib.import_module(module).conv2d, **layer.options)
    tensors = [
        torch.from_numpy(array).requires_grad_(trains)
        for array in (arranged(x, layout), arranged(weight, layout), bias)
    ]
    if not trains:
        return partial(convolve, *tensors)
    y = convolve(*tensors).detach()
    slopes = torch.empty_like(y).copy_(torch.randn(y.shape, generator=torch.Generator().manual_seed(0)))
    return lambda: torch.autograd.grad(convolve(*tensors), tensors, slopes)


def on_engine(engine, layout, layer, x, weight, bias):
    options = {"strides": [layer.stride] * 2, "pads": [layer.options["padding"]] * 4, "group": layer.groups}
    nodes = [("Conv", ["x", "w", "b"], ["y"], {**options, "dilations": [layer.dilation] * 2})]
    inputs = {"x": x}
    if layout == "NHWC":
        nodes.insert(0, ("Transpose", ["pixels"], ["x"], {"perm": [0, 3, 1, 2]}))
        nodes.append(("Transpose", ["y"], ["out"], {"perm": [0, 2, 3, 1]}))
        inputs = {"pixels": x.transpose(0, 2, 3, 1).copy()}
    call = engine(engines.model_of(nodes, inputs, {"w": weight, "b": bias}, 17), inputs)
    return call if layout == "NCHW" else lambda: call().transpose(0, 3, 1, 2)


def on_ncnn(layer, x, weight, bias):
    """It takes one image at a time, and keeps both sides in its own packed layout."""
    import ncnn

    net = ncnn.Net()
    for name in "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute":
        setattr(net.opt, f"use_{name}", False)
    net.opt.num_threads = engines.THREADS
    settings = f"0={layer.n_out} 1={layer.taps} 2={layer.dilation} 3={layer.stride} 4={layer.options['padding']} 5=1"
    kind = "ConvolutionDepthWise" if layer.groups > 1 else "Convolution"
    with tempfile.TemporaryDirectory() as folder:
        text = "7767517\n3 3\nInput plain 0 1 plain\nReLU pack 1 1 plain x 0=1.0\n"  # an identity that packs
        text += f"{kind} y 1 1 x y {settings} 6={weight.size} 7={layer.groups}\n"
        Path(folder, "param").write_text(text)
        Path(folder, "bin").write_bytes(bytes(4) + weight.tobytes() + bias.tobytes())
        net.load_param(f"{folder}/param"), net.load_model(f"{folder}/bin")

    def run(source, image, result, keeps_layout):
        extractor = net.create_extractor()
        extractor.input(source, image)
        return extractor.extract(result, keeps_layout)[1]

    images = [run("plain", ncnn.Mat(image).clone(), "x", 1).clone() for image in x]

    def call():
        results = [run("x", image, "y", 1) for image in images]
        return lambda: [np.array(run("y", result, "y", 0)) for result in results]

    return call


def in_torch(layout, trains=False):
    return {f"torch {layout}": partial(through_torch, "torch.nn.functional", layout, trains)}


ALL_PEERS = {
    **in_torch("NCHW"),
    **in_torch("NHWC"),
    "ONNX Runtime": partial(on_engine, engines.onnxruntime, "NCHW"),
    "OpenVINO": partial(on_engine, engines.openvino, "NCHW"),
    "OpenVINO NHWC": partial(on_engine, engines.openvino, "NHWC"),
    "ncnn": on_ncnn,
}


def race(group, layer, ours, peers, trains=False, most_rounds=15):
    def work(_, x, weight, bias):
        """That of direct convolution, so Winograd's share may pass 100%."""
        pixels = layer.batch * (-(-layer.size // layer.stride)) ** 2
        return {x.dtype.name: (6 if trains else 2) * pixels * weight.size}

    name = f"{'forward and backward, ' * trains}{layer}"
    return Race(group, name, layer.data, ours, peers, engines.are_close, work, engines.as_arrays, most_rounds)


def ours_in_torch(layout, trains=False):
    return partial(through_torch, "mlkernels.torch", layout, trains)


FORWARD = [
    Layer(3, 64, 64, 56, 8),
    Layer(3, 128, 128, 28, 8),
    Layer(3, 256, 256, 14, 8),
    Layer(3, 256, 256, 56, 1),
    Layer(7, 3, 64, 224, 8, stride=2),
    Layer(1, 256, 64, 56, 8),
    Layer(3, 144, 144, 56, 8, groups=144),
    Layer(3, 1, 32, 28, 64),
]
TRAINED = [Layer(3, 64, 64, 32, 32), Layer(7, 96, 96, 56, 8, groups=96)]
UNUSUAL = [
    Layer(5, 48, 96, 27, 8),
    Layer(5, 6, 16, 14, 64),
    Layer(3, 256, 256, 33, 2, dilation=2),
    Layer(3, 512, 128, 33, 1, dilation=12),
    Layer(3, 37, 53, 45, 3),
    Layer(3, 64, 3, 128, 2),
    Layer(3, 128, 128, 28, 8, groups=32),
    Layer(5, 240, 240, 28, 8, stride=2, groups=240),
    Layer(3, 8, 8, 8, 1),
]


def resnet50():
    yield Layer(7, 3, 64, 224, stride=2)
    n_in, size = 64, 56
    for width in 64, 128, 256, 512:
        stride = 1 if width == 64 else 2
        yield Layer(1, n_in, width, size)
        yield Layer(3, width, width, size, stride=stride)
        yield Layer(1, n_in, 4 * width, size, stride=stride)
        n_in, size = 4 * width, size // stride
        yield from (Layer(1, width, n_in, size), Layer(1, n_in, width, size), Layer(3, width, width, size))


def mobilenet_v2():
    yield from (Layer(3, 3, 32, 224, stride=2), Layer(3, 32, 32, 112, groups=32), Layer(1, 32, 16, 112))
    n_in, size = 16, 112
    for n_out, repeats, first_stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for stride in (first_stride, 1)[:repeats]:
            yield Layer(1, n_in, 6 * n_in, size)
            yield Layer(3, 6 * n_in, 6 * n_in, size, stride=stride, groups=6 * n_in)
            yield Layer(1, 6 * n_in, n_out, size := size // stride)
            n_in = n_out
    yield Layer(1, 320, 1280, 7)


def through_each_interface(name, layers):
    interfaces = {
        "Conv2d NHWC": (partial(prepared, "NHWC"), ALL_PEERS),
        "conv2d NCHW": (partial(function, "NCHW"), in_torch("NCHW")),
        "torch function NHWC": (ours_in_torch("NHWC"), in_torch("NHWC")),
    }
    return [
        race(f"{name}, {interface}", layer, *sides, most_rounds=5)
        for interface, sides in interfaces.items()
        for layer in layers
    ]


MAIN, DEFAULT = "convolution, best layouts", "convolution, torch's default layout"
RACES = [
    *(race(MAIN, layer, partial(prepared, "NHWC"), ALL_PEERS) for layer in FORWARD),
    *(
        race(MAIN, layer, ours_in_torch("NHWC", True), in_torch("NCHW", True) | in_torch("NHWC", True), True)
        for layer in TRAINED
    ),
    *(race(DEFAULT, layer, ours_in_torch("NCHW"), in_torch("NCHW")) for layer in FORWARD),
    *(race(DEFAULT, layer, ours_in_torch("NCHW", True), in_torch("NCHW", True), True) for layer in TRAINED),
    race("convolution, float64", Layer(3, 64, 64, 56, 2, dtype=np.float64), ours_in_torch("NCHW"), in_torch("NCHW")),
    *through_each_interface("unusual layers", UNUSUAL),
    *(
        each
        for name, layers in {"ResNet-50": resnet50, "MobileNetV2": mobilenet_v2}.items()
        for batch in (1, 16)
        for each in through_each_interface(
            f"{name} batch {batch}", [layer._replace(batch=batch) for layer in dict.fromkeys(layers())]
        )
    ),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
