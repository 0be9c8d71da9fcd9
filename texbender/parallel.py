"""Spread NumPy and compiled work over threads. Results never depend on how many there are."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8  # with more, they mostly wait for Python's lock
_CHUNK_ROWS = 1 << 14  # NumPy's temporary arrays for this many points stay in the processor's cache


def available_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """How many threads share a piece of work. OMP_NUM_THREADS bounds them, as it does torch's."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(asked) if asked.isdigit() else available_cores(), _MOST_THREADS), 1)


def in_threads(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Generator[Outcome, None, None]:
    """Yield `function` of each of the `items`, in their order."""
    items = list(items)
    count = min(thread_count(), len(items))
    if count < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(function, items)


def in_background(work: Callable[[], Outcome]) -> Callable[[], Outcome]:
    """Start `work` in a thread, and return a function that waits for its result, or raises its error.

    With only one thread allowed, the work is done when its result is first asked for.
    """
    if thread_count() < 2:
        return cache(work)
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result


def single_threaded_blas() -> AbstractContextManager[object]:
    """A block within which NumPy's and SciPy's matrix products run on the calling thread alone. torch's do not.

    BLAS's own threads spin while ours work, and their number changes how sums are rounded.
    """
    import scipy.linalg  # noqa: F401  (its copy of BLAS must be loaded, to be found)

    return ThreadpoolController().select(prefix=["libscipy_openblas"]).limit(limits=1)


def slices(count: int, size: int = _CHUNK_ROWS) -> list[slice]:
    """The slices that cover `count` rows, `size` at a time. There is one even for no rows."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
