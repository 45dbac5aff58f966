"""The only file that imports private names of scikit-learn, and the versions that it is tested with."""

import sklearn

TESTED_VERSIONS = (1, 9), (1, 9)  # the first and the last
IS_TESTED = TESTED_VERSIONS[0] <= tuple(map(int, sklearn.__version__.split(".")[:2])) <= TESTED_VERSIONS[1]

if IS_TESTED:  # otherwise every call goes to scikit-learn, and these are never used
    from sklearn.mixture._gaussian_mixture import _compute_precision_cholesky_from_precisions as precision_cholesky
    from sklearn.neighbors._base import _get_weights as neighbor_weights
    from sklearn.utils._array_api import get_namespace as namespace_of
    from sklearn.utils._sparse import _align_api_if_sparse as aligned_sparse
    from sklearn.utils.validation import _check_sample_weight as checked_weights

__all__ = ["IS_TESTED", "aligned_sparse", "checked_weights", "namespace_of", "neighbor_weights", "precision_cholesky"]
