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
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from measuring import Figure, print_table

import texbender

ROOT = Path(__file__).parents[1]
ASSETS = 8  # every step takes them all, so all steps have the same tokens
# The two checkouts run side by side, since a shared machine's speed drifts, and for about as long. The first step
# fills the caches, and is not timed.
EARLIER_STEPS = 6
STEPS = 16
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
    """In the median step, by the process's own clock."""
    clock = []

    def tick(status: Any) -> None:
        clock.append(time.process_time())
        if status.step == status.steps:
            raise StopTiming

    with suppress(StopTiming):
        texbender.train(config, device="cpu", on_status=tick)
    return ASSETS / float(np.median(np.diff(clock)))


def write_config(folder: Path, recipe: str, precision: str | None) -> Path:
    """With no `precision`, for the earlier checkout."""
    task = tomllib.loads((ROOT / "configs" / "mini" / f"{recipe}.toml").read_text("utf-8"))["task"]
    if precision is None:
        task = {key: task[key] for key in EARLIER_KEYS & task.keys()} | {"data": EARLIER_DATA[recipe]}
    task |= {"model": str(folder / "model"), **SIZES[folder.name][recipe]}
    task["data"] = task["data"] | {"dataset": str(folder / "set"), "split": "train"}
    steps = STEPS if precision else EARLIER_STEPS
    loop = {"steps": steps, "batch": ASSETS, "log_every": 1, "precision": precision or "auto"}
    path = folder / f"{recipe}-{precision}.json"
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


def rate_in(checkout: Path, config: Path) -> float:
    """Return the samples a second of `config`, run by the code in `checkout`."""
    code = "import sys, training_speed; print(training_speed.samples_a_second(sys.argv[1]))"
    paths = os.pathsep.join(map(str, [checkout.absolute(), ROOT / "benchmarks"]))
    environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    return float(subprocess.check_output([sys.executable, "-c", code, config], cwd=checkout, env=environment))


def figures(meshes: Path, earlier: Path, folder: Path, precision: str) -> Iterator[Figure]:
    """Yield this checkout's rates at `precision` against the `earlier` one's, on some `meshes`, working in `folder`."""
    (chosen := folder / "meshes").mkdir()
    files = sorted(meshes.glob("*.glb"))
    for path in files[:: len(files) // ASSETS][:ASSETS]:
        shutil.copyfile(path, chosen / path.name)
    for size in SIZES:
        set_up(folder / size, chosen)
    for size, recipe in product(SIZES, EARLIER_DATA):
        configs = [write_config(folder / size, recipe, own) for own in (None, precision)]
        with ThreadPoolExecutor(2) as pool:
            old, new = pool.map(rate_in, (earlier, ROOT), configs)
        detail = f"{new:.1f} samples/s against {old:.1f}"
        yield Figure(f"{recipe} at {size}'s size", new / old, "×", least=3, detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="a folder of coloured GLB files")
    parser.add_argument("earlier", type=Path, help="the other checkout")
    parser.add_argument("--precision", default="fastest", help="this checkout's; the recipe's by default")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not print_table(figures(given.meshes, given.earlier, Path(scratch), given.precision)))
