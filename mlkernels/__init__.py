"""Fast, exact and reproducible CPU kernels for machine learning."""

import functools
import importlib
import os

from ._core import _table  # noqa: F401 (loads the OpenMP library, so that threadpoolctl finds it)
from ._version import __version__ as __version__

# A family is imported at its first use. __init__.pyi tells type checkers the same.
_EXPORTS = {
    "._core.config": ["show_config"],
    "._core.matmul": ["matmul"],
    ".cluster.kmeans": ["KMeansModel", "kmeans"],
    ".cluster.mixture": ["MixtureModel", "gaussian_mixture"],
    ".cluster.silhouette": ["silhouette", "silhouette_samples"],
    ".neighbors.queries": ["NeighborIndex", "knn", "pairwise_distances"],
    ".nn.attention.functions": ["attention", "attention_backward"],
    ".nn.convolution.functions": ["Conv2d", "conv1d", "conv2d", "conv2d_backward", "conv_transpose2d"],
    ".prototypes.lvq": ["LVQModel", "fit_lvq"],
    ".prototypes.maps": ["SOMModel"],
    ".prototypes.plots": ["plot_components", "plot_labels", "plot_u_matrix"],
    ".prototypes.reject": ["RejectRule", "chow_rule", "fit_reject_rule", "rejection_curve"],
    ".prototypes.som": ["fit_som"],
    ".svm.fitting": ["fit_one_class_svm", "fit_svc", "fit_svr"],
    ".svm.kernels": ["kernel_matrix"],
    ".svm.models": ["OneClassModel", "SVCModel", "SVRModel"],
    ".trees.boosting.fitting": ["fit_boosting"],
    ".trees.boosting.model": ["BoostingModel"],
    ".trees.fitting": ["fit_forest", "fit_tree"],
    ".trees.models": ["ForestModel", "TreeModel"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted([*_HOMES, "__version__"])


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(_HOMES[name], __name__), name))


def __dir__() -> list[str]:
    return __all__


# _jobs binds to torch's OpenMP threads if it loads after torch, so it waits until it is needed. It is needed before a
# fork, to dismiss those threads.
if os.name == "posix":
    os.register_at_fork(before=functools.partial(importlib.import_module, "._core._jobs", __name__))
