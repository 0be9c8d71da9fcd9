"""Generate a material with a model, steered towards the pictures and towards what projection knows of the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from texbender.alignment.view import View
from texbender.appearance.observation import Observation
from texbender.arrays import to_bytes
from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.flow.sampler import Step
from texbender.geometry.surface import Surface
from texbender.material import ATTRIBUTE_COUNT, COLUMNS
from texbender.models import budget
from texbender.models.image_encoder import Box
from texbender.models.trellis import Condition
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility
from texbender.texturing.fill import ProjectedVoxels, Projection
from texbender.texturing.operator import PictureView, RenderOperator, VoxelField, spread_out
from texbender.texturing.options import TextureOptions
from texbender.texturing.planning import Plan
from texbender.texturing.preview import Preview
from texbender.voxels.dual_grid import dual_grid
from texbender.voxels.frame import to_model_frame


@dataclass(frozen=True)
class Generated:
    """A model's material, on its voxels."""

    field: VoxelField
    attributes: Tensor  # [N, 6]
    colour_only: bool
    projected: Tensor | None  # [N, 3]: projection's colours on these voxels, if they are too coarse to stand alone
    is_pictured: bool  # some picture shows this mesh
    account: dict[str, Any]  # for the report


@dataclass(frozen=True)
class Generation:
    """The model is conditioned on the `reference` picture, and steered by the `observations` and the `projection`."""

    plan: Plan
    surface: Surface
    visibility: Visibility
    reference: View
    observations: list[Observation]
    projection: Projection
    options: TextureOptions
    on_step: Callable[[Preview], None] | None


@torch.no_grad()
def generate(job: Generation, progress: Progress) -> Generated:
    """Return the model's material for `job`. `progress` times the stages, and is told of each step."""
    job.plan.model.recompute(job.plan.recomputing)
    return budget.retried_with_less(job.plan.model, lambda: _generated(job, progress), progress.note)


def _generated(job: Generation, progress: Progress) -> Generated:
    plan = job.plan
    model = plan.model
    mesh = job.surface.mesh
    with progress.stage("voxelise"):
        grid = dual_grid(to_model_frame(mesh.vertices, mesh.bounds), mesh.faces, model.resolution, plan.occupancy)
    with progress.stage("encode"):
        voxels, tokens, shape = model.encode_shape(grid)
        field = VoxelField(mesh, voxels, model.resolution)
        projected = ProjectedVoxels.of(job.projection, field, job.surface)
        rgba = to_bytes(np.dstack([job.reference.rgb, job.reference.mask]))
        image = model.encode_image(rgba, data_set_frame(mesh, job.reference.camera))
        condition = Condition(tokens, shape, image, model.read_projection(projected.material, voxels))
        finished = _finisher(job, projected)
        operator = _operator(job, projected, condition, finished)
    in_turn = operator.in_turns()
    steps: list[Step] = []

    def record(step: Step) -> None:
        steps.append(step)
        in_turn.advance()
        progress.advance(len(steps) / (model.sampler.steps + 1))
        if job.on_step and operator.views:
            job.on_step(_preview(operator, steps, model.sampler.steps))

    with progress.stage("sample"):
        steering = model.steering(plan.method, in_turn, job.options.feedback_weight, job.options.shortcut)
        noise = model.noise(tokens, job.options.seed)
        latent = model.sample(condition, noise, steering, record, steps_differ=len(in_turn.groups) > 1)
        attributes = finished(model.decode(latent, voxels, condition.fill))
        if not attributes.isfinite().all():
            raise InputError(
                f"{model.name} gave values that are not finite on {model.device}. Its weights may be damaged."
            )
    account = {
        "resolution": model.resolution,
        "voxels": len(voxels),
        "tokens": len(tokens),
        "adapter": model.adapter_name,
        "speedups": model.speedups,
        **_errors(operator, steps, attributes, progress),
    }
    coarse = projected.colours() if model.is_coarse else None
    return Generated(field, attributes, model.colour_only, coarse, bool(operator.views), account)


def data_set_frame(mesh: Mesh, camera: Camera) -> Box:
    """Return the square of `camera`'s picture that a data set's view of `mesh` would show.

    It just holds the sphere around the mesh's bounding cube.
    """
    radius = 3**0.5 / 2 * np.ptp(mesh.bounds, axis=0).max() / mesh.radius
    x, y, depth = camera.projection[:, 3]  # of the unit frame's origin, the middle of the bounds
    half = camera.K[0, 0] * radius / np.sqrt(max(depth**2 - radius**2, radius**2))  # at most 90° wide
    column = x / depth + 0.5
    row = y / depth + 0.5
    return column - half, row - half, column + half, row + half


def _finisher(job: Generation, projected: ProjectedVoxels) -> Callable[[Tensor], Tensor]:
    """Puts the result's metallic and roughness into attributes [N, 6], so that colours are fitted under them."""
    shape = (len(projected.splat.field.voxels), ATTRIBUTE_COUNT)
    fixed = torch.full(shape, torch.nan, device=job.plan.model.device)
    if job.plan.model.colour_only:
        fixed[:, COLUMNS["metallic"]], fixed[:, COLUMNS["roughness"]] = projected.metallic_roughness().T
    for name, value in job.options.given_channels.items():
        fixed[:, COLUMNS[name]] = value
    is_free = fixed.isnan()
    return lambda attributes: torch.where(is_free, attributes, fixed)


def _operator(
    job: Generation, projected: ProjectedVoxels, condition: Condition, finished: Callable[[Tensor], Tensor]
) -> RenderOperator:
    model = job.plan.model
    field = projected.splat.field
    with_alpha = job.options.alpha == "generate"
    steering = spread_out(job.observations)
    views = [PictureView.of(field, job.visibility, seen, with_alpha, model.view_size) for seen in steering]
    # A large model knows better than spreading does what the unseen side may look like.
    hints = projected.hints(sum(view.covered_pixels for view in views), with_spread=model.is_coarse) if views else None
    reads_all = hints is not None and bool(hints.weight.any())
    decode = model.decoder_for(field.voxels, [] if reads_all else [view.sampler for view in views], condition.fill)
    return RenderOperator(lambda x_1: finished(decode(x_1)), views, hints)


def _preview(operator: RenderOperator, steps: list[Step], count: int) -> Preview:
    """Of the guess that the last step rendered: its look-ahead's, if it made one."""
    step = steps[-1]
    guess = operator.decode(step.x_1 if step.signal is None else step.signal.x_1)
    view = operator.views[0]
    error = 10 ** (-operator.psnr(operator.error(guess)) / 20)
    return Preview(len(steps), count, view.render(guess).colour.cpu().numpy(), view.target.cpu().numpy(), error)


def _errors(operator: RenderOperator, steps: list[Step], attributes: Tensor, progress: Progress) -> dict[str, Any]:
    """The report's entries on how well the pictures were matched."""
    signals = [step.signal for step in steps if step.signal]
    if failed := sum(int(signal.failed.sum()) for signal in signals):
        progress.warn(f"The render error overflowed in {failed} of {len(steps)} steps, which therefore ran unsteered.")
    curve = [None if signal.failed.any() else operator.psnr(signal.observed) for signal in signals]
    if curve and not failed:
        progress.note(f"Match to the pictures by step, in dB: {' '.join(f'{psnr:.1f}' for psnr in curve)}")
    final = operator.psnr(operator.error(attributes)) if operator.views else None
    return {"psnr_by_step": curve, "psnr_before_refinement": final}
