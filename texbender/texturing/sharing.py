"""Instances, mirrored halves and doubled faces share texels. That is kept, unless the pictures show them to differ."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from texbender.appearance.observation import SURE
from texbender.arrays import Array, length
from texbender.assets.atlas import Atlas
from texbender.assets.gltf import Document
from texbender.assets.mesh import Mesh
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.texturing.bake import Canvas
from texbender.texturing.projection import read_pictures


@dataclass(frozen=True)
class _Check:
    size: int  # texels across the pages on which sharers are compared
    layers: int  # sharers of one texel that are compared
    least_share: float  # of the compared texels must clash


_WHOLE = _Check(size=128, layers=8, least_share=0.3)  # for parts of another colour
_MARKS = _Check(size=384, layers=2, least_share=0.005)  # for a word or an emblem
_OTHER_HUE = 0.1  # distance between chromaticities
_OTHER_TONE = 0.35  # between square roots of linear colours; less may be light that was not quite removed
_DARK_FLOOR = 0.05  # added to each channel, since the hue of near black is noise
_LEAST_TEXELS = 12  # that clash, for a primitive to be contested
_MOST_COPIES = 500  # of a mesh; with more instances, the file would swell


def contested_faces(surface: Surface, atlas: Atlas, evidence: Evidence, priority: Array) -> Array:
    """Find the primitives that are seen twice over in the same texels, and clearly not alike.

    Args:
        surface: The mesh.
        atlas: Its UVs and pages.
        evidence: The pictures.
        priority: [F], how well each face is seen.

    Returns:
        [F]: 0 on all other faces. On theirs it is 1, or 2 for the back one of two that lie back to back.
    """
    placements = surface.mesh.placements
    numbers = {primitive: number for number, primitive in enumerate({p.primitive for p in placements})}
    primitive = np.repeat(
        [numbers[p.primitive] for p in placements], [p.faces.stop - p.faces.start for p in placements]
    )
    contested = np.zeros(len(numbers), bool)
    for check in _WHOLE, _MARKS:
        shared = _SharedTexels.of(surface, atlas, evidence, priority, check)
        differs = _differ(shared.first, shared.other) if check is _WHOLE else shared.marks_differ()
        first, other = primitive[shared.first_face], primitive[shared.other_face]
        compared, clashing = (_texel_counts(shared.texel[at], first[at], len(numbers)) for at in (np.s_[:], differs))
        found = (clashing >= _LEAST_TEXELS) & (clashing > check.least_share * compared)
        contested |= found
        contested[other[differs & found[first]]] = True
        if (contested | (compared < _LEAST_TEXELS)).all():
            break
    return contested[primitive] * np.where(surface.side < 0, 2, 1)


@dataclass(frozen=True)
class _SharedTexels:
    """P pairs of points that share a texel, and that the pictures both show. The first is the texel's best seen."""

    size: int  # of the pages
    texel: Array  # [P], numbered through all pages
    first_face: Array  # [P]
    other_face: Array
    first: Array  # [P, 3] linear
    other: Array

    @classmethod
    def of(cls, surface: Surface, atlas: Atlas, evidence: Evidence, priority: Array, check: _Check) -> "_SharedTexels":
        small = replace(atlas, pages=[replace(page, size=check.size) for page in atlas.pages])
        canvas = Canvas.over(surface, small, priority, check.layers)
        seen = read_pictures(surface, canvas, evidence)
        page = np.repeat(np.arange(len(canvas.spans)), [span.stop - span.start for span in canvas.spans])
        sure = np.flatnonzero(seen.confidence > SURE)
        texel = page * check.size**2 + canvas.index
        _, best, within = np.unique(texel[sure], return_index=True, return_inverse=True)
        first = sure[best[within]]
        first, other = first[first != sure], sure[first != sure]
        faces = canvas.face[first], canvas.face[other]
        return cls(check.size, texel[other], *faces, seen.colour[first], seen.colour[other])

    def marks_differ(self) -> Array:
        """[P]: whether either point has a colour that the other lacks, even one texel away. Each texel has one pair."""
        around = (self.size * np.arange(-1, 2)[:, None] + np.arange(-1, 2)).reshape(-1, 1) + self.texel
        found = np.searchsorted(self.texel, around).clip(0, len(self.texel) - 1)
        is_inside = (self.texel[found] == around).all(0)
        differs = np.zeros(len(self.texel), bool)
        for own, other in (self.first, self.other), (self.other, self.first):
            differs |= _differ(own, own.clip(other[found].min(0), other[found].max(0)))
        return differs & is_inside


def _texel_counts(texel: Array, primitive: Array, count: int) -> Array:
    """[count]: how many distinct texels each primitive has, among pairs with these `texel` and `primitive` [P]."""
    return np.bincount(primitive[np.unique(texel, return_index=True)[1]], minlength=count)


def _differ(a: Array, b: Array) -> Array:
    """Which pairs of linear colours [P, 3] are clearly not one paint."""
    tones = [np.sqrt(colours.clip(0, 1)) for colours in (a, b)]
    hues = [(tone + _DARK_FLOOR) / (tone + _DARK_FLOOR).sum(1, keepdims=True) for tone in tones]
    return (length(hues[0] - hues[1]) > _OTHER_HUE) | (np.abs(tones[0] - tones[1]).mean(1) > _OTHER_TONE)


def unshared(original: Document, mesh: Mesh, contested: Array) -> Document | None:
    """A copy of `original` in which each node with `contested` faces of `mesh` has its own mesh; or None."""
    uses = [placement for placement in mesh.placements if contested[placement.faces.start]]
    if len(uses) > _MOST_COPIES or len({(use.node, use.primitive) for use in uses}) < len(uses):
        return None
    document = original.copy()
    claimed = set()
    for number in sorted({use.node for use in uses}):
        node = document.json["nodes"][number]
        if node["mesh"] in claimed:
            node["mesh"] = document.add("meshes", copy.deepcopy(original.json["meshes"][node["mesh"]]))
        claimed.add(node["mesh"])
    return document
