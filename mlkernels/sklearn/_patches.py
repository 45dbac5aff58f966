"""Applies the estimators' declarations to scikit-learn's own classes and functions, and lists them."""

import importlib

from ..dropin.installing import SKLEARN
from ._adapter import DECLARED, GENERAL, UNFITTED, apply
from ._private import IS_TESTED


def patch(name: str) -> None:
    for module in SKLEARN[name] if IS_TESTED else ():
        importlib.import_module(f".{module}", __package__)
    apply(DECLARED)


def table() -> str:
    """In Markdown. Rows that differ only in their classes are one."""
    for modules in SKLEARN.values():
        for module in modules:
            importlib.import_module(f".{module}", __package__)
    methods: dict[tuple[str, str], list[str]] = {}
    for owner, attribute, method, title in sorted(DECLARED, key=lambda each: (each.method.fast.__module__, each.title)):
        reasons = "; ".join(
            reason for holds, reason in method.requirements if (holds, reason) not in GENERAL and reason is not UNFITTED
        )
        methods.setdefault((title, reasons), []).extend([f"`{attribute.lstrip('_')}`"] * isinstance(owner, type))
    rows: dict[tuple[str, str], list[str]] = {}
    for (title, reasons), names in methods.items():
        rows.setdefault((", ".join(names), reasons), []).append(f"`{title}`")
    lines = [f"| {', '.join(titles)} | {names} | {reasons} |" for (names, reasons), titles in rows.items()]
    return "\n".join(["| class or function | methods | left to scikit-learn when |", "|---|---|---|", *lines])
