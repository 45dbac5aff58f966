"""What lets a saved model outlive the release that wrote it."""

from collections.abc import Callable
from typing import TypeVar

# Raise this when the saved state of any model changes, and migrate the older states where they load.
FORMAT_VERSION = 1

Class = TypeVar("Class", bound=type)


def public(module: str) -> Callable[[Class], Class]:
    """Pickles a class under the module that exports it, so that its own file is free to move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename


def check_format(version: object, model: object) -> None:
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this {type(model).__name__} was saved in format {version!r}, but this release of mlkernels "
            f"reads format {FORMAT_VERSION}; a newer release may open it"
        )
