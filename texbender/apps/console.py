"""What the command line prints. Users' text is never read as markup."""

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


def say(message: str, style: str | None = None) -> None:
    """To standard error, with any control characters from a file or its name made harmless."""
    _errors.print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), style=style)


@contextmanager
def counting_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """A bar with rate and time left. Off a terminal, as in a cluster's log, a line each minute."""
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Progress(*columns, console=_errors, disable=not _errors.is_terminal, speed_estimate_period=300) as bar:
        task = bar.add_task("", total=None)
        logged = 0.0

        def show(done: int, total: int) -> None:
            nonlocal logged
            state = bar.tasks[0]
            bar.update(task, completed=done, total=total, description=f"{60 * (state.speed or 0):.1f} {unit} a minute")
            if not _errors.is_terminal and (state.elapsed or 0) > logged + 60:
                logged = state.elapsed or 0
                say(f"{done} of {total}; {state.description}; about {(state.time_remaining or 0) / 60:.0f} min left")

        yield show


@contextmanager
def progress_bars() -> Iterator[Listener]:
    """One bar for each stage, on a terminal; elsewhere nothing."""
    columns = TextColumn("{task.description:<10}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=_errors, disable=not _errors.is_terminal) as bars:
        tasks: dict[str, TaskID] = {}

        def show(stage: str, fraction: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=fraction)

        yield show
