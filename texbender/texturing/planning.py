"""Settle the model and the method, and check that the job fits, before any slow step."""

from dataclasses import dataclass, replace

import torch

from texbender.assets.mesh import Mesh
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.models import budget, bundled, checkpoints, hub, speedups
from texbender.models.adapters import read_adapter_config
from texbender.models.autoencoder import Encoder
from texbender.models.layers import Recomputing
from texbender.models.pipeline_file import flow_size
from texbender.models.trellis import TextureModel, load_model
from texbender.progress import Progress
from texbender.texturing.methods import allows_projection, method_asked, needs_model
from texbender.texturing.options import Method, TextureOptions
from texbender.voxels.crossings import Occupancy
from texbender.voxels.frame import to_grid, to_model_frame

_LOWER_RESOLUTIONS = (512, 384, 256, 128)  # offered to a job that does not fit
_SCALING_MARGIN = 1.1  # on the voxels forecast for those, since thin parts shrink less than an area does
_NEARLY_A_MINUTE = 50  # seconds


class TooLargeError(InputError):
    """The job does not fit in the device's memory."""


@dataclass(frozen=True)
class Plan:
    """A model and a method that fit the job."""

    model: TextureModel
    method: Method  # never auto or project
    occupancy: Occupancy
    workload: budget.Workload
    recomputing: Recomputing


def plan_job(options: TextureOptions, mesh: Mesh, progress: Progress) -> Plan | None:
    """Return the plan that `options` ask for on `mesh`, or None for projection. `progress` is told of any doubts."""
    if isinstance(options.model, TextureModel) and any((options.adapter, options.resolution, options.dinov3)):
        raise InputError("A loaded model has its own adapter, resolution and DINOv3: give those to load_model.")
    if (model := model_for(options, progress)) is None:
        return None
    try:
        return _plan_for(model, options, mesh, progress)
    except TooLargeError as error:
        if not allows_projection(options):
            raise
        progress.warn(f"trellis2 was not used. {error}")
        return None


def model_for(options: TextureOptions, progress: Progress) -> TextureModel | None:
    """Return the model that `options` ask for, not yet loaded, or None for projection. `progress` is told why not."""
    if isinstance(options.model, TextureModel):
        return options.model
    device = resolve_device(options.device)
    name = _automatic_model(options, device, progress) if options.model == "auto" else options.model
    if name is None:
        return None
    return load_model(
        name, adapter=options.adapter, resolution=options.resolution, dinov3=options.dinov3, device=device
    )


def _automatic_model(options: TextureOptions, device: torch.device, progress: Progress) -> str | None:
    is_optional = allows_projection(options)
    if options.adapter is not None and (base := bundled.base_of(read_adapter_config(options.adapter))):
        return base
    if hub.missing_files([flow_size(options.resolution)], options.dinov3):
        if needs_model(options) or (options.resolution and not is_optional):
            raise InputError("These options need trellis2. Run `texbender download trellis2`, or give --model.")
        return None if is_optional else "mini"
    if is_optional and device.type == "cpu":
        progress.note("trellis2 is on disk but slow without a GPU, so it is not used. --model trellis2 runs it anyway.")
        return None
    return "trellis2"


