"""Bake vertex colours into maps, for the programs that do not show them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from texbender.arrays import to_bytes
from texbender.assets.atlas import preparing_atlas
from texbender.assets.gltf import Document
from texbender.assets.patch import Maps, patch
from texbender.assets.scene import flatten
from texbender.assets.texels import MARGIN_TEXELS, padded, rasterise_uv
from texbender.assets.uv_check import faces_of, first_instances
from texbender.parallel import in_threads, slices
from texbender.progress import Progress

_TEXELS_PER_FACE = 256  # that the map has, within the sizes below
_SMALLEST_SIZE = 512
_LARGEST_SIZE = 2048


def with_baked_vertex_colours(document: Document, warn: Callable[[str], None]) -> Document:
    """`document`, or a copy in which the parts that have vertex colours show the same through a new atlas."""
    mesh = flatten(document)
    is_white = (mesh.colours == 1).all(1)
    mesh.placements = [replace(p, kept=bool(is_white[mesh.faces[p.faces]].all())) for p in mesh.placements]
    if not mesh.painted:
        return document
    faces = faces_of(first_instances(mesh.painted))
    has_maps = any(mesh.material_of(placement).textures for placement in mesh.painted)
    wanted = _LARGEST_SIZE if has_maps else 2 ** np.ceil(np.log2(_TEXELS_PER_FACE * len(faces)) / 2)
    size = int(np.clip(wanted, _SMALLEST_SIZE, _LARGEST_SIZE))
    progress = Progress()
    with preparing_atlas(mesh, "new", size) as finish:
        atlas = finish(progress)
    texels = rasterise_uv(atlas.corner_uv, faces, size, margin=MARGIN_TEXELS)

    def sampled(part: slice) -> np.ndarray:
        values = mesh.attributes(texels.face[part], texels.weights[part])
        values[:, 5] = mesh.stored_alpha(texels.face[part], texels.weights[part])
        return to_bytes(values)

    image = padded(texels.index, np.concatenate(list(in_threads(sampled, slices(len(texels.face))))), size)
    colour = image[..., :3] if (image[..., 5] == 255).all() else image[..., [0, 1, 2, 5]]
    metallic_roughness = np.dstack([np.full((size, size), 255, np.uint8), image[..., 4], image[..., 3]])
    for warning in progress.warnings:
        warn(warning)
    return patch(document, atlas, [Maps(colour, metallic_roughness)], warn=warn)
