"""How an estimator declares what it accelerates.

An estimator is a subclass of scikit-learn's with some methods replaced. Each replacement is an
`Accelerated`: a function, and the conditions under which it serves a call. Any other call goes to
scikit-learn's own method, and the reason goes to the "mlkernels" logger. `install` makes the same
replacements in scikit-learn's own classes.
"""

import copy
import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._core._fingerprint import fingerprint
from .._core.report import note
from .._core.saving import FORMAT_VERSION, check_format, public
from ..dropin.installing import is_installed, replace
from ._private import IS_TESTED, body_of

Method = Callable[..., Any]
Class = TypeVar("Class", bound=type)
Built = TypeVar("Built")

# A condition is given the estimator and the call's arguments; the reason says why it failed.
Requirement = tuple[Callable[..., object], str]

TESTED_VERSION: Requirement = (lambda *_, **__: IS_TESTED, f"scikit-learn {sklearn.__version__} is untested")
NUMPY_ONLY: Requirement = (
    lambda *_, **__: not sklearn.get_config()["array_api_dispatch"],
    "array_api_dispatch is on",
)
UNFITTED = "the model is not fitted"
FORMAT_KEY = "_mlkernels_format"


@functools.lru_cache(256)
def keeps_private_methods(cls: Any) -> bool:
    """A replacement may never call them, and so would ignore a subclass's."""
    theirs = [
        base for base in cls.__mro__ if base.__module__.startswith("sklearn.") and ".tests." not in base.__module__
    ]
    names = {name for base in theirs for name in vars(base) if name.startswith("_") and not name.endswith("__")}
    others = (base for base in cls.__mro__ if base not in theirs and base not in PARENTS)
    return not any(name in names and callable(value) for base in others for name, value in vars(base).items())


GENERAL: tuple[Requirement, ...] = (
    TESTED_VERSION,
    (lambda first, *_, **__: keeps_private_methods(first.__class__), "a subclass overrides a private method"),
)


