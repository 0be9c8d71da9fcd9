"""From values at surface points to padded maps."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from texbender.appearance.observation import SURE, Seen
from texbender.arrays import Array, mixed, to_bytes, to_srgb
from texbender.assets.atlas import Atlas, Page
from texbender.assets.patch import Maps
from texbender.assets.texels import MARGIN_TEXELS, nearest_texels, rasterise_uv
from texbender.geometry.surface import Surface
from texbender.material import CHANNELS, Material
from texbender.parallel import in_threads

CHUNK = 1 << 16  # texels handled at a time, to bound memory
_LAYERS = 2  # faces that count in one texel
_PROBE_SIZE = 256  # texels across the pages on which overlaps are sought
_LEAST_WEIGHT = np.float32(1e-4)  # of an unseen point, among those that share its texel


@dataclass(frozen=True)
class Canvas:
    """The surface point of every texel, one page after another."""

    sizes: list[int]
    spans: list[slice]
    index: Array  # [P], within its page
    face: Array  # [P]
    weights: Array  # [P, 3]
    points: Array  # [P, 3]

    @classmethod
    def over(
        cls, surface: Surface, atlas: Atlas, priority: Array, layers: int = _LAYERS, rows: slice | None = None
    ) -> "Canvas":
        """Find the surface point of every texel.

        Args:
            surface: The mesh.
            atlas: Its UVs and pages.
            priority: [F]. Where mirrored halves or instances share texels, the faces of highest priority count.
            layers: How many faces count in such a texel.
            rows: Those of each page that are wanted; by default, all.

        Returns:
            The canvas.
        """
        pages = []
        for page in atlas.pages:
            faces = _best_instances(page, priority, layers)
            faces = faces[np.argsort(-priority[faces], kind="stable")]
            pages.append(
                rasterise_uv(atlas.corner_uv, faces, page.size, layers=layers, margin=MARGIN_TEXELS, rows=rows)
            )
        ends = np.cumsum([0] + [len(texels.index) for texels in pages])
        index, face, weights = (_joined([getattr(t, name) for t in pages]) for name in ("index", "face", "weights"))
        corners = surface.faces.astype(np.int32)
        vertices = surface.vertices.astype(np.float32)
        points = by_chunks(lambda part: mixed(vertices, corners.take(face[part], 0), weights[part]), len(face))
        return cls(
            [page.size for page in atlas.pages], list(map(slice, ends[:-1], ends[1:])), index, face, weights, points
        )

    @classmethod
    def for_any_pictures(cls, surface: Surface, atlas: Atlas) -> "Canvas | None":
        """The canvas of `surface` and `atlas`, or None if more faces share a texel than it can hold.

        Only then does it matter which faces the pictures show best.
        """
        equal = np.zeros(len(surface.faces))
        small = replace(atlas, pages=[replace(page, size=min(page.size, _PROBE_SIZE)) for page in atlas.pages])
        probe = cls.over(surface, small, equal, _LAYERS + 1)
        is_crowded = any(np.bincount(probe.index[span]).max(initial=0) > _LAYERS for span in probe.spans)
        return None if is_crowded else cls.over(surface, atlas, equal)

    def __getitem__(self, part: slice) -> "Canvas":
        """Some of its points, to be read and not painted."""
        return Canvas([], [], self.index[part], self.face[part], self.weights[part], self.points[part])

    @cached_property
    def padding(self) -> list[Array]:
        """[S, S] for each page: which of its distinct texels is nearest to each texel of the map."""
        indices = (self.index[span] for span in self.spans)
        return [nearest_texels(index[_is_first(index)], size) for index, size in zip(indices, self.sizes, strict=True)]

    def paint(self, values: Array, weights_at: Callable[[Array], Array]) -> list[Array]:
        """One padded [S, S, C] image a page, from `values` [P, C]. Shared texels are a mean by `weights_at` them."""
        images = []
        for span, nearest in zip(self.spans, self.padding, strict=True):
            _, own = self.merged(values, span, weights_at)
            images.append(_gathered(own, nearest) if len(own) else np.zeros((*nearest.shape, own.shape[1]), own.dtype))
        return images

    def merged(self, values: Array, span: slice, weights_at: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The distinct texels in one page's `span`, and the mean of their `values` [P, C] by `weights_at` them."""
        index = self.index[span]
        own = values[span]
        first = _is_first(index)
        if first.all():
            return index, own
        # Mostly only a few texels are shared, along the charts' edges.
        shared = np.flatnonzero(~(first & np.r_[first[1:], True]))
        starts = np.flatnonzero(first[shared])
        weight = weights_at(span.start + shared)[:, None]
        mean = np.add.reduceat(own.take(shared, 0) * weight, starts) / np.add.reduceat(weight, starts)
        kept = np.flatnonzero(first)
        distinct = own.take(kept, 0)
        distinct[kept.searchsorted(shared[starts])] = mean.round() if own.dtype == np.uint8 else mean
        return index[kept], distinct


