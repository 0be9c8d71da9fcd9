"""Check and time the CUDA path, a row at a time. It exits with 1 if a target is missed."""

import argparse
import gc
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import trimesh
from full_size import random_model, torus
from gpu_bench import Bench, closed_loop, using
from gpu_launches import launches
from measuring import TEXBENDER, Figure, bumpy, print_table, run_command, write_subject

import texbender
from texbender.models import attention, budget, speedups
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster
from texbender.renderers.visibility import NvdiffrastVisibility, RayVisibility
from texbender.training import rendered

ROOT = Path(__file__).parents[1]
TARGET_SAMPLES_A_SECOND = 4
TRAINING_STEPS = 4  # the first fills the caches, and is not timed
LEAST_COSINE = 0.999  # between results with and without the speed-ups


class StopTiming(Exception):
    """Ends a training run before it saves."""


def sampling(bench: Bench, resolution: int, seconds: float, gigabytes: float) -> Iterator[Figure]:
    """Twelve feedback steps, against a target of so many `seconds` and `gigabytes`."""
    model = bench.model(resolution)
    model.load()
    subject, condition, steering = closed_loop(model, bench.tiny)
    workload = budget.Workload(model, [len(level) for level in subject.levels], "clean")
    results = []

    def run(free: float, repeats: int) -> tuple[float, float]:
        model.recompute(workload.recomputing_within(free))
        with bench.peak_gigabytes() as peak:
            taken = bench.timed(lambda: results.append(model.sample(condition, subject.x, steering)), repeats)
        return taken, peak[0]

    held = torch.cuda.memory_allocated() if bench.on_cuda else 0
    on_small_card = gigabytes * 1e9 - held
    first, _ = run(on_small_card, 1)
    taken, peak = run(on_small_card, 2)
    what = f"12 feedback steps at {model.resolution}, as on a card of {gigabytes} GB"
    detail = f"{len(subject.tokens):,} tokens; {', '.join(model.speedups) or 'plain'}; first run {first:.2f} s"
    yield Figure(what, taken, " s", most=bench.target(seconds), detail=detail)
    yield Figure("Their memory", peak, " GB", most=bench.target(gigabytes), detail=f"{held / 1e9:.1f} GB held before")
    taken, peak = run(budget.free_bytes(bench.device), 1)
    yield Figure("With all of this card's memory", taken, " s", detail=f"{peak:.1f} GB")
    with using("none"):
        model.decoder_for(subject.voxels, [subject.view.sampler])
        taken, peak = run(on_small_card, 1)
    yield Figure("In plain torch", taken, " s", detail=f"{peak:.1f} GB")
    cosine = torch.cosine_similarity(results[0].flatten(), results[-1].flatten(), 0)
    yield Figure("Cosine between that result and the first", float(cosine), "", least=LEAST_COSINE)


def training(bench: Bench) -> Iterator[Figure]:
    """The paper's feedback config, on a set of one asset."""
    meshes = bench.folder / "meshes"
    meshes.mkdir(exist_ok=True)
    torus().export(meshes / "torus.glb")
    checkpoint = random_model(bench.folder, 512, "cpu", bench.tiny).folder
    resolution = bench.resolution(512)
    data = bench.folder / f"set-{resolution}"
    sizes = {"resolution": resolution, "views": 2, "view_size": resolution, "test_share": 0}
    texbender.build_dataset(meshes, data, model=checkpoint, workers=1, device=str(bench.device), **sizes)
    target = bench.target(TARGET_SAMPLES_A_SECOND)
    yield Figure("LoRA training with feedback", _rate(bench, checkpoint, data), " samples/s", least=target)
    with mock.patch.object(rendered, "KEPT_SHARE", 0):
        rate = _rate(bench, checkpoint, data)
    yield Figure("With every view and table made anew, as on a large set", rate, " samples/s", least=target)


def _rate(bench: Bench, checkpoint: Path, data: Path) -> float:
    batch = 1 if bench.tiny else 16
    changes = {
        "task.model": str(checkpoint),
        "task.dinov3": str(checkpoint / "dinov3"),
        "task.data.dataset": str(data),
        "loop.batch": batch,
        "loop.log_every": 1,
    }
    clock: list[float] = []

    def tick(status: Any) -> None:
        clock.append(time.perf_counter())
        if status.step == TRAINING_STEPS:
            raise StopTiming  # long before the run's end, so that the loaders have not stopped early

    with tempfile.TemporaryDirectory() as run, suppress(StopTiming):
        config = ROOT / "configs" / "paper" / "feedback-clean.toml"
        texbender.train(config, output=run, changes=changes, device=str(bench.device), on_status=tick)
    gc.collect()
    return batch * (len(clock) - 1) / (clock[-1] - clock[0])


def _bumpy_ball(bench: Bench, height: float) -> tuple[Path, Path]:
    shape = bumpy(trimesh.creation.icosphere(2 if bench.tiny else 5)).apply_scale([1, height, 1])
    return write_subject(shape, bench.folder, 96 if bench.tiny else 512)


def job(bench: Bench) -> Iterator[Figure]:
    """A model's second job, by stage. Its mesh is another, so that nothing sized to the first one helps."""
    model = bench.model(512)
    for height in (0.7, 0.6):
        result = texbender.texture(*_bumpy_ball(bench, height), model=model, texture_size=64 if bench.tiny else 2048)
    stages = result.report["seconds"]
    yield Figure(
        "A whole warm job", sum(stages.values()), " s", detail=f"{result.report['generation']['tokens']:,} tokens"
    )
    yield from (Figure(f"Its stage: {stage}", seconds, " s") for stage, seconds in stages.items())


