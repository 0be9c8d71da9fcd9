"""Instances and mirrored halves share their texels. That is kept, unless the pictures show them in other colours."""

import copy
from dataclasses import replace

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

_CHECK_SIZE = 128  # texels across the pages on which sharers are compared
_LAYERS = 8  # sharers of one texel that are compared
_OTHER_HUE = 0.1  # distance between chromaticities
_OTHER_TONE = 0.35  # between square roots of linear colours; less may be light that was not quite removed
_DARK_FLOOR = 0.05  # added to each channel, since the hue of near black is noise
_LEAST_TEXELS = 12  # that clash, for a primitive to be contested
_LEAST_SHARE = 0.3  # of those that were compared
_MOST_COPIES = 500  # of a mesh; with more instances, the file would swell


def contested_faces(surface: Surface, atlas: Atlas, evidence: Evidence, priority: Array) -> Array:
    """Find the primitives that are seen twice over in the same texels, and clearly not alike.

    Args:
        surface: The mesh.
        atlas: Its UVs and pages.
        evidence: The pictures.
        priority: [F], how well each face is seen.

    Returns:
        [F]: true on all their faces.
    """
    small = replace(atlas, pages=[replace(page, size=_CHECK_SIZE) for page in atlas.pages])
    canvas = Canvas.over(surface, small, priority, _LAYERS)
    seen = read_pictures(surface, canvas, evidence)
    placements = surface.mesh.placements
    numbers = {primitive: number for number, primitive in enumerate({p.primitive for p in placements})}
    primitive = np.repeat(
        [numbers[p.primitive] for p in placements], [p.faces.stop - p.faces.start for p in placements]
    )
    page = np.repeat(np.arange(len(canvas.spans)), [span.stop - span.start for span in canvas.spans])
    sure = np.flatnonzero(seen.confidence > SURE)
    _, first, texel = np.unique((page * _CHECK_SIZE**2 + canvas.index)[sure], return_index=True, return_inverse=True)
    differs = _differ(seen.colour[sure], seen.colour[sure[first[texel]]])
    owner = primitive[canvas.face[sure[first]]]
    compared = np.bincount(owner, np.bincount(texel) > 1, len(numbers))
    clashing = np.bincount(owner, np.bincount(texel, differs) > 0, len(numbers))
    contested = (clashing >= _LEAST_TEXELS) & (clashing > _LEAST_SHARE * compared)
    contested[primitive[canvas.face[sure[differs & contested[owner[texel]]]]]] = True
    return contested[primitive]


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
