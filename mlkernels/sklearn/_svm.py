"""SVC, NuSVC, SVR, NuSVR and OneClassSVM. They replace only the calls into LIBSVM."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from .._core.checks import is_sparse
from .._core.types import Doubles
from ..svm import dual
from ..svm.kernels import Function, Side, as_function, as_table
from ..svm.models import Machine
from . import _private
from ._adapter import Method, Requirement, accelerates, derived, requires


def is_classifier(model: Any) -> bool:
    return model._impl in ("c_svc", "nu_svc")


def function_of(model: Any) -> Function:
    return as_function(model.kernel, model._gamma, model.degree, model.coef0)


def costs_of(model: Any, y: Any, sample_weight: Doubles) -> Doubles:
    """LIBSVM's nu form takes no notice of class weights."""
    costs = sample_weight if len(sample_weight) else np.ones(len(y))
    if model._impl == "c_svc":
        costs = costs * model.class_weight_[y.astype(np.int64)]
    scaled: Doubles = costs * (1 if model._impl in ("nu_svc", "one_class") else model.C)
    return scaled


def has_usable_costs(model: Any, X: Any, y: Any, sample_weight: Doubles, *_: Any, **__: Any) -> bool:
    if not sample_weight.size and getattr(model, "class_weight", None) is None:
        return math.isfinite(model.C)
    costs = costs_of(model, y, sample_weight) if sample_weight.ndim == 1 else np.array([-1.0])
    if not (np.isfinite(costs).all() and costs.min() >= 0 and costs.max() > 0):
        return False
    return not is_classifier(model) or bool(np.bincount(y.astype(np.int64), costs).all())


NAMED_KERNEL: Requirement = (lambda model, *_, **__: not callable(model.kernel), "the kernel is a callable")


@requires(
    NAMED_KERNEL,
    (lambda model, *_, **__: not model._effective_probability, "probability is on"),
    (lambda model, *_, **__: not model.verbose, "verbose is on"),
    (has_usable_costs, "a cost is negative or infinite, or a class has no weight"),
)
def fit(stock: Method, model: Any, X: Any, y: Any, sample_weight: Doubles, *_: Any, **__: Any) -> None:
    side, costs = Side(function_of(model), as_table(X, "X", None), None), costs_of(model, y, sample_weight)
    settings = dual.Settings(model.tol, model.max_iter, model.cache_size, bool(model.shrinking), None)
    nu = model.nu if model._impl in ("nu_svc", "nu_svr") else None
    if is_classifier(model):
        found = dual.classify(side, y.astype(np.int64), costs, nu, settings)
    elif model._impl == "one_class":
        found = dual.enclose(side, costs, model.nu, settings)
    else:
        found = dual.regress(side, y, costs, model.epsilon, nu, settings)

    model.support_, model.intercept_ = found.support.astype(np.int32), found.intercept
    model.support_vectors_ = np.empty((0, 0)) if model.kernel == "precomputed" else X[found.support]
    model.dual_coef_, model._probA, model._probB = found.dual_coef, np.empty(0), np.empty(0)
    model._n_support = np.array(
        found.n_support if is_classifier(model) or is_sparse(X) else [len(found.support)] * 2, np.int32
    )
    model.fit_status_, model._num_iter = int(found.status > 0), found.n_iter.clip(max=2**31 - 1).astype(np.int32)
    if is_sparse(X):
        model.support_vectors_, model.dual_coef_ = as_stock_sparse(model.support_vectors_, found.dual_coef)
    if found.status:
        warnings.warn(dual.why_unconverged(found.status, model.max_iter), ConvergenceWarning, stacklevel=4)


def as_stock_sparse(vectors: Any, dual_coef: Doubles) -> tuple[Any, Any]:
    """LIBSVM reads the coefficients' data as a dense array, so their zeros are stored too."""
    from scipy.sparse import csr_array

    rows, n = dual_coef.shape
    parts = dual_coef.ravel(), np.tile(np.arange(n, dtype=np.int32), rows), n * np.arange(rows + 1, dtype=np.int32)
    return _private.aligned_sparse(csr_array(vectors)), _private.aligned_sparse(csr_array(parts, (rows, n)))


def machine_of(model: Any) -> Machine:
    function = function_of(model)
    arrays = [model.support_vectors_, model.support_, model._n_support, model._dual_coef_, model._intercept_]

    def build() -> Machine:
        vectors, support, counts, dual_coef, intercept = arrays
        counts = counts if is_classifier(model) else [len(support), 0]
        dual_coef = dual_coef.toarray() if is_sparse(dual_coef) else dual_coef
        return Machine(function, model.shape_fit_[1], vectors, support, counts, dual_coef, intercept)

    parts = [(each.data, each.indices, each.indptr) if is_sparse(each) else [np.asarray(each)] for each in arrays]
    return derived(model, [part for each in parts for part in each], (function, model.shape_fit_), build)


@requires(NAMED_KERNEL)
def decision_function(stock: Method, model: Any, X: Any) -> Any:
    return machine_of(model).decide(X, False, None)


@requires(NAMED_KERNEL)
def predict(stock: Method, model: Any, X: Any) -> Any:
    if is_classifier(model):
        return machine_of(model).decide(X, True, None).astype(np.float64)
    values = machine_of(model).decide(X, False, None)[:, 0]
    return np.where(values > 0, 1.0, -1.0) if model._impl == "one_class" else values


in_place_of_libsvm = accelerates(
    _dense_fit=fit,
    _sparse_fit=fit,
    _dense_predict=predict,
    _sparse_predict=predict,
    _dense_decision_function=decision_function,
    _sparse_decision_function=decision_function,
)


@in_place_of_libsvm
class SVC(svm.SVC):
    """scikit-learn's `SVC`, on our solver."""


@in_place_of_libsvm
class NuSVC(svm.NuSVC):
    """scikit-learn's `NuSVC`, on our solver."""


@in_place_of_libsvm
class SVR(svm.SVR):
    """scikit-learn's `SVR`, on our solver."""


@in_place_of_libsvm
class NuSVR(svm.NuSVR):
    """scikit-learn's `NuSVR`, on our solver."""


@in_place_of_libsvm
class OneClassSVM(svm.OneClassSVM):
    """scikit-learn's `OneClassSVM`, on our solver."""
