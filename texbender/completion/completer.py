"""The protocol for whatever gives a material to the surface that no picture shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from texbender.alignment.view import View
from texbender.appearance.observation import SURE, Seen
from texbender.arrays import Array, smoothstep
from texbender.errors import InputError
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry
from texbender.material import CHANNELS, Material
from texbender.progress import Progress


@dataclass(frozen=True)
class Completed:
    """A completer's answer, at a task's P points."""

    material: Material  # a channel that is left out stays as it was
    confidence: Array | float = 1.0  # [P], from 0 to 1. Where it is low, the earlier completer's answer shows.
    is_final: bool = False  # the completer has blended in the pictures and the earlier answer itself
    report: dict[str, Any] = field(default_factory=dict)  # entries for the job's report


@dataclass(frozen=True)
class CompletionTask:
    """P points of a surface, one for each texel, and what the pictures show of them. Its arrays must not be changed.

    Positions are in the unit frame: the file's axes, with the mesh centred and scaled to a radius of 1.
    """

    surface: Surface
    face: Array  # [P]
    weights: Array  # [P, 3] barycentric
    points: Array  # [P, 3]
    seen: Seen  # the pictures' base colour at each point, and how well they show it
    evidence: Evidence  # the de-lit pictures, which can be read at any other point too
    views: Sequence[View]  # every picture, also those that show some other object
    symmetries: Callable[[], list[Symmetry]]  # of the whole mesh, best first
    seed: int = 0
    progress: Progress = field(default_factory=Progress)
    up: Array = field(default_factory=lambda: np.array([0.0, 1.0, 0.0]))  # a unit vector
    earlier: Completed | None = None  # the answer of the completer before this one; None only for the first

    @property
    def normals(self) -> Array:
        """[P, 3], outward."""
        return self.surface.normals.astype(np.float32).take(self.face, 0)

    def pictured(self, points: Array | slice = slice(None)) -> Array:
        """From 0 to 1: how much of the colour of these `points`, or of all, the pictures give."""
        return smoothstep(self.seen.confidence[points], 0, SURE)


@runtime_checkable
class Completer(Protocol):
    """Any object with this method can be given to a job as `completer`."""

    def complete(self, task: CompletionTask) -> Completed:
        """The material at each of the `task`'s points, and how far to trust it."""


def complete_in_turn(completers: Sequence[Completer], task: CompletionTask) -> Completed:
    """Lay each completer's answer to `task` over the one before. A task's first answer must be final and whole."""
    for completer in completers:
        answer = completer.complete(task)
        if earlier := task.earlier:
            answer = answer if answer.is_final else _laid_over(earlier, _checked(answer, completer, task), task)
            answer = replace(answer, material=earlier.material | answer.material, report=earlier.report | answer.report)
        task = replace(task, earlier=answer)
    assert task.earlier is not None
    return task.earlier


def _laid_over(earlier: Completed, answer: Completed, task: CompletionTask) -> Completed:
    """The pictures have the last word on colour. They do not show the other channels, so there the answer has it."""
    material = {}
    for name, values in answer.material.items():
        share = answer.confidence
        if name == "base_color":
            share = (share * (1 - task.pictured()))[:, None]
        under = earlier.material.get(name, np.float32(1))  # only alpha may be absent, which means opaque
        material[name] = (under + share * (values - under)).astype(np.float32)
    return replace(answer, material=material, is_final=True)


def _checked(answer: Completed, completer: Completer, task: CompletionTask) -> Completed:
    """`answer` with each value at all the points. A fault in it must not end up as a black texture."""
    who = type(completer).__name__
    if unknown := answer.material.keys() - CHANNELS.keys():
        raise InputError(f"{who} gave the channel {min(unknown)}, but the channels are {', '.join(CHANNELS)}.")

    def at_all_points(name: str, values: Array | float, width: int) -> Array:
        shape = (len(task.face),) if width == 1 else (len(task.face), width)
        if not np.isfinite(values).all():
            raise InputError(f"{who} gave values of {name} that are not finite.")
        try:
            return np.broadcast_to(np.asarray(values, np.float32).clip(0, 1), shape)
        except ValueError as error:
            raise InputError(f"{who} gave {name} in the shape {np.shape(values)}, but it must be {shape}.") from error

    material = {name: at_all_points(name, values, CHANNELS[name].width) for name, values in answer.material.items()}
    return replace(answer, material=material, confidence=at_all_points("confidence", answer.confidence, 1))
