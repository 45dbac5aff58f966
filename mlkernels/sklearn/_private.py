"""The only file that imports private names of scikit-learn, and the versions that it is tested with."""

import sklearn

TESTED_VERSIONS = (1, 9), (1, 9)  # the first and the last
IS_TESTED = TESTED_VERSIONS[0] <= tuple(map(int, sklearn.__version__.split(".")[:2])) <= TESTED_VERSIONS[1]

if IS_TESTED:  # otherwise every call goes to scikit-learn, and these are never used
    from sklearn.ensemble._bootstrap import _get_n_samples_bootstrap as bootstrap_size
    from sklearn.ensemble._forest import _generate_sample_indices as bootstrap_rows
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper as BinMapper
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE as PREDICTOR_NODE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
    from sklearn.mixture._gaussian_mixture import _compute_precision_cholesky_from_precisions as precision_cholesky
    from sklearn.neighbors._base import _get_weights as neighbor_weights
    from sklearn.tree._tree import NODE_DTYPE, Tree
    from sklearn.utils._array_api import get_namespace as namespace_of
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as effective_threads
    from sklearn.utils._sparse import _align_api_if_sparse as aligned_sparse
    from sklearn.utils.validation import _check_categorical_features as categorical_mask
    from sklearn.utils.validation import _check_monotonic_cst as checked_directions
    from sklearn.utils.validation import _check_sample_weight as checked_weights
    from sklearn.utils.validation import _check_y as checked_targets

__all__ = [
    "IS_TESTED",
    "NODE_DTYPE",
    "PREDICTOR_NODE",
    "BinMapper",
    "Tree",
    "TreePredictor",
    "aligned_sparse",
    "bootstrap_rows",
    "bootstrap_size",
    "categorical_mask",
    "checked_directions",
    "checked_targets",
    "checked_weights",
    "effective_threads",
    "namespace_of",
    "neighbor_weights",
    "precision_cholesky",
]
