"""The visitor's mesh as it came: for the 3D view, and for finding the part under a click."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from texbender import MeshPart, Session
from texbender.apps.viewer.uploads import Folder, new_id
from texbender.arrays import Array, dot


@dataclass(frozen=True, eq=False)
class OwnMesh:
    """Any thread may read it, since nothing aligns or changes its `session`."""

    session: Session
    folder: Folder | None = None  # holds the copies that it was read from
    id: str = field(default_factory=new_id)

    @cached_property
    def parts(self) -> list[MeshPart]:
        """Its nodes, materials and shells."""
        return self.session.parts

    def parts_along(self, origin: Array, direction: Array) -> list[MeshPart]:
        """The parts that a ray from `origin` [3] along `direction` [3] meets first. The smallest comes first."""
        face = first_hit(self.session.triangles, origin, direction)
        found = [part for part in self.parts if face is not None and face in part.faces]
        return sorted(found, key=lambda part: len(part.faces))

    def triangles_of(self, names: Sequence[str]) -> Array:
        """[F, 3, 3]: the corners of the faces of the parts that have these `names`."""
        faces = [part.faces for part in self.parts if part.name in names]
        return self.session.triangles[np.unique(np.concatenate([np.zeros(0, int), *faces]))]


def first_hit(triangles: Array, origin: Array, direction: Array) -> int | None:
    """The nearest of `triangles` [F, 3, 3] along a ray from `origin` in `direction`, by Möller and Trumbore's test."""
    first, second = (triangles[:, corner] - triangles[:, 0] for corner in (1, 2))
    offset = origin - triangles[:, 0]
    across = np.cross(direction, second)
    along = np.cross(offset, first)
    with np.errstate(divide="ignore", invalid="ignore"):
        u, v, distance = np.stack([dot(offset, across), along @ direction, dot(second, along)]) / dot(first, across)
        hits = np.flatnonzero((u >= 0) & (v >= 0) & (u + v <= 1) & (distance > 0))
    return int(hits[distance[hits].argmin()]) if len(hits) else None
