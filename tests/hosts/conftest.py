import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TEXBENDER = f'PYTHONPATH={shlex.quote(str(ROOT))} exec {shlex.quote(sys.executable)} -m texbender "$@"'


@pytest.fixture
def write_command(tmp_path):
    """Makes a program of a line of shell. By default it is this checkout's `texbender`."""

    def write(name="texbender", line=TEXBENDER):
        (path := tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
        return path

    return write
