"""`texbender train`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import texbender
from texbender import toolkit
from texbender.apps.console import counting_bar, print_message

if TYPE_CHECKING:
    from texbender.toolkit import Status


def train(
    config: Annotated[Path, typer.Argument(help="A .toml file, or a name from `texbender presets`.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder, if not the config's.")
    ] = None,
    change: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in loop.steps=100.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Train a model or an adapter. The same command resumes it."""
    from texbender.configs import parse_changes

    with training_display() as report:
        changes = parse_changes(change or [])
        result = texbender.train(
            config, output=output, changes=changes, device=device, on_status=report, on_note=print_message
        )
    print_message(f"Wrote {result}")


def presets(
    name: Annotated[str | None, typer.Argument(help="A preset or a folder of them to copy, as configs/paper.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to copy into.")] = Path(),
) -> None:
    """List the configs, data recipes and rigs that ship with TexBender, or copy some to change them."""
    if name is None:
        print(*toolkit.presets(), sep="\n")
    for path in toolkit.copy_presets(name, output) if name else ():
        print_message(f"Wrote {path}")


def status_line(status: "Status") -> str:
    """Return a run's `status` as one line."""
    return f"Step {status.step}: " + ", ".join(f"{name} {value:.4g}" for name, value in sorted(status.curves.items()))


@contextmanager
def training_display() -> Iterator[Callable[["Status"], None]]:
    """Show a progress bar, and yield the function that prints each status under it."""
    with counting_bar("steps") as show:

        def report(status: "Status") -> None:
            show(status.step, status.steps)
            print_message(status_line(status))
            if status.failures:
                print_message(f"Warning: {len(status.failures)} renders failed, such as {status.failures[0]}", "yellow")

        yield report
