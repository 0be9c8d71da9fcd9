"""Whether a mesh has a look of its own, and whether that is the look in the pictures."""

import numpy as np

from texbender.appearance.observation import SURE
from texbender.arrays import to_srgb
from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface

_SAMPLES = 4000
_FEWEST_SEEN = 100  # of those
_NOISE = 0.04  # sRGB; colours that vary less show nothing
_ALIKE = 0.55  # the correlation from which the old texture plainly shows the same object


def shows_same_object(surface: Surface, evidence: Evidence) -> bool:
    """Whether the old colours of `surface` vary from place to place as those in the pictures' `evidence` do."""
    return likeness(surface, evidence) > _ALIKE


def likeness(surface: Surface, evidence: Evidence) -> float:
    """The correlation of the old colours of `surface` with those that `evidence` shows, from -1 to 1."""
    mesh: Mesh = surface.mesh
    if not mesh.is_textured or not evidence.observations:
        return 0.0
    face, weights = mesh.scatter(np.flatnonzero(mesh.is_painted), _SAMPLES)
    points = (mesh.points(face, weights) - mesh.centre) / mesh.radius
    seen = evidence.look_up(points, surface.normals[face], surface.patch[face])
    sure = seen.confidence > SURE
    if sure.sum() < _FEWEST_SEEN:
        return 0.0
    try:
        old = mesh.attributes(face[sure], weights[sure])[:, :3]
    except InputError:  # a damaged map is no obstacle to replacing it
        return 0.0
    a, b = (colours - colours.mean(0) for colours in (old, to_srgb(seen.colour[sure])))
    return float((a * b).mean() / np.sqrt(((a * a).mean() + _NOISE**2) * ((b * b).mean() + _NOISE**2)))
