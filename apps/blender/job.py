"""One job, from an object to its new materials. It never blocks, and changes the scene only in its last step."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from . import cameras, materials, meshes

_GRACE_SECONDS = 5  # for the command to end its own children, before it is killed


class JobError(Exception):
    """The job cannot go on. The message is for the user."""


@dataclass(frozen=True)
class _Input:
    path: str
    mask: str
    camera: int | None  # a session_uid: undo, which the user may do meanwhile, spoils references to Blender's data


class Job:
    """Call `advance` until it returns True, and then, or to cancel, `close`."""

    def __init__(self, command: str, target: Any, settings: Any) -> None:
        self.stage = "starting"
        self.fraction = 0.0
        self.warnings: list[str] = []
        self.command = command
        self.target_id = target.session_uid
        self.inputs = [
            _Input(_absolute(own.path), own.mask and _absolute(own.mask), own.camera and own.camera.session_uid)
            for own in settings.inputs
        ]
        self.options = ["--texture-size", str(settings.texture_size), "--seed", str(settings.seed)]
        if settings.existing != "replace":
            self.options += ["--existing", settings.existing]
        self.scratch = tempfile.TemporaryDirectory(prefix="texbender-", ignore_cleanup_errors=True)
        self.folder = Path(self.scratch.name)
        self.child: subprocess.Popen[bytes] | None = None
        self.steps = self._steps()

    def advance(self) -> bool:
        """Do what can be done without waiting. Returns whether the object has its materials."""
        return next(self.steps, True) is True

    def close(self) -> None:
        """End the child process, and remove the job's files."""
        if self.child:
            self.child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(_GRACE_SECONDS)
            self.child.kill()
            self.child.wait()
        self.scratch.cleanup()

    def _steps(self) -> Iterator[None]:
        mesh = self.folder / "mesh.glb"
        result = self.folder / "result.gltf"
        report = self.folder / "report.json"
        yield from self._object_mode()
        topology = meshes.topology(_object(self.target_id))
        new_uvs = None
        names = meshes.export(_object(self.target_id), mesh)
        # UVs are made here, on the mesh under the modifiers: the command's own could not be carried back to that.
        if json.loads((yield from self._run("inspect", str(mesh), "--json")))["uv_problems"]:
            yield from self._object_mode()
            new_uvs = meshes.unwrapped(_object(self.target_id))
            names = meshes.export(_object(self.target_id), mesh, new_uvs)
        given = yield from self._masks_and_cameras()
        outputs = ["-o", str(result), "--report", str(report), "--uv", "keep", "--only", "*"]
        yield from self._run("texture", str(mesh), *(own.path for own in self.inputs), *given, *outputs, *self.options)
        self.warnings = json.loads(report.read_text("utf-8"))["warnings"]
        yield from self._object_mode()
        target = _object(self.target_id)
        if meshes.topology(target) != topology:
            raise JobError(f"The faces or UVs of {target.name} were edited meanwhile, so the texture would not fit.")
        uv_name = meshes.painted_uvs(target.data).name if new_uvs is None else meshes.add_uvs(target.data, new_uvs)
        materials.apply(target, result, names, uv_name)

    def _object_mode(self) -> Iterator[None]:
        while bpy.context.mode != "OBJECT":
            self.stage = "waiting for Object Mode"
            yield

    def _masks_and_cameras(self) -> Generator[None, None, list[str]]:
        """The command's options for them. Each is given for all inputs or for none."""
        words = []
        for number, own in enumerate(self.inputs):
            if any(other.mask for other in self.inputs):
                words += ["--mask", own.mask or "auto"]
            if own.camera is not None:
                picture = json.loads((yield from self._run("inspect", own.path, "--json")))
                camera = _object(own.camera)
                if camera.data.type != "PERSP":
                    raise JobError(f"{camera.name} must be a perspective camera.")
                path = self.folder / f"camera{number}.json"
                path.write_text(json.dumps(cameras.camera_file(camera, picture["width"], picture["height"])))
                words += ["--camera", str(path)]
            elif any(other.camera is not None for other in self.inputs):
                words += ["--camera", "auto"]
        return words

    def _run(self, *arguments: str) -> Generator[None, None, str]:
        """Run the command, and yield until it ends. Returns what it printed."""
        if not (program := shutil.which(os.path.expanduser(bpy.path.abspath(self.command)))):
            raise JobError(
                f"Cannot find {self.command}. Install TexBender, and name it in the extension's preferences."
            )
        environment = os.environ | {"TEXBENDER_PROGRESS": "json", "PYTHONIOENCODING": "utf-8"}
        if not bpy.app.online_access:
            environment["HF_HUB_OFFLINE"] = "1"
        printed = self.folder / "stdout"
        complaints = self.folder / "stderr"
        with printed.open("wb") as stdout, complaints.open("wb") as stderr:
            self.child = subprocess.Popen(
                [program, *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        while self.child.poll() is None:
            whole_lines = printed.read_text("utf-8", "replace").split("\n")[:-1]
            if progress := [line for line in whole_lines if line.startswith('{"stage"')]:
                self.stage, self.fraction = json.loads(progress[-1]).values()
            yield
        if self.child.returncode:
            lines = complaints.read_text("utf-8", "replace").splitlines() or [f"Exit status {self.child.returncode}."]
            message = lines[-1].removeprefix("Error: ")
            if "download" in message.lower() and not bpy.app.online_access:
                message += " Blender's preferences do not allow online access."
            raise JobError(message)
        return printed.read_text("utf-8")


def _absolute(path: str) -> str:
    return os.path.abspath(bpy.path.abspath(path))


def _object(session_uid: int) -> Any:
    for candidate in bpy.data.objects:
        if candidate.session_uid == session_uid:
            return candidate
    raise JobError("The object, or one of the cameras, was deleted meanwhile.")
