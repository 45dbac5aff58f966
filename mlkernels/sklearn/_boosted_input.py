"""The boosting estimators' `_preprocess_X`, without its float64 copy or its encoding of every row."""

import sys
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._core.checks import as_rows
from . import _private
from ._adapter import is_plain_input

FLOATS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}
FEW_ROWS = 2000  # below which the encoder's time is all overhead


def preprocessed(model: Any, X: Any, reset: bool = False) -> tuple[Any, Any]:
    """The rows, with categorical features first and numbered; and on a reset, each feature's categories or None."""
    if not reset and model._preprocessor is None and is_plain_input(model, X):
        return X, None
    mask = _private.categorical_mask(X, model.categorical_features) if reset else model.is_categorical_
    categories = None
    if mask is None:
        if reset:
            model.is_categorical_ = model._preprocessor = model._is_categorical_remapped = None
        rows = validate_data(model, X, reset=reset, **FLOATS)
    elif is_long_frame(X) and (reset or list(X.columns) == list(getattr(model, "feature_names_in_", ()))):
        rows, categories = encoded_by_examples(model, X, mask, reset)
    else:
        rows, categories = encoded(model, X, reset)
    return as_rows(rows, "X", allow_nan=True, allow_inf=True)[0], categories


def is_long_frame(X: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(X, pandas.DataFrame) and len(X) > FEW_ROWS


def encoded(model: Any, X: Any, reset: bool) -> tuple[Any, Any]:
    result = model._preprocess_X(X, reset=reset)
    return (result[0], result[1]) if reset else (result, None)


def encoded_by_examples(model: Any, frame: Any, mask: Any, reset: bool) -> tuple[Any, Any]:
    """scikit-learn's encoder sees one row for each value of each column, and the others look theirs up."""
    codes, examples = [], []
    for column in np.flatnonzero(mask):
        own, values = frame.iloc[:, column].factorize(use_na_sentinel=False)
        example = np.empty(len(values), np.intp)
        example[own] = np.arange(len(frame))
        codes.append(own)
        examples.append(example)
    table, categories = encoded(model, frame.iloc[np.concatenate(examples)], reset)
    rows, first = np.empty(frame.shape), 0
    for feature, (own, example) in enumerate(zip(codes, examples, strict=True)):
        rows[:, feature], first = table[first:, feature][own], first + len(example)
    if not mask.all():
        rows[:, len(codes) :] = check_array(frame.iloc[:, ~mask], **FLOATS)
    return rows, categories
