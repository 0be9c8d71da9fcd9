"""Use a small model to correct the projection. It works in coarse voxels, so only its changes are taken from it."""

from dataclasses import replace

import numpy as np

from texbender.arrays import Array, length, mixed, smoothstep, to_linear, to_srgb
from texbender.recovery.observation import Seen
from texbender.recovery.surface import Surface
from texbender.texturing.bake import Canvas, chunks
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.generation import Generated
from texbender.texturing.projection import Paint

_NOISE = 0.015  # changes under this, in sRGB, are no more than the autoencoder's own error


def corrected(projected: Paint, generated: Generated, surface: Surface, canvas: Canvas, seen: Seen) -> Paint:
    """What the pictures show stays as it is."""
    assert generated.unchanged is not None
    nodes = Nodes.gather(surface, canvas.face, canvas.points)
    change = generated.field.at(nodes.points)(generated.attributes - generated.unchanged)[:, :3].cpu().numpy()
    change = (change * smoothstep(length(change), 0, 2 * _NOISE)[:, None]).astype(np.float32)
    colour, unseen = projected.colour.copy(), 1 - smoothstep(seen.confidence, 0, 0.7)
    wanted = np.flatnonzero(unseen > 0)
    for texel in (wanted[part] for part in chunks(len(wanted))):
        around, weights = nodes.around(nodes.of_texel[texel], canvas.points[texel])
        shift: Array = unseen[texel, None] * mixed(change, around, weights)
        colour[texel] = to_linear((to_srgb(colour[texel].clip(0, 1)) + shift).clip(0, 1))
    return replace(projected, colour=colour)