class Accelerated(NamedTuple):
    """`fast` is given scikit-learn's method, the estimator, and the call's arguments."""

    fast: Method
    requirements: tuple[Requirement, ...]

    def over(self, stock: Method) -> Method:
        """The method, or function, that takes the place of `stock`."""
        is_method = "." in stock.__qualname__

        @functools.wraps(stock)
        def method(*args: Any, **kwargs: Any) -> Any:
            args = args or (kwargs.pop("X"),)
            operation = f"{type(args[0]).__name__}.{stock.__name__.lstrip('_')}" if is_method else stock.__name__
            reason = self.objection(args, kwargs)
            note(operation, "scikit-learn", reason)
            return stock(*args, **kwargs) if reason else self.fast(stock, *args, **kwargs)

        vars(method)["accelerated"] = self
        return method

    def objection(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        try:
            return next((reason for holds, reason in self.requirements if not holds(*args, **kwargs)), "")
        except (TypeError, ValueError):  # scikit-learn has its own words for it
            return "an argument is invalid"


def requires(*requirements: Requirement) -> Callable[[Method], Accelerated]:
    return lambda fast: Accelerated(fast, (*GENERAL, *requirements))


class Declaration(NamedTuple):
    owner: Any
    attribute: str
    method: Accelerated
    title: str


DECLARED: list[Declaration] = []


def accelerates_base(base: type, **methods: Accelerated) -> None:
    """For `install`: replaces these methods in one of scikit-learn's classes, and so in all its subclasses."""
    declare(Declaration(base, name, method, base.__name__) for name, method in methods.items())


def accelerates_function(function: Method, replacement: Accelerated) -> None:
    """For `install`: replaces the body of one of scikit-learn's public functions."""
    declare([Declaration(body_of(function), "cell_contents", replacement, function.__name__)])


def declare(declarations: Iterable[Declaration]) -> None:
    new = list(declarations)
    DECLARED.extend(new)
    if is_installed():  # this module may itself have been what imported theirs
        apply(new)


def apply(declarations: Iterable[Declaration]) -> None:
    for owner, attribute, method, _ in declarations:
        stock = getattr(owner, attribute)
        if IS_TESTED and getattr(stock, "accelerated", None) is not method:  # a base class may have it already
            replace(owner, attribute, method.over(stock))


# Each of our classes, with scikit-learn's.
PARENTS: dict[type, type] = {}


def exported(cls: Class) -> Class:
    """Pickles an estimator under its public name, with the format version."""

    def get_state(estimator: Any) -> dict[str, Any]:
        return {**super(cls, estimator).__getstate__(), FORMAT_KEY: FORMAT_VERSION}  # type: ignore[arg-type]

    def set_state(estimator: Any, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format(state.pop(FORMAT_KEY, None), estimator)
        super(cls, estimator).__setstate__(state)  # type: ignore[arg-type]

    for name, function in {"__getstate__": get_state, "__setstate__": set_state}.items():
        setattr(cls, name, function)
    return public("mlkernels.sklearn")(cls)


def accelerates(**methods: Accelerated) -> Callable[[Class], Class]:
    """Replaces these methods in a direct subclass of one of scikit-learn's estimators."""

    def adapt(cls: Class) -> Class:
        parent: Any = cls.__base__
        PARENTS[cls] = parent
        for name, method in methods.items():
            stock = getattr(parent, name)
            setattr(cls, name, method.over(stock.__wrapped__ if hasattr(stock, "accelerated") else stock))
        accelerates_base(parent, **methods)
        return exported(cls)

    return adapt


def to_sklearn(model: Any) -> Any:
    """A deep copy in which each of our estimators is scikit-learn's own class, fitted alike.

    It reaches inside pipelines and searches. The copy pickles and runs without mlkernels, and suits
    tools that refuse subclasses.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"model must be a scikit-learn estimator, not {type(model).__name__}")
    copies: dict[int, Any] = {}
    plain = copy.deepcopy(model, copies)
    for item in copies.values():
        if type(item) in PARENTS:
            item.__class__ = PARENTS[type(item)]
    return plain


# Kept outside the estimators, whose fitted state stays exactly scikit-learn's.
DERIVED: weakref.WeakKeyDictionary[Any, tuple[object, Any]] = weakref.WeakKeyDictionary()


def derived(model: Any, arrays: list[Any], settings: object, build: Callable[[], Built]) -> Built:
    """A model's state as our kernels take it. Built again once the settings, or any value in the arrays, differ."""
    key = settings, fingerprint(arrays, getattr(model, "n_jobs", None))
    known, built = DERIVED.get(model, (None, None))
    if known != key:
        DERIVED[model] = key, (built := build())
    return cast(Built, built)


def is_plain_input(estimator: Any, X: Any) -> bool:
    """A small finite array that scikit-learn's check, which takes longer than a small prediction, would pass."""
    is_small = type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd" and 0 < X.size <= 4096
    fits = is_small and X.shape[1] == getattr(estimator, "n_features_in_", None)
    return bool(fits and not hasattr(estimator, "feature_names_in_") and np.isfinite(X).all())


def checked_input(estimator: Any, X: Any, **options: Any) -> Any:
    """The input to a fitted estimator."""
    return X if is_plain_input(estimator, X) else validate_data(estimator, X, reset=False, **options)


def is_fitted(attribute: str) -> Requirement:
    """scikit-learn's own method then raises its own error."""
    return lambda model, *_, **__: hasattr(model, attribute), UNFITTED


def has_no_negative_weights(model: Any, X: Any, y: Any = None, sample_weight: Any = None, *_: Any, **__: Any) -> bool:
    return sample_weight is None or not (np.asarray(sample_weight, np.float64) < 0).any()


NO_NEGATIVE_WEIGHTS: Requirement = (has_no_negative_weights, "a sample weight is negative")
