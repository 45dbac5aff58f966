"""Each layer against torch in float64, on seeded random shapes, and its gradient against finite differences."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from mlkernels import nn

from ..helpers import assert_same, assert_same_on_any_threads


def images(rng, dtype, channels_last):
    batch, channels, rows, cols = rng.integers([2, 1, 6, 6], [5, 37, 12, 45])
    x = rng.standard_normal((batch, rows, cols, channels)).astype(dtype).transpose(0, 3, 1, 2)
    return x if channels_last else x.copy()


def normal(rng, dtype, *shapes):
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def activation(name, **options):
    def case(rng, dtype, channels_last):
        x = images(rng, dtype, channels_last)
        x *= 10.0 ** rng.uniform(-2, 1.3, x.shape)
        ours = getattr(nn, name), getattr(nn, f"{name}_backward")
        return (
            [x],
            lambda x: ours[0](x, **options),
            lambda dy, x: [ours[1](dy, x, **options)],
            lambda x: getattr(functional, name)(x, **options),
        )

    return case


def dense(rng, dtype, _):
    rows, n_in, n_out = rng.choice([1, 3, 70, 130]), rng.choice([1, 17, 600]), rng.choice([1, 10, 70])
    name = str(rng.choice(["identity", "tanh", "gelu", "sigmoid"]))
    x, weight, bias = normal(rng, dtype, (2, rows, n_in), (n_out, n_in), n_out)
    return (
        [x, weight / dtype(n_in**0.5), bias],
        lambda *arrays: nn.linear(*arrays, activation=name),
        lambda *arrays: nn.linear_backward(*arrays, activation=name),
        lambda *tensors: getattr(functional, name, torch.clone)(functional.linear(*tensors)),
    )


def pooling(kind):
    def case(rng, dtype, channels_last):
        taps = rng.integers(1, 4, 2)
        window = [taps.tolist(), rng.integers(1, 4, 2).tolist(), rng.integers(taps // 2 + 1).tolist()]
        window += [rng.integers(1, 3, 2).tolist()] * (kind == "max")
        options = {"count_include_pad": bool(rng.integers(2))} if kind == "avg" else {}
        return (
            [images(rng, dtype, channels_last)],
            lambda x: getattr(nn, f"{kind}_pool2d")(x, *window, **options),
            lambda dy, x: [getattr(nn, f"{kind}_pool2d_backward")(dy, x, *window, **options)],
            lambda x: getattr(functional, f"{kind}_pool2d")(x, *window, **options),
        )

    return case


def batch_norm(training):
    def case(rng, dtype, channels_last):
        x = images(rng, dtype, channels_last)
        x = (
            x[:, :, 0, 0].repeat(3, axis=0) + x[0, 0, 0, 0] * np.arange(3 * len(x), dtype=dtype)[:, None]
            if rng.random() < 0.3
            else x
        )
        running = [None, None] if training else rng.uniform(0.5, 2, (2, x.shape[1]))
        return (
            [x, *normal(rng, dtype, x.shape[1], x.shape[1])],
            lambda x, *affine: nn.batch_norm(x, *running, *affine, training=training),
            lambda dy, x, weight, _: nn.batch_norm_backward(dy, x, *running, weight, training=training),
            lambda x, *affine: functional.batch_norm(
                x, *(running if training else torch.tensor(running)), *affine, training
            ),
        )

    return case


def layer_norm(rng, dtype, channels_last):
    x = images(rng, dtype, channels_last)
    shape = x.shape[rng.integers(1, 4) :]
    return (
        [x, *normal(rng, dtype, shape, shape)],
        lambda x, *affine: nn.layer_norm(x, shape, *affine),
        lambda dy, x, weight, _: nn.layer_norm_backward(dy, x, shape, weight),
        lambda x, *affine: functional.layer_norm(x, shape, *affine),
    )


def cross_entropy(rng, dtype, _):
    n_classes, reduction = rng.choice([2, 10, 77, 1000]), str(rng.choice(["mean", "sum", "none"]))
    target, options = rng.integers(-1, n_classes, 50), {"ignore_index": -1, "reduction": reduction}
    return (
        normal(rng, dtype, (50, n_classes)),
        lambda x: nn.cross_entropy(x, target, **options),
        lambda dy, x: [nn.cross_entropy_backward(dy, x, target, **options)],
        lambda x: functional.cross_entropy(x, torch.tensor(target), **options),
    )


def recurrent(name, n_gates, cell):
    def by_cells(x, *rest):
        *weights, state = rest
        return torch.stack([state := cell(step, state, *weights) for step in x])

    def case(rng, dtype, _):
        steps, batch, n_in, width = rng.integers(1, [9, 60, 20, 70])
        shapes = (n_gates * width, n_in), (n_gates * width, width), n_gates * width, n_gates * width, (batch, width)
        arrays = normal(rng, dtype, (steps, batch, n_in)) + [each / 8 for each in normal(rng, dtype, *shapes)]
        return arrays, getattr(nn, name), getattr(nn, f"{name}_backward"), by_cells

    return case


CASES = {
    **{name: activation(name) for name in ("relu", "sigmoid", "tanh", "gelu")},
    "gelu by tanh": activation("gelu", approximate="tanh"),
    "dense": dense,
    "max pooling": pooling("max"),
    "average pooling": pooling("avg"),
    "batch norm, training": batch_norm(True),
    "batch norm": batch_norm(False),
    "layer norm": layer_norm,
    "cross-entropy": cross_entropy,
    "rnn": recurrent("rnn", 1, torch.rnn_tanh_cell),
    "gru": recurrent("gru", 3, torch.gru_cell),
}


@pytest.mark.parametrize("name", CASES)
def test_against_float64_torch(name, dtype):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        arrays, forward, backward, oracle = CASES[name](rng, dtype, seed % 2)
        tensors = [torch.tensor(np.array(each, float, order="C"), requires_grad=True) for each in arrays]
        expected = oracle(*tensors)
        dy = rng.standard_normal(expected.shape).astype(dtype)
        wanted = expected.detach(), *torch.autograd.grad(expected, tensors, torch.tensor(dy, dtype=torch.float64))
        for found, right in zip((forward(*arrays), *backward(dy, *arrays)), wanted, strict=True):
            assert (found.dtype, found.shape) == (dtype, right.shape)
            np.testing.assert_allclose(found, right, rtol=0, atol=100 * np.finfo(dtype).eps * max(1, right.abs().max()))


@pytest.mark.parametrize("name", CASES)
def test_gradcheck_and_threads(name):
    arrays, forward, backward, _ = CASES[name](np.random.default_rng(1), np.float64, False)

    class Layer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *tensors):
            ctx.arrays = [each.detach().numpy() for each in tensors]
            return torch.tensor(forward(*ctx.arrays))

        @staticmethod
        def backward(ctx, dy):
            return tuple(map(torch.tensor, backward(dy.numpy(), *ctx.arrays)))

    torch.manual_seed(0)
    assert torch.autograd.gradcheck(
        Layer.apply, [torch.tensor(each, requires_grad=True) for each in arrays], fast_mode=True
    )
    if len(arrays) == 1 or "norm" in name:
        arrays[0] = arrays[0] if name == "cross-entropy" else np.concatenate([arrays[0]] * 30)
    assert_same_on_any_threads(lambda: (y := forward(*arrays), *backward(y, *arrays)))


def test_a_long_sum_gets_its_bias_once():
    assert nn.linear(np.ones((20, 20_000)), np.ones((3, 20_000)), [1, -3e4, 2], activation="relu")[7].tolist() == [
        20_001,
        0,
        20_002,
    ]


@pytest.mark.parametrize("channels_last", [False, True])
def test_layouts_are_kept_and_nan_stays_where_it_belongs(channels_last):
    x = images(np.random.default_rng(0), np.float32, channels_last)
    x[0, 1, 2, 3] = np.nan
    for y, count in (
        (nn.relu(x), 1),
        (nn.gelu(x), 1),
        (nn.max_pool2d(x, 2), 1),
        (nn.batch_norm(x, training=True), x[:, 0].size),
    ):
        assert (y.flags.c_contiguous, np.isnan(y).sum()) == (not channels_last, count)


def test_extreme_values():
    x = np.float32([-np.inf, -200, -1e-20, 0, 200, np.inf])
    assert_same(
        [nn.sigmoid(x), nn.tanh(x)], [np.float32([0, 0, 0.5, 0.5, 1, 1]), np.float32([-1, -1, -1e-20, 0, 1, 1])]
    )
    assert nn.cross_entropy(np.float32([[1e30, 1e30, -np.inf]]), [0]) == pytest.approx(np.log(2))
    far = np.float32(2**20) + np.tile(np.float32([[-1, 1], [1, -1]]), (50, 50))
    np.testing.assert_allclose(
        [nn.layer_norm(far, 100, eps=0), nn.batch_norm(far, training=True, eps=0)], [far - 2**20] * 2, atol=1e-6
    )


def test_running_statistics_follow_the_batch():
    mean, variance = np.zeros(1, np.float32), np.ones(1)
    nn.batch_norm([[1], [3], [8]], mean, variance, training=True, momentum=0.5)
    assert (mean.tolist(), variance.tolist()) == ([2], [pytest.approx(7)])


def test_dropout():
    ones = np.ones((300, 1001), np.float32)
    y = nn.dropout(ones, 0.75, random_state=3)
    assert np.unique(y).tolist() == [0, 4]
    assert abs(y.mean() - 1) < 0.01
    others = [np.roll(y, shift) for shift in (1, 16, 16384)] + [nn.dropout(ones, 0.75, random_state=4)]
    assert abs(np.corrcoef([each.ravel() for each in (y, *others)])[0, 1:]).max() < 0.01
    assert_same(nn.dropout_backward(np.ones((300, 1001), order="F"), 0.75, random_state=3), y.astype(float))
    assert_same_on_any_threads(lambda: nn.dropout(ones, random_state=0))
    assert (nn.dropout(ones, 0).all(), nn.dropout(ones, 1).any()) == (True, False)


@pytest.mark.parametrize(
    ("name", "n_states", "options"),
    [
        ("SGD", 0, {}),
        ("SGD", 1, {"momentum": 0.9}),
        ("SGD", 1, {"momentum": 0.5, "nesterov": True}),
        ("Adagrad", 1, {}),
        ("RMSprop", 1, {"alpha": 0.8}),
        ("Adam", 2, {"betas": (0.7, 0.9)}),
        ("Adam", 2, {"decoupled_weight_decay": True}),
    ],
)
def test_optimizers_follow_torch(name, n_states, options, rng):
    param, options = rng.standard_normal((7, 22))[:, ::2], {"lr": 0.1, "weight_decay": 0.3, **options}
    tensor, states = torch.tensor(param), [np.zeros(param.shape, order="F") for _ in range(n_states)]
    optimizer = getattr(torch.optim, name)([tensor], **options)
    for step in range(1, 5):
        tensor.grad = torch.tensor(grad := rng.standard_normal(param.shape))
        optimizer.step()
        getattr(nn, f"{name.lower()}_step")(param, grad.tolist(), *states, *[step] * (name == "Adam"), **options)
    np.testing.assert_allclose(param, tensor, atol=1e-14)


X = np.zeros((2, 3, 4, 4))
REFUSED = {
    "weight": lambda: nn.linear(X, np.zeros((5, 3))),
    "bias": lambda: nn.linear(X, np.zeros((5, 4)), np.zeros(4)),
    "activation": lambda: nn.linear(X, np.zeros((5, 4)), activation="swish"),
    "grad_output": lambda: nn.relu_backward(X[0], X),
    "kernel_size": lambda: nn.max_pool2d(X, 5),
    "padding": lambda: nn.avg_pool2d(X, 2, padding=2),
    "indices": lambda: nn.max_pool2d_backward(X, X, 1, indices=np.full(X.shape, 16)),
    "running_mean": lambda: nn.batch_norm(X),
    "running_var": lambda: nn.batch_norm(X, np.zeros(3), [1, 1, 1], training=True),
    "two values": lambda: nn.batch_norm(np.zeros((1, 3)), training=True),
    "normalized_shape": lambda: nn.layer_norm(X, 3),
    "target": lambda: nn.cross_entropy(np.zeros((1, 3)), [3]),
    "p must": lambda: nn.dropout(X, 1.5),
    "weight_hh": lambda: nn.gru(X[0], np.zeros((6, 4)), np.zeros((6, 3))),
    "h0": lambda: nn.rnn(X[0], np.zeros((2, 4)), np.zeros((2, 2)), h0=np.zeros(2)),
    "param": lambda: nn.sgd_step([1.0], [1.0]),
    "exp_avg": lambda: nn.adam_step(X, X, X.astype(np.float32), X, 1),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_arguments_are_refused_by_name(name):
    with pytest.raises((ValueError, TypeError), match=name):
        REFUSED[name]()


def test_empty_batches():
    found = nn.relu(X[:0]), nn.max_pool2d(X[:0], 2), nn.layer_norm(X[:0], 4), nn.linear(X[:0], np.ones((1, 4)))
    assert [each.shape[1:] for each in found] == [(3, 4, 4), (3, 2, 2), (3, 4, 4), (3, 4, 1)]
