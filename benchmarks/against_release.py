"""Each command against a checkout of an earlier release, on the reference data. It needs the machine to itself."""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from measuring import TEXBENDER, Figure, print_table, run_command

import texbender

_BATCH_JOBS = 20
_DATASET_ASSETS = 100
_EVALUATED_ASSETS = 3
_TRAINING_STEPS = 4
_EXAMPLE = Path(texbender.__file__).parent / "example"
_DATASET_OPTIONS = ("--model", "mini", "--views", 4, "--view-size", 128, "--limit", _DATASET_ASSETS)


@dataclass(frozen=True)
class Race:
    """Runs a command in both versions. Each has a working folder of its own under `scratch`."""

    assets: Path
    earlier: Path
    scratch: Path

    def seconds(self, *words: object) -> tuple[float, float]:
        """This version's seconds for `texbender` with these `words`, and then the earlier one's."""
        times = []
        for name, variables in (("ours", {}), ("earlier", {"PYTHONPATH": str(self.earlier)})):
            (self.scratch / name).mkdir(exist_ok=True)
            os.chdir(self.scratch / name)
            times.append(run_command(*TEXBENDER, *words, variables=variables)[0])
        return times[0], times[1]

    def figure(self, what: str, *words: object, most: float | None = None) -> Figure:
        """The ratio of the `seconds` of `words`, named `what`, which should be at `most` so much."""
        ours, earlier = self.seconds(*words)
        return Figure(what, ours / earlier, "×", most=most, detail=f"{ours:.1f} s, {earlier:.1f} s")

    @property
    def pictures(self) -> list[Path]:
        """The real photographs. Each lies beside its mesh."""
        return sorted(self.assets.glob("photos/*/image*"))

    def dataset(self) -> Path:
        """A data set that both versions can read."""
        if not (folder := self.scratch / "earlier" / "set").exists():
            self.seconds("dataset", "build", self.assets / "corpus", "-o", "set", *_DATASET_OPTIONS)
        return folder


def example(race: Race) -> Iterator[Figure]:
    """The included example with its mask, and then its result rendered, in this `race`."""
    inputs = _EXAMPLE / "locomotive.glb", _EXAMPLE / "locomotive.jpg", "--mask", _EXAMPLE / "locomotive_mask.png"
    race.seconds("texture", *inputs, "-o", "out.glb")  # compiles the kernels
    yield race.figure("`texture`, with a mask", "texture", *inputs, "-o", "out.glb")
    race.seconds("render", "out.glb", "-o", "still.png")
    yield race.figure("`render`, a still", "render", "out.glb", "-o", "still.png")
    yield race.figure("`render`, a turntable", "render", "out.glb", "-o", "turntable.gif")


def photographs(race: Race) -> Iterator[Figure]:
    """Each of the `race`'s real photographs, with no mask."""
    jobs = [("texture", picture.with_name("mesh.glb"), picture, "-o", "out.glb") for picture in race.pictures]
    ours, earlier = np.transpose([race.seconds(*job) for job in jobs])
    detail = f"Medians: {np.median(ours):.1f} s, {np.median(earlier):.1f} s"
    yield Figure("`texture`, a real photograph", float(np.median(ours / earlier)), "×", most=0.5, detail=detail)
    yield Figure(f"The slowest of the {len(jobs)}, to their median", ours.max() / np.median(ours), "×", most=3)


def batch(race: Race) -> Iterator[Figure]:
    """Some of the `race`'s real photographs, with no masks, in one batch."""
    jobs = race.scratch / "jobs"
    jobs.mkdir()
    for number, picture in enumerate(race.pictures[:_BATCH_JOBS]):
        shutil.copyfile(picture, jobs / f"{number:02}{picture.suffix}")
        shutil.copyfile(picture.with_name("mesh.glb"), jobs / f"{number:02}.glb")
    yield race.figure(f"`batch`, {_BATCH_JOBS} photographs", "batch", jobs, "-o", "batch", most=1 / 3)


def dataset(race: Race) -> Iterator[Figure]:
    """A data set for `mini`, from the `race`'s meshes."""
    build = "dataset", "build", race.assets / "corpus", *_DATASET_OPTIONS
    race.seconds(*build, "--limit", 2, "-o", "warm-up")
    yield race.figure(f"`dataset build`, {_DATASET_ASSETS} meshes", *build, "-o", "set", most=0.5)


def evaluate(race: Race) -> Iterator[Figure]:
    """Two methods on a few of the `race`'s test meshes, from 50 other views."""
    methods = "--method", "open-loop", "--method", "feedback", "--count", _EVALUATED_ASSETS
    words = "evaluate", race.dataset(), "-o", "report", *methods
    yield race.figure(f"`evaluate`, two methods on {_EVALUATED_ASSETS} meshes", *words, most=0.5)


def train(race: Race) -> Iterator[Figure]:
    """A few steps of a feedback adapter on `mini`, with its sample sheet, in this `race`."""
    config = race.earlier / "configs" / "mini" / "feedback-clean.toml"
    changes = {
        "task.model": "mini",
        "task.data.dataset": race.dataset(),
        "loop.steps": _TRAINING_STEPS,
        "loop.batch": 8,
    }
    settings = chain.from_iterable(("--set", f"{key}={value}") for key, value in changes.items())
    yield race.figure(f"`train`, {_TRAINING_STEPS} steps", "train", config, "-o", "run", *settings)


PARTS: dict[str, Callable[[Race], Iterator[Figure]]] = {
    part.__name__: part for part in (example, photographs, batch, dataset, evaluate, train)
}


def main() -> None:
    """Run the parts that the command line names, and print their table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="the reference data, with its photos/ and corpus/")
    parser.add_argument("earlier", type=Path, help="the other checkout")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(given.assets.absolute(), given.earlier.absolute(), Path(scratch))
        print_table(chain.from_iterable(PARTS[name](race) for name in given.parts or PARTS))


if __name__ == "__main__":
    main()
