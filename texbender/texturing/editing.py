"""Paint over a file's old base colour, and leave all else as it is. A touch-up and a fill both do that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.arrays import Array, length, to_bytes, to_linear, to_srgb
from texbender.assets.atlas import Atlas, Page
from texbender.assets.glow import Change
from texbender.assets.gltf import Document
from texbender.assets.materials import REPEAT, Texture
from texbender.assets.mesh import Mesh, Placement
from texbender.assets.patch import Maps, patch
from texbender.assets.texels import nearest_texels
from texbender.geometry.surface import Surface
from texbender.material import COLUMNS
from texbender.parallel import slices
from texbender.progress import Progress
from texbender.texturing.bake import Canvas, by_chunks
from texbender.texturing.options import TextureOptions

_TILE_TEXELS = 1 << 21  # are handled at a time, to bound memory
_LAYERS = 3  # faces that count in one texel
_GUTTER = 2  # texels beyond an island's margin that follow a changed one, so that mip maps show no seam
_SAME_PLACE = 0.01  # mesh radii between two points that share a texel
_LEAST_ECHO = 0.2  # of the changed texels must show in a second place, for a warning
_REMAP_ROW = 1 << 12  # points; OpenCV takes no image with a side of 2^15
_UV_ROUNDING = 1e-3
# The columns of a page's image.
_COLOUR = slice(0, 3)
_ALPHA, _ROUGHNESS, _METALLIC, _SHARE = range(3, 7)


@dataclass(frozen=True)
class PaintedPage:
    """One page's maps, and where their colours came from."""

    maps: Maps
    origins: Array  # [S, S, 3] bytes: the shares of each texel's colour that were seen, copied and kept
    is_new: bool  # its UVs


@dataclass(frozen=True)
class Painted:
    """A document, with the pages that were made for it."""

    document: Document
    pages: list[PaintedPage]


@dataclass(frozen=True)
class Brush:
    """What is painted over the old colours."""

    reach: Array  # [F]: 0 on faces that it surely misses. Where faces share texels, those of most reach count.
    stroke: Callable[[Canvas], Array]  # [P, 4]: linear colour, and its share against the old one
    covers_all: bool = False


def edit(
    document: Document,
    surface: Surface,
    atlas: Atlas,
    brush: Brush,
    options: TextureOptions,
    progress: Progress,
    glows: Mapping[int, Change] | None = None,
) -> Painted:
    """Paint with a brush. Materials that it misses stay as they are, and so do the other texels of those that it hits.

    Args:
        document: The file.
        surface: The parts of it that may be painted.
        atlas: Their UVs. A map that can be painted as it is keeps its own size, unless the brush covers all.
        brush: What to paint.
        options: The job's, for any metallic, roughness and alpha that the user has set.
        progress: Told of each tile, and of what could not be kept.
        glows: As for `patch`.

    Returns:
        The painted copy of the document.
    """
    mesh = surface.mesh
    changes_all = bool(brush.covers_all or options.given_channels) or options.alpha == "opaque" or options.uv == "new"
    pages = []
    painted = []
    for whole in atlas.pages:
        for page, old in [(whole, None)] if brush.covers_all else _by_old_map(mesh, atlas, whole):
            if not changes_all:
                page = _within_reach(page, brush.reach)
            if not page.placements:
                continue
            image, is_echoed = _page_image(surface, replace(atlas, pages=[page]), brush, options, progress)
            if not (changes_all or image[..., _SHARE].any()):
                continue
            if not brush.covers_all:
                _warn_of(page, is_echoed, mesh, options, progress)
            pages.append(page)
            painted.append(_finished(mesh, page, image, old, brush, options))
    if not pages:
        return Painted(document, [])
    alpha_mode = "OPAQUE" if options.alpha == "opaque" else None
    maps = [page.maps for page in painted]
    return Painted(patch(document, replace(atlas, pages=pages), maps, alpha_mode, glows, progress.warn), painted)


def read_bilinear(image: Array, at: Array, border: int = cv2.BORDER_CONSTANT) -> Array:
    """[P, C]: `image` [H, W, C] at the columns and rows `at` [P, 2], with OpenCV's `border` beyond its edges."""
    grid = np.pad(at.astype(np.float32), ((0, _REMAP_ROW - len(at) % _REMAP_ROW), (0, 0))).reshape(-1, _REMAP_ROW, 2)
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=border).reshape(-1, image.shape[2])[: len(at)]


def _by_old_map(mesh: Mesh, atlas: Atlas, page: Page) -> list[tuple[Page, Texture | None]]:
    """`page`, split into one for each old map that can be painted as it is, and one for all the rest."""
    groups: dict[tuple[bytes, bytes] | None, list[Placement]] = {}
    for placement in page.placements:
        material = mesh.material_of(placement)
        key = None
        if not page.is_new and _shows_its_map(mesh, placement, atlas.corner_uv[placement.faces]):
            key = material.textures["base_colour"].encoded, material.base_colour.tobytes()
        groups.setdefault(key, []).append(placement)
    pages: list[tuple[Page, Texture | None]] = []
    for key, placements in groups.items():
        old = mesh.material_of(placements[0]).textures["base_colour"] if key else None
        pages.append((Page(placements, max(old.pixels.shape[:2]) if old else page.size, page.is_new), old))
    return pages


def _shows_its_map(mesh: Mesh, placement: Placement, uv: Array) -> bool:
    """Whether a placement's colours are those of one map, read plainly at its first UVs."""
    texture = mesh.material_of(placement).textures.get("base_colour")
    if texture is None or texture.uv_set or not np.array_equal(texture.transform, np.eye(2, 3)):
        return False
    is_inside = uv.min() > -_UV_ROUNDING and uv.max() < 1 + _UV_ROUNDING
    repeats = texture.wrap == (REPEAT, REPEAT)
    return bool((is_inside or repeats) and (mesh.colours[mesh.faces[placement.faces]] == 1).all())


