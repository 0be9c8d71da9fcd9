"""Bake very large maps in little memory: complete the surface on smaller ones, and lay the pictures over in tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.appearance.observation import SURE
from texbender.arrays import Array, to_bytes, to_linear, to_srgb
from texbender.assets.atlas import Atlas, Page
from texbender.assets.patch import Maps
from texbender.completion.inpainter import blend
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.material import CHANNELS
from texbender.parallel import slices
from texbender.progress import Progress
from texbender.texturing.bake import Canvas, weights_for
from texbender.texturing.projection import read_pictures

WORKING_TEXELS = 1.5 * 4096**2  # in all pages. Completing takes about 100 bytes for each.
TILE_TEXELS = 1 << 21
_SMALLEST_PAGE = 16  # texels


def working_atlas(atlas: Atlas) -> Atlas:
    """`atlas`, with its pages halved until they can be completed at once."""
    shrink = 1
    while sum((page.size / shrink) ** 2 for page in atlas.pages) > WORKING_TEXELS:
        shrink *= 2
    pages = [replace(page, size=max(page.size // shrink, min(page.size, _SMALLEST_PAGE))) for page in atlas.pages]
    return replace(atlas, pages=pages)


@dataclass(frozen=True)
class Enlarger:
    """What is known of a surface at any resolution."""

    surface: Surface
    atlas: Atlas
    priority: Array  # [F], as for `Canvas.over`
    evidence: Evidence | None  # None where the pictures' own pixels are not wanted
    stored_alpha: Callable[[Array, Array], Array] | None  # the file's, at faces and barycentric weights

    def is_needed(self, working: list[Maps]) -> bool:
        """Whether any of the `working` maps is smaller than its page."""
        return any(len(maps.base_colour) < page.size for maps, page in zip(working, self.atlas.pages, strict=True))

    def enlarged(self, working: list[Maps], progress: Progress) -> list[Maps]:
        """The `working` maps at the sizes of their pages. `progress` is told of each tile."""
        return [self._enlarged(maps, page, progress) for maps, page in zip(working, self.atlas.pages, strict=True)]

    def _enlarged(self, maps: Maps, page: Page, progress: Progress) -> Maps:
        size = page.size
        if len(maps.base_colour) == size:
            return maps
        assert maps.seen is not None
        colour, metal_rough, seen = (
            cv2.resize(own, (size, size)) for own in (maps.base_colour, maps.metallic_roughness, maps.seen)
        )
        large = replace(maps, base_colour=colour, metallic_roughness=metal_rough, seen=seen)
        one_page = replace(self.atlas, pages=[page])
        for rows in slices(size, max(TILE_TEXELS // size, 1)):
            progress.advance(rows.start / size)
            tile = Canvas.over(self.surface, one_page, self.priority, rows=rows)
            if len(tile.index):
                self._sharpen(large, tile)
        return large

    def _sharpen(self, maps: Maps, tile: Canvas) -> None:
        assert maps.seen is not None
        texels = maps.base_colour.reshape(maps.seen.size, -1)
        if self.stored_alpha:
            texels[tile.index, CHANNELS["alpha"].component] = to_bytes(self.stored_alpha(tile.face, tile.weights))
        if self.evidence:
            seen = read_pictures(self.surface, tile, self.evidence)
            colour = CHANNELS["base_color"].components
            blended = blend(seen, to_linear(texels[tile.index, colour] / np.float32(255)))
            values = np.column_stack([to_srgb(blended), seen.confidence / SURE])
            index, values = tile.merged(values, tile.spans[0], weights_for(seen))
            texels[index, colour] = to_bytes(values[:, :-1])
            maps.seen.reshape(-1)[index] = to_bytes(values[:, -1])
