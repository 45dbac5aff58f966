import pytest
import torch
from torch.nn import functional

from mlkernels.torch import scaled_dot_product_attention

MASK = torch.arange(35).reshape(5, 7) % 4 > 0
OPTIONS = [{}, {"is_causal": True, "scale": 0.3}, {"attn_mask": MASK}, {"attn_mask": MASK.double().log() + 1}]


def tensors(dtype=torch.float64):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in ((2, 4, 5, 3), (2, 2, 7, 3), (2, 2, 7, 2))]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("dropout_p", [0, 0.4])
def test_values_and_two_derivatives(options, dropout_p):
    def ours(*inputs):
        torch.manual_seed(1)
        return scaled_dot_product_attention(*inputs, dropout_p=dropout_p, enable_gqa=True, **options)

    inputs = tensors()
    assert type(ours(*inputs).grad_fn).__name__ == "AttentionBackward"
    if not dropout_p:
        torch.testing.assert_close(
            ours(*inputs), functional.scaled_dot_product_attention(*inputs, enable_gqa=True, **options)
        )
    assert torch.autograd.gradcheck(ours, inputs)
    assert torch.autograd.gradgradcheck(ours, inputs, fast_mode=True)
    first, second = (torch.autograd.grad(ours(*inputs).sum(), inputs, create_graph=graph) for graph in (False, True))
    torch.testing.assert_close(first, second)


def test_dropout_follows_torchs_generator():
    x = tensors()[0].detach()
    results = [(torch.manual_seed(seed), scaled_dot_product_attention(x, x, x, dropout_p=0.5))[1] for seed in (0, 0, 1)]
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    inputs, results = tensors(dtype), []
    wide = [x.detach().float().requires_grad_() for x in inputs]
    for attend, arguments in (scaled_dot_product_attention, inputs), (functional.scaled_dot_product_attention, wide):
        out = attend(*arguments, enable_gqa=True)
        results.append([out, *torch.autograd.grad(out.sum(), arguments)])
    torch.testing.assert_close(results[0], [x.to(dtype) for x in results[1]])


def test_a_transposed_projection_comes_back_ready_to_view():
    x = torch.randn(2, 9, 4, 8).transpose(1, 2)
    assert scaled_dot_product_attention(x, x, x).transpose(1, 2).is_contiguous()


def test_what_we_do_not_cover_goes_to_torch():
    (q, k, v), bias = tensors(), torch.zeros(5, 7, dtype=torch.float64, requires_grad=True)
    scaled_dot_product_attention(q[:, :2], k, v, bias).square().sum().backward()
    assert bias.grad.any()
    assert scaled_dot_product_attention(q[:, :2], k[:1], v[:1]).shape == (2, 2, 5, 2)
    with pytest.raises(RuntimeError):
        scaled_dot_product_attention(q, k, v)
