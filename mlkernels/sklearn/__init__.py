"""scikit-learn's estimators on our kernels: the same parameters, methods and fitted state."""

from ._adapter import to_sklearn
from ._cluster import KMeans
from ._mixture import GaussianMixture
from ._neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["GaussianMixture", "KMeans", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "to_sklearn"]
