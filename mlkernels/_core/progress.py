"""The `progress=` argument."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .types import Progress


@contextmanager
def reporting(progress: Progress, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the number of units done."""
    if progress is True:
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=unit) as bar:
            yield lambda done: bar.update(done - bar.n)
    elif callable(progress):
        yield lambda done: progress(done, total)
    elif progress is None or progress is False:
        yield lambda done: None
    else:
        raise TypeError(f"progress must be a callable, True, False or None, not {progress!r}")
