"""Whole modules under `install`, against the same modules without."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn import functional

import mlkernels
from mlkernels._core.report import CALLS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def installed():
    torch.manual_seed(0)
    mlkernels.install()
    CALLS.clear()
    yield
    mlkernels.uninstall()


def served():
    return {operation.removeprefix("aten.") for operation, reason in CALLS if not reason}


def assert_as_stock(call, operations):
    ours = call()
    assert served() >= set(operations.split())
    mlkernels.uninstall()
    for found, expected in zip(ours, call(), strict=True):
        tolerance = 1e-2 if found.dtype is torch.bfloat16 else 1e-4
        torch.testing.assert_close(found, expected, rtol=0, atol=tolerance * max(1, expected.detach().abs().max()))
        assert found.is_contiguous() == expected.is_contiguous()


def cnn():
    return nn.Sequential(
        nn.Conv2d(8, 32, 3, padding=1), nn.BatchNorm2d(32), nn.Tanh(), nn.AvgPool2d(2, 1), nn.Conv2d(32, 16, 1)
    )


def encoder():
    return nn.TransformerEncoderLayer(128, 4, 512, 0, "gelu", batch_first=True)


IMAGES, TOKENS = (8, 8, 80, 80), (16, 70, 128)
MODULES = {
    "CNN": (cnn, IMAGES, "convolution convolution_backward native_batch_norm tanh"),
    "frozen CNN": (lambda: cnn().eval(), IMAGES, "convolution_backward"),
    "pooling": (lambda: nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 8, 1)), IMAGES, "max_pool2d_with_indices"),
    "averaging": (lambda: nn.AvgPool2d(3, 2, 1), IMAGES, "avg_pool2d"),
    "sequence": (lambda: nn.Conv1d(70, 64, 5, 2), TOKENS, "convolution convolution_backward"),
    "encoder": (encoder, TOKENS, "addmm mm gelu_backward scaled_dot_product_attention"),
    "norm": (
        lambda: nn.Sequential(nn.LayerNorm(128), nn.GELU()),
        (12_000, 128),
        "gelu native_layer_norm native_layer_norm_backward",
    ),
    "GRU": (lambda: nn.GRU(128, 40, 2, batch_first=True, bidirectional=True), TOKENS, "gru"),
    "RNN": (lambda: nn.RNN(128, 40, bias=False), TOKENS, "rnn_tanh"),
}


@pytest.mark.parametrize(
    ("name", "layout"), [*((name, "first") for name in MODULES), ("CNN", "last"), ("pooling", "last")]
)
def test_outputs_gradients_and_buffers(name, layout):
    make, shape, operations = MODULES[name]
    module, x = make(), torch.randn(shape)
    x = x.contiguous(memory_format=torch.channels_last) if layout == "last" else x

    def call():
        own, given = copy.deepcopy(module), x.clone().requires_grad_()
        outputs = own(given)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        sum(each.sin().mean() * 100 for each in outputs).backward()
        return *outputs, given.grad, *(each.grad for each in own.parameters()), *own.buffers()

    assert_as_stock(call, operations)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_fused_encoder_and_inference(mode):
    layer, gru, x = encoder().eval(), nn.GRU(128, 8), torch.randn(TOKENS)
    assert_as_stock(mode()(lambda: [layer(x), *gru(x)]), "_addmm_activation addmm gru")


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_adam(kind):
    start = torch.randn(50, 7)

    def call():
        optimizer = kind([weight := nn.Parameter(start.clone())], 0.1, weight_decay=0.2)
        for _ in range(3):
            weight.grad = weight.detach().sin()
            optimizer.step()
        return weight, torch.tensor(weight._version > 0).float(), *optimizer.state[weight].values()

    assert_as_stock(call, "Adam.step")


def test_dropout_follows_the_seed_and_its_gradient_the_mask():
    x, found = torch.ones(100, 200, requires_grad=True), []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        found.append(functional.dropout(x, 0.5))
    assert (found[0].equal(found[1]), found[0].equal(found[2]), served()) == (True, False, {"dropout"})
    assert torch.autograd.grad(found[0].sum(), x)[0].equal(found[0])


def traced(module, x):
    torch.jit.save(program := torch.jit.trace(module, x, check_trace=False), io.BytesIO())
    return program(x)


def partly_compiled(module, x):
    def step(x):
        for _ in range(2):
            torch._dynamo.graph_break()  # in a loop, it leaves the whole function eager
            x = torch.mm(x.flatten(0, 1), x[0].T.repeat(1, 4) @ x[0].repeat(4, 4) / 400)[:, :128].reshape(x.shape)
        return x

    return torch.compile(step, backend=lambda *_: pytest.fail("a route was traced"))(x)


OTHER_USES = {
    "partly compiled": partly_compiled,
    "float64": lambda module, x: copy.deepcopy(module).double()(x.double()),
    "autocast": torch.autocast("cpu")(lambda module, x: module(x)),
    "compile": lambda module, x: torch.compile(module, backend="aot_eager", fullgraph=True)(x),
    "export": lambda module, x: torch.export.export(module, (x,)).run_decompositions().module()(x),
    "trace": traced,
    "func": lambda module, x: torch.func.grad(lambda x: module(x).sin().sum())(x),
    "meta": lambda module, x: torch.ones(copy.deepcopy(module).to("meta")(x.to("meta")).shape),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", OTHER_USES)
def test_other_uses_keep_working(use):
    module, x = nn.Sequential(encoder(), nn.Conv1d(70, 64, 3)), torch.randn(TOKENS)
    assert_as_stock(lambda: [OTHER_USES[use](module, x)], "")


def test_second_derivatives():
    layer, gru, x = (
        nn.Sequential(nn.Linear(128, 128), nn.LayerNorm(128), nn.GELU()),
        nn.GRU(128, 8),
        torch.randn(TOKENS),
    )

    def call():
        [slope] = torch.autograd.grad(gru(layer(x.requires_grad_()))[0].square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, gru.weight_hh_l0, layer[0].weight])

    assert_as_stock(call, "gru gelu_backward")


class Products(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, number):
        return (torch.ones(400, 400) @ torch.ones(400, 400))[0, 0] * number


def test_data_loader_workers():
    assert Products()[1] == 400
    assert torch.cat(list(torch.utils.data.DataLoader(Products(), num_workers=1))).tolist() == [0, 400]


def test_tensors_stay_resizable_and_errors_stay_torchs():
    a = torch.ones(400, 400)
    assert [len(each.resize_(500, 500)) for each in (a @ a, a)] == [500, 500]
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        a @ torch.ones(400, 400)
    assert served() == {"mm"}


def test_a_route_that_keeps_losing_closes_until_a_large_parameter_is_made():
    small, large = torch.ones(2, 2), torch.ones(400, 400)
    assert sum((small @ small)[0, 0] for _ in range(1000)) == 2000
    assert (large @ large)[0, 0] == 400
    assert (CALLS["aten.mm", "it is too small to gain"], served()) == (200, set())
    nn.Linear(256, 256)
    assert (large @ large)[0, 0] == 400
    assert served() == {"mm"}
