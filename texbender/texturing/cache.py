"""Keep a stage's result for the next job, where that differs only a little."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Generic, TypeVar

from texbender.progress import Progress

Outcome = TypeVar("Outcome")


class Cache(Generic[Outcome]):
    """The newest `size` results of one stage, each with the warnings that it gave."""

    def __init__(self, size: int = 1) -> None:
        self._size = size
        self._results: dict[Hashable, tuple[Outcome, list[str]]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results

    def clear(self) -> None:
        """Forget every result."""
        self._results.clear()

    def get(self, key: Hashable, work: Callable[[Progress], Outcome], progress: Progress) -> Outcome:
        """What `work` gives, which runs only if `key` is new. `progress` gets its warnings either way."""
        if key not in self._results:
            while len(self._results) >= self._size:  # first, so that the old and the new are never both in memory
                del self._results[next(iter(self._results))]
            own = replace(progress, warnings=[])
            self._results[key] = (work(own), own.warnings)
        outcome, warnings = self._results[key] = self._results.pop(key)
        for warning in warnings:
            progress.warn(warning)
        return outcome
