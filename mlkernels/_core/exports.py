"""Lets a package import each of its modules only when one of that module's names is first used."""

import importlib
import sys
from collections.abc import Callable


def on_first_use(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`. A home is a module, which may be relative, with ":name" if the name differs there."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, _, own_name = homes[name].partition(":")
        found = getattr(importlib.import_module(module, package), own_name or name)
        setattr(sys.modules[package], name, found)
        return found

    return find
