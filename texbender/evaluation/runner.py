"""Score every method on every item, in isolated workers, and carry on where an earlier run stopped."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from texbender.errors import InputError
from texbender.evaluation.report import METRICS_FILE, Heading, write_report
from texbender.evaluation.scores import REFERENCE, Scores
from texbender.files import claim_folder, held, remove_scratch_files, write_bytes
from texbender.jobs.isolation import TaskError
from texbender.jobs.workers import Workers

_MARKER = ".evaluation"


class Benchmark(Protocol):
    """It is sent to the workers, so it must pickle."""

    @property
    def heading(self) -> Heading: ...

    @property
    def items(self) -> Sequence[str]: ...

    def fingerprint(self, method: str, item: int) -> str:
        """Changes with anything that would change these scores."""

    def scorer(self, item: int) -> Callable[[str], Scores]:
        """For any method's name, or REFERENCE. What the methods share is done once, here."""


@dataclass(frozen=True)
class _Job:
    benchmark: Benchmark
    folder: Path

    def path(self, method: str, item: int) -> Path:
        key = hashlib.sha256(self.benchmark.fingerprint(method, item).encode()).hexdigest()[:24]
        return self.folder / "scores" / f"{key}.npz"

    def pending(self, item: int) -> list[str]:
        """Failures are tried again."""
        paths = {method: self.path(method, item) for method in (REFERENCE, *self.benchmark.heading.methods)}
        return [method for method, path in paths.items() if not path.exists() or Scores.load(path).failure]

    def scores(self, item: int) -> dict[str, Scores]:
        return {method: Scores.load(self.path(method, item)) for method in (REFERENCE, *self.benchmark.heading.methods)}


def _score(job: _Job, item: int) -> None:
    score = job.benchmark.scorer(item)
    for method in job.pending(item):
        try:
            scores = score(method)
        except (InputError, ValueError) as error:
            scores = Scores(failure=str(error))
        scores.save(job.path(method, item))


def run_benchmark(
    benchmark: Benchmark, folder: Path, workers: Workers, on_progress: Callable[[int, int], None] | None
) -> dict[str, Any]:
    """Returns what it writes to metrics.json."""
    claim_folder(folder, _MARKER, "evaluation")
    job, count = _Job(benchmark, folder.absolute()), len(benchmark.items)
    with held(folder, "evaluation"):
        write_bytes(folder / _MARKER, b"")
        (folder / METRICS_FILE).unlink(missing_ok=True)  # it would pass for this run's, if this one were killed
        calls = [(job, item) for item in range(count) if job.pending(item)]
        for done, ((_, item), outcome) in enumerate(workers.map(_score, calls), 1):
            for method in job.pending(item) if isinstance(outcome, TaskError) else ():
                Scores(failure=str(outcome)).save(job.path(method, item))
            if on_progress:
                on_progress(done, len(calls))
        remove_scratch_files(folder)
        results: Iterator[dict[str, Scores]] = map(job.scores, range(count))
        return write_report(folder, benchmark.heading, zip(benchmark.items, results, strict=True))
