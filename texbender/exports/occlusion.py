"""Bake ambient occlusion: the cosine-weighted share of the sky that each texel sees, by ray casting."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

from texbender.arrays import GOLDEN_ANGLE, Array, interpolate, tangent_frame, to_bytes, unit
from texbender.assets.atlas import Page, preparing_atlas
from texbender.assets.gltf import Document
from texbender.assets.loading import Asset
from texbender.assets.mesh import Mesh
from texbender.assets.patch import patch_occlusion
from texbender.assets.scene import flatten
from texbender.assets.subject.finding import SceneParts
from texbender.assets.texels import MARGIN_TEXELS, padded, rasterise_uv
from texbender.assets.topology import area_vectors
from texbender.parallel import in_threads, slices
from texbender.progress import Progress
from texbender.renderers.rays import ray_caster

_SIZE = 1024  # texels across the largest page; occlusion has little fine detail
_RAYS = 16  # for each texel
_TILE = 3  # texels across a block that shares one set of directions, and is then averaged (interleaved sampling)
_SHARERS = 4  # surface points that are averaged where mirrored halves or instances share a texel
_LIFT = 2e-4  # mesh radii by which a ray starts over its face
_INSIDE_OUT = 0.5  # a face whose back is this much more open than its front is seen from behind


def with_occlusion(document: Document, warn: Callable[[str], None]) -> Document:
    """A copy of `document` whose subject has a new occlusion map. Parts whose UVs cannot carry one get a new atlas."""
    parts = SceneParts.of(Asset(Path(), document, flatten(document)))
    subject = parts.subject(parts.guesses()[0])
    progress = Progress()
    with preparing_atlas(subject.mesh, "auto", _SIZE) as finish:
        sky = _Sky(subject.mesh)
        atlas = finish(progress)
    for warning in progress.warnings:
        warn(warning)
    return patch_occlusion(subject.document, atlas, [sky.image(atlas.corner_uv, page) for page in atlas.pages], warn)


class _Sky:
    """Casts rays from one mesh. Glass and cut-outs are taken to hide nothing."""

    def __init__(self, mesh: Mesh) -> None:
        self.corners = mesh.unit_vertices[mesh.faces]
        transmits = np.array([material.transmission > 0 for material in mesh.materials])[mesh.face_material]
        solid = mesh.faces[~(mesh.see_through | transmits)]
        self.caster = ray_caster(mesh.unit_vertices, solid if len(solid) else mesh.faces)
        step = np.arange(_RAYS * _TILE**2)
        radius = np.sqrt((step + 0.5) / len(step))
        turn = GOLDEN_ANGLE * step
        hemisphere = np.stack([radius * np.cos(turn), radius * np.sin(turn), np.sqrt(1 - radius**2)], 1)
        # Each set spans all heights, and starts at another turn of the spiral.
        sets = (np.arange(_TILE**2)[:, None] + np.arange(_RAYS)) % _TILE**2 + _TILE**2 * np.arange(_RAYS)
        self.directions = hemisphere[sets].astype(np.float32)
        normals = unit(area_vectors(self.corners))
        normals[~normals.any(1)] = 0, 1, 0
        centres = self.corners.mean(1)
        first_set = np.zeros(len(centres), np.int64)
        front, back = (self._openness(centres, side * normals, first_set) for side in (1, -1))
        has_back = np.array([material.double_sided for material in mesh.materials[:-1]] + [True])[mesh.face_material]
        self.normals = np.where((has_back & (front < _INSIDE_OUT * back))[:, None], -normals, normals)

    def image(self, corner_uv: Array, page: Page) -> Array:
        """The occlusion map of `page`, as bytes [S, S]."""
        size = page.size
        texels = rasterise_uv(corner_uv, page.faces, size, _SHARERS, MARGIN_TEXELS)
        points = interpolate(self.corners[texels.face], texels.weights)
        row, column = np.divmod(texels.index, size)
        openness = self._openness(points, self.normals[texels.face], row % _TILE * _TILE + column % _TILE)
        total, count = (
            uniform_filter(np.bincount(texels.index, values, size**2).reshape(size, size), _TILE).ravel()
            for values in (openness, np.ones_like(openness))
        )
        covered = np.unique(texels.index)
        return padded(covered, to_bytes(total[covered] / count[covered])[:, None], size)[..., 0]

    def _openness(self, points: Array, normals: Array, which: Array) -> Array:
        """[P]: the share of the rays, from the set `which` [P], that leave `points` [P, 3] and hit nothing."""

        def of_part(part: slice) -> Array:
            frames = np.stack([*tangent_frame(normals[part]), normals[part]], 1).astype(np.float32)
            directions = (self.directions[which[part]] @ frames).reshape(-1, 3)
            origins = np.repeat(points[part] + _LIFT * normals[part], _RAYS, 0)
            return 1 - self.caster.blocked(origins, directions).reshape(-1, _RAYS).mean(1)

        return np.concatenate(list(in_threads(of_part, slices(len(points)))))
