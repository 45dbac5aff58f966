from ._core.config import show_config
from ._core.matmul import matmul
from ._version import __version__
from .cluster.kmeans import KMeansModel, kmeans
from .cluster.mixture import MixtureModel, gaussian_mixture
from .cluster.silhouette import silhouette, silhouette_samples
from .dropin.installing import install, uninstall
from .linear_models.components import PCAModel, pca
from .linear_models.fitting import LinearModel, fit_linear
from .neighbors.queries import NeighborIndex, knn, pairwise_distances
from .nn.attention.functions import attention, attention_backward
from .nn.convolution.functions import Conv2d, conv1d, conv2d, conv2d_backward, conv_transpose2d
from .nn.dense import cross_entropy, cross_entropy_backward, linear, linear_backward
from .nn.elementwise import (
    dropout,
    dropout_backward,
    gelu,
    gelu_backward,
    relu,
    relu_backward,
    sigmoid,
    sigmoid_backward,
    tanh,
    tanh_backward,
)
from .nn.norms import batch_norm, batch_norm_backward, layer_norm, layer_norm_backward
from .nn.optimizers import adagrad_step, adam_step, rmsprop_step, sgd_step
from .nn.pooling import avg_pool2d, avg_pool2d_backward, max_pool2d, max_pool2d_backward
from .nn.recurrent import gru, gru_backward, rnn, rnn_backward
from .prototypes.lvq import LVQModel, fit_lvq
from .prototypes.maps import SOMModel
from .prototypes.plots import plot_components, plot_labels, plot_u_matrix
from .prototypes.reject import RejectRule, chow_rule, fit_reject_rule, rejection_curve
from .prototypes.som import fit_som
from .svm.fitting import fit_one_class_svm, fit_svc, fit_svr
from .svm.kernels import kernel_matrix
from .svm.models import OneClassModel, SVCModel, SVRModel
from .trees.boosting.fitting import fit_boosting
from .trees.boosting.model import BoostingModel
from .trees.fitting import fit_forest, fit_tree
from .trees.models import ForestModel, TreeModel

__all__ = [
    "BoostingModel",
    "Conv2d",
    "ForestModel",
    "KMeansModel",
    "LVQModel",
    "LinearModel",
    "MixtureModel",
    "NeighborIndex",
    "OneClassModel",
    "PCAModel",
    "RejectRule",
    "SOMModel",
    "SVCModel",
    "SVRModel",
    "TreeModel",
    "__version__",
    "adagrad_step",
    "adam_step",
    "attention",
    "attention_backward",
    "avg_pool2d",
    "avg_pool2d_backward",
    "batch_norm",
    "batch_norm_backward",
    "chow_rule",
    "conv1d",
    "conv2d",
    "conv2d_backward",
    "conv_transpose2d",
    "cross_entropy",
    "cross_entropy_backward",
    "dropout",
    "dropout_backward",
    "fit_boosting",
    "fit_forest",
    "fit_linear",
    "fit_lvq",
    "fit_one_class_svm",
    "fit_reject_rule",
    "fit_som",
    "fit_svc",
    "fit_svr",
    "fit_tree",
    "gaussian_mixture",
    "gelu",
    "gelu_backward",
    "gru",
    "gru_backward",
    "install",
    "kernel_matrix",
    "kmeans",
    "knn",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "linear_backward",
    "matmul",
    "max_pool2d",
    "max_pool2d_backward",
    "pairwise_distances",
    "pca",
    "plot_components",
    "plot_labels",
    "plot_u_matrix",
    "rejection_curve",
    "relu",
    "relu_backward",
    "rmsprop_step",
    "rnn",
    "rnn_backward",
    "sgd_step",
    "show_config",
    "sigmoid",
    "sigmoid_backward",
    "silhouette",
    "silhouette_samples",
    "tanh",
    "tanh_backward",
    "uninstall",
]
