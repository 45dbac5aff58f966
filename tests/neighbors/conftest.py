import pytest

from mlkernels._core._table import HAS_BYTE_PRODUCT
from mlkernels.neighbors.costs import Attempt, Method
from mlkernels.neighbors.searcher import Searcher


@pytest.fixture(scope="module", params=[method for method in Method if method is not Method.INVERTED_INDEX])
def method(request):
    """Makes every dense search use one engine, on all threads, whatever the cost model says."""
    if request.param is Method.BYTE_SCREEN and not HAS_BYTE_PRODUCT:
        pytest.skip("this instruction set has no byte product")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Searcher, "plan", lambda *_: (Attempt(request.param, 1e9),))
        yield request.param
