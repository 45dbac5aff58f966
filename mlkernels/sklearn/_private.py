"""The only file that imports private names of scikit-learn, and the versions that it is tested with."""

from collections.abc import Callable
from typing import Any

import sklearn

from .._core.exports import on_first_use

TESTED_VERSIONS = (1, 9), (1, 9)  # the first and the last
IS_TESTED = TESTED_VERSIONS[0] <= tuple(map(int, sklearn.__version__.split(".")[:2])) <= TESTED_VERSIONS[1]

# Programs filter warnings, and tell errors apart, by their text. So these are scikit-learn's, word for word.
DUPLICATES = "Possibly due to duplicate points in X."
NO_VOTES = (
    "All neighbors of some sample is getting zero weights. "
    "Please modify 'weights' to avoid this case if you are using a user-defined function."
)
UNCONVERGED = (
    "Best performing initialization did not converge. "
    "Try different init parameters, or increase max_iter, tol, or check for degenerate data."
)
ILL_DEFINED = (
    "Fitting the mixture model failed because some components have ill-defined empirical covariance (for instance "
    "caused by singleton or collapsed samples). Try to decrease the number of components, increase reg_covar, or "
    "scale the input data."
)

# Under any other version every call goes to scikit-learn, and these are never looked for.
_HOMES = {
    **dict.fromkeys(["NeighborsBase", "KNeighborsMixin", "RadiusNeighborsMixin"], "sklearn.neighbors._base"),
    "bootstrap_size": "sklearn.ensemble._bootstrap:_get_n_samples_bootstrap",
    "bootstrap_rows": "sklearn.ensemble._forest:_generate_sample_indices",
    "BinMapper": "sklearn.ensemble._hist_gradient_boosting.binning:_BinMapper",
    "PREDICTOR_NODE": "sklearn.ensemble._hist_gradient_boosting.common:PREDICTOR_RECORD_DTYPE",
    "TreePredictor": "sklearn.ensemble._hist_gradient_boosting.predictor",
    "precision_cholesky": "sklearn.mixture._gaussian_mixture:_compute_precision_cholesky_from_precisions",
    "neighbor_weights": "sklearn.neighbors._base:_get_weights",
    "NODE_DTYPE": "sklearn.tree._tree",
    "Tree": "sklearn.tree._tree",
    "namespace_of": "sklearn.utils._array_api:get_namespace",
    "effective_threads": "sklearn.utils._openmp_helpers:_openmp_effective_n_threads",
    "aligned_sparse": "sklearn.utils._sparse:_align_api_if_sparse",
    "categorical_mask": "sklearn.utils.validation:_check_categorical_features",
    "checked_directions": "sklearn.utils.validation:_check_monotonic_cst",
    "checked_weights": "sklearn.utils.validation:_check_sample_weight",
    "checked_targets": "sklearn.utils.validation:_check_y",
}
_find = on_first_use(__name__, _HOMES)


def __getattr__(name: str) -> Any:
    return _find(name)


def body_of(function: Callable[..., Any]) -> Any:
    """The cell in which `validate_params` keeps a public function's body. Every name for the function shares it."""
    return (function.__closure__ or ())[function.__code__.co_freevars.index("func")]
