"""The changes that a visitor can make to one picture's alignment.

Places are shares of the picture's width and height, since the page shows it at any size.
"""

from dataclasses import dataclass, replace
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from texbender.apps.viewer.scene import Angles, Scene, Shot, Step
from texbender.apps.viewer.uploads import Upload
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.recovery import clicking
from texbender.recovery.aligner import Aligner, turned
from texbender.recovery.cutout.closeup import is_something
from texbender.recovery.views import Point
from texbender.renderers.camera import Camera

_SELECTORS = WeakKeyDictionary[Upload, dict[str, clicking.Selector]]()


class Correction(Protocol):
    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        """`shot` after this correction."""


@dataclass(frozen=True)
class Click:
    at: Point
    intent: clicking.Intent

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        selector = selector_for(shot, aligner, progress)
        with progress.stage("matte"):
            alignment = selector.clicked(shot.alignment, _pixel(self.at, shot), self.intent, aligner.finder)
        return shot.then(Step(alignment, is_corrected=True, is_rough=True))


@dataclass(frozen=True)
class Brush:
    points: tuple[Point, ...]
    radius: float  # as a share of the width
    adds: bool

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        points = [_pixel(point, shot) for point in self.points]
        stroke = clicking.Stroke(points, self.radius * shot.alignment.camera.width, self.adds)
        with progress.stage("matte"):
            alignment = clicking.brushed(shot.alignment, stroke, aligner.finder)
        return shot.then(Step(alignment, is_corrected=True, is_rough=True))


@dataclass(frozen=True)
class Turn:
    """The turned camera is used as it is. Turns in a row count from one camera, and are undone together."""

    angles: Angles

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        _check_cut_out(shot)
        start = shot.step.turned_from or shot.alignment.camera
        with progress.stage("camera"):
            alignment = aligner.moved(shot.alignment, turned(start, *self.angles))
        step = Step(alignment, is_corrected=True, turned_from=start, angles=self.angles)
        return shot.amended(step) if shot.step.turned_from else shot.then(step)


@dataclass(frozen=True)
class Refit:
    """The best pose near `camera`, or else near the present one."""

    camera: Camera | None = None

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        _check_cut_out(shot)
        with progress.stage("camera"):
            alignment = aligner.refitted(replace(shot.alignment, camera=self.camera or shot.alignment.camera))
        return shot.then(Step(alignment, is_corrected=True))


@dataclass(frozen=True)
class Undo:
    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        return shot.undone()


def settled(shot: Shot, scene: Scene, progress: Progress) -> Shot:
    """`shot`, whose newest step is rough, after the full search for its pose."""
    assert scene.aligner is not None
    others = [other.alignment for other in scene.shots if other.name != shot.name]
    return shot.amended(Step(clicking.searched(shot.alignment, scene.aligner, others, progress), is_corrected=True))


def selector_for(shot: Shot, aligner: Aligner, progress: Progress) -> clicking.Selector:
    """The picture is encoded on first use, and that is kept for as long as its upload."""
    known = _SELECTORS.setdefault(shot.upload, {})
    if shot.name not in known:
        segmenter = aligner.segmenter(progress)
        with progress.stage("look"):
            known[shot.name] = clicking.Selector(shot.alignment.rgb, segmenter)
    return known[shot.name]


def _pixel(place: Point, shot: Shot) -> Point:
    x, y = np.array(place) * shot.alignment.matte.shape[::-1] - 0.5
    return float(x), float(y)


def _check_cut_out(shot: Shot) -> None:
    if not is_something(shot.alignment.matte):
        raise InputError("Click the object first.")