def _within_reach(page: Page, reach: Array) -> Page:
    """Parts that the brush misses need no new UVs. Those on an old map stay together, to go on sharing it."""
    hit = {placement.primitive for placement in page.placements if reach[placement.faces].any()}
    return replace(page, placements=[p for p in page.placements if p.primitive in hit or (hit and not page.is_new)])


def _page_image(
    surface: Surface, atlas: Atlas, brush: Brush, options: TextureOptions, progress: Progress
) -> tuple[Array, bool]:
    """The padded bytes [S, S, 7] of the `atlas`'s one page, and whether much of the paint shows in a second place."""
    size = atlas.pages[0].size
    image = np.zeros((size * size, _SHARE + 1), np.uint8)
    is_used = np.zeros(size * size, bool)
    echoes = 0
    for rows in slices(size, max(_TILE_TEXELS // size, 1)):
        progress.advance(rows.start / size)
        tile = Canvas.over(surface, atlas, brush.reach, 1 if brush.covers_all else _LAYERS, rows)
        values = by_chunks(lambda part, tile=tile: _texels(surface.mesh, tile[part], brush, options), len(tile.face))  # type: ignore[misc]
        order = np.argsort(values[:, _SHARE], kind="stable")  # of the points in one texel, the most painted wins
        image[tile.index[order]] = values[order]
        is_used[tile.index] = True
        is_shared = (np.diff(tile.index) == 0) & (length(np.diff(tile.points, axis=0)) > _SAME_PLACE)
        echoes += int(np.count_nonzero(is_shared & np.diff(values[:, _SHARE] > 0)))
    is_echoed = bool(echoes > _LEAST_ECHO * np.count_nonzero(image[:, _SHARE]))
    if not is_used.any():
        return image.reshape(size, size, -1), False
    padded = image[is_used].take(nearest_texels(np.flatnonzero(is_used), size), 0)
    near = cv2.dilate(is_used.reshape(size, size).view(np.uint8), np.ones((2 * _GUTTER + 1,) * 2, np.uint8))
    padded[..., _SHARE] *= near
    return padded, is_echoed


def _texels(mesh: Mesh, canvas: Canvas, brush: Brush, options: TextureOptions) -> Array:
    """[P, 7] bytes: the page's columns at the `canvas`'s points."""
    values = np.zeros((len(canvas.face), _SHARE + 1), np.float32)
    if not len(values):
        return to_bytes(values)
    old = mesh.attributes(canvas.face, canvas.weights)
    stroke = brush.stroke(canvas)
    values[:, _COLOUR] = old[:, COLUMNS["base_color"]]
    own = np.flatnonzero(stroke[:, 3])
    under = to_linear(values[own, _COLOUR])
    values[own, _COLOUR] = to_srgb(under + stroke[own, 3:] * (stroke[own, :3] - under))
    values[:, _ALPHA] = mesh.stored_alpha(canvas.face, canvas.weights)
    for name, column in ("roughness", _ROUGHNESS), ("metallic", _METALLIC):
        values[:, column] = options.given_channels.get(name, old[:, COLUMNS[name]])
    values[:, _SHARE] = stroke[:, 3]
    return to_bytes(values)


def _finished(
    mesh: Mesh, page: Page, image: Array, old: Texture | None, brush: Brush, options: TextureOptions
) -> PaintedPage:
    """The page's maps. Where the brush missed, an `old` map's own texels are put back."""
    colour = image[..., : _ALPHA + 1]
    share = np.ascontiguousarray(image[..., _SHARE])
    metal_rough = np.dstack([np.full_like(share, 255), image[..., _ROUGHNESS], image[..., _METALLIC]])
    if old:
        kept = _multiplied(old.pixels, mesh.material_of(page.placements[0]).base_colour)
        size = kept.shape[1::-1]
        share, new = (cv2.resize(own, size, interpolation=cv2.INTER_AREA) for own in (share, colour))
        colour = kept.copy()
        np.copyto(colour[..., _COLOUR], new[..., _COLOUR], where=share[..., None] > 0)
    if (colour[..., _ALPHA] == 255).all():
        colour = colour[..., _COLOUR]
    if brush.covers_all:
        share = np.full_like(share, 255)
    maps = Maps(
        np.ascontiguousarray(colour),
        metal_rough,
        share,
        keeps_metal_rough=not options.given_channels,
        is_touch_up=not brush.covers_all,
        is_pixel_art=bool(old and old.nearest),
    )
    return PaintedPage(maps, np.dstack([share, 0 * share, 255 - share]), page.is_new)


def _multiplied(pixels: Array, factor: Array) -> Array:
    """The bytes `pixels` [H, W, 4] with a material's linear `factor` [4] in them, as the new map has none."""
    if (factor == 1).all():
        return pixels
    levels = np.arange(256)[:, None] / 255
    table = to_bytes(np.c_[to_srgb(to_linear(levels) * factor[:3]), levels * factor[3]])
    return cv2.LUT(pixels, table[None])


def _warn_of(page: Page, is_echoed: bool, mesh: Mesh, options: TextureOptions, progress: Progress) -> None:
    has_map = any("base_colour" in mesh.material_of(placement).textures for placement in page.placements)
    if page.is_new and has_map and options.uv != "new":
        progress.warn(
            "The painted parts' UVs repeat or overlap, so they got new ones, and their old map was resampled."
        )
    if is_echoed:
        progress.warn(
            "Mirrored parts or instances share their texels, so the paint shows on each of them. "
            "--uv new gives mirrored parts texels of their own."
        )
