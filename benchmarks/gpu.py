"""Check and time the CUDA path, and print one table. It exits with 1 if a target is missed."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from full_size import Subject, random_model, torus
from measuring import Figure, print_table, seconds_of

import texbender
from texbender.flow.feedback import FeedbackKind
from texbender.flow.sampler import ClosedLoop
from texbender.models import adapters, attention
from texbender.models.trellis import Condition
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster
from texbender.renderers.visibility import NvdiffrastVisibility, RayVisibility
from texbender.texturing.operator import RenderOperator

ROOT = Path(__file__).parents[1]


def timed(work: Callable[[], object], repeats: int = 3) -> float:
    return seconds_of(lambda: (work(), torch.cuda.synchronize()), repeats)


def tests() -> Iterator[Figure]:
    for precision in ("float32", "half"):
        chosen = ["tests/conformance"] + ["tests/renderers", "tests/models", "tests/flow"] * (precision == "float32")
        environment = os.environ | {"TEXBENDER_TEST_DEVICE": "cuda", "TEXBENDER_TEST_PRECISION": precision}
        run = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *chosen], cwd=ROOT, env=environment, capture_output=True, text=True
        )
        yield Figure(
            f"Tests on CUDA in {precision}: exit status", run.returncode, "", most=0, detail=run.stdout.splitlines()[-1]
        )


def back_ends(device: torch.device) -> Iterator[Figure]:
    if importlib.util.find_spec("nvdiffrast"):
        shape, faces = torus().apply_scale(0.7), np.full((2, 1024**2), -1)
        drawers = (
            NvdiffrastVisibility(shape.vertices, shape.faces, device),
            RayVisibility(ray_caster(shape.vertices, shape.faces)),
        )
        for own, drawer in zip(faces, drawers, strict=True):
            layer = drawer.layers(Camera.orbit(np.zeros(3), 4, 30, 25, 30, 1024))[0]
            own[layer.pixel] = layer.face
        # A pixel on an edge between two faces may go to either.
        touching = (shape.faces[faces[0], :, None] == shape.faces[faces[1], None]).any((1, 2))
        yield Figure(
            "nvdiffrast agrees with Embree",
            100 * np.mean(((faces[0] < 0) == (faces[1] < 0)) & touching),
            "%",
            least=99.9,
        )
    else:
        yield Figure("nvdiffrast agrees with Embree", np.nan, "", least=99.9, detail="not installed")
    if problem := attention.xformers_problem(device, torch.bfloat16, 128):
        yield Figure("xformers, faster than torch's attention", np.nan, "", detail=problem)
        return
    q, sizes = torch.randn(4 * 2700, 12, 128, device=device, dtype=torch.bfloat16), (2700,) * 4
    theirs = timed(lambda: attention.attention(q, q, q, sizes, sizes), 10)
    plain = timed(lambda: [attention.attention(one, one, one, sizes[:1], sizes[:1]) for one in q.split(2700)], 10)
    yield Figure("xformers, faster than torch's attention", plain / theirs, "×", least=1)


@torch.no_grad()
def sampling(folder: Path, resolution: int, gigabytes: float) -> Iterator[Figure]:
    torch.cuda.reset_peak_memory_stats()
    subject = Subject(model := random_model(folder, resolution, "cuda"))
    adapters.attach(model.dit, adapters.AdapterConfig(base_model="random", base_digest="", feedback="clean", rig=""))
    model.dit.requires_grad_(False)
    model.decoder.checkpointing = resolution > 512
    _, tokens, shape = model.encode_shape(subject.grid())
    condition = Condition(tokens, shape, model.encode_image(np.full((64, 64, 4), 255, np.uint8)))
    decode = model.decoder_for(subject.voxels, [subject.view.sampler])
    steering = ClosedLoop(RenderOperator(decode, [subject.view]), FeedbackKind("clean"))
    seconds = timed(lambda: model.sample(condition, subject.x, steering), 2)
    share = 12 * timed(lambda: subject.gradient(decode)) / seconds
    yield Figure(
        f"12 feedback steps at {resolution}",
        seconds,
        " s",
        most=2 if resolution == 512 else None,
        detail=f"{share:.0%} in the operator",
    )
    yield Figure("Their memory", torch.cuda.max_memory_allocated() / 1e9, " GB", most=gigabytes)
    torch.cuda.set_sync_debug_mode("error")
    try:
        model.sample(condition, subject.x, steering)
        waited = ""
    except RuntimeError as error:
        waited = str(error).splitlines()[0]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    yield Figure("The loop waits for the device", bool(waited), "", most=0, detail=waited)


def training(folder: Path) -> Iterator[Figure]:
    (meshes := folder / "meshes").mkdir(exist_ok=True)
    torus().export(meshes / "torus.glb")
    checkpoint = random_model(folder, 512, "cpu").folder
    texbender.build_dataset(meshes, folder / "set", model=checkpoint, views=2, test_share=0, device="cuda")
    changes = {
        "task.model": str(checkpoint),
        "task.dinov3": str(checkpoint / "dinov3"),
        "task.data.dataset": str(folder / "set"),
    }
    changes |= {"loop.steps": 4, "loop.log_every": 1}
    clock: list[float] = []
    with tempfile.TemporaryDirectory() as run:
        config = ROOT / "configs" / "paper" / "feedback-clean.toml"
        texbender.train(
            config, output=run, changes=changes, device="cuda", on_status=lambda _: clock.append(time.perf_counter())
        )
    yield Figure("LoRA training with feedback", 16 / min(np.diff(clock)), " samples/s", least=4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, help="keep the random full-size checkpoint here, and reuse it")
    given = parser.parse_args().scratch
    if not torch.cuda.is_available():
        raise SystemExit("This needs a CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = given or Path(scratch)
        parts = (
            back_ends(torch.device("cuda")),
            sampling(folder, 512, 8),
            sampling(folder, 1024, 16),
            training(folder),
            tests(),
        )
        sys.exit(not print_table(chain(*parts)))


if __name__ == "__main__":
    main()
