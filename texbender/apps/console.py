"""What the command line prints. Users' text is never read as markup."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from texbender.progress import Listener

_errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str, style: str | None = None) -> None:
    """To standard error, with any control characters from a file or its name made harmless."""
    _errors.print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), style=style)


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
