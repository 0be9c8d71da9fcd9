"""Generate a material with a model, steered towards the pictures, and let the pictures have the last word."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array, mixed, to_bytes, to_linear
from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.flow.feedback import FeedbackKind
from texbender.flow.guidance import FlowChef
from texbender.flow.sampler import ClosedLoop, OpenLoop, Steering, Step
from texbender.models.image_encoder import Box
from texbender.models.trellis import Condition, Fill, TextureModel
from texbender.progress import Progress
from texbender.recovery.alignment import Alignment
from texbender.recovery.observation import Observation, Seen
from texbender.recovery.surface import Surface
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility
from texbender.texturing.bake import Canvas, chunks
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.fill import FILL_POINTS, Splat, matte_material
from texbender.texturing.operator import PictureView, RenderOperator, VoxelField
from texbender.texturing.planning import Plan
from texbender.texturing.projection import Paint, blend
from texbender.voxels.dual_grid import dual_grid
from texbender.voxels.frame import to_model_frame

GUIDANCE_RATE, LARGEST_MOVE = 1.0, 0.15  # latents have unit variance


@dataclass(frozen=True)
class Generated:
    field: VoxelField
    attributes: Tensor  # [N, 6]
    account: dict[str, Any]  # for the report
    unchanged: Tensor | None = None  # the projection through the autoencoder, where the model corrects that


@dataclass(frozen=True)
class Preview:
    """The model's guess at one sampling step, seen as the first picture shows the mesh."""

    step: int
    steps: int
    render: Array  # [H, W, 3] sRGB, from 0 to 1
    picture: Array  # the same shape
    error: float  # the root-mean-square difference over all pictures


@dataclass(frozen=True)
class Generation:
    """The model is conditioned on the `reference` picture, and steered by all `observations`."""

    plan: Plan
    surface: Surface
    visibility: Visibility
    reference: Alignment
    observations: list[Observation]
    generate_alpha: bool
    seed: int
    on_step: Callable[[Preview], None] | None


def generate(job: Generation, progress: Progress, projection: tuple[Canvas, Paint, Seen] | None = None) -> Generated:
    plan, model, mesh = job.plan, job.plan.model, job.surface.mesh
    model.decoder.checkpointing = model.dit.checkpointing = plan.checkpointing
    with progress.stage("voxelise"):
        grid = dual_grid(to_model_frame(mesh.vertices, mesh.bounds), mesh.faces, model.resolution, plan.occupancy)
    with progress.stage("encode"):
        voxels, tokens, shape = model.encode_shape(grid)
        field = VoxelField(mesh, voxels, model.resolution)
        fill = _fill(model, field, job.surface, *projection) if projection else None
        rgba = to_bytes(np.dstack([job.reference.rgb, job.reference.matte]))
        image = model.encode_image(rgba, data_set_frame(mesh, job.reference.camera))
        side = model.correcting.view_size if model.correcting else None
        views = [PictureView.of(field, job.visibility, o, job.generate_alpha, side) for o in job.observations]
        operator = RenderOperator(model.decoder_for(voxels, [view.sampler for view in views], fill), views)
    steps: list[Step] = []

    def record(step: Step) -> None:
        steps.append(step)
        progress.advance(len(steps) / (model.sampler.steps + 1))
        if job.on_step and views:
            guess = operator.decode(step.x_1)
            shown = (image.cpu().numpy() for image in (views[0].render(guess).colour, views[0].target))
            error = 10 ** (-operator.psnr(operator.error(guess)) / 20)
            job.on_step(Preview(len(steps), model.sampler.steps, next(shown), next(shown), error))

    with progress.stage("sample"), torch.no_grad():
        noise = model.noise(tokens, job.seed)
        latent = model.sample(Condition(tokens, shape, image, fill), noise, _steering(plan, operator), record)
        attributes, unchanged = (
            model.decode(latent, voxels, fill),
            model.decode(0 * latent, voxels, fill) if fill else None,
        )
        final = operator.psnr(operator.error(attributes)) if views else None
    if not attributes.isfinite().all():
        raise InputError(f"{model.name} gave values that are not finite on {model.device}. Its weights may be damaged.")
    signals = [step.signal for step in steps if step.signal]
    if failed := sum(int(signal.failed.sum()) for signal in signals):
        progress.warn(f"The render error overflowed in {failed} of {len(steps)} steps, which therefore ran unsteered.")
    account = {
        "resolution": model.resolution,
        "voxels": len(voxels),
        "tokens": len(tokens),
        "adapter": model.adapter_name,
        "psnr_by_step": [None if signal.failed.any() else operator.psnr(signal.loss) for signal in signals],
        "psnr_before_refinement": final,
    }
    return Generated(field, attributes, account, unchanged)


def data_set_frame(mesh: Mesh, camera: Camera) -> Box:
    """The square that a data set's view would show: it just holds the sphere around the mesh's bounding cube."""
    radius = 3**0.5 / 2 * np.ptp(mesh.bounds, axis=0).max() / mesh.radius
    x, y, depth = camera.projection[:, 3]  # of the unit frame's origin, the middle of the bounds
    half = camera.K[0, 0] * radius / np.sqrt(max(depth**2 - radius**2, radius**2))  # at most 90° wide
    column = x / depth + 0.5
    row = y / depth + 0.5
    return column - half, row - half, column + half, row + half


def _fill(model: TextureModel, field: VoxelField, surface: Surface, canvas: Canvas, paint: Paint, seen: Seen) -> Fill:
    some = np.random.default_rng(0).integers(len(canvas.face), size=2 * FILL_POINTS)
    splat = Splat.of(field, surface, canvas.face[some], canvas.points[some])
    colours, confidence = splat.colours(paint.colour[some]), splat(seen.confidence[some, None])
    return model.encode_fill(matte_material(colours), confidence[:, 0], field.voxels)


def _steering(plan: Plan, operator: RenderOperator) -> Steering:
    if plan.method == "feedback":
        return ClosedLoop(operator, FeedbackKind(plan.workload.gradient))
    return FlowChef(operator, GUIDANCE_RATE, LARGEST_MOVE) if plan.method == "guidance" else OpenLoop()


def paint_of(generated: Generated, canvas: Canvas) -> Paint:
    pieces = [
        generated.field.at(canvas.points[part])(generated.attributes).cpu().numpy()
        for part in chunks(len(canvas.points))
    ]
    values = np.concatenate(pieces).clip(0, 1)
    return Paint(to_linear(values[:, :3]), values[:, 3], values[:, 4], values[:, 5])


def refined(paint: Paint, surface: Surface, canvas: Canvas, seen: Seen) -> Array:
    """Linear colours [P, 3]: the pictures' where they see, and the generated ones, eased towards them, elsewhere."""
    nodes, tone = Nodes.gather(surface, canvas.face, canvas.points), np.sqrt(paint.colour)
    shortfall, known = nodes.mean(np.sqrt(seen.colour.clip(0, 1)) - tone, seen.confidence**2)
    correction = nodes.diffuse(shortfall, 5 * known + 0.1).astype(np.float32)
    for part in chunks(len(tone)):
        around, weights = nodes.around(nodes.of_texel[part], canvas.points[part])
        tone[part] += mixed(correction, around, weights)
    return blend(seen, tone.clip(0, 1) ** 2)
