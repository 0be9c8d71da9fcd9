"""What the command line prints. Users' text is never read as markup."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from texbender.progress import Listener

_errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_RATE_SECONDS = 300  # over which the rate is averaged: one asset can take minutes
_LOG_SECONDS = 60  # between lines of progress, off a terminal


def print_message(message: str, style: str | None = None) -> None:
    """Print `message` to standard error in a Rich `style`, with any control characters from a file's name escaped."""
    _errors.print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), style=style)


@contextmanager
def counting_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how many of some `unit`, such as "assets", are done, and how many there are.

    It draws a bar with the rate and the time left. Off a terminal, as in a cluster's log, it prints a line each minute.
    """
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Progress(
        *columns, console=_errors, disable=not _errors.is_terminal, speed_estimate_period=_RATE_SECONDS
    ) as bar:
        task = bar.add_task("", total=None)
        logged_at = 0.0

        def show(done: int, total: int) -> None:
            nonlocal logged_at
            state = bar.tasks[0]
            rate = f"{60 * (state.speed or 0):.1f} {unit} a minute"
            bar.update(task, completed=done, total=total, description=rate)
            if not _errors.is_terminal and (state.elapsed or 0) > logged_at + _LOG_SECONDS:
                logged_at = state.elapsed or 0
                print_message(f"{done} of {total}; {rate}; about {(state.time_remaining or 0) / 60:.0f} min left")

        yield show


@contextmanager
def progress_bars() -> Iterator[Listener]:
    """Yields a listener for one job, which draws a bar for each stage on a terminal, and nothing elsewhere."""
    if os.environ.get("TEXBENDER_PROGRESS") == "json":  # for a program that runs this one
        yield lambda stage, fraction: print(json.dumps({"stage": stage, "fraction": round(fraction, 3)}), flush=True)
        return
    columns = TextColumn("{task.description:<10}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=_errors, disable=not _errors.is_terminal) as bars:
        tasks: dict[str, TaskID] = {}

        def show(stage: str, fraction: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=fraction)

        yield show
