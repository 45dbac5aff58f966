"""The only file that imports private names of scikit-learn, and the versions that it is tested with."""

import sklearn

TESTED_VERSIONS = (1, 9), (1, 9)  # the first and the last
IS_TESTED = TESTED_VERSIONS[0] <= tuple(map(int, sklearn.__version__.split(".")[:2])) <= TESTED_VERSIONS[1]

if IS_TESTED:  # otherwise every call goes to scikit-learn, and these are never used
    from sklearn.neighbors._base import _get_weights as neighbor_weights

__all__ = ["IS_TESTED", "neighbor_weights"]
