import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mlkernels import attention, attention_backward

from ..conftest import examples
from ..helpers import assert_same, assert_same_on_any_threads, extra_megabytes, read_only, unaligned
from ..oracles import attention as oracle

LAYOUTS = [
    np.asarray,
    lambda x: np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2),
    lambda x: np.pad(x, ((0, 0), (0, 0), (0, 3), (0, 256 - x.shape[3] % 256)), constant_values=np.nan)[
        :, :, :-3, : x.shape[3]
    ],
    lambda x: x[..., ::-1, ::-1].copy()[..., ::-1, ::-1],
    np.asfortranarray,
]


def column(*values):
    return np.array(values, np.float32)[None, None, :, None]


def random_mask(rng, shape, dtype):
    size = [length if rng.random() < 0.6 else 1 for length in shape[:3]] + [shape[3] if rng.random() < 0.9 else 1]
    keys, edges = np.arange(size[3]), np.sort(rng.integers(-size[3] // 2, 2 * size[3], (2, *size[:3], 1)), axis=0)
    patterns = (
        rng.random(size) < 0.7,
        (edges[0] <= keys) & (keys < edges[1]),
        np.broadcast_to(keys // 140 % 2 == 0, size),
    )
    shown, hidden = patterns[rng.integers(3)], rng.choice([-np.inf, np.finfo(dtype).min])
    forms = (
        shown,
        np.where(shown, 0, hidden).astype(dtype),
        np.where(shown, rng.normal(size=size), -np.inf).astype(dtype),
    )
    return forms[rng.integers(3)]


def dropout_factors(q, k, **options):
    """Equal weights, read out through an identity."""
    identity = np.broadcast_to(np.eye(k.shape[2]), (*k.shape[:3], k.shape[2]))
    return attention(np.zeros(q.shape), np.zeros(k.shape), identity, **options) * k.shape[2]


@examples(600)
@given(seed=st.integers(0, 2**32))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    batch, kv_heads, group, dtype = one_of(1, 2), one_of(1, 2), one_of(1, 1, 2, 3), one_of(np.float32, np.float64)
    n_queries, n_keys = one_of(1, 1, 2, 7, 33, 64, 150, 330), one_of(1, 5, 64, 129, 300)
    width, value_width = one_of(1, 5, 16, 40, 64), one_of(1, 16, 23, 80)
    shapes = [(n_queries, width), (n_keys, width), (n_keys, value_width), (n_queries, value_width)]
    q, k, v, grad = (
        one_of(*LAYOUTS)(rng.standard_normal((batch, kv_heads * heads, *shape), dtype))
        for heads, shape in zip((group, 1, 1, group), shapes, strict=True)
    )
    options = {
        "attn_mask": one_of(None, random_mask(rng, (*q.shape[:3], n_keys), dtype)),
        "is_causal": one_of(False, False, True, "bottom_right"),
        "window": one_of(None, None, None, 1, 40, (70, 3), (None, 9)),
        "scale": one_of(None, -0.1),
    }
    dropout = one_of({}, {}, {"dropout_p": 0.3, "random_state": seed})
    expected = oracle.attention(q, k, v, kept=dropout_factors(q, k, **dropout) if dropout else 1, grad=grad, **options)
    out, saved = attention(q, k, v, return_saved=True, **options, **dropout)
    gradients = attention_backward(grad, q, k, v, saved=one_of(saved, None), **options, **dropout)
    for found in out, attention(q, k, v, **options, **dropout):
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected[0], rtol=0, atol=100 * np.finfo(dtype).eps * abs(v).max())
    for found, wanted in zip(gradients, expected[1:], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=100 * np.finfo(dtype).eps * max(30, abs(wanted).max()))


@pytest.mark.parametrize("n_queries", [1, 3, 200])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": "bottom_right", "window": 3000},
        {"attn_mask": np.arange(6500) < 9},
        {"attn_mask": np.array(False)},
    ],
)
def test_long_caches_and_few_heads(rng, n_queries, options):
    q, k, v, grad = (rng.normal(size=(1, 1, length, 16)) for length in (n_queries, 6500, 6500, n_queries))
    found = attention(q, k, v, **options), *attention_backward(grad, q, k, v, **options)
    for ours, wanted in zip(found, oracle.attention(q, k, v, grad=grad, **options), strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-13)
    assert_same_on_any_threads(lambda: (attention(q, k, v, **options), *attention_backward(grad, q, k, v, **options)))


