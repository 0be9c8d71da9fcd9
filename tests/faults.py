"""Assets that harm the worker which opens them, and other means of testing many-job commands."""

import os
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Harmful:
    how: str

    def fetch(self, raw):
        if self.how == "crash":
            os.abort()
        hoard = b"x" * 1_300_000_000 if self.how == "memory" else b""
        time.sleep(600)
        return hoard


def run_in_this_process(monkeypatch):
    """Workers take seconds to start, and hide what they do from a test's patches. Returns the calls that are made."""
    from texbender.errors import InputError
    from texbender.jobs.isolation import TaskError
    from texbender.jobs.workers import Workers

    made = []

    def map_here(self, function, calls):
        for arguments in calls:
            made.append((function.__name__, *arguments))
            try:
                yield arguments, function(*arguments)
            except InputError as error:
                yield arguments, TaskError(str(error))

    monkeypatch.setattr(Workers, "map", map_here)
    return made


def snapshot(folder):
    """The bytes of every file below `folder`, by path."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def textured_obj(path, texture, colour=None, key="map_Kd", size=(1, 0.6, 0.3)):
    """A box whose MTL names `texture`, which is written too if it is given a colour."""
    from PIL import Image
    from scenes import box

    shape = box(size)
    lines = [f"mtllib {path.stem}.mtl", "usemtl paint", "vt 0.5 0.5"]
    lines += [f"v {x} {y} {z}" for x, y, z in shape.vertices]
    lines += [f"f {a}/1 {b}/1 {c}/1" for a, b, c in shape.faces + 1]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines))
    path.with_suffix(".mtl").write_text(f"newmtl paint\n{key} {texture}\n")
    if colour:
        Image.new("RGB", (4, 4), colour).save(path.parent / texture)
    return path
