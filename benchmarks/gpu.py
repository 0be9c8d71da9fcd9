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
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import trimesh
from full_size import Subject, random_model, torus
from measuring import Figure, bumpy, print_table, seconds_of, write_subject
from torch.utils._python_dispatch import TorchDispatchMode

import texbender
from texbender.flow.sampler import ClosedLoop
from texbender.models import adapters, attention, budget, speedups
from texbender.models.layers import Recomputing
from texbender.models.trellis import Condition, TextureModel
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster
from texbender.renderers.visibility import NvdiffrastVisibility, RayVisibility
from texbender.texturing.operator import RenderOperator

ROOT = Path(__file__).parents[1]
ALL_SPEEDUPS = "convolution,norms,graph"
TINY_RESOLUTION = 32


class StopTiming(Exception):
    pass


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: torch.device
    tiny: bool  # full depth, but narrow and coarse: it tries this script, and counts launches

    @property
    def on_cuda(self) -> bool:
        return self.device.type == "cuda"

    def resolution(self, full: int) -> int:
        return TINY_RESOLUTION if self.tiny else full

    def target(self, value: float) -> float | None:
        return None if self.tiny else value

    def timed(self, work: Callable[[], object], repeats: int = 2) -> float:
        """The quickest run, to the end of the device's work."""
        return seconds_of(lambda: (work(), self.on_cuda and torch.cuda.synchronize()), 1 if self.tiny else repeats)

    def model(self, resolution: int) -> TextureModel:
        """Random weights, with a feedback adapter of the paper's rank."""
        base = random_model(self.folder, self.resolution(resolution), str(self.device), self.tiny)
        adapter = base.folder / "adapter"
        if not adapter.exists():
            digest = adapters.digest_of(base.dit.out_layer.weight)
            config = adapters.AdapterConfig(base_model="random", base_digest=digest, feedback="clean", rig="")
            adapters.attach(base.dit, config)
            adapters.save_adapter(adapter, config, adapters.trained_tensors(base.dit))
        return TextureModel(base.name, base.folder, base.resolution, self.device, adapter, base.dinov3)


def using(names: str) -> AbstractContextManager[Any]:
    return mock.patch.dict(os.environ, {speedups.VARIABLE: names})


@torch.no_grad()
def closed_loop(model: TextureModel, tiny: bool) -> tuple[Subject, Condition, ClosedLoop]:
    subject = Subject(model, 32 if tiny else 512)
    _, tokens, shape = model.encode_shape(subject.grid())
    condition = Condition(tokens, shape, model.encode_image(np.full((64, 64, 4), 255, np.uint8)))
    operator = RenderOperator(model.decoder_for(subject.voxels, [subject.view.sampler]), [subject.view])
    steering = model.steering("feedback", operator)
    assert isinstance(steering, ClosedLoop)
    return subject, condition, steering


def sampling(bench: Bench, resolution: int, seconds: float, gigabytes: float) -> Iterator[Figure]:
    model = bench.model(resolution)
    subject, condition, steering = closed_loop(model, bench.tiny)
    workload = budget.Workload(model, [len(level) for level in subject.levels], "clean")
    # As on a card with only the target's memory: given more, a job keeps more, and is quicker.
    recomputing = workload.recomputing_within(gigabytes * 1e9)
    model.recompute(recomputing)
    results = []
    for names in ("convolution", ALL_SPEEDUPS) if bench.on_cuda else ("none",):
        with using(names):
            if bench.on_cuda:
                torch.cuda.reset_peak_memory_stats()
            taken = bench.timed(lambda: results.append(model.sample(condition, subject.x, steering)))
        what = f"12 feedback steps at {model.resolution}, with {names}"
        yield Figure(what, taken, " s", most=bench.target(seconds), detail=f"recomputing {recomputing.name.lower()}")
        if bench.on_cuda:
            yield Figure("Their memory", torch.cuda.max_memory_allocated() / 1e9, " GB", most=bench.target(gigabytes))
    if len(results) == 1:
        return
    cosine = torch.cosine_similarity(results[0].flatten(), results[-1].flatten(), 0)
    yield Figure("Cosine between the first result and the last", float(cosine), "", least=0.999)


class Launches(TorchDispatchMode):
    """Counts the operations that would each launch at least one kernel."""

    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        self.count += not (operation.is_view or "empty" in name or name == "_unsafe_view")
        return operation(*args, **kwargs or {})


def zero_output(kernel: Any, programs: int, *arguments: Any, **options: Any) -> None:
    """One operation, in place of a Triton kernel."""
    arguments[kernel.arg_names.index("Y")].zero_()


