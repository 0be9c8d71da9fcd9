"""Decide, material by material, whether the file's UVs can carry a texture of their own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from texbender.arrays import Array, interpolate, length, unit
from texbender.assets.mesh import Mesh, Placement
from texbender.assets.texels import rasterise_uv
from texbender.assets.topology import area_vectors, components, weld
from texbender.errors import InputError

UvMode = Literal["auto", "keep", "new"]

_CHECK_SIZE = 512  # texels across the map on which UVs are checked
_MOST_REPEATS = 256  # past this, painting through kept UVs would not finish
_SLIVER_WIDTH = 1 / 4096  # of the map: what a face with no area still costs, for its length
_WIDEST_FACE = 1.02  # of the map, with room for rounding; a wider face repeats it
_STARVED = 0.005  # of the texels that a fair layout would give a face
_MOST_STARVED = 0.15  # of the area
_LEAST_COVERED = 0.02  # of the map; a layout that uses less only picks colours from it
_MOST_OVERLAP = 0.04  # of the texels, and of the area, that may be stacked by accident
_SAME_AREA = 0.01  # relative difference between copies
_COINCIDENT = 1e-3  # mesh radii
_MIRROR_TOLERANCE = 0.04  # mesh radii; the check's texels are coarse
_TRIED_MIRRORS = 16  # each from one pair of stacked points


@dataclass(frozen=True)
class PagePlan:
    """Primitives grouped by the map that they will share."""

    kept: list[list[Placement]]
    new: list[Placement]
    problems: list[str]


def faces_of(placements: list[Placement]) -> Array:
    """The numbers of the faces of `placements`."""
    return np.concatenate([np.arange(p.faces.start, p.faces.stop) for p in placements])


def first_instances(placements: list[Placement]) -> list[Placement]:
    """One placement of each primitive among `placements`."""
    return list({p.primitive: p for p in reversed(placements)}.values())[::-1]


def signed_areas(corner_uv: Array) -> Array:
    """[F]: the area of each triangle of `corner_uv` [F, 3, 2], negative where it is mirrored."""
    a = corner_uv[:, 1] - corner_uv[:, 0]
    b = corner_uv[:, 2] - corner_uv[:, 0]
    return (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2


def check_keepable(mesh: Mesh) -> None:
    """Raise an InputError if `mesh` cannot be painted through its own UVs, however poorly."""
    if not all(placement.has_uv for placement in mesh.painted):
        raise InputError("--uv keep needs UVs on every part of the mesh, and some have none. Use --uv auto.")
    if _repeats(mesh.uvs[0][mesh.faces[faces_of(mesh.painted)]]) > _MOST_REPEATS:
        raise InputError(f"The mesh's UVs repeat over {_MOST_REPEATS} times, too often to keep. Use --uv auto.")


def plan_pages(mesh: Mesh, mode: UvMode, renew: Array | None = None) -> PagePlan:
    """Decide which primitives keep their UVs, and which of those can share a map.

    Args:
        mesh: With the file's UVs.
        mode: The user's choice. For `keep`, the mesh has passed `check_keepable`.
        renew: [F], if given. Materials with one of these faces get new UVs, however good theirs are.

    Returns:
        The groups, and what was wrong with the UVs that are not kept.
    """
    if mode == "new":
        return PagePlan([], mesh.painted, [])
    slots: dict[object, list[Placement]] = {}
    for placement in mesh.painted:
        material = int(mesh.face_material[placement.faces.start])
        slots.setdefault(material if material >= 0 else placement.primitive, []).append(placement)
    mapped = [p for p in mesh.painted if p.has_uv]
    if not mapped:
        return PagePlan([], mesh.painted, ["missing"])
    checker = _Checker(mesh)
    if renew is None and len(mapped) == len(mesh.painted) and not checker.problem(mapped):
        return PagePlan([mapped], [], [])
    plan = PagePlan([], [], [])
    for group in slots.values():
        problem = checker.problem(group) if all(p.has_uv for p in group) else "missing"
        if renew is not None and renew[faces_of(group)].any():
            problem = "overlapping"
        if problem and mode == "auto":
            plan.new.extend(group)
            plan.problems.append(problem)
        else:
            plan.kept.append(group)
    return plan


def _repeats(corner_uv: Array) -> float:
    """How many unit squares the faces cover, with a charge for the length of slivers."""
    return float(np.abs(signed_areas(corner_uv)).sum() + np.ptp(corner_uv, axis=1).sum() * _SLIVER_WIDTH)


class _Checker:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.uv = mesh.uvs[0][mesh.faces].astype(np.float64)
        self.corners = mesh.unit_vertices[mesh.faces]
        self.area = length(area_vectors(self.corners))
        vertices, faces = weld(mesh.unit_vertices, mesh.faces)
        self.part = components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())[faces[:, 0]]
        self.part_area = np.bincount(self.part, self.area)

    def problem(self, placements: list[Placement]) -> str | None:
        faces = faces_of(first_instances(placements))
        uv = self.uv[faces]
        area = self.area[faces]
        uv_area = np.abs(signed_areas(uv))
        if np.ptp(uv, axis=1).max() > _WIDEST_FACE or _repeats(uv) > _MOST_REPEATS:
            return "tiling"
        # Each part deserves at least a small fraction of the texels that a fair layout would give it.
        starved = uv_area < _STARVED * area / max(self.area.sum(), 1e-30)
        if area[starved].sum() > _MOST_STARVED * area.sum():
            return "palette"
        texels = rasterise_uv(self.uv, faces, _CHECK_SIZE, layers=4)
        covered, first, depth = np.unique(texels.index, return_index=True, return_counts=True)
        if len(covered) < _LEAST_COVERED * _CHECK_SIZE**2 * area.sum() / max(self.area.sum(), 1e-30):
            return "palette"
        top = np.repeat(first, depth)
        below = np.flatnonzero(top != np.arange(len(top)))
        points = interpolate(self.corners[texels.face], texels.weights)
        a = texels.face[top[below]]
        b = texels.face[below]
        deliberate = self._copies(a, b) | _mirrored(points[top[below]], points[below])
        surface_per_texel = self.area[b] / np.maximum(np.abs(signed_areas(self.uv[b])) * _CHECK_SIZE**2, 1)
        has_many = (~deliberate).sum() > _MOST_OVERLAP * len(top)
        if has_many or surface_per_texel[~deliberate].sum() > _MOST_OVERLAP * area.sum():
            return "overlapping"
        return None

    def _copies(self, a: Array, b: Array) -> Array:
        """Whether stacked faces belong to separate, equal parts, such as four wheels."""
        same_size = np.isclose(self.part_area[self.part[a]], self.part_area[self.part[b]], rtol=_SAME_AREA, atol=0)
        same_face = np.isclose(self.area[a], self.area[b], rtol=_SAME_AREA, atol=0)
        return (self.part[a] != self.part[b]) & same_size & same_face


def _mirrored(a: Array, b: Array) -> Array:
    """Which pairs of points [P, 3] coincide, or are images under the one mirror that most of them share."""
    best = coincide = length(a - b) < _COINCIDENT
    apart = np.flatnonzero(~coincide)
    for pair in apart[:: max(len(apart) // _TRIED_MIRRORS, 1)]:
        normal = unit(a[pair] - b[pair])
        height = (a - (a[pair] + b[pair]) / 2) @ normal
        fits = coincide | (length(a - 2 * height[:, None] * normal - b) < _MIRROR_TOLERANCE)
        best = max(best, fits, key=np.sum)
    # A flat projection through a solid stacks its front on its back, and loses its sides: that is caught as starved.
    return best
