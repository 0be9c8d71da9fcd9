"""Tell a lamp or a screen from an old look that an exporter put into the emissive texture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from texbender.arrays import Array, length, to_linear, unit
from texbender.assets.mesh import Mesh
from texbender.assets.topology import area_vectors
from texbender.errors import InputError

Change = Literal["dropped", "follows"]
"""The emission goes, or else keeps its strength and takes the new base colour."""

_SAMPLES = 2000
_BLACK = 0.01  # linear
_BROAD = 0.6  # of a material that glows, when that is a look and not a mask of small lights
_BROAD_ON_BLACK = 0.3  # the same where nothing else gives the material a colour
_ALIKE = 0.97  # the cosine between emission and base colour, over all samples
_MOST = 0.6  # of the object's area: a lamp or a screen is less
_SMALL = 0.15  # of the object's area: a bulb, a dial or an eye
_FLAT = 0.95  # of a screen's area that faces one way


@dataclass(frozen=True)
class _Glow:
    """A material whose emission may be a look."""

    material: int
    share: float  # of the object's area
    is_textured: bool
    is_on_black: bool
    is_bright: bool  # over white, as no mere colour is
    is_flat: bool


def glow_changes(mesh: Mesh, warn: Callable[[str], None]) -> dict[int, Change]:
    """By material, what must happen to its emission once `mesh` is repainted. Real lights are not listed.

    `warn` is told of an emission that cannot be judged.
    """
    vectors = area_vectors(mesh.vertices[mesh.faces])
    glows: list[_Glow] = []
    for number in np.unique(mesh.face_material).tolist():
        try:
            glows += filter(None, [_glow(mesh, number, vectors)])
        except InputError as error:
            warn(f"An emission was left as it is, and may show the old look. {error}")
    looks = [glow for glow in glows if not (glow.is_bright and glow.share < _SMALL)]
    painted = {int(mesh.face_material[placement.faces.start]) for placement in mesh.painted}
    changes: dict[int, Change]
    if sum(glow.share for glow in looks) >= _MOST:
        # One even glow over a coloured object is a lantern's, and no exporter's.
        is_lantern = len(looks) == 1 and not (looks[0].is_textured or looks[0].is_on_black)
        changes = {glow.material: "follows" if glow.is_bright or is_lantern else "dropped" for glow in looks}
    elif len(mesh.painted) < len(mesh.placements) and painted <= {glow.material for glow in glows}:
        changes = dict.fromkeys(painted, "follows")  # the user picked just the screen, to give it a new picture
    else:
        large = [glow for glow in glows if glow.is_textured and glow.share >= _SMALL and not glow.is_flat]
        changes = {glow.material: "follows" for glow in large}
    return {material: change for material, change in changes.items() if material in painted}


def _glow(mesh: Mesh, number: int, vectors: Array) -> _Glow | None:
    material = mesh.materials[number]
    faces = np.flatnonzero(mesh.face_material == number)
    area = length(vectors[faces]).sum()
    if not material.emission.any() or not area:
        return None
    at = mesh.scatter(faces, _SAMPLES)
    emission = mesh.emission(*at)
    base = to_linear(mesh.attributes(*at)[:, :3])
    lit_share = (emission.max(1) > _BLACK * material.emission.max()).mean()
    is_textured = "emission" in material.textures
    is_on_black = bool(base.max() <= _BLACK)
    repeats_base = unit(emission.ravel()) @ unit(base.ravel()) >= _ALIKE
    if not (repeats_base or (is_on_black and lit_share >= _BROAD_ON_BLACK) or (is_textured and lit_share >= _BROAD)):
        return None
    return _Glow(
        material=number,
        share=float(area / length(vectors).sum()),
        is_textured=is_textured,
        is_on_black=is_on_black,
        is_bright=bool(material.emission.max() > 1),
        is_flat=bool(length(vectors[faces].sum(0)) >= _FLAT * area),
    )
