"""`fit_lvq`, and its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.checks import as_choice, as_classes, as_count, as_number, as_random_state, as_shaped, as_weights, mean_one
from .._core.machine import require_memory
from .._core.matmul import matmul, project
from .._core.progress import Watcher, watching
from .._core.sampling import spaced_rows
from .._core.saving import Model, public
from .._core.types import ArrayLike, Doubles, Floats, Indices, Progress, Rows, RowsLike, Seed
from ..cluster.kmeans import dense_rows, kmeans, require_finite_sums
from ..neighbors.metrics import METRICS, Points, as_points
from ..neighbors.queries import knn, pairwise_distances
from ._rules import RULES
from ._sweeps import Competing
from .epochs import run_epochs
from .maps import winners_of
from .som import draw_rows

METRIC_NAMES = "euclidean", "manhattan"
DISTANCES_AT_ONCE = 2**19
REACH_ROWS = 2048


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class LVQModel(Model):
    """What `fit_lvq` found. The prototypes run class by class; without labels, each is its own class.

    `reach` is the root mean square distance from a training row to its winner. After GMLVQ a distance is
    |omega (x - w)|, and otherwise `omega` is None.
    """

    prototypes: Floats
    prototype_labels: NDArray[Any]
    metric: str = "euclidean"
    reach: float = 1.0
    omega: Doubles | None = None

    def __post_init__(self) -> None:
        as_choice(self.metric, "metric", METRIC_NAMES)
        prototypes = as_shaped(self.prototypes, "prototypes", (None, None), None)
        as_classes(self.prototype_labels, "prototype_labels", len(prototypes))
        omega = None if self.omega is None else as_shaped(self.omega, "omega", (None, prototypes.shape[1]))
        self._keep(prototypes=prototypes, prototype_labels=np.asarray(self.prototype_labels), omega=omega)

    @property
    def relevance_matrix(self) -> Floats | None:
        """omega' omega. Its diagonal sums to 1, and says how much each feature counts."""
        return None if self.omega is None else matmul(self.omega.T, self.omega)

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The label of each row's nearest prototype, and of the first of them on a tie."""
        return self.prototype_labels.take(winners_of(*self._projected(X, n_jobs), self.metric, n_jobs))

    def reliabilities(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """Rows x 2, each from 0 to 1, for the distances d to the winner and r to the nearest of another class.

        The first, reach / (reach + d), is low for a row that is unlike the training data. The second, 1 - d / r,
        is low where classes overlap.
        """
        rows, prototypes = self._projected(X, n_jobs)
        labels = np.unique(self.prototype_labels, return_inverse=True)[1]
        step = DISTANCES_AT_ONCE // len(prototypes) + 1
        own, rival = np.empty((2, rows.shape[0]))
        for block in (slice(first, first + step) for first in range(0, rows.shape[0], step)):
            distances = pairwise_distances(rows[block], prototypes, metric=self.metric, n_jobs=n_jobs)
            own[block], is_rival = distances.min(axis=1), labels != labels[distances.argmin(axis=1), None]
            rival[block] = distances.min(axis=1, where=is_rival, initial=np.inf)
        typicality = np.divide(self.reach, self.reach + own, out=np.ones_like(own), where=own > 0)
        return np.stack([typicality, 1 - np.divide(own, rival, out=np.ones_like(own), where=rival > 0)], axis=1)

    def __repr__(self) -> str:
        return f"<LVQModel of {len(self.prototypes)} x {self.prototypes.shape[1]}, {self.metric}>"

    def _projected(self, X: RowsLike, n_jobs: int | None) -> tuple[Rows, Floats]:
        rows = as_points(X, "X", METRICS[self.metric], n_jobs, self.prototypes.shape[1]).rows
        if self.omega is None:
            return rows, self.prototypes
        anchor = self.prototypes[0].astype(np.float64)
        return project(rows, self.omega, anchor, n_jobs), project(self.prototypes, self.omega, anchor, n_jobs)


class Settings(NamedTuple):
    algorithm: str
    max_iter: int
    learning_rate: float
    metric: str
    window: float
    epsilon: float
    relevance_rate: float
    conscience: float

    def checked(self) -> Settings:
        as_choice(self.algorithm, "algorithm", RULES)
        as_count(self.max_iter, "max_iter")
        if as_choice(self.metric, "metric", METRIC_NAMES) != "euclidean" and self.algorithm == "gmlvq":
            raise ValueError(f"gmlvq learns its own euclidean metric, so metric cannot be {self.metric!r}")
        for name in "learning_rate", "window", "epsilon", "relevance_rate":
            as_number(getattr(self, name), name, 0, 1)
        as_number(self.conscience, "conscience", 0, 4)
        return self


class Examples(NamedTuple):
    points: Points
    labels: Indices | None
    weights: Doubles | None


class Codebook(NamedTuple):
    """Prototypes in training. `state` is what else the rule learns: wins, rates or omega."""

    prototypes: Doubles
    counts: Indices  # for each class
    classes: NDArray[Any] | None
    state: Doubles

    def trained(
        self, examples: Examples, settings: Settings, epochs: range, random: Any, n_jobs: int | None, watcher: Watcher
    ) -> Codebook:
        (points, labels, weights), state = examples, np.array(self.state, np.float64)
        if labels is not None and (state.ndim == 2) != (settings.algorithm == "gmlvq"):
            raise ValueError("algorithm cannot change to or from 'gmlvq' in the course of training")
        if self.prototypes.shape != (self.counts.sum(), points.rows.shape[1]) or not self.fits(labels):
            raise ValueError("the prototypes, their classes and the rule's state do not fit together")
        common, starts = (points, weights, self.prototypes, n_jobs), np.cumsum([0, *self.counts], dtype=np.int64)
        if labels is None:
            rule: Any = Competing(*common, state, settings.conscience)
        else:
            rule = RULES[settings.algorithm](*common, labels, starts, settings, state)
        found = run_epochs(
            rule, points.rows.shape[0], epochs, settings.max_iter, settings.learning_rate, random, watcher
        )
        return self._replace(prototypes=found, state=state)

    def fits(self, labels: Indices | None) -> bool:
        """A saved one may have been damaged."""
        k, width = self.prototypes.shape
        has_classes = self.counts.min() > 0 and (labels is None or labels.max() < len(self.counts))
        shape = (width, width) if self.state.ndim == 2 and labels is not None else (k,)
        return bool(has_classes and self.state.shape == shape)

    def model(self, examples: Examples, metric: str, n_jobs: int | None) -> LVQModel:
        (points, _, weights), omega = examples, self.state if self.state.ndim == 2 else None
        labels = np.arange(len(self.prototypes)) if self.classes is None else self.classes.repeat(self.counts)
        is_narrow = abs(self.prototypes).max() < np.finfo(points.dtype).max
        model = LVQModel(self.prototypes.astype(points.dtype if is_narrow else np.float64), labels, metric, 1.0, omega)
        chosen = spaced_rows(points.rows.shape[0], weights, REACH_ROWS)
        rows, prototypes = model._projected(points.rows[chosen], n_jobs)
        squares = knn(prototypes, rows, 1, metric=metric, n_jobs=n_jobs)[0][:, 0] ** 2
        model._keep(reach=float(np.average(squares, weights=None if weights is None else weights[chosen]) ** 0.5))
        return model


def as_examples(X: RowsLike, sample_weight: Any, metric: str, n_jobs: int | None) -> Examples:
    """Without labels, as yet."""
    points = as_points(X, "X", METRICS[metric], n_jobs)
    weights = mean_one(as_weights(sample_weight, points.rows.shape[0]))
    require_finite_sums(points, weights, points.largest, "X")
    return Examples(points, None, weights)


def first_codebook(
    examples: Examples, classes: Any, per_class: Any, init: Any, settings: Settings, random: Any, n_jobs: int | None
) -> Codebook:
    n_classes, (n_rows, width) = 1 if classes is None else len(classes), examples.points.rows.shape
    if np.shape(per_class) not in ((), (n_classes,)):
        raise ValueError(f"prototypes_per_class must be one number or {n_classes}, not {per_class!r}")
    if classes is not None and settings.conscience:
        raise ValueError("conscience is for learning without labels")
    counts = [as_count(count, "prototypes_per_class") for count in np.broadcast_to(per_class, n_classes).tolist()]
    learns_omega = classes is not None and settings.algorithm == "gmlvq"
    require_memory(8 * 4 * width * (sum(counts) + learns_omega * width), "the prototypes")
    if isinstance(init, str):
        as_choice(init, "init", ("kmeans", "sample"))
        labels = np.zeros(n_rows, np.int64) if examples.labels is None else examples.labels
        members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=n_classes).cumsum()[:-1])
        pairs = zip(members, counts, strict=True)
        prototypes = np.vstack([class_start(examples, *pair, init, random, n_jobs) for pair in pairs])
    else:
        prototypes = np.array(as_shaped(init, "init", (sum(counts), width)), np.float64)
        require_finite_sums(examples.points, None, abs(prototypes).max(), "init")
    state = np.full(len(prototypes), 0.0 if classes is None else float(settings.learning_rate))
    return Codebook(prototypes, np.array(counts), classes, np.eye(width) / width**0.5 if learns_omega else state)


