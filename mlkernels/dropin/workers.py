"""Carries the installation to joblib's worker processes with each batch of tasks, and their counts back.

Nothing goes through the environment, so no other program is touched.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._core.report import CALLS
from .installing import install, is_installed, replace, uninstall

# Where workers add their counts, a line each, if a report is wanted.
ledger: str | None = None


class Batch:
    """What a worker unpickles in place of joblib's own."""

    def __init__(self, build: Callable[..., Any], arguments: tuple[Any, ...], ledger: str | None) -> None:
        self.tasks, self.ledger = build(*arguments), ledger

    def __call__(self) -> Any:
        global ledger
        ledger, was_installed = self.ledger, is_installed()
        install()
        try:
            return self.tasks()
        finally:
            if not was_installed:  # the worker may next serve a parent that has uninstalled
                uninstall()
            if ledger and CALLS:
                with Path(ledger).open("a") as file:
                    file.write(json.dumps(list(CALLS.items())) + "\n")
            CALLS.clear()

    def __len__(self) -> int:
        return len(self.tasks)


def patch(name: str) -> None:
    batches = sys.modules["joblib.parallel"].BatchedCalls
    reduce = batches.__reduce__
    replace(batches, "__reduce__", lambda batch: (Batch, (*reduce(batch), ledger)))


def collect(path: str) -> None:
    for line in Path(path).read_text().splitlines():
        CALLS.update({tuple(key): count for key, count in json.loads(line)})