@pytest.mark.parametrize(
    ("is_causal", "expected"),
    [(True, [3, 4.5]), (True, [3, 4.5, 6, 6]), ("bottom_right", [4.5, 6]), ("bottom_right", [0, 3, 4.5, 6])],
)
def test_causal_alignment(is_causal, expected):
    out = attention(column(*[1] * len(expected)), column(1, 1, 1), column(3, 6, 9), is_causal=is_causal)
    assert out.ravel().tolist() == expected


@pytest.mark.parametrize("n_queries", [1, 40])
def test_rows_that_see_nothing_or_everything_faintly(n_queries):
    q, k, v = column(*[1] * n_queries), column(1, 2, 3), column(3, 6, 9)
    for mask in np.zeros(3, bool), np.full(3, -np.inf):
        assert not attention(q, k, v, mask).any()
        assert not any(gradient.any() for gradient in attention_backward(q, q, k, v, mask))
    for dtype in np.float32, np.float64:
        faint = np.full(3, np.finfo(dtype).min)
        assert (attention(q, k, v, faint) == 6).all()
        np.testing.assert_allclose(attention_backward(q, q, k, v, faint)[2], n_queries / 3, rtol=1e-6)
    assert (attention(q, k, v, scale=0) == 6).all()
    assert (attention(1e15 * q, column(1e15, -1e15, 2e15), v) == 9).all()


@pytest.mark.parametrize("n_queries", [2, 100])
@pytest.mark.parametrize("poisoned", range(4))
@pytest.mark.parametrize("hiding", ["causal", "boolean", "additive"])
def test_nan_reaches_only_what_depends_on_it(rng, n_queries, poisoned, hiding):
    arrays = [rng.standard_normal((1, 2, length, 16), np.float32) for length in (n_queries, 100, 100, n_queries)]
    arrays[poisoned][0, 1, 1, 3] = np.nan
    shown = (np.arange(100) + np.arange(n_queries)[:, None]) % 3 != 1
    options = (
        {"is_causal": True}
        if hiding == "causal"
        else {"attn_mask": shown if hiding == "boolean" else np.where(shown, 0, -np.inf)}
    )
    found = attention(*arrays[:3], **options), *attention_backward(arrays[3], *arrays[:3], **options)
    for ours, wanted in zip(found, oracle.attention(*arrays[:3], grad=arrays[3], **options), strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-5)


def test_groups_are_adjacent_heads():
    values = np.arange(2.0).reshape(2, 1, 1)
    assert attention(np.ones((4, 1, 1)), values, values).ravel().tolist() == [0, 0, 1, 1]


def test_nothing_to_do():
    some, none = np.ones((2, 3, 4, 5)), np.ones((2, 3, 0, 5))
    assert attention(none, some, some).shape == none.shape
    assert attention(some[:0], some[:0], some[:0]).shape == (0, 3, 4, 5)
    assert_same(attention(some, none, none, np.ones((4, 0), bool)), 0 * some)
    assert_same(attention_backward(none, none, some, some), (none, 0 * some, 0 * some))


@pytest.mark.parametrize("shape", [(9, 8), (3, 9, 8), (2, 3, 2, 9, 8)])
def test_any_number_of_leading_axes(rng, shape):
    q, mask = rng.normal(size=shape), rng.random((*shape[1:-2], 1, 9)) < 0.8
    flat, flat_mask = q.reshape(-1, 1, 9, 8), np.broadcast_to(mask, (*shape[:-1], 9)).reshape(-1, 1, 9, 9)
    found = attention(q, q, q, mask), *attention_backward(q, q, q, q, mask)
    for ours, wanted in zip(found, oracle.attention(flat, flat, flat, flat_mask, grad=flat), strict=True):
        np.testing.assert_allclose(ours, wanted.reshape(shape), atol=1e-13)


