"""Convert .blend files with a real Blender, in a child process and with the file's scripts off."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from texbender.assets.building import hide_mesh
from texbender.assets.formats.gltf import read_gltf
from texbender.assets.gltf import Document, Json
from texbender.assets.source import Source
from texbender.errors import InputError
from texbender.files import atomic_path

VARIABLE = "TEXBENDER_BLENDER"
_TIMEOUT_SECONDS = 1800  # baking a scene of many objects on one thread takes minutes
_OPTIONS = ("--background", "--factory-startup", "--disable-autoexec", "--threads", "1", "--python-exit-code", "1")


def find_blender(purpose: str = "Converting .blend files") -> str:
    """The path of Blender's program. Its absence is an error that starts with `purpose`, and says how to install it."""
    if found := shutil.which(os.environ.get(VARIABLE) or "blender"):
        return found
    raise InputError(
        f"{purpose} needs Blender 3.4 or later. Install it from blender.org, or with "
        f"`apt install blender python3-numpy`, and put it on PATH or name it in {VARIABLE}."
    )


def read_blend(data: bytes, source: Source) -> Document:
    """The scene of the .blend file at `source`'s path, hidden objects included. Blender reads that, not `data`."""
    with tempfile.TemporaryDirectory(prefix="texbender-") as folder:
        report = _convert(source.path, Path(folder, "scene.glb"), source.root)
        document = read_gltf(Path(folder, "scene.glb").read_bytes(), source)
    for file in report["files"]:
        source.mention(file)
    for file in report["lost_textures"]:
        source.note_lost(file)
    for kind, name in report["dropped"]:
        source.note_dropped(kind, name)
    for number, node in enumerate(list(document.json.get("nodes", []))):
        if "mesh" not in node:
            continue
        if node["name"] in report["with_shape_keys"] and "targets" not in document.primitive((node["mesh"], 0)):
            source.note_dropped("shape keys under modifiers", node["name"])
        if node["name"] in report["hidden"]:
            hide_mesh(document, number)
    return document


def blend_to_glb(source: Path, target: Path) -> list[Path]:
    """Convert for a data set: materials are baked, and animations and hidden objects are left out.

    Args:
        source: The .blend file.
        target: The GLB to write.

    Returns:
        The other files that `source` names, whether or not they exist.
    """
    return [Path(file) for file in _convert(source, target, None)["files"]]


def _convert(source: Path, target: Path, root: Path | None) -> Json:
    """Run blender_export.py, and return its report.

    With a `root`, the scene is exported unbaked, from files within that folder.
    """
    with atomic_path(target) as scratch, tempfile.TemporaryDirectory(prefix="texbender-") as folder:
        report = Path(folder, "report.json")
        arguments = [str(scratch.absolute()), str(report), *([str(root.resolve())] if root else [])]
        run_blender(Path(__file__).with_name("blender_export.py"), arguments, scratch, f"convert {source.name}", source)
        return json.loads(report.read_text())


def run_blender(script: Path, arguments: list[str], result: Path, task: str, opened: Path | None = None) -> None:
    """Run a script in Blender.

    Args:
        script: The Python file.
        arguments: For the script.
        result: The file that it must leave.
        task: What it does, for the error: "Blender could not ...".
        opened: A .blend file to open first.
    """
    # A Blender that uses the system's Python would take the first one on PATH, which may be a virtual environment's.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment["PATH"] = os.defpath + os.pathsep + environment.get("PATH", "")
    file = [str(opened.absolute())] if opened else []
    try:
        run = subprocess.run(
            [find_blender(), *_OPTIONS, *file, "--python", str(script), "--", *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise InputError(f"Blender did not {task} in {_TIMEOUT_SECONDS} s.") from error
    if run.returncode or not result.exists():
        errors = [line for line in (run.stderr + run.stdout).splitlines() if "error" in line.lower()]
        cause = (errors or [f"exit status {run.returncode}"])[0]
        raise InputError(f"Blender could not {task}: {cause.replace(file[0], opened.name) if opened else cause}")
