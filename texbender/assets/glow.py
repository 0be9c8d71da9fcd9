"""Tell a lamp or a screen from old colours that an exporter put into the emissive texture."""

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

_SAMPLES = 2000  # points on each material, which give its shares to about 1%
_BLACK = 0.01  # a linear value, under which a colour or an emission counts as none
_LEAST_LIT_SHARE = 0.6  # of a material's area that must glow, or the emission is a mask of small lights
_LEAST_LIT_SHARE_ON_BLACK = 0.3  # the same where nothing else gives the material a colour
_COPY_COSINE = 0.97  # the cosine between emission and base colour, over all samples, from which one copies the other
_WHOLE_OBJECT_SHARE = 0.6  # of the object's area, from which a glow is its colouring: a lamp or a screen is less
_SMALL_LIGHT_SHARE = 0.15  # of the object's area, under which a glow is a bulb, a dial or an eye
_SCREEN_FLATNESS = 0.95  # of a material's area that must face one way, for it to be a screen


@dataclass(frozen=True)
class _Glow:
    """A material whose emission may be the object's old colours, and not a light."""

    material: int
    share: float  # of the object's area
    is_textured: bool
    is_on_black: bool
    is_bright: bool  # over white, as no mere colour is
    is_flat: bool


def glow_changes(mesh: Mesh, warn: Callable[[str], None]) -> dict[int, Change]:
    """Decide what happens to each emission when a mesh is repainted.

    Args:
        mesh: The mesh with its old materials.
        warn: Called about an emission that cannot be read, and so cannot be judged.

    Returns:
        The change, by material number. Real lights are not listed.
    """
    vectors = area_vectors(mesh.vertices[mesh.faces])
    glows: list[_Glow] = []
    for number in np.unique(mesh.face_material).tolist():
        try:
            glows += filter(None, [_suspect_glow(mesh, number, vectors)])
        except InputError as error:
            warn(f"An emission was left as it is, and may show the old look. {error}")
    colourings = [glow for glow in glows if not (glow.is_bright and glow.share < _SMALL_LIGHT_SHARE)]
    painted = {int(mesh.face_material[placement.faces.start]) for placement in mesh.painted}
    changes: dict[int, Change]
    if sum(glow.share for glow in colourings) >= _WHOLE_OBJECT_SHARE:
        # One even glow over a coloured object is a lantern's, and no exporter's.
        is_lantern = len(colourings) == 1 and not (colourings[0].is_textured or colourings[0].is_on_black)
        changes = {glow.material: "follows" if glow.is_bright or is_lantern else "dropped" for glow in colourings}
    elif len(mesh.painted) < len(mesh.placements) and painted <= {glow.material for glow in glows}:
        changes = dict.fromkeys(painted, "follows")  # the user picked just the screen, to give it a new picture
    else:
        large = [glow for glow in glows if glow.is_textured and glow.share >= _SMALL_LIGHT_SHARE and not glow.is_flat]
        changes = {glow.material: "follows" for glow in large}
    return {material: change for material, change in changes.items() if material in painted}


def _suspect_glow(mesh: Mesh, number: int, vectors: Array) -> _Glow | None:
    """The material `number`, measured, if its emission may be old colours. `vectors` [F, 3] are the area vectors."""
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
    repeats_base = unit(emission.ravel()) @ unit(base.ravel()) >= _COPY_COSINE
    if not (
        repeats_base
        or (is_on_black and lit_share >= _LEAST_LIT_SHARE_ON_BLACK)
        or (is_textured and lit_share >= _LEAST_LIT_SHARE)
    ):
        return None
    return _Glow(
        material=number,
        share=float(area / length(vectors).sum()),
        is_textured=is_textured,
        is_on_black=is_on_black,
        is_bright=bool(material.emission.max() > 1),
        is_flat=bool(length(vectors[faces].sum(0)) >= _SCREEN_FLATNESS * area),
    )
