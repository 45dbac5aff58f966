import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlkernels import Conv2d, conv1d, conv2d, conv2d_backward, conv_transpose2d

from ..conftest import examples
from ..helpers import assert_same, assert_same_on_any_threads, extra_megabytes, read_only, reloaded, unaligned
from ..oracles import convolution as oracle


def channels_last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)


LAYOUTS = {
    "NCHW": np.asarray,
    "NHWC": channels_last,
    "reversed": lambda x: x[:, ::-1, ::-1, ::-1].copy()[:, ::-1, ::-1, ::-1],
    "cropped NHWC": lambda x: channels_last(np.pad(x, 1, constant_values=np.nan))[1:-1, 1:-1, 1:-1, 1:-1],
    "Fortran": np.asfortranarray,
}
ONE = ((1, 1), (1, 1))


def row(*values):
    return np.array(values, np.float32)[None, None, None]


def assert_close(found, expected, terms):
    """`terms` has each output's sum of absolute terms."""
    assert found.shape == expected.shape
    assert abs(found - expected).max() <= 100 * np.finfo(found.dtype).eps * terms.max()


def check_all_passes(x, weight, rng, arrange=np.asarray, **options):
    bias, expected = rng.normal(size=len(weight)).astype(x.dtype), oracle.conv2d(x, weight, **options)
    expected, terms = expected + bias[:, None, None], oracle.conv2d(abs(x), abs(weight), **options) + abs(bias).max()
    assert_close(conv2d(x, weight, bias, **options), expected, terms)
    assert_close(Conv2d(weight, bias, activation="relu6", **options)(x), expected.clip(0, 6), terms)
    dy = arrange(rng.normal(size=expected.shape).astype(x.dtype))
    for found, wanted, terms in zip(
        conv2d_backward(dy, x, weight, **options),
        oracle.conv2d_backward(dy, x, weight, **options),
        oracle.conv2d_backward(abs(dy), abs(x), abs(weight), **options),
        strict=True,
    ):
        assert found.dtype == x.dtype
        assert_close(found, wanted, terms)


@examples(500)
@given(seed=st.integers(0, 2**32))
def test_random_layers(seed):
    rng = np.random.default_rng(seed)

    def pair(*choices):
        return tuple(np.resize(rng.choice(choices, rng.choice([1, 1, 2])), 2).tolist())

    groups, dtype = rng.choice([1, 1, 1, 2, 3]), rng.choice([np.float32, np.float64])
    n_in, n_out = rng.choice([1, 3, 16, 21, 40, 70, 130], 2) // groups + (groups > 1)
    if rng.random() < 0.25:
        groups, n_in, n_out = rng.choice([2, 16, 37, 300]), 1, 1
    taps, stride, dilation = pair(1, 2, 3, 3, 3, 4, 5, 7), pair(1, 1, 1, 2, 2, 3), pair(1, 1, 1, 1, 2, 3)
    padding = pair(0, 1, 1, 2, 5), pair(0, 1, 1, 3)
    size = [
        max(1, (t - 1) * d + 1 - sum(p)) + rng.integers(30) for t, d, p in zip(taps, dilation, padding, strict=True)
    ]
    arrange_x, arrange_weight, arrange_dy = rng.choice([np.asarray, channels_last, *LAYOUTS.values()], 3)
    x = arrange_x(rng.normal(size=(rng.integers(1, 4), groups * n_in, *size)).astype(dtype))
    weight = arrange_weight(rng.normal(size=(groups * n_out, n_in, *taps)).astype(dtype))
    check_all_passes(x, weight, rng, arrange_dy, stride=stride, padding=padding, dilation=dilation, groups=groups)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("shape", "weight", "groups"),
    [
        ((1, 20, 2, 3000), (33, 20, 1, 3), 1),
        ((1, 24, 9, 900), (40, 24, 3, 3), 1),
        ((70, 32, 5, 5), (300, 32, 3, 3), 1),
        ((2, 700, 20, 20), (300, 700, 1, 1), 1),
        ((2, 20, 40, 700), (20, 1, 3, 3), 20),
        ((2, 3, 5, 2500), (20, 3, 3, 3), 1),
        ((2, 24, 20, 20), (48, 2, 3, 3), 12),
        ((1, 2, 40, 40), (3, 2, 31, 31), 1),
    ],
)
def test_layers_of_many_blocks(rng, layout, shape, weight, groups):
    x, weight = LAYOUTS[layout](rng.standard_normal(shape, np.float32)), rng.standard_normal(weight, np.float32)
    check_all_passes(x, weight, rng, LAYOUTS[layout], padding=ONE, groups=groups)


