"""Spread NumPy and compiled work over threads. Results never depend on how many there are."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_MOST_THREADS = 8


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """In order. OMP_NUM_THREADS bounds the threads, as it does torch's."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    count = min(int(asked) if asked.isdigit() else available_cores(), _MOST_THREADS)
    if count < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(function, items)
