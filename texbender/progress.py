"""Stage timing, warnings and progress for one job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

Listener = Callable[[str, float], None]
"""Called with a stage's name and how far it has come, from 0 to 1. An exception raised in it stops the job."""


@dataclass
class Progress:
    listener: Listener | None = None
    on_note: Callable[[str], None] | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _stage: str = ""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, start = name, time.perf_counter()
        self.advance(0.0)
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
        self.advance(1.0)

    def advance(self, fraction: float) -> None:
        if self.listener:
            self.listener(self._stage, fraction)

    def note(self, message: str) -> None:
        """Something to read before the job ends, such as how long it will take."""
        if self.on_note:
            self.on_note(message)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