def _gathered(values: Array, index: Array) -> Array:
    """[S, S, C]: the rows `index` [S, S] of `values` [N, C]."""
    flat = index.ravel()
    return by_chunks(lambda part: values.take(flat[part], 0), len(flat)).reshape(*index.shape, -1)


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _is_first(index: Array) -> Array:
    """[P]: whether each of the sorted texels `index` is the first of its kind."""
    return np.r_[True, index[1:] != index[:-1]][: len(index)]


def _best_instances(page: Page, priority: Array, most: int) -> Array:
    """The page's faces, without those whose texels better seen instances will take anyway."""
    starts = defaultdict(list)
    for placement in page.placements:
        starts[placement.primitive, placement.faces.stop - placement.faces.start].append(placement.faces.start)
    stacks = [np.array(own)[:, None] + np.arange(count) for (_, count), own in starts.items()]
    best = [np.take_along_axis(s, np.argsort(-priority[s], 0, kind="stable")[:most], 0).ravel() for s in stacks]
    return np.sort(np.concatenate(best))


def chunks(count: int) -> list[slice]:
    """The slices that cover `count` texels, `CHUNK` at a time."""
    return [slice(start, start + CHUNK) for start in range(0, max(count, 1), CHUNK)]


def by_chunks(rows_at: Callable[[slice], Array], count: int) -> Array:
    """[count, C]: the `rows_at` each chunk of `count` texels, worked out in threads, and stored only once."""
    no_rows = rows_at(slice(0, 0))
    rows = np.empty((count, no_rows.shape[1]), no_rows.dtype)

    def fill(part: slice) -> None:
        rows[part] = rows_at(part)

    list(in_threads(fill, chunks(count)))
    return rows


def weights_for(seen: Seen) -> Callable[[Array], Array]:
    """A function for the weights of some points in shared texels, where the better `seen` point counts for more."""
    most_detail = seen.detail.max() + 1e-9
    return lambda some: _LEAST_WEIGHT + (seen.confidence[some] * seen.detail[some] / most_detail) ** 2


def bake(
    canvas: Canvas, material: Material, seen: Seen, origins_at: Callable[[slice], Array]
) -> tuple[list[Maps], list[Array]]:
    """Make each page's maps.

    Args:
        canvas: The texels.
        material: At the canvas's points. Without alpha, the maps are opaque.
        seen: How well the pictures show each point.
        origins_at: Gives [p, 3] for some of the points: the shares of their colour that are seen, copied and kept.

    Returns:
        The maps, and for each page those shares as bytes [S, S, 3]. All are padded.
    """
    channels = [channel for channel in CHANNELS.values() if channel.name in material]
    # All maps are padded together, as the columns of one image. The first four are how well each texel is seen,
    # and its origins.
    columns = {}
    count = 4
    for texture in dict.fromkeys(channel.texture for channel in channels):
        width = max(channel.components.stop for channel in channels if channel.texture == texture)
        columns[texture] = slice(count, count + width)
        count += width

    def encoded(part: slice) -> Array:
        shown = to_bytes(seen.confidence[part] / SURE)
        rows = np.full((len(shown), count), 255, np.uint8)
        rows[:, 0] = shown
        rows[:, 1:4] = to_bytes(origins_at(part))
        for channel in channels:
            values = material[channel.name][part].reshape(len(rows), channel.width)
            own = rows[:, columns[channel.texture]]
            own[:, channel.components] = to_bytes(to_srgb(values) if channel.is_srgb else values)
        return rows

    maps = []
    origins = []
    for image in canvas.paint(by_chunks(encoded, len(canvas.face)), weights_for(seen)):
        planes = cv2.split(image)  # several times quicker than copying slices of its channels
        textures = {texture: cv2.merge(planes[own]) for texture, own in columns.items()}
        maps.append(Maps(textures["base_color"], textures["metallic_roughness"], planes[0]))
        origins.append(cv2.merge(planes[1:4]))
    return maps, origins
