"""A mesh with its pictures laid over it. A scene never changes: each correction or new file makes another."""

from dataclasses import dataclass, replace
from typing import Any

from texbender.alignment.aligner import Aligner
from texbender.alignment.view import View
from texbender.apps.viewer.form import Inputs
from texbender.apps.viewer.uploads import Upload
from texbender.assets.loading import Asset
from texbender.renderers.camera import Camera

Angles = tuple[float, float, float]
"""Degrees around, up and down, and of roll."""

_MOST_UNDOS = 20  # each step keeps a cut-out at the picture's size


@dataclass(frozen=True, eq=False)
class Step:
    """One state of a picture's alignment. It equals only itself, so it tells what a result was made from."""

    alignment: View
    is_corrected: bool = False
    is_rough: bool = False  # its cut-out is new, and the full search for its pose is still to come
    turned_from: Camera | None = None
    angles: Angles = (0, 0, 0)  # from that camera


@dataclass(frozen=True)
class Shot:
    """A picture, or one view of a sheet, with the steps that can be undone."""

    upload: Upload
    steps: tuple[Step, ...]

    @property
    def step(self) -> Step:
        """Its present state."""
        return self.steps[-1]

    @property
    def alignment(self) -> View:
        """Its present cut-out and camera."""
        return self.step.alignment

    @property
    def name(self) -> str:
        """Its picture's name, which no other shot of its scene has."""
        return self.alignment.name

    def then(self, step: Step) -> "Shot":
        """The shot with `step` added as its newest."""
        return replace(self, steps=(*self.steps[-_MOST_UNDOS:], step))

    def amended(self, step: Step) -> "Shot":
        """The shot with `step` in place of its newest."""
        return replace(self, steps=(*self.steps[:-1], step))

    def undone(self) -> "Shot":
        """The shot without its newest step, unless that is its only one."""
        return replace(self, steps=self.steps[:-1] or self.steps)


@dataclass(frozen=True, eq=False)
class Scene:
    """The mesh and the shots that were made from one set of `inputs`."""

    inputs: Inputs
    asset: Asset  # with its subject, once there are shots
    part_names: list[str]
    aligner: Aligner | None = None  # None until there are shots
    shots: tuple[Shot, ...] = ()
    is_automatic: bool = True  # the command line would align the same files in the same way
    notes: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for scenes that give the same result, as before a correction and after it is undone."""
        return self.inputs, *(shot.step for shot in self.shots)

    @property
    def alignments(self) -> list[View]:
        """Each shot's present alignment."""
        return [shot.alignment for shot in self.shots]

    def shot(self, name: str) -> Shot | None:
        """The shot of that name, if it is still there."""
        return next((shot for shot in self.shots if shot.name == name), None)

    def with_shot(self, new: Shot) -> "Scene":
        """The scene with `new` in place of the shot of its name."""
        return replace(self, shots=tuple(new if shot.name == new.name else shot for shot in self.shots))
