"""scikit-learn's estimators on our kernels: the same parameters, methods and fitted state."""

from ._adapter import to_sklearn
from ._cluster import KMeans
from ._mixture import GaussianMixture
from ._neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from ._svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__all__ = [
    "SVC",
    "SVR",
    "GaussianMixture",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestNeighbors",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "to_sklearn",
]
