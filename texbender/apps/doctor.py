"""`texbender doctor`."""

from typing import Annotated

import typer

from texbender import toolkit
from texbender.apps.console import print_message
from texbender.apps.options import Device


def doctor(
    test: Annotated[bool, typer.Option("--test", help="Also run the networks, and texture the example.")] = False,
    device: Device = "auto",
) -> None:
    """Say what is installed, what can run, and what to do about the rest."""
    from texbender.diagnosis import examine

    is_broken = False
    for finding in examine(device):
        print(f"{'yes' if finding.usable else 'no':<4}{finding.topic:<22}{finding.detail}")
        is_broken |= finding.essential and not finding.usable
    if test:
        print("\nSelf-test. To report a bug, paste all of this.", flush=True)
        for check in toolkit.self_test(device, print_message):
            print(f"{'ok' if check.passed else 'FAILED':<8}{check.topic:<18}{check.detail}", flush=True)
            is_broken |= not check.passed
    raise typer.Exit(is_broken)
