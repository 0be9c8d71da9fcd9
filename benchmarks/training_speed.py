"""mini's training speed on one CPU thread, against another checkout of TexBender that trains the same networks."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from measuring import Figure, print_table

import texbender

ROOT = Path(__file__).parents[1]
ASSETS = 8  # every step takes them all, so all steps have the same tokens
STEPS = 4  # the first fills the caches, and is not timed
ROUNDS = 3  # of the two checkouts in turn, since a shared machine's speed drifts; the best of each counts
# The keys that each recipe has at version 0.2, and its quickest data there: stored latents, with no variants.
EARLIER_KEYS = {"kind", "width", "blocks", "image_encoder", "image_dropout", "objective", "rank", "alpha", "dropout"}
EARLIER_DATA: dict[str, dict[str, Any]] = {"base": {}, "shipped-adapter": {"realism": {}}}
SIZES: dict[str, dict[str, dict[str, Any]]] = {
    "mini": {"base": {}, "shipped-adapter": {}},
    "mini-32": {
        "base": {"width": 128, "blocks": 4, "image_encoder": {}},
        "shipped-adapter": {"rank": 16, "alpha": 16},
    },
}


class StopTiming(Exception):
    """Ends a training run before it saves."""

    pass


def samples_a_second(config: Path) -> float:
    """In the quickest step, by the process's own clock, so that other work on the machine matters little."""
    clock = []

    def tick(status: Any) -> None:
        clock.append(time.process_time())
        if status.step == STEPS:
            raise StopTiming

    with suppress(StopTiming):
        texbender.train(config, device="cpu", on_status=tick)
    return ASSETS / min(later - earlier for earlier, later in pairwise(clock))


def write_config(folder: Path, recipe: str, precision: str | None) -> Path:
    """With no `precision`, for the earlier checkout."""
    task = tomllib.loads((ROOT / "configs" / "mini" / f"{recipe}.toml").read_text("utf-8"))["task"]
    if precision is None:
        task = {key: task[key] for key in EARLIER_KEYS & task.keys()} | {"data": EARLIER_DATA[recipe]}
    task |= {"model": str(folder / "model"), **SIZES[folder.name][recipe]}
    task["data"] = task["data"] | {"dataset": str(folder / "set"), "split": "train"}
    loop = {"steps": STEPS, "batch": ASSETS, "log_every": 1, "precision": precision or "auto"}
    path = folder / f"{recipe}-{precision}.json"
    shutil.rmtree(path.with_suffix(""), ignore_errors=True)  # an earlier round's run
    path.write_text(json.dumps({"output": str(path.with_suffix("")), "task": task, "loop": loop}))
    return path


def set_up(folder: Path, meshes: Path) -> None:
    """A base model of the size that `folder` is named for, which both checkouts can read, and its data set."""
    from texbender.models import bundled, small  # the earlier checkout imports this file too, and lacks these
    from texbender.models.dit import DiT

    views = {"views": 4, "view_size": 128, "rig": str(ROOT / "renderers" / "mini.toml")}
    texbender.build_dataset(meshes, folder / "set", model=folder.name, test_share=0, workers=1, **views)
    model = texbender.load_model(bundled.FOLDERS[folder.name], device="cpu")
    config = model.dit.config
    dit = DiT(config.model_copy(update={"in_channels": config.out_channels + len(model.shape_scale.mean)}))
    (folder / "model").mkdir()
    small.save_flow(folder / "model", model.folder, model.config, dit, model.image_encoder)
    pipeline = folder / "model" / "texturing_pipeline.json"
    stored = json.loads(pipeline.read_text("utf-8"))
    stored["args"]["texbender"] = {"resolution": model.resolution}
    pipeline.write_text(json.dumps(stored))


def rates_in(checkout: Path, configs: list[Path]) -> list[float]:
    """Return the samples a second of each of the `configs`, run by the code in `checkout`."""
    code = "import sys, training_speed; print(*(training_speed.samples_a_second(path) for path in sys.argv[1:]))"
    paths = os.pathsep.join(map(str, [checkout.absolute(), ROOT / "benchmarks"]))
    environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code, *configs], cwd=checkout, env=environment, text=True)
    return [float(word) for word in printed.split()]


def figures(meshes: Path, earlier: Path, folder: Path, precision: str) -> Iterator[Figure]:
    """Yield this checkout's rates at `precision` against the `earlier` one's, on some `meshes`, working in `folder`."""
    (chosen := folder / "meshes").mkdir()
    files = sorted(meshes.glob("*.glb"))
    for path in files[:: len(files) // ASSETS][:ASSETS]:
        shutil.copyfile(path, chosen / path.name)
    for size in SIZES:
        set_up(folder / size, chosen)
    runs = [(folder / size, recipe) for size in SIZES for recipe in EARLIER_DATA]
    before = []
    now = []
    for _ in range(ROUNDS):
        before.append(rates_in(earlier, [write_config(*run, None) for run in runs]))
        now.append(rates_in(ROOT, [write_config(*run, precision) for run in runs]))
    for (size, recipe), old, new in zip(runs, np.max(before, 0), np.max(now, 0), strict=True):
        detail = f"{new:.1f} samples/s against {old:.1f}"
        yield Figure(f"{recipe} at {size.name}'s size", new / old, "×", least=3, detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="a folder of coloured GLB files")
    parser.add_argument("earlier", type=Path, help="the other checkout")
    parser.add_argument("--precision", default="fastest", help="this checkout's; the recipe's by default")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not print_table(figures(given.meshes, given.earlier, Path(scratch), given.precision)))
