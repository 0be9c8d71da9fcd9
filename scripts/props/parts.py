"""Simple solids, and paint as a function of position. Y is up, and an object's front faces +Z."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image, ImageDraw
from trimesh.transformations import rotation_matrix

from texbender.arrays import Array, to_linear

Region = Callable[[Array, Array, Array], Array]
"""From the x, y and z of some points, to which of them lie inside."""

CREASE = np.radians(30)  # a sharper edge is not smoothed over
_SECTIONS = 40  # around a round part
_STENCIL_SIDE = 256  # pixels
_STAR_REACH = (120, 50)  # pixels to a star's points, and to the notches between them
_AXES = {
    "x": rotation_matrix(np.pi / 2, [0, 1, 0]),
    "-x": rotation_matrix(-np.pi / 2, [0, 1, 0]),
    "y": rotation_matrix(-np.pi / 2, [1, 0, 0]),
    "z": np.eye(4),
}


@dataclass(frozen=True)
class Part:
    """A solid of one `colour`, over which each of `layers` paints its region in turn."""

    name: str
    shape: trimesh.Trimesh
    colour: Array
    layers: Sequence[tuple[Region, Array]] = ()
    metallic: float = 0.0
    roughness: float = 0.55

    def colours_at(self, points: Array) -> Array:
        """The linear colours [N, 3] of `points` [N, 3]."""
        colours = np.tile(self.colour, (len(points), 1))
        for region, colour in self.layers:
            colours[region(*points.T)] = colour
        return colours


def srgb(red: int, green: int, blue: int) -> Array:
    """The linear colour of the sRGB bytes `red`, `green` and `blue`."""
    return to_linear(np.array([red, green, blue]) / 255)


def box(size: Sequence[float], centre: Sequence[float]) -> trimesh.Trimesh:
    """A box of this `size` along each axis, about `centre`."""
    return trimesh.creation.box(size).apply_translation(centre)


def lathe(profile: Sequence[tuple[float, float]], axis: str, origin: Sequence[float]) -> trimesh.Trimesh:
    """The `profile` of radii and heights, turned about `axis` (x, -x, y or z) through `origin`."""
    return trimesh.creation.revolve(profile, sections=_SECTIONS, transform=_AXES[axis]).apply_translation(origin)


def tube(y: Array, z: Array, radius: Array | float) -> trimesh.Trimesh:
    """A closed tube of this `radius` along the curve of `y` and `z`, in the plane x = 0."""
    centres = np.stack([np.zeros_like(y), y, z], 1)
    sideways = np.array([1.0, 0, 0])
    normals = trimesh.unitize(np.cross(np.gradient(centres, axis=0), sideways))
    angles = np.linspace(0, 2 * np.pi, _SECTIONS // 2, endpoint=False)[None, :, None]
    rings = np.reshape(radius, (-1, 1, 1)) * (np.cos(angles) * sideways + np.sin(angles) * normals[:, None])
    # A ring of no width at each end closes the tube.
    points = centres[[0, *range(len(y)), -1], None] + np.pad(rings, ((1, 1), (0, 0), (0, 0)))
    corner = np.arange(points.size // 3).reshape(points.shape[:2])
    beside = np.roll(corner, -1, 1)
    quads = np.stack([corner[:-1], beside[:-1], beside[1:], corner[1:]], -1).reshape(-1, 4)
    shape = trimesh.Trimesh(points.reshape(-1, 3), trimesh.geometry.triangulate_quads(quads))
    shape.update_faces(shape.nondegenerate_faces())
    return shape


def star(u: Array, v: Array, radius: float) -> Array:
    """Which of the points `u`, `v` lie in a five-pointed star of this `radius` about their origin."""
    middle = _STENCIL_SIDE // 2
    angles = np.arange(10) * np.pi / 5
    reach = np.resize(_STAR_REACH, len(angles))
    outline = list(zip(middle + reach * np.sin(angles), middle + reach * np.cos(angles), strict=True))
    stencil = Image.new("1", (_STENCIL_SIDE, _STENCIL_SIDE))
    ImageDraw.Draw(stencil).polygon(outline, 1)
    rows, columns = ((middle + _STAR_REACH[0] * w / radius).astype(int).clip(0, _STENCIL_SIDE - 1) for w in (v, u))
    return np.asarray(stencil)[rows, columns]


def write_bare(parts: Iterable[Part], path: Path) -> None:
    """Write the shapes of `parts` to the GLB file `path`, with no colours and no UVs."""
    scene = trimesh.Scene()
    for number, part in enumerate(parts):
        smooth = trimesh.graph.smooth_shade(part.shape, CREASE)
        name = f"{part.name}_{number}"
        scene.add_geometry(trimesh.Trimesh(smooth.vertices, smooth.faces, process=False), name, name)
    scene.export(path, include_normals=True)
