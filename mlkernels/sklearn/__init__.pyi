from ._adapter import to_sklearn
from ._boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from ._cluster import KMeans
from ._decomposition import PCA
from ._forests import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from ._linear import LogisticRegression
from ._mixture import GaussianMixture
from ._neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from ._prototypes import LVQ, SOM
from ._svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from ._trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = [
    "LVQ",
    "PCA",
    "SOM",
    "SVC",
    "SVR",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GaussianMixture",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LogisticRegression",
    "NearestNeighbors",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "to_sklearn",
]
