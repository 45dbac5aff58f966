import numpy as np

from mlkernels._core._fingerprint import fingerprint

from ..helpers import assert_same_on_any_threads


def test_every_bit_counts(rng):
    array = rng.integers(256, size=75, dtype=np.uint8)
    for bit in range(8 * array.size):
        changed = array.copy()
        changed[bit // 8] ^= 1 << bit % 8
        assert fingerprint([changed], None) != fingerprint([array], None)


def test_order_and_lengths_count(rng):
    a, b, zeros = *rng.normal(size=(2, 2**16)), np.zeros(8)
    lists = [a, b], [b, a], [a[::-1], b], [-a, b], [np.roll(a, 2**15), b], [zeros], [zeros[1:]], []
    assert len({fingerprint(each, None) for each in lists}) == len(lists)


def test_a_view_is_as_its_copy_on_any_threads(rng):
    view = rng.normal(size=(1000, 600))[:, ::2]
    assert fingerprint([view], None) == fingerprint([view.copy()], None)
    assert_same_on_any_threads(lambda: fingerprint([view], None))
