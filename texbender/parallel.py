"""Spread NumPy and compiled work over threads. Results never depend on how many there are."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from texbender.interrupts import uninterrupted

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8  # with more, they mostly wait for Python's lock
_CHUNK_ROWS = 1 << 14  # NumPy's temporary arrays for this many points stay in the processor's cache

_blas_lock = threading.Lock()
_blas_blocks: set[object] = set()  # that are running now
_blas_limit = ExitStack()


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


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """A block within which NumPy's and SciPy's matrix products run on the calling thread alone. torch's do not.

    BLAS's own threads spin while ours work, and their number changes how sums are rounded. The setting is the whole
    process's, so where blocks overlap, the first to start makes it and the last to end undoes it.
    """
    import scipy.linalg  # noqa: F401  (its copy of BLAS must be loaded, to be found)

    block = object()
    try:
        with uninterrupted(), _blas_lock:
            if not _blas_blocks:
                _blas_limit.enter_context(ThreadpoolController().select(prefix=["libscipy_openblas"]).limit(limits=1))
            _blas_blocks.add(block)
        yield
    finally:
        with uninterrupted(), _blas_lock:
            _blas_blocks.discard(block)
            if not _blas_blocks:
                _blas_limit.close()


def slices(count: int, size: int = _CHUNK_ROWS) -> list[slice]:
    """The slices that cover `count` rows, `size` at a time. There is one even for no rows."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
