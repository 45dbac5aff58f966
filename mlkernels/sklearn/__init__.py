"""scikit-learn's estimators on our kernels: the same parameters, methods and fitted state."""

from .._core.exports import on_first_use

# __init__.pyi tells type checkers the same.
_EXPORTS = {
    "._adapter": ["to_sklearn"],
    "._boosting": ["HistGradientBoostingClassifier", "HistGradientBoostingRegressor"],
    "._cluster": ["KMeans"],
    "._forests": ["ExtraTreesClassifier", "ExtraTreesRegressor", "RandomForestClassifier", "RandomForestRegressor"],
    "._decomposition": ["PCA"],
    "._linear": ["LogisticRegression"],
    "._mixture": ["GaussianMixture"],
    "._neighbors": ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"],
    "._prototypes": ["LVQ", "SOM"],
    "._svm": ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"],
    "._trees": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