@pytest.mark.parametrize("storage", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("n_queries", [1, 70])
def test_half_storage_is_widened_exactly(rng, storage, n_queries):
    q, k, v = (torch.tensor(rng.normal(size=(1, 2, length, 37))).to(storage) for length in (n_queries, 150, 150))
    assert_same(attention(q, k, v), attention(q.float(), k.float(), v.float()))
    assert_same(attention_backward(q, q, k, v), attention_backward(q, q.float(), k.float(), v.float()))
    assert_same(attention(q.double(), k, v), attention(q.double(), k.double(), v.double()))
    every = torch.arange(2**16).to(torch.uint16).view(storage)[None]
    np.testing.assert_array_equal(attention(q[0, 0, :1], k[0, 0, :1], every), every.float())


@pytest.mark.parametrize(
    "disguise", [np.ndarray.tolist, read_only, unaligned, lambda x: x.astype(">f8"), torch.from_numpy]
)
def test_input_as_people_hold_it(rng, disguise):
    arrays = [rng.normal(size=(2, 9, 9)) for _ in range(4)]
    assert_same(attention(*map(disguise, arrays)), attention(*arrays))


def test_dropout_draws_independently_at_the_given_rate():
    q = np.zeros((2, 2, 500, 1))
    first, second = (dropout_factors(q, q, dropout_p=0.25, random_state=seed) for seed in (0, 1))
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    assert abs(first.mean() - 1) < 0.002
    for other in second, *(np.roll(first, 1, axis) for axis in range(4)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.004
    assert not attention(q, q, q + 1, dropout_p=1).any()


def test_same_bits_on_any_threads(rng):
    q, k, v = rng.standard_normal((3, 1, 3, 700, 32), np.float32)
    options = {"is_causal": True, "window": 300, "dropout_p": 0.1, "random_state": 0}
    assert_same_on_any_threads(lambda: (attention(q, k, v, **options), *attention_backward(q, q, k, v, **options)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("q", np.ones(shape)) for shape in ((1, 4, 3, 7), (1, 3, 3, 8), (2, 4, 3, 8), (4, 3, 8), (8,))),
        *(("v", np.ones(shape)) for shape in ((1, 2, 6, 8), (1, 4, 5, 8), (1, 2, 5, 0))),
        *(("attn_mask", mask) for mask in (np.ones((3, 4)), np.ones((2, 3, 5)), np.ones((1,) * 5), np.ones(5, int))),
        *(("is_causal", value) for value in ("left", None, np.ones(2))),
        *(("window", value) for value in (0, 1.5, (1, -1), (1, 2, 3))),
        *(("dropout_p", value) for value in (-0.1, 1.1, "0.1")),
        ("k", np.ones((1, 2, 5, 8), complex)),
        ("scale", np.nan),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        attention(**{"q": np.ones((1, 4, 3, 8)), "k": np.ones((1, 2, 5, 8)), "v": np.ones((1, 2, 5, 8)), name: value})


def test_bad_arguments_of_the_backward_pass():
    x = np.ones((3, 4))
    with pytest.raises(ValueError, match="grad_output"):
        attention_backward(x[:2], x, x, x)
    with pytest.raises(ValueError, match="saved"):
        attention_backward(x, x, x, x, saved=attention(x[:2], x, x, return_saved=True)[1])
    with pytest.raises(TypeError, match="random_state"):
        attention_backward(x, x, x, x, dropout_p=0.5)


def test_memory_is_linear():
    setup = "x = rng.standard_normal((16384, 16), np.float32)"
    assert extra_megabytes(setup, "mlkernels.attention_backward(x, x, x, x, is_causal=True)") < 10
