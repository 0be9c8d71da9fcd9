"""Instances and mirrored halves share their texels. That is kept, unless the pictures show them in other colours."""

import copy
from dataclasses import replace

import numpy as np

from texbender.arrays import Array, length
from texbender.assets.atlas import Atlas
from texbender.assets.gltf import Document
from texbender.assets.mesh import Mesh
from texbender.recovery.evidence import Evidence
from texbender.recovery.surface import Surface
from texbender.texturing.bake import Canvas
from texbender.texturing.projection import read_pictures

_CHECK_SIZE, _LAYERS = 128, 8
_LEAST_TEXELS, _LEAST_SHARE = 12, 0.3
_MOST_COPIES = 500


def contested_faces(surface: Surface, atlas: Atlas, evidence: Evidence, priority: Array) -> Array:
    """[F]: the faces of each primitive that is seen twice over, and clearly not alike."""
    small = replace(atlas, pages=[replace(page, size=_CHECK_SIZE) for page in atlas.pages])
    canvas = Canvas.over(surface, small, priority, _LAYERS)
    seen, placements = read_pictures(surface, canvas, evidence), surface.mesh.placements
    numbers = {primitive: number for number, primitive in enumerate({p.primitive for p in placements})}
    primitive = np.repeat(
        [numbers[p.primitive] for p in placements], [p.faces.stop - p.faces.start for p in placements]
    )
    page = np.repeat(np.arange(len(canvas.spans)), [span.stop - span.start for span in canvas.spans])
    sure = np.flatnonzero(seen.confidence > 0.7)
    _, first, texel = np.unique((page * _CHECK_SIZE**2 + canvas.index)[sure], return_index=True, return_inverse=True)
    a, b = np.sqrt(seen.colour[sure].clip(0, 1)), np.sqrt(seen.colour[sure[first[texel]]].clip(0, 1))
    # Hue tells more than brightness, which may be light that was not quite removed.
    hues = [(tone + 0.05) / (tone + 0.05).sum(1, keepdims=True) for tone in (a, b)]
    differs = (length(hues[0] - hues[1]) > 0.1) | (np.abs(a - b).mean(1) > 0.35)
    owner = primitive[canvas.face[sure[first]]]
    twice, clashes = np.bincount(texel) > 1, np.bincount(texel, differs) > 0
    compared, clashing = (np.bincount(owner, flags, len(numbers)) for flags in (twice, clashes))
    contested = (clashing >= _LEAST_TEXELS) & (clashing > _LEAST_SHARE * compared)
    contested[primitive[canvas.face[sure[differs & contested[owner[texel]]]]]] = True
    return contested[primitive]


def unshared(original: Document, mesh: Mesh, contested: Array) -> Document | None:
    """Each node that shows contested faces gets a mesh of its own. None where that cannot be done."""
    uses = [placement for placement in mesh.placements if contested[placement.faces.start]]
    if len(uses) > _MOST_COPIES or len({(use.node, use.primitive) for use in uses}) < len(uses):
        return None
    document, claimed = original.copy(), set()
    for number in sorted({use.node for use in uses}):
        node = document.json["nodes"][number]
        if node["mesh"] in claimed:
            node["mesh"] = document.add("meshes", copy.deepcopy(original.json["meshes"][node["mesh"]]))
        claimed.add(node["mesh"])
    return document
