import pytest
import torch
from torch.nn import functional

import mlkernels.torch

CASES = [
    ("conv2d", (2, 4, 7, 6), (6, 2, 3, 2), {"stride": (2, 1), "padding": (1, 2), "groups": 2}),
    ("conv2d", (3, 6, 6), (2, 3, 2, 3), {"padding": "same", "dilation": (1, 2)}),
    ("conv2d", (1, 3, 5, 5), (3, 1, 3, 3), {"padding": 1, "groups": 3}),
    ("conv1d", (2, 3, 11), (4, 3, 3), {"stride": 2, "padding": 2, "dilation": 2}),
    ("conv_transpose2d", (2, 4, 3, 4), (4, 3, 3, 2), {"stride": 2, "padding": 1, "output_padding": 1, "groups": 2}),
    ("conv_transpose2d", (1, 2, 3, 3), (2, 2, 2, 2), {"dilation": 3, "output_padding": 2}),
]
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def tensors(name, shape, weight, options, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    channels = weight[1] * options.get("groups", 1) if "transpose" in name else weight[0]
    return [
        torch.randn(size, dtype=dtype, generator=generator, requires_grad=True) for size in (shape, weight, channels)
    ]


@pytest.mark.parametrize(("name", "shape", "weight", "options"), CASES)
def test_values_and_two_derivatives(name, shape, weight, options, monkeypatch):
    inputs = tensors(name, shape, weight, options)
    expected = getattr(functional, name)(*inputs, **options)
    monkeypatch.delattr(functional, name)  # so the call cannot have gone to torch

    def ours(*inputs):
        return getattr(mlkernels.torch, name)(*inputs, **options)

    torch.testing.assert_close(ours(*inputs), expected, check_stride=True)
    assert torch.autograd.gradcheck(ours, inputs)
    assert torch.autograd.gradgradcheck(ours, inputs, fast_mode=True)


@pytest.mark.parametrize("last", [(), (0,), (1,), (0, 1)])
def test_layouts_and_a_sum_follow_torch(last):
    results = []
    for convolve in mlkernels.torch.conv2d, functional.conv2d:
        inputs = tensors("conv2d", (4, 32, 16, 16), (32, 32, 3, 3), {}, torch.float32)[:2]
        arranged = [x.contiguous(memory_format=torch.channels_last) if i in last else x for i, x in enumerate(inputs)]
        y = convolve(*arranged, padding=1).relu_()
        results.append((y, *torch.autograd.grad(convolve(y, arranged[1]).sum(), inputs)))
    assert results[0][0].stride() == results[1][0].stride()
    for ours, stock in zip(*results, strict=True):
        assert (ours - stock).abs().max() < 1e-4 * stock.abs().max()


def test_what_we_do_not_cover_goes_to_torch():
    x, weight, _ = tensors("conv2d", (2, 3, 5, 5), (4, 3, 3, 3), {}, torch.float32)
    ours, expected = mlkernels.torch.conv2d, functional.conv2d(x, weight)
    assert ours(x.bfloat16(), weight.bfloat16()).dtype == torch.bfloat16
    assert ours(x.to("meta"), weight.to("meta")).is_meta
    assert ours(x[:0], weight).shape == (0, 4, 3, 3)
    with torch.autocast("cpu"):
        assert ours(x, weight).dtype == torch.bfloat16
    torch.testing.assert_close(torch.vmap(ours, (0, None))(x, weight), expected)
    torch.testing.assert_close(torch.compile(ours, backend="eager", fullgraph=True)(x, weight), expected)


@pytest.mark.parametrize(
    "options", [{"groups": 2}, {"stride": 0}, {"stride": 2, "padding": "same"}, {"bias": torch.ones(3)}]
)
def test_errors_are_torchs(options):
    with pytest.raises(RuntimeError):
        mlkernels.torch.conv2d(torch.ones(1, 3, 5, 5), torch.ones(4, 3, 3, 3), **options)
