"""Give each texel the pictures' colour, else a trusted copy of it, else the generated one, with no seam between."""

import numpy as np

from texbender.arrays import Array, length, mixed, to_linear, to_srgb
from texbender.completion.nodes import Nodes
from texbender.geometry.surface import Surface
from texbender.material import COLUMNS, Material
from texbender.texturing.bake import chunks
from texbender.texturing.fill import Projection
from texbender.texturing.generation import Generated

# How firmly the correction keeps to the known colours' difference, and elsewhere to zero. It fades in about 3 nodes.
_KNOWN_HOLD = 5.0
_UNKNOWN_HOLD = 0.1
# A small model overrules projection only where they differ firmly, and then by half of the excess. On the validation
# split its lesser differences were noise, which blotched plain parts and cost 0.7 dB.
_COARSE_NOISE = 0.3  # a distance between sRGB colours, each channel from 0 to 1
_COARSE_TRUST = 0.5


def merged(projection: Projection, generated: Generated, surface: Surface, refine: bool) -> Material:
    """Combine a model's material with the pictures' own pixels.

    Args:
        projection: What the pictures, and copies of them, give each texel.
        generated: The model's voxels.
        surface: The mesh.
        refine: Whether the pictures' pixels are used. Otherwise the model's colours are, everywhere.

    Returns:
        At each texel, the channels that the model makes.
    """
    points = projection.points
    rgb = COLUMNS["base_color"]
    refines = refine and generated.is_pictured
    attributes = generated.attributes
    coarse = generated.projected if refines else None
    if coarse is not None:  # coarse voxels bleed from part to part, so take only how they differ from projection
        attributes = attributes.clone()
        attributes[:, rgb] -= coarse
    pieces = [generated.field.at(points[part])(attributes).cpu().numpy() for part in chunks(len(points))]
    values = np.concatenate(pieces)
    if coarse is not None:
        values[:, rgb] = to_srgb(projection.colour) + trusted_change(values[:, rgb])
    values = values.clip(0, 1)
    colour = to_linear(values[:, rgb])
    if refines:
        colour = under_the_pictures(colour, projection, surface)
    others = {} if generated.colour_only else {name: values[:, column] for name, column in COLUMNS.items()}
    return others | {"base_color": colour}


def trusted_change(difference: Array) -> Array:
    """Return how far to move projection's colours, given a small model's `difference` [P, 3] from them in sRGB."""
    size = np.maximum(length(difference), _COARSE_NOISE)[:, None]
    return _COARSE_TRUST * difference * (1 - _COARSE_NOISE / size)


def under_the_pictures(generated: Array, projection: Projection, surface: Surface) -> Array:
    """Fill what is not known with generated colours, eased towards the known ones at the border.

    Args:
        generated: [P, 3], linear.
        projection: The known colours, and how well each is known.
        surface: The mesh.

    Returns:
        [P, 3], linear.
    """
    pictured, copied = projection.shares()
    known = pictured + copied
    nodes = Nodes.gather(surface, projection.face, projection.points)
    tone = np.sqrt(generated)
    shortfall, node_known = nodes.mean(np.sqrt(projection.colour.clip(0, 1)) - tone, known**2)
    correction = nodes.diffuse(shortfall, _KNOWN_HOLD * node_known + _UNKNOWN_HOLD).astype(np.float32)
    wanted = np.flatnonzero(known < 1)
    for texels in (wanted[part] for part in chunks(len(wanted))):
        around, weights = nodes.around(nodes.of_texel[texels], projection.points[texels])
        tone[texels] += mixed(correction, around, weights)
    return known[:, None] * projection.colour + (1 - known[:, None]) * tone.clip(0, 1) ** 2
