"""The `progress=` argument."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

from .types import Progress

# Is told what share of the work is done.
Watcher: TypeAlias = Callable[[float], object] | None

_UNWATCHED: AbstractContextManager[Watcher] = nullcontext()


def watching(progress: Progress, total: int, unit: str) -> AbstractContextManager[Watcher]:
    """A watcher that reports to `progress` in whole units, the last time when the block ends."""
    if progress is None or progress is False:
        return _UNWATCHED
    if progress is True:
        return _bar(total, unit)
    if not callable(progress):
        raise TypeError(f"progress must be a callable, True, False or None, not {progress!r}")
    return _calling(progress, total)


@contextmanager
def _calling(report: Callable[[int, int], object], total: int) -> Iterator[Watcher]:
    reported = 0

    def watcher(share: float) -> None:
        nonlocal reported
        if round(share * total) > reported:
            reported = round(share * total)
            report(reported, total)

    yield watcher
    watcher(1)


@contextmanager
def _bar(total: int, unit: str) -> Iterator[Watcher]:
    from tqdm.auto import tqdm

    with (
        tqdm(total=total, unit=unit) as bar,
        _calling(lambda done, _: bar.update(done - bar.n), total) as watcher,
    ):
        yield watcher
