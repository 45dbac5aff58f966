import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlkernels import fit_lvq, fit_som
from mlkernels.sklearn import LVQ, SOM

from ..helpers import assert_same

X, y = load_iris(return_X_y=True)
ORDER_MATTERS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a repeated row is two steps, or moves the start"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([SOM((3, 3)), LVQ()], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_estimators_are_the_functions():
    assert_same(SOM((4, 3), metric="cosine").fit(X).cluster_centers_, fit_som(X, (4, 3), metric="cosine").centers)
    for labels in y, None:
        assert_same(LVQ(3, random_state=0).fit(X, labels).prototypes_, fit_lvq(X, labels, 3, random_state=0).prototypes)


@pytest.mark.parametrize("model", [SOM((3, 4), algorithm="online"), LVQ(2, algorithm="olvq1"), LVQ(algorithm="gmlvq")])
def test_partial_fits_are_epochs(model):
    whole = model.set_params(max_iter=3, shuffle=False, random_state=0)
    streamed = clone(whole)
    for _ in range(3):
        saved = pickle.dumps(streamed.partial_fit(X, y))
        assert b"mlkernels.sklearn._" not in saved
        assert b"mlkernels.prototypes" not in saved
        streamed = pickle.loads(saved)
    name = "cluster_centers_" if isinstance(model, SOM) else "prototypes_"
    assert_same(getattr(streamed, name), getattr(whole.fit(X, y), name))
    assert (getattr(streamed.partial_fit(X, y), name) != getattr(whole, name)).any()


def test_classes_may_come_in_later_batches():
    model = LVQ(random_state=0).partial_fit(X[:100], y[:100], classes=[0, 1, 2])
    assert model.prototype_labels_.tolist() == [0, 1, 2]
    before = model.prototypes_.copy()
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit(X, y + 1)
    np.testing.assert_array_equal(model.prototypes_, before)