@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 1), (4, 1), (5, 1), (3, 2), (7, 2)])
@pytest.mark.parametrize("mean", [0, 1])
def test_float32_errs_by_under_1e_5_of_the_largest_output(rng, taps, stride, mean):
    x, weight = rng.normal(mean, 1, (4, 256, 30, 30)).astype("f"), rng.normal(0, 1, (64, 256, taps, taps)).astype("f")
    options = {"stride": (stride, stride)}
    y, expected = conv2d(x, weight, **options), oracle.conv2d(x, weight, **options)
    dy = rng.standard_normal(y.shape, np.float32)
    pairs = zip(
        conv2d_backward(dy, x, weight, **options), oracle.conv2d_backward(dy, x, weight, **options), strict=True
    )
    for found, wanted in (y, expected), *pairs:
        assert abs(found - wanted).max() < 1e-5 * abs(wanted).max()


def test_by_hand():
    assert conv2d(row(1, 2, 3), row(1, 10), [100]).ravel().tolist() == [121, 132]
    assert conv2d(row(1, 2, 3), row(1, 10), padding="same").ravel().tolist() == [21, 32, 3]
    assert conv2d(row(1, 2, 3), row(1, 10), padding="same", stride=2).ravel().tolist() == [21, 3]
    assert conv2d(row(2), np.arange(9).reshape(1, 1, 3, 3), padding=1).item() == 8
    assert conv2d(row(2), row(3), [7], padding=(0, 2)).ravel().tolist() == [7, 7, 13, 7, 7]
    assert conv1d([[1, 2, 3]], [[[1, 10]]], padding=[(1, 0)]).tolist() == [[10, 21, 32]]
    assert conv_transpose2d(row(1, 2), row(1, 10), [0.5], stride=(1, 3)).ravel().tolist() == [1.5, 10.5, 0.5, 2.5, 20.5]
    gradients = conv2d_backward(row(1, 1), row(1, 2, 3, 4, 5), row(1, 10), stride=2)
    assert [found.ravel().tolist() for found in gradients] == [[1, 10, 1, 10, 0], [4, 6], [2]]


def test_an_empty_batch():
    x, weight = np.ones((0, 3, 8, 8)), np.ones((4, 3, 3, 3))
    assert conv2d(x, weight).shape == (0, 4, 6, 6)
    assert_same(conv2d_backward(np.ones((0, 4, 6, 6)), x, weight), (x, 0 * weight, np.zeros(4)))


def test_only_the_wanted_gradients():
    gradients = conv2d_backward(row(1), row(2), row(3), output_mask=(False, True, False))
    assert [found if found is None else found.item() for found in gradients] == [None, 2, None]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(("stride", "dilation", "groups"), [(1, 1, 1), (2, 1, 1), (1, 2, 1), (1, 1, 64), (1, 1, 16)])
