"""Fast, exact and reproducible CPU kernels for machine learning."""

from ._core.config import show_config
from ._core.matmul import matmul
from ._version import __version__
from .neighbors.queries import NeighborIndex, knn, pairwise_distances

__all__ = ["NeighborIndex", "__version__", "knn", "matmul", "pairwise_distances", "show_config"]
