"""Lets a package import each of its modules only when one of that module's names is first used."""

import importlib
import sys
from collections.abc import Callable


def on_first_use(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`.

    A home is a module, which may be relative. It ends in ":name" if the name differs there, or in ":" for itself.
    """

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, colon, own_name = homes[name].partition(":")
        home = importlib.import_module(module, package)
        found = home if colon and not own_name else getattr(home, own_name or name)
        setattr(sys.modules[package], name, found)
        return found

    return find
