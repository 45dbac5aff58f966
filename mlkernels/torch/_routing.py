"""Puts Python functions in the place of torch's own kernels, and takes away those that do not pay.

Passing through Python costs a call some microseconds, even if it goes on to torch. So each route has a credit. A call
that it serves adds to that, by its size, and any other takes one away. With none left the route is closed, until a
large parameter is made or the other routes have served many calls. No clock is read, so a program's bits repeat.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .._core.report import CALLS, note
from ..dropin.installing import undoing
from ._tensors import hidden_from_compiler

FIRST_CREDIT, MOST_CREDIT = 200, 20_000
REOPENING_CALLS, REOPENING_VALUES = 2000, 2**16
SMALL = "it is too small to gain"


class Declined(Exception):
    """Raised by a route's function, with the reason, to leave a call to torch."""


class Route:
    """`serve` is given the operator's arguments. `size` is too, and says how many times the hook's cost it may save."""

    served_since_reopening = 0

    def __init__(self, name: str, size: Callable[..., float], serve: Callable[..., Any], keys: tuple[str, ...]) -> None:
        self.name, self.size, self.serve, self.keys = name, size, serve, keys
        self.stock = {key: torch.library.get_kernel(f"aten::{name}", key) for key in keys}
        self.library: Any = None
        self.credit, self.label = 0.0, f"aten.{name.partition('.')[0]}"
        self.callers: set[int] = set()
        self.hooks: list[Any] = []

    def open(self) -> None:
        self.library, self.credit = torch.library.Library("aten", "IMPL"), FIRST_CREDIT  # type: ignore[no-untyped-call]
        with warnings.catch_warnings(action="ignore"):  # that a kernel is being overridden
            for key in self.keys:
                self.library.impl(self.name, self.hook(self.stock[key].call_boxed), key, with_keyset=True)
        # These outlive the registration, so that a hook can close its own route while it runs.
        self.hooks = [
            *self.hooks[-len(self.keys) :],
            *(torch.library.get_kernel(f"aten::{self.name}", key) for key in self.keys),
        ]

    def close(self) -> None:
        library, self.library = self.library, None
        if library is not None:
            library._destroy()

    def hook(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
            self.callers.add(threading.get_ident())
            try:
                size = self.size(*args, **kwargs)
                if not size >= 1:
                    raise Declined(SMALL)
                if torch._C._is_tracing():
                    raise Declined("torch is tracing")
                result = self.serve(*args, **kwargs)
            except Declined as declined:
                reason = str(declined)
            except (TypeError, ValueError, IndexError):  # torch has its own words for it
                reason = "an argument is invalid or not supported"
            else:
                self.gain(size)
                return result
            self.lose(reason)
            return stock(keys, *args, **kwargs)

        return hidden_from_compiler(call)

    def gain(self, size: float) -> None:
        note(self.label, "torch")
        self.credit = min(self.credit + 2 * size, MOST_CREDIT)
        Route.served_since_reopening += 1
        if Route.served_since_reopening >= REOPENING_CALLS:
            reopen()

    def lose(self, reason: str) -> None:
        note(self.label, "torch", reason)
        self.credit -= 1
        if self.credit <= 0 and is_only_caller():
            CALLS[self.label, "it kept losing, so later calls were not seen"] += 1
            self.close()


ROUTES: list[Route] = []


def route(name: str, size: Callable[..., float], is_composite: bool = False) -> Callable[[Any], Any]:
    """A composite operator is taken above autograd, so its function must supply the gradient."""

    def declare(serve: Any) -> Any:
        ROUTES.append(Route(name, size, serve, ("AutogradCPU", "CPU") if is_composite else ("CPU",)))
        return serve

    return declare


def is_only_caller() -> bool:
    """torch's table of kernels must not change under another thread."""
    others = set().union(*(each.callers for each in ROUTES)) - {threading.get_ident()}
    return not others or others.isdisjoint(thread.ident for thread in threading.enumerate())


def reopen() -> None:
    Route.served_since_reopening = 0
    for each in ROUTES if is_only_caller() else ():
        if each.library is None:
            each.open()


def open_all() -> None:
    def on_parameter(module: object, name: str, parameter: Any) -> None:
        if (
            type(parameter) is torch.nn.Parameter
            and not torch.compiler.is_compiling()
            and parameter.numel() >= REOPENING_VALUES
        ):
            reopen()

    for each in ROUTES:
        each.open()
        undoing.callback(each.close)
    undoing.callback(torch.nn.modules.module.register_module_parameter_registration_hook(on_parameter).remove)
