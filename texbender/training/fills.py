"""Training pairs for a model that corrects projection: photograph each asset, project it, and keep both as voxels."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from texbender.alignment.view import View
from texbender.appearance.lamps import Lamp, Lamps
from texbender.appearance.observation import Seen, observe
from texbender.arrays import Array, interpolate, to_bytes, to_linear, unit
from texbender.assets.loading import load_asset
from texbender.assets.pictures import Picture
from texbender.capture.frame import Frame
from texbender.completion.completer import CompletionTask
from texbender.completion.inpainter import Inpainter
from texbender.datasets.layout import save_arrays
from texbender.datasets.loading import Dataset, Example
from texbender.errors import InputError
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry, whole_symmetries
from texbender.jobs.isolation import TaskError
from texbender.jobs.workers import Workers
from texbender.renderers.rig import RenderSettings
from texbender.renderers.view import prepare_view
from texbender.renderers.visibility import RayVisibility
from texbender.texturing.bake import Canvas
from texbender.texturing.fill import FILL_POINTS, Splat, matte_material
from texbender.texturing.operator import VoxelField
from texbender.texturing.projection import read_pictures
from texbender.training.lights import LAMP_RISE, random_camera

_PICTURE_SIDE = 288  # pixels: three times what the model is shown
_CPU = torch.device("cpu")
_OBSERVED_SIDE = 512  # of the maps that the pictures are read for
_AMBIENT_AND_SKY = ([0.15, 0.05], [0.45, 0.3])  # their least and greatest strengths
_ALL_LIGHT = 1.05  # the lamp has the rest
_LAMP_SCATTER = 0.55  # about its usual direction
_MOST_LIGHT_ERROR = 0.25  # in log strength, about what recovering the light leaves


@dataclass(frozen=True)
class ProjectedPicture:
    """One training picture, and what projection makes of it."""

    alignment: View
    seen: Seen
    colour: Array  # [P, 3] linear
    gain: float  # how much brighter than the truth it came out; one picture cannot tell


def random_for(example: Example, number: int) -> np.random.Generator:
    """Return the random numbers of an `example`'s picture with this `number`."""
    return np.random.default_rng([example.seed, number])


def photograph(surface: Surface, random: np.random.Generator) -> tuple[View, Lamps]:
    """Return a matte picture of `surface`, and its lamp and sky. `random` chooses those and the camera."""
    camera = random_camera(random, _PICTURE_SIDE)
    lamp = Lamp(unit(unit(camera.position) + random.normal(LAMP_RISE, _LAMP_SCATTER)))
    ambient, sky = random.uniform(*_AMBIENT_AND_SKY)
    light = Lamps(surface, "flat", [lamp], np.outer([ambient, sky, _ALL_LIGHT - ambient - sky], np.ones(3)))
    settings = RenderSettings(supersampling=1, layers=1, occlusion_samples=0, tone="srgb")
    view = prepare_view(surface.mesh, RayVisibility(surface.caster), camera, light, settings, _CPU)
    colours = torch.as_tensor(surface.mesh.attributes(view.surface.face, view.surface.weights)[:, :3])
    rgba = view.render(matte_material(colours)).straight().clamp(0, 1).numpy()
    picture = Picture("training picture", to_bytes(rgba[..., :3]), to_bytes(rgba[..., 3]))
    return View(Frame(picture), rgba[..., 3].copy(), "alpha", camera, 1.0, shows_mesh=True), light


def scattered_canvas(surface: Surface) -> Canvas:
    """Return points spread evenly over `surface`, to stand in for texels."""
    face = np.sort(surface.sample(FILL_POINTS).face)
    weights = np.random.default_rng(0).dirichlet([1, 1, 1], len(face)).astype(np.float32)
    return Canvas([], [], np.arange(len(face)), face, weights, interpolate(surface.corners[face], weights))


def projected(
    surface: Surface, symmetries: list[Symmetry], canvas: Canvas, truth: Array, random: np.random.Generator
) -> ProjectedPicture:
    """Photograph a mesh, and project the picture back.

    Recovering the light would take most of the time, so the true one is used, with errors like the recovery's.

    Args:
        surface: The coloured mesh.
        symmetries: Its own.
        canvas: The points to paint.
        truth: Their linear colours [P, 3].
        random: Chooses the camera, the light and its errors.

    Returns:
        The picture, and the colours that it gives.
    """
    view, light = photograph(surface, random)
    guess = light.scaled(np.exp(random.normal(0, random.uniform(0, _MOST_LIGHT_ERROR), (3, 1))))
    evidence = Evidence([observe(surface, RayVisibility(surface.caster), view, _OBSERVED_SIDE, guess)])
    seen = read_pictures(surface, canvas, evidence)
    task = CompletionTask(
        surface, canvas.face, canvas.weights, canvas.points, seen, evidence, [view], lambda: symmetries
    )
    colour = Inpainter().complete(task).material["base_color"].clip(0)
    weight = seen.confidence**2
    gain = (weight @ np.sqrt(colour * truth).sum(1) + 1e-6) / (weight @ truth.sum(1) + 1e-6)
    return ProjectedPicture(view, seen, colour, float(gain**2))


def fill_path(example: Example, number: int) -> Path:
    """Return where an `example`'s pair with this `number` is kept."""
    return example.layout.root / f"fills_{example.layout.manifest.resolution}" / f"{example.sha256}_{number}.npz"


def make_fills(example: Example, source: Path, count: int) -> None:
    """Write those of an `example`'s first `count` pairs that are missing, from its `source` mesh."""
    surface = Surface(load_asset(source).mesh)
    symmetries = whole_symmetries(surface)
    canvas = scattered_canvas(surface)
    truth = to_linear(surface.mesh.attributes(canvas.face, canvas.weights)[:, :3])
    field = VoxelField(surface.mesh, example.voxels, example.layout.manifest.resolution)
    splat = Splat.of(field, surface, canvas.face, canvas.points)
    for number in (n for n in range(count) if not fill_path(example, n).exists()):
        made = projected(surface, symmetries, canvas, truth, random_for(example, number))
        save_arrays(
            fill_path(example, number),
            fill=to_bytes(splat.colours(made.colour).numpy()),
            truth=to_bytes(splat.colours(made.gain * truth).numpy()),
            seen=to_bytes(splat(made.seen.confidence[:, None]).numpy()),
            picture=to_bytes(np.dstack([made.alignment.rgb, made.alignment.mask]))[::3, ::3],
        )


def ensure_fills(
    dataset: Dataset, meshes: Path, count: int, workers: Workers, on_progress: Callable[[int, int], None] | None = None
) -> None:
    """Make the pairs that are missing. They are kept in the data set, so this is done once.

    Args:
        dataset: The assets.
        meshes: The folder that it was built from.
        count: Pairs for each asset.
        workers: Who make them.
        on_progress: Told how many assets are done, and of how many.
    """
    examples = [(Example(dataset.layout, row["sha256"], _CPU), meshes / row["file_identifier"]) for row in dataset.rows]
    pending = [(*pair, count) for pair in examples if not all(fill_path(pair[0], n).exists() for n in range(count))]
    for done, ((_, source, _), outcome) in enumerate(workers.map(make_fills, pending), 1):
        if isinstance(outcome, TaskError):
            raise InputError(f"Cannot make a training picture of {source}: {outcome}")
        if on_progress:
            on_progress(done, len(pending))
