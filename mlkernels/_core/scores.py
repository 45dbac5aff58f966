"""From a classifier's scores to its answers. Two classes have one score, which is high for the second."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .types import Doubles


def count_scores(classes: Any) -> int:
    """A regression, whose classes are None, has one too."""
    return 1 if classes is None or len(classes) <= 2 else len(classes)


def labels_of(scores: Doubles, classes: NDArray[Any]) -> NDArray[Any]:
    return classes.take(scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0, mode="clip")


def probabilities(raw: Doubles) -> Doubles:
    """From each class's score, or from the log-odds of the second of two."""
    if raw.shape[1] == 1:
        chances = np.empty((2, len(raw)))
        np.exp(raw[:, 0].clip(-709, 709), out=chances[0])
        np.reciprocal(chances[0], out=chances[1])
        chances += 1
        return np.reciprocal(chances, out=chances).T.copy()
    powers: Doubles = np.exp(raw - raw.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
