"""What the benchmarks share: clocks, a memory gauge, test shapes and the table."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import trimesh

import texbender

TEXBENDER = [sys.executable, "-P", "-m", "texbender"]
_WATCH_SECONDS = 0.1
_RED = [160, 30, 20, 255]
_CREAM = [210, 190, 110, 255]


@dataclass(frozen=True)
class Figure:
    """One measurement, with any target for it."""

    what: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None
    detail: str = ""

    def row(self) -> str:
        """Its row of a Markdown table."""
        bounds = [f"{word} {bound:g}" for word, bound in (("≥", self.least), ("≤", self.most)) if bound is not None]
        met = "" if not bounds else "yes" if self.is_met else "**no**"
        return f"| {self.what} | {self.value:.3g}{self.unit} | {', '.join(bounds)} | {met} | {self.detail} |"

    @property
    def is_met(self) -> bool:
        """Whether the value lies within its bounds."""
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)


def print_table(figures: Iterator[Figure]) -> bool:
    """Print each of the `figures` as it comes, and return whether every target is met."""
    print("| What | Measured | Target | Met | From |\n|---|---|---|---|---|")
    met = True
    for figure in figures:
        print(figure.row(), flush=True)
        met &= figure.is_met
    return met


def seconds_of(work: Callable[[], object], repeats: int = 1) -> float:
    """The seconds of the quickest of `repeats` runs of `work`."""
    quickest = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        quickest = min(quickest, time.perf_counter() - start)
    return quickest


@contextmanager
def peak_gigabytes(pid: int | None = None) -> Iterator[list[float]]:
    """Watch the resident memory of process `pid`, or this one, and its children. Yield a list of its peak in GB."""
    peak = [0.0]
    done = threading.Event()
    process = psutil.Process(pid)

    def watch() -> None:
        while not done.wait(_WATCH_SECONDS):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family) / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def run_command(*words: object, variables: dict[str, str] | None = None) -> tuple[float, float]:
    """Run the command `words`, with any more environment `variables`. Return its seconds, and its peak in GB."""
    environment = os.environ | (variables or {})
    start = time.perf_counter()
    command = list(map(str, words))
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with peak_gigabytes(child.pid) as peak:
        errors = child.communicate()[1]
    if child.returncode:
        raise SystemExit(errors)
    return time.perf_counter() - start, peak[0]


def bumpy(shape: trimesh.Trimesh) -> trimesh.Trimesh:
    """`shape`, a unit sphere, with smooth bumps and patches of colour."""
    x, y, z = shape.vertices.T[..., None]
    vertices = shape.vertices * (1 + 0.06 * np.sin(5 * x + 1) * np.sin(4 * y) + 0.04 * np.sin(7 * z + 2 * x))
    colours = np.where(np.sin(6 * x) * np.sin(5 * y) > 0, _RED, _CREAM).astype(np.uint8)
    return trimesh.Trimesh(vertices, shape.faces, vertex_colors=colours, process=False)


def write_subject(shape: trimesh.Trimesh, folder: Path, size: int = 512) -> tuple[Path, Path]:
    """Write `shape` without its colours and a picture of it, `size` pixels square, in `folder`. Return both paths."""
    shape.export(folder / "coloured.glb")
    trimesh.Trimesh(shape.vertices, shape.faces, process=False).export(folder / "bare.glb")
    texbender.render(folder / "coloured.glb", device="cpu").resize((size, size)).save(folder / "picture.png")
    return folder / "bare.glb", folder / "picture.png"
