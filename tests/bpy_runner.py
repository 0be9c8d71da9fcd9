"""Runs a script with Blender as a Python module, which needs an environment of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

PYTHON = Path(os.environ.get("TEXBENDER_TEST_BPY") or Path(__file__).parent.parent / ".venv-bpy/bin/python")


def run_in_blender(script, folder, *arguments):
    """What `script` leaves in `folder`/found.json. The exit status says nothing: bpy may crash as it shuts down."""
    if not PYTHON.exists():
        pytest.skip("needs bpy, which `make .venv-bpy/installed` installs")
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(folder / "blender")}
    command = [PYTHON, "-E", script, folder, *arguments]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert (folder / "found.json").exists(), run.stdout[-2000:] + run.stderr[-4000:]
    return json.loads((folder / "found.json").read_text())
