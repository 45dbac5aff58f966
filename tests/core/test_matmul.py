import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlkernels import matmul

from ..helpers import DISGUISES, assert_same, assert_same_on_any_threads
from ..strategies import DTYPES

SIZES = st.sampled_from([1, 2, 3, 5, 6, 7, 12, 13, 16, 31, 64, 65, 100, 257, 530])
LAYOUTS = st.sampled_from(["read-only", "Fortran order", "strided", "some columns", "reversed"])


def assert_product(a, b):
    """A sum of n products errs by at most n eps of the sum of their magnitudes; float64 has to be the oracle."""
    found = matmul(a, b)
    wide_a, wide_b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    assert found.shape == (wide_a @ wide_b).shape
    bound = (wide_a.shape[-1] + 1) * np.finfo(found.dtype).eps * (abs(wide_a) @ abs(wide_b))
    assert (abs(found - wide_a @ wide_b) <= bound).all()


@given(m=SIZES, k=SIZES, n=SIZES, left=LAYOUTS, right=LAYOUTS, dtype=DTYPES)
def test_integers_multiply_exactly_in_any_layout(m, k, n, left, right, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 10, (m, k)), rng.integers(-9, 10, (k, n))
    found = matmul(DISGUISES[left](a.astype(dtype)), DISGUISES[right](b.astype(dtype)))
    assert_same(found, (a @ b).astype(dtype))


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 900, 2100), (9, 300, 1501), (2100, 700, 1), (3300, 40, 700), (20, 20_000, 70), (1, 100_000, 1)],
)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_large_products_on_any_threads(m, k, n, orders, rng, dtype):
    a, b = (rng.normal(size=shape).astype(dtype, order) for shape, order in zip([(m, k), (k, n)], orders, strict=True))
    assert_product(a, b)
    assert_same_on_any_threads(lambda: matmul(a, b))


@pytest.mark.parametrize("shape", [(700, 90), (130, 9000), (3200, 64)])
@pytest.mark.parametrize("order", "CF")
def test_product_with_own_transpose(shape, order, rng, dtype):
    x = rng.normal(size=shape).astype(dtype, order)
    assert_product(x, x.T)
    assert_same(matmul(x, x.T), matmul(x, x.T.copy("K")))
    assert_same_on_any_threads(lambda: matmul(x, x.T))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((4,), (4,)),
        ((4,), (4, 3)),
        ((3, 4), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((5, 3, 4), (4, 2)),
        ((3, 4), (5, 4, 2)),
        ((2, 1, 30, 40), (3, 40, 50)),
        ((3000, 2, 3), (3000, 3, 2)),
        ((0, 4), (4, 3)),
        ((3, 0), (0, 2)),
        ((0, 3, 4), (4, 2)),
    ],
)
def test_shapes_follow_numpy(left, right, rng):
    assert_product(rng.normal(size=left), rng.normal(size=right))


def test_broadcast_views(rng):
    assert_product(
        np.broadcast_to(rng.normal(size=70), (3, 20, 70)), np.broadcast_to(rng.normal(size=(70, 1)), (70, 90))
    )


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_any_container(disguise):
    assert matmul(disguise(np.array([[1.0, 2], [3, 4]])), [5, 6]).tolist() == [17, 39]


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [("f4", "f4", "f4"), ("f4", "f8", "f8"), ("u1", "u1", "f8"), ("f2", ">f4", "f4")],
)
def test_result_type(left, right, result):
    assert_same(matmul(np.array([[200]], left), np.array([[200]], right)), np.array([[40000]], result))


def test_nan_reaches_only_its_row_and_column():
    a, b = np.ones((20, 70)), np.ones((70, 20))
    a[3, 69], b[0, 19] = np.nan, np.inf
    expected = np.full((20, 20), 70.0)
    expected[:, 19], expected[3] = np.inf, np.nan
    assert_same(matmul(a, b), expected)


@pytest.mark.parametrize(
    ("a", "b"),
    [(1, 2), ([1, 2], [1, 2, 3]), (np.ones((2, 3, 3)), np.ones((3, 3, 3))), ([1j], [1]), (["1"], [1])],
)
def test_bad_arguments(a, b):
    with pytest.raises((ValueError, TypeError), match=r"^a"):
        matmul(a, b)


def test_product_beyond_memory_is_refused():
    with pytest.raises(MemoryError):
        matmul(np.ones((10**6, 1)), np.ones((1, 10**6)))
