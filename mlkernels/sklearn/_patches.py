"""Applies the estimators' declarations to scikit-learn's own classes and functions, and lists them."""

import importlib

from ._adapter import DECLARED, GENERAL, apply
from ._private import IS_TESTED

# The modules that declare what we do for each of scikit-learn's packages.
DECLARATIONS = {
    "sklearn.neighbors": ["_neighbors"],
    "sklearn.cluster": ["_cluster"],
    "sklearn.mixture": ["_mixture"],
    "sklearn.svm": ["_svm"],
    "sklearn.tree": ["_trees"],
    "sklearn.ensemble": ["_forests", "_boosting"],
    "sklearn.linear_model": ["_linear"],
    "sklearn.decomposition": ["_decomposition"],
    "sklearn.metrics": ["_metrics"],
}


def patch(name: str) -> None:
    for module in DECLARATIONS[name] if IS_TESTED else ():
        importlib.import_module(f".{module}", __package__)
    apply(DECLARED)


def table() -> str:
    """In Markdown. Rows that differ only in their classes are one."""
    for modules in DECLARATIONS.values():
        for module in modules:
            importlib.import_module(f".{module}", __package__)
    methods: dict[tuple[str, str], list[str]] = {}
    for owner, attribute, method, title in sorted(DECLARED, key=lambda each: (each.method.fast.__module__, each.title)):
        reasons = "; ".join(
            reason for holds, reason in method.requirements if (holds, reason) not in GENERAL and "fitted" not in reason
        )
        methods.setdefault((title, reasons), []).extend([f"`{attribute.lstrip('_')}`"] * isinstance(owner, type))
    rows: dict[tuple[str, str], list[str]] = {}
    for (title, reasons), names in methods.items():
        rows.setdefault((", ".join(names), reasons), []).append(f"`{title}`")
    lines = [f"| {', '.join(titles)} | {names} | {reasons} |" for (names, reasons), titles in rows.items()]
    return "\n".join(["| class or function | methods | left to scikit-learn when |", "|---|---|---|", *lines])
