"""GaussianMixture."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from .._core.checks import as_rows, as_shaped
from .._core.lapack import one_blas_thread
from .._core.types import Doubles, Rows
from ..cluster.em import LEAST_WEIGHT, Estimate, IllDefined, Run, Sample, maximise
from ..cluster.gaussians import Gaussians, covariance_shape, has_matrices
from ..neighbors.metrics import METRICS, as_points
from . import _private
from ._adapter import NUMPY_ONLY, Method, accelerates, checked_input, is_fitted, requires


def flipped(factors: Any, kind: str) -> Any:
    """scikit-learn's triangular factors are the transposes of ours."""
    return np.ascontiguousarray(np.swapaxes(factors, -1, -2) if has_matrices(kind) else factors)


def as_gaussians(kind: str, weights: Any, means: Any, cholesky: Any) -> Gaussians:
    def checked(value: Any, name: str, *shape: int | None) -> Doubles:
        return as_shaped(value, name, shape).astype(np.float64, copy=False)

    k, d = (means := checked(means, "means_", None, None)).shape
    cholesky = checked(cholesky, "precisions_cholesky_", *covariance_shape(kind, k, d))
    return Gaussians(kind, checked(weights, "weights_", k), means, flipped(cholesky, kind))


def gaussians_of(model: Any) -> Gaussians:
    return as_gaussians(model.covariance_type, model.weights_, model.means_, model.precisions_cholesky_)


def new_start(model: Any, sample: Sample, random: np.random.RandomState) -> Estimate:
    kind, weights, means = model.covariance_type, model.weights_init, model.means_init
    if weights is None or means is None or model.precisions_init is None:
        moments = sample.start(model.init_params, random)
        weights = (moments.weights + LEAST_WEIGHT) / sample.n_rows if weights is None else weights
        means = moments.means if means is None else means
    if model.precisions_init is None:
        gaussians, covariances = maximise(moments, kind, model.reg_covar)
        return Estimate(as_gaussians(kind, weights, means, flipped(gaussians.factors, kind)), covariances)
    with one_blas_thread():
        precisions = np.asarray(model.precisions_init, np.float64)
        covariances = np.asarray(np.linalg.inv(precisions) if has_matrices(kind) else 1 / precisions, np.float64)
        cholesky = _private.precision_cholesky(precisions, kind, xp=_private.namespace_of(precisions)[0])
    return Estimate(as_gaussians(kind, weights, means, cholesky), covariances)


def best_run(model: Any, sample: Sample) -> Run:
    is_warm, random = model.warm_start and hasattr(model, "converged_"), check_random_state(model.random_state)

    def run(number: int) -> Run:
        model._print_verbose_msg_init_beg(number)
        start = Estimate(gaussians_of(model), model.covariances_) if is_warm else new_start(model, sample, random)
        if start.gaussians.means.shape != (sample.k, model.n_features_in_):
            raise ValueError(f"warm_start needs the shape of the fitted means_, {start.gaussians.means.shape}")
        bound = model.lower_bound_ if is_warm else -math.inf
        found = sample.em(start, model.max_iter, model.tol, model.reg_covar, bound, model._print_verbose_msg_iter_end)
        if found.lower_bounds:
            model._print_verbose_msg_init_end(found.lower_bounds[-1], found.converged)
        return found

    return max(map(run, range(1 if is_warm else model.n_init)), key=lambda found: found.lower_bounds[-1:])


@requires(NUMPY_ONLY)
def fit(stock: Method, model: Any, X: Any, y: Any = None) -> Any:
    model._validate_params()
    X = validate_data(model, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
    if len(X) < model.n_components:
        raise ValueError(
            f"Expected n_samples >= n_components but got n_components = {model.n_components}, n_samples = {len(X)}"
        )
    model._check_parameters(X, xp=_private.namespace_of(X)[0])
    points = as_points(X, "X", METRICS["euclidean"], None)
    sample = Sample(points, None, model.n_components, model.covariance_type, None)
    try:
        (gaussians, covariances), bounds, converged = best_run(model, sample)
    except IllDefined:
        raise ValueError(_private.ILL_DEFINED) from None
    if bounds and not converged:
        warnings.warn(_private.UNCONVERGED, ConvergenceWarning, stacklevel=3)

    # float32 input gives float32 parameters, unless variances or their inverses would not fit.
    dtype = X.dtype if max(points.largest, abs(gaussians.factors).max()) < 1e17 else np.float64
    parameters = gaussians.weights, gaussians.means, covariances, flipped(gaussians.factors, model.covariance_type)
    with one_blas_thread():
        model._set_parameters(tuple(np.array(values, dtype) for values in parameters))
    model.converged_, model.n_iter_ = converged, len(bounds)
    model.lower_bounds_, model.lower_bound_ = bounds, bounds[-1] if bounds else -math.inf
    return model


@requires(NUMPY_ONLY)
def fit_predict(stock: Method, model: Any, X: Any, y: Any = None) -> Any:
    return predict.fast(stock, fit.fast(stock, model, X), X)


def rows_of(model: Any, X: Any) -> Rows:
    return as_rows(checked_input(model, X), "X", width=np.shape(model.means_)[-1])[0]


def like_stock(values: Doubles, model: Any, rows: Rows) -> Any:
    """In the type that scikit-learn gives, unless a value would not fit it."""
    dtype = np.result_type(rows.dtype, np.asarray(model.means_).dtype)
    return values.astype(dtype) if dtype == np.float32 and values.min() > -1e38 else values


FITTED = NUMPY_ONLY, is_fitted("precisions_cholesky_")


@requires(*FITTED)
def predict(stock: Method, model: Any, X: Any) -> Any:
    return gaussians_of(model).labels(rows_of(model, X), None)


@requires(*FITTED)
def predict_proba(stock: Method, model: Any, X: Any) -> Any:
    rows = rows_of(model, X)
    return like_stock(gaussians_of(model).probabilities(rows, None), model, rows)


@requires(*FITTED)
def score_samples(stock: Method, model: Any, X: Any) -> Any:
    rows = rows_of(model, X)
    return like_stock(gaussians_of(model).log_densities(rows, None), model, rows)


@accelerates(
    fit=fit, fit_predict=fit_predict, predict=predict, predict_proba=predict_proba, score_samples=score_samples
)
class GaussianMixture(mixture.GaussianMixture):
    """scikit-learn's `GaussianMixture`, on the steps of `mlkernels.gaussian_mixture`."""
