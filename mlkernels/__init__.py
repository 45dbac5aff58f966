"""Fast, exact and reproducible CPU kernels for machine learning."""

import functools
import importlib
import os
import sys

from ._core.exports import on_first_use
from ._version import __version__ as __version__

# A family is imported at its first use. __init__.pyi tells type checkers the same.
_EXPORTS = {
    "._core.config": ["show_config"],
    "._core.matmul": ["matmul"],
    ".cluster.kmeans": ["KMeansModel", "kmeans"],
    ".cluster.mixture": ["MixtureModel", "gaussian_mixture"],
    ".cluster.silhouette": ["silhouette", "silhouette_samples"],
    ".dropin.installing": ["install", "uninstall"],
    ".linear_models.components": ["PCAModel", "pca"],
    ".linear_models.fitting": ["LinearModel", "fit_linear"],
    ".neighbors.queries": ["NeighborIndex", "knn", "pairwise_distances"],
    ".nn.attention.functions": ["attention", "attention_backward"],
    ".nn.convolution.functions": ["Conv2d", "conv1d", "conv2d", "conv2d_backward", "conv_transpose2d"],
    ".nn.dense": ["cross_entropy", "cross_entropy_backward", "linear", "linear_backward"],
    ".nn.elementwise": [
        "dropout",
        "dropout_backward",
        "gelu",
        "gelu_backward",
        "relu",
        "relu_backward",
        "sigmoid",
        "sigmoid_backward",
        "tanh",
        "tanh_backward",
    ],
    ".nn.norms": ["batch_norm", "batch_norm_backward", "layer_norm", "layer_norm_backward"],
    ".nn.pooling": ["avg_pool2d", "avg_pool2d_backward", "max_pool2d", "max_pool2d_backward"],
    ".nn.recurrent": ["gru", "gru_backward", "rnn", "rnn_backward"],
    ".nn.optimizers": ["adagrad_step", "adam_step", "rmsprop_step", "sgd_step"],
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
_HOOKS = dict.fromkeys(["load_ipython_extension", "unload_ipython_extension"], ".dropin.installing")
__getattr__ = on_first_use(__name__, _HOMES | _HOOKS | {"nn": ".nn:"})


def __dir__() -> list[str]:
    return __all__


# OpenMP loads now, so that threadpoolctl finds it; but a launched script may have yet to set OMP_NUM_THREADS.
if not (sys.argv[:1] == ["-m"] and __name__ in sys.orig_argv):
    importlib.import_module("._core._table", __name__)

# _jobs binds to torch's OpenMP threads if it loads after torch, so it waits until it is needed. It is needed before a
# fork, to dismiss those threads.
if os.name == "posix":
    os.register_at_fork(before=functools.partial(importlib.import_module, "._core._jobs", __name__))