def test_one_bad_pixel_spoils_only_its_windows(rng, layout, poison, stride, dilation, groups):
    x, weight = (
        rng.standard_normal((3, 64, 31, 31), np.float32),
        rng.standard_normal((64, 64 // groups, 3, 3), np.float32),
    )
    options = {"stride": (stride,) * 2, "dilation": (dilation,) * 2, "padding": ONE, "groups": groups}
    dy = rng.standard_normal(conv2d(x, weight, **options).shape, np.float32)
    x[1, 5, 0, 13], dy[2, 7, 6, 6] = poison, poison
    with np.errstate(invalid="ignore"):
        expected = oracle.conv2d(x, weight, **options), *oracle.conv2d_backward(dy, x, weight, **options)
    x, dy = LAYOUTS[layout](x), LAYOUTS[layout](dy)
    for found, wanted in zip(
        (conv2d(x, weight, **options), *conv2d_backward(dy, x, weight, **options)), expected, strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=2e-3)
    np.testing.assert_allclose(Conv2d(weight, activation="relu", **options)(x), np.maximum(expected[0], 0), atol=2e-3)


def test_values_that_would_overflow_a_transform():
    y = conv2d(np.full((4, 32, 24, 24), 3e38, np.float32), np.full((32, 32, 3, 3), 2**-10, np.float32))
    np.testing.assert_allclose(y, 3e38 / 1024 * 288, rtol=1e-5)


def test_weights_changed_in_place(rng):
    x, weight = rng.normal(size=(2, 32, 16, 16)), rng.normal(size=(32, 32, 3, 3))
    layer, before = Conv2d(weight), conv2d(x, weight)
    weight *= 2
    assert_same(conv2d(x, weight), 2 * before)
    np.testing.assert_allclose(layer(x), before, atol=1e-11)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_layer_follows_each_change_of_input(groups, rng):
    weight, x = rng.normal(size=(8, 8 // groups, 3, 3)).astype(np.float32), rng.normal(size=(2, 8, 13, 13))
    options = {"padding": ((1, 1), (1, 1)), "groups": groups}
    layer, spoilt = Conv2d(weight, **options), np.where(x > 3, np.nan, x)
    inputs = x, spoilt, -x, unaligned(x), x.view(np.int64) % 5, x.astype(">f8"), channels_last(x), x[0], x[:1]
    for each in *inputs, x.astype(np.float32), x.astype(np.float32).view(np.int32) % 5, x.tolist():
        expected = oracle.conv2d(np.reshape(each, (-1, 8, 13, 13)).astype(float), weight, **options)
        for _ in range(2):
            np.testing.assert_allclose(layer(each), expected.reshape(np.shape(each)), atol=1e-4)


def test_the_result_lies_like_the_input(rng):
    x, weight = rng.normal(size=(2, 5, 6, 7)), rng.normal(size=(5, 5, 1, 1))
    for call in conv2d, conv_transpose2d, lambda x, weight: conv2d_backward(x, x, weight)[0]:
        assert call(x, weight).flags.c_contiguous
        assert call(channels_last(x), weight).transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize(
    "disguise", [np.ndarray.tolist, read_only, unaligned, lambda x: x.astype(">f8"), lambda x: x.astype(int)]
)
def test_input_as_people_hold_it(rng, disguise):
    arrays = [rng.integers(9, size=shape).astype(float) for shape in ((2, 3, 6, 6), (4, 3, 3, 3), 4)]
    assert_same(conv2d(*map(disguise, arrays)), conv2d(*arrays))
    assert_same(conv2d(arrays[0][1].astype(np.float32), *arrays[1:]), conv2d(*arrays)[1])


@pytest.mark.parametrize(("size", "taps", "groups"), [(30, 3, 1), (7, 3, 1), (30, 1, 1), (30, 3, 80)])
def test_same_bits_on_any_threads(rng, size, taps, groups):
    x, weight = (
        rng.standard_normal((5, 80, size, size), np.float32),
        rng.standard_normal((80, 80 // groups, taps, taps), np.float32),
    )
    spoiled, options = np.where(x > 4, np.nan, x), {"groups": groups, "padding": "same"}
    assert_same_on_any_threads(lambda: (conv2d(spoiled, weight, **options), *conv2d_backward(x, x, weight, **options)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("x", np.ones(shape)) for shape in ((1, 3, 5, 5), (5, 5), (1, 1, 4, 5, 5), (1, 4, 0, 5), (1, 4, 2, 5))),
        *(("weight", np.ones(shape)) for shape in ((6, 4, 3), (6, 4, 0, 3), (6, 4, 7, 3))),
        *((name, value) for name in ("stride", "dilation") for value in (0, (1, 1, 1), 1.5, 2**62, None)),
        *(("padding", value) for value in (-1, "full", ((1, 2, 3), 1), 2**31, 2**62, (1, 1, 1, 1))),
        *(("groups", value) for value in (0, 2, 4)),
        ("x", np.ones((1, 4, 5, 5), complex)),
        ("bias", np.ones(5)),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        conv2d(**{"x": np.ones((1, 4, 5, 5)), "weight": np.ones((6, 4, 3, 3)), name: value})


def test_other_refusals():
    with pytest.raises(MemoryError):
        conv2d(row(1), row(1), padding=10**6)
    with pytest.raises(ValueError, match="grad_output"):
        conv2d_backward(row(1, 2), row(1), row(1))
    with pytest.raises(ValueError, match="output_padding"):
        conv_transpose2d(row(1), row(1), output_padding=1)
    with pytest.raises(ValueError, match="activation"):
        Conv2d(row(1), activation="square")


def test_huge_strides_and_dilations():
    assert conv2d(row(2), row(1, 10, 100), padding=(0, 2**30), dilation=2**30).item() == 20
    assert conv2d(row(2), row(1, 10), padding=2**30, stride=2**30).ravel().tolist() == [0, 0, 0, 2, 0, 0]


def test_saved_layer(rng, tmp_path):
    x, layer = (
        rng.normal(size=(2, 4, 9, 9)),
        Conv2d(rng.normal(size=(6, 2, 3, 3)), np.ones(6), padding="same", groups=2, activation="relu"),
    )
    for copy in reloaded(layer, tmp_path):
        assert_same(copy(x), layer(x))
    layer._bias = np.ones(2)
    with pytest.raises(ValueError, match="bias"):
        pickle.loads(pickle.dumps(layer))


def test_memory():
    setup = "x, w = np.ones((1, 16, 500, 500), 'f'), np.ones((16, 16, 7, 7), 'f')"
    assert extra_megabytes(setup, "mlkernels.conv2d_backward(x, x, w, padding=3)") < 16 + 8
    shapes = "[layer(x[..., : 7 + i % 40, : 7 + i // 40]).shape for i in range(1200)]"
    assert extra_megabytes(setup + "; layer = mlkernels.Conv2d(w[..., :3, :3])", shapes) < 4