@torch.no_grad()
def launches(bench: Bench) -> Iterator[Figure]:
    """They depend on the networks' depth, not their width. Triton's kernels are counted, and not run."""
    bench = Bench(bench.folder, torch.device("cpu"), tiny=True)
    ways = [
        ("plain torch, unmerged and recomputing", "none", False),
        ("the defaults", "convolution", True),
        ("fused norms too", "convolution,norms", True),
    ]
    for what, names, is_tuned in ways:
        model = bench.model(512)
        if is_tuned:
            model.dit = random_model(bench.folder, TINY_RESOLUTION, "cpu", tiny=True).dit
            adapters.merge_adapter(model.dit, str(model.adapter_folder))
        model.dit.blocks.half()
        model.dit.compute_dtype = model.decoder.compute_dtype = torch.float16
        model.recompute(Recomputing.NOTHING if is_tuned else Recomputing.HIDDEN_LAYERS)
        subject, condition, steering = closed_loop(model, tiny=True)
        step = model.velocity(condition), model.path(condition.tokens), subject.x, 0.5, None
        counter = Launches()
        with (
            mock.patch.object(speedups, "in_use", lambda name, _: name in names),  # noqa: B023
            mock.patch.object(speedups.kernels().launching, "launch", zero_output),
        ):
            steering.step(*step)  # it makes the tables and the picture's keys
            with counter:
                steering.step(*step)
        yield Figure(f"Launches in a feedback step: {what}", counter.count / 1000, " thousand")


def training(bench: Bench) -> Iterator[Figure]:
    meshes = bench.folder / "meshes"
    meshes.mkdir(exist_ok=True)
    torus().export(meshes / "torus.glb")
    checkpoint = random_model(bench.folder, 512, "cpu", bench.tiny).folder
    resolution = bench.resolution(512)
    data = bench.folder / f"set-{resolution}"
    sizes = {"resolution": resolution, "views": 2, "view_size": resolution, "test_share": 0}
    texbender.build_dataset(meshes, data, model=checkpoint, workers=1, device=str(bench.device), **sizes)
    batch = 1 if bench.tiny else 16
    changes = {
        "task.model": str(checkpoint),
        "task.dinov3": str(checkpoint / "dinov3"),
        "task.data.dataset": str(data),
        "loop.batch": batch,
        "loop.steps": 4,
        "loop.log_every": 1,
    }
    clock: list[float] = []

    def tick(status: Any) -> None:
        clock.append(time.perf_counter())
        if status.step == status.steps:
            raise StopTiming  # saving and the sample sheet would take longer than the steps did

    with tempfile.TemporaryDirectory() as run:
        config = ROOT / "configs" / "paper" / "feedback-clean.toml"
        with suppress(StopTiming):
            texbender.train(config, output=run, changes=changes, device=str(bench.device), on_status=tick)
    rate = batch / min(np.diff(clock))
    yield Figure("LoRA training with feedback", rate, " samples/s", least=bench.target(4), detail="its views recur")


def job(bench: Bench) -> Iterator[Figure]:
    shape = bumpy(trimesh.creation.icosphere(2 if bench.tiny else 5))
    mesh, picture = write_subject(shape, bench.folder, 96 if bench.tiny else 512)
    model = bench.model(512)
    for _ in range(1 if bench.tiny else 2):
        stages = texbender.texture(mesh, picture, model=model, texture_size=64 if bench.tiny else 2048).report[
            "seconds"
        ]
    yield Figure("A whole warm job", sum(stages.values()), " s")
    yield from (Figure(f"Its stage: {stage}", seconds, " s") for stage, seconds in stages.items())


def back_ends(bench: Bench) -> Iterator[Figure]:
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
    theirs = bench.timed(lambda: attention.attention(q, q, q, sizes, sizes), 10)
    plain = bench.timed(lambda: [attention.attention(x, x, x, sizes[:1], sizes[:1]) for x in q.split(2700)], 10)
    yield Figure("xformers, faster than torch's attention", plain / theirs, "×", least=1)


def tests(bench: Bench) -> Iterator[Figure]:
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
    parts = given.parts or [part for part in PARTS if on_cuda or part not in ("1024", "back-ends")]
    print(f"{torch.cuda.get_device_name() if on_cuda else 'CPU'}, torch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            (given.scratch or Path(scratch)).absolute(), torch.device("cuda" if on_cuda else "cpu"), given.tiny
        )
        bench.folder.mkdir(parents=True, exist_ok=True)
        sys.exit(not print_table(figures(bench, parts, given.minutes)))


if __name__ == "__main__":
    main()
