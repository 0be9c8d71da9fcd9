"""Choose what completes a job's unseen side, after the pictures and their copies."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from texbender.assets.mesh import Mesh
from texbender.completion.completer import Completer
from texbender.progress import Progress
from texbender.texturing.methods import may_use_model
from texbender.texturing.options import TextureOptions
from texbender.texturing.preview import Preview

if TYPE_CHECKING:
    from texbender.models.trellis import TextureModel


def choose_model(options: TextureOptions) -> "TextureModel | None":
    """The model that a job with `options` would use, or None for projection. Its weights are read on first use."""
    if not may_use_model(options):
        return None
    from texbender.texturing.planning import model_for  # it loads torch, which a job without a model never needs

    return model_for(options, Progress())


def planned_model(
    mesh: Mesh, options: TextureOptions, progress: Progress, on_step: Callable[[Preview], None] | None
) -> Completer | None:
    """Settle the model and the method, and check that they fit. The model then loads while the job goes on.

    Args:
        mesh: What will be textured.
        options: The job's choices.
        progress: Told of the choice, and of any doubts about it.
        on_step: Shown the model's guess at each sampling step.

    Returns:
        The model as a completer, or None if the job uses none.
    """
    if may_use_model(options):
        from texbender.texturing.model_completer import ModelCompleter  # it loads torch

        if model := ModelCompleter.planned(mesh, options, progress, on_step):
            return model
    if options.device not in ("auto", "cpu"):  # a bad one is refused now, though only the segmenter may need it
        from texbender.devices import resolve_device

        resolve_device(options.device)
    progress.note("Model: none. Method: project.")
    if not options.refine:
        progress.warn("--no-refine has no effect without a model: projection always uses the pictures' pixels.")
    return None
