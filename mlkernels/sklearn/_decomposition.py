"""PCA."""

from typing import Any

import numpy as np
from sklearn import decomposition

from ..linear_models.components import pca
from ._adapter import NUMPY_ONLY, Method, accelerates, requires


def takes_a_covariance(model: Any, X: Any, *_: Any) -> bool:
    return model._fit_svd_solver == "covariance_eigh" and isinstance(X, np.ndarray) and len(X) > X.shape[1]


@requires(
    (takes_a_covariance, "the solver is not covariance_eigh, or X is sparse or wide"),
    (lambda model, X, count, *_: count != "mle" and 0 < count <= X.shape[1], "n_components is 'mle' or out of range"),
    NUMPY_ONLY,
)
def fit_full(stock: Method, model: Any, X: Any, count: float, xp: Any, _: bool) -> Any:
    found = pca(X, int(count) or X.shape[1])
    if count < 1:
        count = int(np.searchsorted(found.explained_variance_ratio.cumsum(), count, side="right")) + 1
    variances = found.explained_variance[: int(count)]
    n_left = X.shape[1] - len(variances)
    model.n_samples_, model.n_components_, model.mean_ = len(X), len(variances), found.mean.astype(X.dtype)
    model.noise_variance_ = X.dtype.type(max(0, found.total_variance - variances.sum()) / n_left) if n_left else 0.0
    model.components_, model.explained_variance_ = (
        found.components[: len(variances)].astype(X.dtype),
        variances.astype(X.dtype),
    )
    model.explained_variance_ratio_ = found.explained_variance_ratio[: len(variances)].astype(X.dtype)
    model.singular_values_ = np.sqrt(variances * (len(X) - 1)).astype(X.dtype)
    return None, model.singular_values_, model.components_, X, False, xp


@accelerates(_fit_full=fit_full)
class PCA(decomposition.PCA):
    """scikit-learn's `PCA`, on the covariance of `mlkernels.pca`."""
