"""Score every method on every item, in isolated workers, and carry on where an earlier run stopped."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from texbender.errors import InputError, OutputError
from texbender.evaluation.report import METRICS_FILE, Heading, write_report
from texbender.evaluation.scores import REFERENCE, Scores
from texbender.files import write_bytes
from texbender.jobs.done import is_whole
from texbender.jobs.folders import EVALUATION, working_in
from texbender.jobs.isolation import TaskError
from texbender.jobs.workers import Workers

_MARKER = ".evaluation"  # by which the folder is known as an evaluation's
_NAME_DIGITS = 24  # hexadecimal, of a score file's name


class Benchmark(Protocol):
    """Items, methods, and a way to score one on the other. It is sent to the workers, so it must pickle."""

    @property
    def heading(self) -> Heading:
        """The report's title, settings and methods."""

    @property
    def items(self) -> Sequence[str]:
        """The items' names. An item is passed around by its place in this list."""

    def fingerprint(self, method: str, item: int) -> str:
        """A text that changes with anything that would change `method`'s scores on `item`."""

    def scorer(self, item: int) -> Callable[[str], Scores]:
        """A function that scores any method, or REFERENCE, on `item`. What the methods share is done once, here."""


def _score_name(benchmark: Benchmark, method: str, item: int) -> str:
    return f"{hashlib.sha256(benchmark.fingerprint(method, item).encode()).hexdigest()[:_NAME_DIGITS]}.npz"


def _pending(paths: Mapping[str, Path]) -> dict[str, Path]:
    """Of the score files by method, those that are absent or damaged, or that hold a failure to try again."""
    return {method: path for method, path in paths.items() if not is_whole(path) or Scores.load(path).failure}


def _score(benchmark: Benchmark, item: int, paths: Mapping[str, Path]) -> None:
    """Score one item, and write each method's file.

    `paths` were named from the inputs as they were when the run began.
    """
    score = benchmark.scorer(item)
    for method, path in paths.items():
        try:
            scores = score(method)
        except OutputError:
            raise
        except (InputError, ValueError) as error:
            scores = Scores(failure=str(error))
        if _score_name(benchmark, method, item) != path.name:
            scores = Scores(failure="Its files changed during the evaluation. Run the same command again.")
        scores.save(path)


def run_benchmark(
    benchmark: Benchmark, folder: Path, workers: Workers, on_progress: Callable[[int, int], None] | None
) -> dict[str, Any]:
    """Score what is not scored yet, and write the report.

    Args:
        benchmark: What to score.
        folder: The report's folder, which also keeps the scores between runs.
        workers: Where the items are scored.
        on_progress: Called with how many items have ended, and how many there are to do.

    Returns:
        The contents of metrics.json.
    """
    methods = (REFERENCE, *benchmark.heading.methods)
    with working_in(folder, EVALUATION) as root:
        write_bytes(root / _MARKER, b"")
        (root / METRICS_FILE).unlink(missing_ok=True)  # it would pass for this run's, if this one were killed
        paths = [
            {method: root / "scores" / _score_name(benchmark, method, item) for method in methods}
            for item in range(len(benchmark.items))
        ]
        calls = [(benchmark, item, pending) for item, own in enumerate(paths) if (pending := _pending(own))]
        for done, ((*_, pending), outcome) in enumerate(workers.map(_score, calls), 1):
            if isinstance(outcome, TaskError):
                for path in _pending(pending).values():
                    Scores(failure=str(outcome)).save(path)
            if on_progress:
                on_progress(done, len(calls))
        results = ({method: Scores.load(path) for method, path in own.items()} for own in paths)
        return write_report(root, benchmark.heading, zip(benchmark.items, results, strict=True))
