"""The changes that a visitor can make to one picture's alignment.

Places are shares of the picture's width and height, since the page shows it at any size.
"""

from dataclasses import dataclass, replace
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from texbender.alignment import clicking
from texbender.alignment.aligner import Aligner, turned
from texbender.alignment.segmentation.closeup import is_something
from texbender.apps.viewer.scene import Angles, Scene, Shot, Step
from texbender.apps.viewer.uploads import Upload
from texbender.capture.frame import Point
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.renderers.camera import Camera

_SELECTORS = WeakKeyDictionary[Upload, dict[str, clicking.Selector]]()  # and then by the shot's name


class Correction(Protocol):
    """Something that a visitor does to a shot."""

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        """The `shot` after this correction. `aligner` is its scene's, and `progress` is told of each stage."""


@dataclass(frozen=True)
class Click:
    """A click that selects an object, or adds a region to the cut-out or removes one."""

    at: Point
    intent: clicking.Intent

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        """The `shot` with the new cut-out, and a rough pose from `aligner`. `progress` is told of each stage."""
        selector = selector_for(shot, aligner, progress)
        with progress.stage("matte"):
            alignment = selector.clicked(shot.alignment, _pixel(self.at, shot), self.intent, aligner.finder)
        return shot.then(Step(alignment, is_corrected=True, is_rough=True))


@dataclass(frozen=True)
class Brush:
    """A stroke that paints the cut-out, or rubs it out."""

    points: tuple[Point, ...]
    radius: float  # as a share of the width
    adds: bool

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        """The `shot` with the new cut-out, and a rough pose from `aligner`. `progress` is told of the stage."""
        points = [_pixel(point, shot) for point in self.points]
        stroke = clicking.Stroke(points, self.radius * shot.alignment.camera.width, self.adds)
        with progress.stage("matte"):
            alignment = clicking.brushed(shot.alignment, stroke, aligner.finder)
        return shot.then(Step(alignment, is_corrected=True, is_rough=True))


@dataclass(frozen=True)
class Turn:
    """A turn of the mesh, which is used as it is. Turns in a row count from one camera, and are undone together."""

    angles: Angles

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        """The `shot` with its camera turned, and judged again by `aligner`. `progress` is told of the stage."""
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
        """The `shot` with its pose refined by `aligner`. `progress` is told of the stage."""
        _check_cut_out(shot)
        with progress.stage("camera"):
            alignment = aligner.refitted(replace(shot.alignment, camera=self.camera or shot.alignment.camera))
        return shot.then(Step(alignment, is_corrected=True))


@dataclass(frozen=True)
class Undo:
    """Takes back the last correction."""

    def applied(self, shot: Shot, aligner: Aligner, progress: Progress) -> Shot:
        """The `shot` without its newest step. `aligner` and `progress` are not needed."""
        return shot.undone()


def with_pose_searched(shot: Shot, scene: Scene, progress: Progress) -> Shot:
    """The `shot`, whose newest step is rough, after the full search for its pose, which reports to `progress`.

    The other shots of `scene` help to choose among poses that fit alike.
    """
    assert scene.aligner is not None
    others = [other.alignment for other in scene.shots if other.name != shot.name]
    return shot.amended(Step(clicking.searched(shot.alignment, scene.aligner, others, progress), is_corrected=True))


def selector_for(shot: Shot, aligner: Aligner, progress: Progress) -> clicking.Selector:
    """The selector that answers clicks on `shot`, with `aligner`'s segmenter.

    The picture is encoded on first use, which `progress` is told of. The encoding is kept for as long as its upload.
    """
    known = _SELECTORS.setdefault(shot.upload, {})
    if shot.name not in known:
        segmenter = aligner.segmenter(progress)
        with progress.stage("look"):
            known[shot.name] = clicking.Selector(shot.alignment.rgb, segmenter)
    return known[shot.name]


def _pixel(place: Point, shot: Shot) -> Point:
    x, y = np.array(place) * shot.alignment.mask.shape[::-1] - 0.5
    return float(x), float(y)


def _check_cut_out(shot: Shot) -> None:
    if not is_something(shot.alignment.mask):
        raise InputError("Click the object first.")
