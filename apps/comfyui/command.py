"""Run the `texbender` command, with ComfyUI's progress bar and its Cancel button."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from comfy.model_management import throw_exception_if_processing_interrupted
from comfy.utils import ProgressBar

VARIABLE = "TEXBENDER_COMMAND"
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 5  # for the command to end its own children, before it is killed
_BAR_STEPS = 100


def run(folder: Path, *arguments: object) -> str:
    """Run the command with `arguments`, and return what it printed. Its logs go in `folder`."""
    places = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    # This is no input of the node: a workflow from a stranger must not be able to name a program.
    if not (program := shutil.which(os.environ.get(VARIABLE) or "texbender", path=places)):
        raise RuntimeError(f"Cannot find texbender. Install it, and put it on PATH or name it in {VARIABLE}.")
    environment = os.environ | {"TEXBENDER_PROGRESS": "json", "PYTHONIOENCODING": "utf-8"}
    printed = folder / "stdout"
    complaints = folder / "stderr"
    with printed.open("wb") as stdout, complaints.open("wb") as stderr:
        words = [program, *map(str, arguments)]
        child = subprocess.Popen(words, env=environment, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    bar = ProgressBar(_BAR_STEPS)
    try:
        while not _has_ended(child, _POLL_SECONDS):
            throw_exception_if_processing_interrupted()
            whole_lines = printed.read_text("utf-8", "replace").split("\n")[:-1]
            if progress := [line for line in whole_lines if line.startswith('{"stage"')]:
                bar.update_absolute(round(_BAR_STEPS * json.loads(progress[-1])["fraction"]))
    finally:
        child.terminate()
        if not _has_ended(child, _GRACE_SECONDS):
            child.kill()
            child.wait()
    if child.returncode:
        lines = complaints.read_text("utf-8", "replace").splitlines() or [f"exit status {child.returncode}"]
        raise RuntimeError(f"TexBender: {lines[-1].removeprefix('Error: ')}")
    return printed.read_text("utf-8")


def _has_ended(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None
