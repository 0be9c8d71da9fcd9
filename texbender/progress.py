"""Stage timing, warnings and progress for one job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

Listener = Callable[[str, float], None]
"""Called with a stage's name and how far it has come, from 0 to 1. An exception raised in it stops the job."""


@dataclass
class Progress:
    """Passes a job's progress and notes on, and collects its stages' seconds and its warnings."""

    listener: Listener | None = None
    on_note: Callable[[str], None] | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _stage: str = ""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time the block as the stage `name`. A stage may be entered several times."""
        self._stage = name
        start = time.perf_counter()
        self.advance(0.0)
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
        self.advance(1.0)

    def advance(self, fraction: float) -> None:
        """Report that the present stage has come this `fraction` of its way."""
        if self.listener:
            self.listener(self._stage, fraction)

    def note(self, message: str) -> None:
        """Pass on a `message` to be read before the job ends, such as how long it will take."""
        if self.on_note:
            self.on_note(message)

    def warn(self, message: str) -> None:
        """Keep `message` for the report, unless it is there already."""
        if message not in self.warnings:
            self.warnings.append(message)