def compiling(bench: Bench) -> Iterator[Figure]:
    """The whole command when Triton has compiled nothing yet, against the same in plain torch."""
    model = bench.model(512)
    inputs = _bumpy_ball(bench, 0.6)
    options = ["--model", model.folder, "--dinov3", model.dinov3, "--adapter", model.adapter_folder]
    options += ["--resolution", model.resolution, "--device", bench.device]

    def seconds() -> float:
        with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, {"TRITON_CACHE_DIR": scratch}):
            return run_command(*TEXBENDER, "texture", *inputs, "-o", Path(scratch, "out.glb"), *options)[0]

    with using("none"):
        plain = min(seconds(), seconds())  # the first also reads the files, and compiles the CPU's loops
    cold = seconds()
    detail = f"{cold:.1f} s against {plain:.1f}"
    yield Figure(
        "The first command, to the same in plain torch", cold / plain, "×", most=bench.target(1), detail=detail
    )


def back_ends(bench: Bench) -> Iterator[Figure]:
    """Whether Triton runs, nvdiffrast against Embree, and xformers against torch."""
    device = bench.device
    yield Figure(
        "Triton is unusable", bool(problem := speedups.triton_problem(device)), "", most=0, detail=problem or ""
    )
    if importlib.util.find_spec("nvdiffrast"):
        shape = torus().apply_scale(0.7)
        faces = np.full((2, 1024**2), -1)
        drawers = (
            NvdiffrastVisibility(shape.vertices, shape.faces, device),
            RayVisibility(ray_caster(shape.vertices, shape.faces)),
        )
        for own, drawer in zip(faces, drawers, strict=True):
            layer = drawer.layers(Camera.orbit(np.zeros(3), 4, 30, 25, 30, 1024))[0]
            own[layer.pixel] = layer.face
        # A pixel on an edge between two faces may go to either.
        touching = (shape.faces[faces[0], :, None] == shape.faces[faces[1], None]).any((1, 2))
        agreement = np.mean(((faces[0] < 0) == (faces[1] < 0)) & touching)
        yield Figure("nvdiffrast agrees with Embree", 100 * agreement, "%", least=99.9)
    else:
        yield Figure("nvdiffrast agrees with Embree", np.nan, "", detail="not installed")
    if problem := attention.xformers_problem(device, torch.bfloat16, 128):
        yield Figure("xformers, faster than torch's attention", np.nan, "", detail=problem)
        return
    q = torch.randn(4 * 2700, 12, 128, device=device, dtype=torch.bfloat16)
    sizes = (2700,) * 4
    theirs = bench.timed(lambda: attention.by_xformers(q, q, q, sizes, sizes), 10)
    plain = bench.timed(lambda: [attention.attention(x, x, x, sizes[:1], sizes[:1]) for x in q.split(2700)], 10)
    yield Figure("xformers, faster than torch's attention", plain / theirs, "×", least=1)


def tests(bench: Bench) -> Iterator[Figure]:
    """The conformance and kernel tests on the device, in both precisions."""
    chosen = {"float32": ["tests/models/test_kernels.py", "tests/renderers/test_visibility.py"], "half": []}
    for precision, more in chosen.items():
        environment = os.environ | {"TEXBENDER_TEST_DEVICE": str(bench.device), "TEXBENDER_TEST_PRECISION": precision}
        command = [sys.executable, "-m", "pytest", "-q", "tests/conformance/test_networks.py", *more]
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        summary = (run.stdout or run.stderr).splitlines()[-1]
        yield Figure(f"Tests in {precision}: exit status", run.returncode, "", most=0, detail=summary)


PARTS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "512": lambda bench: sampling(bench, 512, 1.3, 8),
    "1024": lambda bench: sampling(bench, 1024, 5, 16),
    "training": training,
    "job": job,
    "compiling": compiling,
    "back-ends": back_ends,
    "tests": tests,
    "launches": launches,
}


def figures(bench: Bench, parts: list[str], minutes: float) -> Iterator[Figure]:
    """A part that fails or finds no time left is a missed row, so that the others still run."""
    deadline = time.monotonic() + 60 * minutes
    for part in parts:
        try:
            if time.monotonic() > deadline:
                raise TimeoutError("no time was left; name it to run it alone")
            yield from PARTS[part](bench)
        except Exception as error:
            traceback.print_exc()
            yield Figure(f"The part {part} failed", 1, "", most=0, detail=" ".join(str(error).split())[:160])
        gc.collect()
        torch.cuda.empty_cache()


def main() -> None:
    """Run the parts that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--scratch", type=Path, help="keep the random checkpoint here, and reuse it")
    parser.add_argument("--tiny", action="store_true", help="narrow networks on a coarse grid, which a CPU can run")
    parser.add_argument("--minutes", type=float, default=7, help="start no part after this")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    on_cuda = torch.cuda.is_available()
    if not (on_cuda or given.tiny):
        raise SystemExit("This needs a CUDA device, or --tiny.")
    parts = given.parts or [part for part in PARTS if on_cuda or part not in ("1024", "compiling", "back-ends")]
    print(f"{torch.cuda.get_device_name() if on_cuda else 'CPU'}, torch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            (given.scratch or Path(scratch)).absolute(), torch.device("cuda" if on_cuda else "cpu"), given.tiny
        )
        bench.folder.mkdir(parents=True, exist_ok=True)
        sys.exit(not print_table(figures(bench, parts, given.minutes)))


if __name__ == "__main__":
    main()
