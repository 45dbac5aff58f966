"""SOM and LVQ, which scikit-learn does not have."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.checks import as_random_state
from .._core.types import Doubles, Floats, Indices
from ..prototypes.lvq import Codebook, Settings, as_examples, first_codebook
from ..prototypes.som import Plan, fit_som
from ._adapter import checked_input, exported
from ._cluster import INPUT


class Prototypes(BaseEstimator):
    """The fitted state is `model_`, which is the function's own model, and `n_iter_`, the epochs so far."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.required = True, False
        return tags

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return checked_input(self, X, **INPUT)

    def predict(self, X: Any) -> Any:
        """What the nearest unit or prototype stands for: its number, or its label."""
        rows = self._rows(X)
        return self.model_.predict(rows, n_jobs=self.n_jobs)


@exported
class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Prototypes):
    """A self-organising map. The parameters are those of `mlkernels.fit_som`."""

    def __init__(
        self,
        shape: Any = (10, 10),
        *,
        algorithm: str = "batch",
        max_iter: int = 10,
        sigma: Any = None,
        learning_rate: float = 0.5,
        topology: str = "rectangular",
        toroidal: bool = False,
        neighborhood: str = "gaussian",
        metric: str = "euclidean",
        init: Any = "pca",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.shape, self.topology, self.toroidal = shape, topology, toroidal
        self.algorithm, self.max_iter, self.learning_rate, self.shuffle = algorithm, max_iter, learning_rate, shuffle
        self.sigma, self.neighborhood, self.metric = sigma, neighborhood, metric
        self.init, self.random_state, self.n_jobs = init, random_state, n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.model_ = fit_som(validate_data(self, X, **INPUT), sample_weight=sample_weight, **self.get_params())
        self.n_iter_ = self.max_iter
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Takes these rows, in order, as the next of `max_iter` online epochs. Later ones keep a small rate."""
        is_first = not hasattr(self, "model_")
        plan = Plan(
            self.shape,
            self.topology,
            self.toroidal,
            self.metric,
            self.neighborhood,
            self.sigma,
            self.max_iter,
            self.n_jobs,
        )
        points, weights = plan.checked(validate_data(self, X, reset=is_first, **INPUT), sample_weight)
        init, done = (self.init, 0) if is_first else (self.model_.centers, self.n_iter_)
        units = plan.start(init, points, weights, as_random_state(self.random_state) if is_first else None)
        units = plan.online(points, weights, units, self.learning_rate, range(done, done + 1), None, None)
        self.model_, self.n_iter_ = plan.model(units, np.float64), done + 1
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def transform(self, X: Any) -> Any:
        """Rows x units: the distances."""
        rows = self._rows(X)
        return self.model_.transform(rows, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the quantisation error."""
        return -self.quantization_error(X, sample_weight)

    def quantization_error(self, X: Any, sample_weight: Any = None) -> float:
        rows = self._rows(X)
        return self.model_.quantization_error(rows, sample_weight, n_jobs=self.n_jobs)

    def topographic_error(self, X: Any, sample_weight: Any = None) -> float:
        rows = self._rows(X)
        return self.model_.topographic_error(rows, sample_weight, n_jobs=self.n_jobs)

    def hits(self, X: Any, sample_weight: Any = None) -> Any:
        rows = self._rows(X)
        return self.model_.hits(rows, sample_weight, n_jobs=self.n_jobs)

    def u_matrix(self) -> Doubles:
        check_is_fitted(self, "model_")
        return self.model_.u_matrix()

    @property
    def cluster_centers_(self) -> Floats:
        return self.model_.centers

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.centers)


@exported
class LVQ(ClassifierMixin, Prototypes):
    """Learning vector quantisation. The parameters are those of `mlkernels.fit_lvq`."""

    n_iter_: int
    _progress: tuple[Any, ...]  # a `Codebook`, as plain arrays

    def __init__(
        self,
        prototypes_per_class: Any = 1,
        *,
        algorithm: str = "lvq1",
        max_iter: int = 10,
        learning_rate: float = 0.05,
        metric: str = "euclidean",
        init: Any = "kmeans",
        window: float = 0.3,
        epsilon: float = 0.1,
        relevance_rate: float = 0.02,
        conscience: float = 0.0,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prototypes_per_class, self.algorithm, self.metric = prototypes_per_class, algorithm, metric
        self.max_iter, self.learning_rate, self.shuffle = max_iter, learning_rate, shuffle
        self.window, self.epsilon, self.relevance_rate, self.conscience = window, epsilon, relevance_rate, conscience
        self.init, self.random_state, self.n_jobs = init, random_state, n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Without `y`, this is competitive learning."""
        return self._train(X, y, None, sample_weight, is_first=True, is_whole=True)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Takes these rows, in order, as the next of `max_iter` epochs. Later ones keep a small rate.

        The first call needs `classes`, unless its `y` holds them all.
        """
        return self._train(X, y, classes, sample_weight, is_first=not hasattr(self, "model_"), is_whole=False)

    def reliabilities(self, X: Any) -> Doubles:
        """See `mlkernels.LVQModel.reliabilities`."""
        rows = self._rows(X)
        return self.model_.reliabilities(rows, n_jobs=self.n_jobs)

    @property
    def prototypes_(self) -> Floats:
        return self.model_.prototypes

    @property
    def prototype_labels_(self) -> Any:
        return self.model_.prototype_labels

    @property
    def relevance_matrix_(self) -> Floats | None:
        return self.model_.relevance_matrix

    def _train(self, X: Any, y: Any, classes: Any, sample_weight: Any, is_first: bool, is_whole: bool) -> Self:
        settings = Settings(*(getattr(self, name) for name in Settings._fields)).checked()
        if y is None:
            rows, classes = validate_data(self, X, reset=is_first, **INPUT), None
        else:
            rows, y = validate_data(self, X, y, reset=is_first, **INPUT)
            check_classification_targets(y)
            classes = np.unique(y if classes is None else classes)
        examples, random = (
            as_examples(rows, sample_weight, self.metric, self.n_jobs),
            as_random_state(self.random_state),
        )
        if is_first:
            examples = examples._replace(labels=numbers_of(y, classes))
            start = first_codebook(
                examples, classes, self.prototypes_per_class, self.init, settings, random, self.n_jobs
            )
        else:
            start = Codebook(*self._progress)
            examples = examples._replace(labels=numbers_of(y, start.classes))
        done = 0 if is_first else self.n_iter_
        epochs = range(done, self.max_iter if is_whole else done + 1)
        found = start.trained(
            examples, settings, epochs, random if is_whole and self.shuffle else None, self.n_jobs, None
        )
        self.model_, self._progress = found.model(examples, self.metric, self.n_jobs), tuple(found)
        self.classes_, self.n_iter_ = np.unique(self.model_.prototype_labels), epochs.stop
        return self


def numbers_of(y: Any, classes: Any) -> Indices | None:
    if (y is None) != (classes is None):
        raise ValueError("y must be given to every call of partial_fit, or to none")
    if y is not None and not np.isin(y, classes).all():
        raise ValueError(f"y holds {np.setdiff1d(y, classes)}, which are not among the classes of the first call")
    return None if y is None else np.searchsorted(classes, y).astype(np.int64)
