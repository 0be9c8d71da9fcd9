"""Time and peak memory of each full-size stage, run once at 512 with random weights, on the CPU."""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import torch
import trimesh

import texbender
from texbender.arrays import to_bytes
from texbender.assets.atlas import preparing_atlas
from texbender.assets.loading import load_asset
from texbender.assets.patch import patch
from texbender.assets.pictures import load_picture
from texbender.flow.feedback import NULL, FeedbackKind, signal_of
from texbender.models import budget
from texbender.models.trellis import Condition
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import RayVisibility
from texbender.texturing.alignment import align
from texbender.texturing.bake import Canvas, bake
from texbender.texturing.generation import Generated, paint_of
from texbender.texturing.observation import observe
from texbender.texturing.operator import PictureView, RenderOperator, VoxelField
from texbender.texturing.pose.search import PoseFinder
from texbender.texturing.surface import Surface
from texbender.voxels.dual_grid import dual_grid
from texbender.voxels.frame import to_model_frame

MEASURED: dict[str, tuple[float, float]] = {}


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Resident memory counts the weights, although they are mapped from their files."""
    peak, done, start = [0], threading.Event(), time.perf_counter()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    MEASURED[name] = time.perf_counter() - start, peak[0] / 1e9


@torch.no_grad()
def run(checkpoint: Path, scratch: Path) -> None:
    trimesh.creation.torus(1, 0.35, 160, 64).export(scratch / "torus.glb")
    asset = load_asset(scratch / "torus.glb")
    mesh, camera = asset.mesh, Camera.orbit(np.zeros(3), 4, 30, 25, 30, 512)
    picture = load_picture(texbender.render(asset.path, camera=camera.to_file_frame(mesh.centre, mesh.radius)))
    surface = Surface(mesh)
    visibility = RayVisibility(surface.caster)
    alignment = align(picture, None, camera, PoseFinder(surface, []), visibility, [], Progress())
    observation = observe(surface, visibility, alignment, 512, None)
    with preparing_atlas(mesh, "auto", 2048) as finished:
        atlas = finished(Progress())
    vertices = to_model_frame(mesh.vertices, mesh.bounds)
    dual_grid(vertices, mesh.faces, 32)  # so that compiling is not timed
    model = texbender.load_model(checkpoint, dinov3=checkpoint / "dinov3", device="cpu")
    before, weights = psutil.Process().memory_info().rss, model.unloaded_bytes()
    model.load()

    with stage("Voxelise"):
        grid = dual_grid(vertices, mesh.faces, 512)
    with stage("Encode the shape"):
        voxels, tokens, shape = model.encode_shape(grid)
    with stage("Encode the picture"):
        condition = Condition(tokens, shape, model.encode_image(to_bytes(np.dstack([alignment.rgb, alignment.matte]))))
    x, path, t = model.noise(tokens, 0), model.path(tokens), torch.zeros(1)
    with stage("One DiT pass"):
        x_1 = path.clean_estimate(x, t, model.velocity(condition)(x, t, NULL))
    field = VoxelField(mesh, voxels, 512)
    operator = RenderOperator(
        lambda latent: model.decode(latent, voxels), [PictureView.of(field, visibility, observation, False)]
    )
    for name, model.decoder.checkpointing in (
        ("One feedback gradient, recomputing", True),
        ("One feedback gradient", False),
    ):
        with stage(name):
            signal = signal_of(operator, FeedbackKind("clean"), path.batch, x_1)
        assert not signal.failed.any()
    with stage("Decode"):
        attributes = model.decode(x_1, voxels)
    with stage("Bake 2K maps"):
        canvas = Canvas.over(surface, atlas, surface.area)
        paint = paint_of(Generated(field, attributes, {}), canvas)
        maps = bake(canvas, paint.colour, paint.metallic, paint.roughness, None, np.ones(len(canvas.face)))
        patch(asset.document, atlas, maps).to_glb()

    print(f"{len(mesh.faces):,} faces, {len(voxels):,} voxels, {len(tokens):,} tokens\n")
    print("| Stage | Seconds | In DiT passes | Peak GB |\n|---|---|---|---|")
    for name, (seconds, gigabytes) in MEASURED.items():
        print(f"| {name} | {seconds:.1f} | {seconds / MEASURED['One DiT pass'][0]:.2f} | {gigabytes:.1f} |")
    work = budget.Workload(model, [len(level) for level in voxels.pyramid(4)], "clean")
    forecasts = [(before + weights + work.bytes_needed(recomputing)) / 1e9 for recomputing in (False, True)]
    print(f"\nForecast for guidance: {forecasts[0]:.1f} GB, or {forecasts[1]:.1f} GB recomputing")
    print(f"Forecast time on {torch.get_num_threads()} threads: {work.cpu_seconds(1) / 60:.0f} min")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="keep the random checkpoint in this folder, and reuse it")
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = parser.parse_args().checkpoint or Path(scratch, "checkpoint")
        if not checkpoint.exists():
            subprocess.run([sys.executable, Path(__file__).with_name("random_checkpoint.py"), checkpoint], check=True)
        run(checkpoint, Path(scratch))


if __name__ == "__main__":
    main()