def _plan_for(model: TextureModel, options: TextureOptions, mesh: Mesh, progress: Progress) -> Plan:
    if model.colour_only and options.alpha == "generate":
        raise InputError(f"{model.name} makes colours only, so --alpha generate needs another model, such as trellis2.")
    method = method_asked(options)
    feedback = model.adapter.feedback if model.adapter else None
    if method == "feedback" and feedback is None:
        raise InputError(
            "Feedback, with its --feedback-weight and --shortcut, needs an --adapter that was trained with feedback. "
            "Guidance needs none."
        )
    if method == "auto":
        method = "feedback" if feedback else "guidance"
    gradient: budget.Gradient = feedback if method == "feedback" else "clean" if method == "guidance" else None
    halvings = checkpoints.read_autoencoder_config(model.stems[Encoder]).halvings
    corners = to_grid(to_model_frame(mesh.vertices, mesh.bounds), model.resolution)[mesh.faces]
    occupancy = Occupancy.of(corners, model.resolution)
    if not len(occupancy):
        raise InputError(
            f"The mesh is too thin to fill any voxel at --resolution {model.resolution}. Use --method project."
        )
    workload = budget.Workload(model, occupancy.level_sizes(halvings), gradient)
    free = budget.free_bytes(model.device)
    if workload.bytes_needed() > free:
        raise TooLargeError(_refusal(workload, free))
    if model.adapter and not model.adapter.verified:
        progress.warn(
            "This adapter was trained against the paper authors' renderer, and is unverified with TexBender's."
        )
    if model.adapter and model.adapter.needs_its_rig:
        progress.warn(
            "This adapter records one fixed rig, and pictures bring their own light, so it may do worse than in "
            "evaluation. An adapter trained with data.realism suits any light."
        )
    wants_triton = model.device.type == "cuda" and not model.is_coarse and "convolution" in speedups.wanted()
    if wants_triton and (problem := speedups.triton_problem(model.device)):
        progress.note(f"Triton cannot run here, so convolution takes the slower way, in plain torch ({problem}).")
    if model.resolution != model.native_resolution:
        progress.warn(
            f"This model was made for a resolution of {model.native_resolution}; at {model.resolution} it may do worse."
        )
    return Plan(model, method, occupancy, workload, workload.fit_into(free))


def without_steering(plan: Plan, asked: Method, progress: Progress) -> Plan:
    """Return `plan` as an open loop, for pictures that all show some other object, and tell `progress`.

    There is no render error to steer by, so a method that was `asked` for by name is refused.
    """
    if asked in ("guidance", "feedback"):
        raise InputError(
            f"--method {asked} needs a picture of this mesh, and none matches. Use open-loop, or give a camera."
        )
    if plan.method != "open-loop":
        progress.note("Method: open-loop, since no picture shows this mesh.")
    return replace(plan, method="open-loop", workload=replace(plan.workload, gradient=None))


def _refusal(workload: budget.Workload, free: float) -> str:
    def fits(other: budget.Workload) -> bool:
        return other.bytes_needed() <= free

    def at(resolution: int) -> budget.Workload:
        area = _SCALING_MARGIN * (resolution / workload.model.resolution) ** 2
        return replace(workload, levels=[int(area * count) + 1 for count in workload.levels])

    lower = (r for r in _LOWER_RESOLUTIONS if r < workload.model.resolution and fits(at(r)))
    remedies = [f"--resolution {resolution}" for resolution in lower][:1]
    remedies += ["--method open-loop"] if fits(replace(workload, gradient=None)) else []
    return (
        f"{workload.levels[0]:,} voxels and {workload.levels[-1]:,} tokens need about "
        f"{workload.bytes_needed() / 1e9:.1f} GB on {workload.model.device}, and {free / 1e9:.1f} GB "
        f"is free. It would fit with {' or '.join([*remedies, '--method project'])}."
    )


def announce(plan: Plan, progress: Progress) -> None:
    """Tell `progress` what the `plan` is, and on a CPU how long it will take."""
    voxels = plan.workload.levels[0]
    tokens = plan.workload.levels[-1]
    progress.note(
        f"Model: {plan.model.name}. Method: {plan.method}. {voxels:,} voxels, {tokens:,} tokens, {plan.model.device}."
    )
    if plan.model.device.type == "cpu" and not plan.model.own:
        seconds = plan.workload.cpu_seconds(2 if plan.method == "feedback" else 1)
        duration = f"about {seconds / 60:.0f} min" if seconds > _NEARLY_A_MINUTE else "under a minute"
        progress.note(f"On this CPU the model will take {duration}.")
