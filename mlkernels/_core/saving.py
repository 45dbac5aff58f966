"""What lets a saved model outlive the release that wrote it."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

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


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Plain arrays. Loading goes through the constructor, so a subclass checks them in `__post_init__`."""

    def __getstate__(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}
        return {"format": FORMAT_VERSION, **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        check_format(fields.pop("format", None), self)
        type(self).__init__(self, **fields)

    def _keep(self, **checked: object) -> None:
        vars(self).update(checked)
