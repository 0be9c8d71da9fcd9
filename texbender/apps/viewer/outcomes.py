"""Texture a scene."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from texbender import InputError, Preview, Report, Result
from texbender.apps.viewer.commands import Command, command_for, stem_of
from texbender.apps.viewer.form import Settings, Slot
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import new_id


@dataclass(frozen=True, eq=False)
class Outcome:
    """A result, with what the page says of it."""

    made_from: tuple[Any, ...]  # its scene's identity, and its settings
    result: Result
    name: str  # of its GLB
    command: Command
    warnings: list[str]
    previews: list[Preview]  # the model's steps towards it
    id: str = field(default_factory=new_id)

    @cached_property
    def maps(self) -> dict[str, bytes]:
        """Its maps as PNG files, by name."""
        return self.result.map_files()


def textured(scene: Scene, settings: Settings, slot: Slot, resources: SharedResources, job: Job) -> Outcome:
    """Texture a scene.

    Args:
        scene: The mesh and its pictures.
        settings: The job's options.
        slot: Where the result is shown, which decides its name.
        resources: The server's.
        job: Told of each stage, and shown each step of a model.

    Returns:
        The result.
    """
    states = [shot.state for shot in scene.shots]
    is_waiting_for_help = any(state.is_corrected or not state.mask.any() for state in states if state.verdict != "sure")
    if all(state.verdict == "not used" for state in states) and is_waiting_for_help:
        raise InputError("No picture is placed. Click the object, or choose a pose.")
    job.advance("model", 0)
    model = resources.model_options(settings.method, settings.alpha)
    result = scene.session_for(job).texture(on_step=job.previews.append, **settings.options(), **model)
    _hide_paths(result.report, resources)
    name = output_name(scene.mesh.session.asset.path, slot)
    verdicts = {resources.scrubbed(text) for state in states for text in state.warnings}  # the page words these itself
    return Outcome(
        made_from=(scene.identity, settings),
        result=result,
        name=name,
        command=command_for(scene, settings, resources.model_settings, name),
        warnings=[warning for warning in result.warnings if warning not in verdicts],
        previews=job.previews,
    )


def _hide_paths(report: Report, resources: SharedResources) -> None:
    report["warnings"] = list(map(resources.scrubbed, report["warnings"]))
    for view in report["views"]:
        view["image"] = resources.scrubbed(view["image"])
    if generation := report["generation"]:
        report["model"] = Path(str(report["model"])).name
        generation["adapter"] = generation["adapter"] and Path(generation["adapter"]).name


def output_name(mesh: Path, slot: Slot = "main") -> str:
    """The name of the file that is made of `mesh` for `slot`."""
    return f"{stem_of(mesh)}_textured{'' if slot == 'main' else f'_{slot}'}.glb"