def class_start(
    examples: Examples, members: Indices, count: int, init: str, random: Any, n_jobs: int | None
) -> Doubles:
    """A class with no rows yet starts from any."""
    rows, weights = examples.points.rows, examples.weights
    if weights is not None:
        members = members[weights[members] > 0]
    if not len(members):
        return dense_rows(rows, draw_rows(random, rows.shape[0], count, weights))
    weights = None if weights is None else weights[members]
    if init == "sample" or len(members) <= count:
        return dense_rows(rows, members[draw_rows(random, len(members), count, weights)])
    options = {"n_init": 2, "max_iter": 10, "sample_weight": weights, "random_state": random, "n_jobs": n_jobs}
    return kmeans(rows[members], count, **options).centers.astype(np.float64)


def fit_lvq(
    X: RowsLike,
    y: ArrayLike | None = None,
    prototypes_per_class: int | ArrayLike = 1,
    *,
    algorithm: str = "lvq1",
    max_iter: int = 10,
    learning_rate: float = 0.05,
    metric: str = "euclidean",
    init: str | ArrayLike = "kmeans",
    window: float = 0.3,
    epsilon: float = 0.1,
    relevance_rate: float = 0.02,
    conscience: float = 0.0,
    shuffle: bool = True,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LVQModel:
    """Learns labelled prototypes from the rows of a dense or sparse `X`, one row at a time.

    Parameters
    ----------
    y, prototypes_per_class
        One number, or one for each class. Without `y` there is one class, and this is competitive learning.
    algorithm
        "lvq1", "olvq1", "lvq2.1", "lvq3", "glvq", or "gmlvq", which also learns a relevance matrix.
    max_iter, learning_rate, shuffle
        The number of passes, the first rate, which falls linearly to zero, and whether each pass takes a new order.
    metric
        "euclidean" or "manhattan". It picks the winners; prototypes always move along the line to the row.
    init
        "kmeans" or "sample", within each class; or the starting prototypes, class by class.
    window, epsilon
        For "lvq2.1" and "lvq3": the relative width of the border in which rows count. For "lvq3": the share of the
        rate at which two right prototypes move.
    relevance_rate
        For "gmlvq": the matrix's share of the rate.
    conscience
        Without `y`: a prototype's distance counts (1 + its wins) ** conscience times, so that none stays dead.
    """
    settings = Settings(
        algorithm, max_iter, learning_rate, metric, window, epsilon, relevance_rate, conscience
    ).checked()
    examples, random, classes = as_examples(X, sample_weight, metric, n_jobs), as_random_state(random_state), None
    if y is not None:
        classes, labels = as_classes(y, "y", examples.points.rows.shape[0])
        examples = examples._replace(labels=labels)
    codebook = first_codebook(examples, classes, prototypes_per_class, init, settings, random, n_jobs)
    with watching(progress, max_iter, "epoch") as watcher:
        codebook = codebook.trained(examples, settings, range(max_iter), random if shuffle else None, n_jobs, watcher)
    return codebook.model(examples, metric, n_jobs)
