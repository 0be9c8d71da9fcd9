"""The changes that a visitor can make to one view.

Places are shares of the picture's width and height, since the page shows it at any size.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from texbender import Camera, SessionView

Place = tuple[float, float]

Angles = tuple[float, float, float]
"""Degrees around, up and down, and of roll."""


class Correction(Protocol):
    """Something that a visitor does to a view."""

    def apply_to(self, view: SessionView) -> None:
        """Make this correction to `view`."""


@dataclass(frozen=True)
class Click:
    """A click that selects an object, or adds a part to the mask or removes one."""

    at: Place
    intent: Literal["select", "add", "remove"]

    def apply_to(self, view: SessionView) -> None:
        """Click on `view`."""
        x, y = np.clip(_pixel(self.at, view), 0, np.array(view.draft.size) - 1)
        {"select": view.select, "add": view.add_part, "remove": view.remove_part}[self.intent]((x, y))


@dataclass(frozen=True)
class Brush:
    """A stroke that paints the mask, or rubs it out."""

    points: tuple[Place, ...]
    radius: float  # as a share of the width
    adds: bool

    def apply_to(self, view: SessionView) -> None:
        """Paint on `view`."""
        points = [_pixel(point, view) for point in self.points]
        view.brush(points, self.radius * view.draft.size[0], erase=not self.adds)


@dataclass(frozen=True)
class Turn:
    """A turn of the mesh, which is used as it is."""

    angles: Angles

    def apply_to(self, view: SessionView) -> None:
        """Turn the mesh in `view`."""
        view.turn(*self.angles)


@dataclass(frozen=True)
class Refit:
    """The best pose near `camera`, or else near the present one."""

    camera: Camera | None = None

    def apply_to(self, view: SessionView) -> None:
        """Choose that pose for `view`."""
        if self.camera is None:
            view.refit()
        else:
            view.choose_pose(self.camera)


@dataclass(frozen=True)
class Release:
    """Forgets a pose that was chosen, so that it is searched for again."""

    def apply_to(self, view: SessionView) -> None:
        """Release the pose of `view`."""
        view.release_pose()


@dataclass(frozen=True)
class Undo:
    """Takes back the last correction."""

    def apply_to(self, view: SessionView) -> None:
        """Undo in `view`."""
        view.undo()


def _pixel(place: Place, view: SessionView) -> Place:
    x, y = np.array(place) * view.draft.size - 0.5
    return float(x), float(y)
