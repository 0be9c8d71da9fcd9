"""One frame of a capture, prepared to give the surface its colours: its pixels, and small maps of how to use them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.lens import in_picture
from texbender.alignment.registration import warp_sources
from texbender.alignment.view import View
from texbender.arrays import Array, dot, mixed, smoothstep, unit
from texbender.capture.window import Window
from texbender.geometry.surface import Samples, Surface
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

_MAP_PIXELS = 400**2
_SPAN_RADII = 1.6  # mesh radii that a typical object spans
_WORTH_REDUCING = 0.75  # a zoom nearer to one would blur more than it saves
_LENS_SIDE = 512  # pixels, at which the field of a distorted lens is drawn
_MARGIN = 0.03  # of the object's size
_DEPTH_STEP = 6.0  # map pixel widths between neighbours' depths, from which one surface hides another
# A camera or a mesh that is slightly off shows something else beside an edge. So the map pixels nearest to the outline
# or the picture's border are not used, and those near that or an occluding edge are less preferred.
_USABLE_DISTANCE = (0.5, 2.5)
_PREFERRED_DISTANCE = (0.0, 12.0)
_EDGE_PREFERENCE = 0.5


@dataclass(frozen=True, eq=False)
class Source:
    """The maps are [h, w, C] float32, and lie where `camera` shows the mesh. They cover the same field as `picture`."""

    view: View
    camera: Camera  # unit frame, at the size of the maps
    picture: Array  # [H, W, 3] sRGB bytes, cropped to the mesh
    geometry: Array  # depth, which is zero on the background, and the outward shading normal
    quality: Array  # from 0 to 1: how much to prefer each pixel to other frames', how usable it is, and its cosine
    gain: Array  # on linear colour, from the picture to the fused surface
    shift: Array  # map pixels from where the camera shows a point to where the picture does
    blur: float = 1.0  # the width of its edges, over that of the capture's sharp frames

    @classmethod
    def of(
        cls, surface: Surface, visibility: Visibility, view: View, samples: Samples, largest_span: int
    ) -> "Source | None":
        """Read a frame, and lay it over the mesh.

        Args:
            surface: The mesh.
            visibility: For that mesh.
            view: The frame.
            samples: Spread over the mesh.
            largest_span: The most pixels across the object that the texture can hold.

        Returns:
            The source, with its colours and places as they are. None if the mesh is out of the picture.
        """
        cropped = _cropped(view, samples, largest_span)
        if cropped is None:
            return None
        picture, window = cropped
        zoom = min(np.sqrt(_MAP_PIXELS / (window.width * window.height)), 1)
        size = max(round(window.width * zoom), 2), max(round(window.height * zoom), 2)
        whole = view.camera.resized(round(view.camera.width * window.zoom), round(view.camera.height * window.zoom))
        left, top = np.round(window.corner * window.zoom).astype(int).tolist()
        camera = whole.cropped(left, top, window.width, window.height).resized(*size)
        on_maps = Window(window.corner, window.zoom * zoom, *size)
        geometry = _geometry(surface, visibility, camera)
        shift = np.zeros((*on_maps.shape, 2), np.float32)
        shown = np.ones(on_maps.shape, np.float32)
        if view.mask_source != "mesh":
            shown = on_maps.crop(view.mask.astype(np.float32, copy=False))
        elif view.camera.distortion:
            small = Window.whole((view.camera.height, view.camera.width), _LENS_SIDE)
            reached = in_picture(view.camera.resized(small.width, small.height)).astype(np.float32)
            shown = Window(on_maps.corner * small.zoom, on_maps.zoom / small.zoom, *size).crop(reached)
        if view.warp:
            at, matched = warp_sources(view.warp, on_maps)
            shown = cv2.remap(shown, at, None, cv2.INTER_LINEAR) * matched
            shift = at - pixel_grid(on_maps.shape)
        gain = np.ones((*on_maps.shape, 3), np.float32)
        return cls(view, camera, picture, geometry, _quality(camera, geometry, shown > 0.5), gain, shift)

    @property
    def zoom(self) -> float:
        """Pixels of `picture` to each of the maps'."""
        return self.picture.shape[1] / self.camera.width

    @property
    def is_usable(self) -> Array:
        """[h, w] booleans: where the frame shows the mesh, clear of its edges."""
        return self.quality[..., 1] > 0.5

    def small_picture(self) -> Array:
        """[h, w, 3] sRGB bytes: `picture` at the size of the maps, and not yet shifted."""
        return cv2.resize(self.picture, (self.camera.width, self.camera.height), interpolation=cv2.INTER_AREA)

    def shifted(self, image: Array) -> Array:
        """An `image` [h, w, ...] of the picture's field, moved to where the camera shows the mesh."""
        at = pixel_grid(image.shape) + self.shift
        return cv2.remap(image, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def surface_at(self, pixel: Array) -> tuple[Array, Array]:
        """The points [P, 3] and normals [P, 3] at each `pixel` [P] of the maps, numbered row by row."""
        found = self.geometry.reshape(-1, 4).take(pixel, 0)
        row, column = np.divmod(pixel.astype(np.int32), self.camera.width)
        depth = found[:, 0]
        scaled = np.stack([column * depth, row * depth, depth], 1, dtype=np.float32)
        back = (np.linalg.inv(self.camera.K).T @ self.camera.rotation).astype(np.float32)
        return scaled @ back + self.camera.position.astype(np.float32), np.ascontiguousarray(found[:, 1:])

    @cached_property
    def optics(self) -> tuple[Array, tuple[float, ...]]:
        """For kernels: the projection, then the camera's position, its focal length, and sharp pixels to a map's."""
        camera = self.camera
        return camera.projection, (*map(float, camera.position), float(camera.K[0, 0]), float(self.zoom / self.blur))


def pixel_grid(shape: tuple[int, ...]) -> Array:
    """[h, w, 2]: each pixel's own column and row, in a picture of that `shape`."""
    return np.dstack(np.meshgrid(np.arange(shape[1], dtype=np.float32), np.arange(shape[0], dtype=np.float32)))


def _cropped(view: View, samples: Samples, largest_span: int) -> tuple[Array, Window] | None:
    """The part of the picture that shows the mesh, in no more detail than the texture can hold, and where it lies."""
    camera = view.camera
    size = np.array([camera.width, camera.height])
    at = camera.project(samples.points)
    at = at[at[:, 2] > 0]
    is_inside = ((at[:, :2] >= 0) & (at[:, :2] < size)).all(1)
    if not is_inside.any():
        return None
    zoom = largest_span / (_SPAN_RADII * camera.K[0, 0] / np.median(at[is_inside, 2]))
    picture = view.reduced(int(size.max() * (zoom if zoom < _WORTH_REDUCING else 1)) or 1)
    reduced = np.array(picture.shape[1::-1])
    zoom = reduced.max() / size.max()
    corners = zoom * np.array([at[:, :2].min(0), at[:, :2].max(0)]).clip(0, size)
    margin = _MARGIN * np.ptp(corners, axis=0).max() + 2
    (left, top), (right, bottom) = (corners + np.array([[-margin], [margin]])).clip(0, reduced).astype(int).tolist()
    window = Window(np.array([left, top]) / zoom, float(zoom), right - left, bottom - top)
    return picture[top:bottom, left:right].copy(), window


def _geometry(surface: Surface, visibility: Visibility, camera: Camera) -> Array:
    layer = visibility.layers(camera)[0]
    depths = surface.vertices @ camera.rotation[2] + camera.translation[2]
    geometry = np.zeros((camera.height * camera.width, 4), np.float32)
    geometry[layer.pixel, 0] = dot(depths[surface.faces.take(layer.face, 0)], layer.weights)
    geometry[layer.pixel, 1:] = unit(
        mixed(surface.shading_corners.reshape(-1, 3), 3 * layer.face[:, None] + np.arange(3), layer.weights)
    )
    return geometry.reshape(camera.height, camera.width, 4)


def _quality(camera: Camera, geometry: Array, is_shown: Array) -> Array:
    depth = np.ascontiguousarray(geometry[..., 0])
    step = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    is_object = is_shown & (depth > 0)
    is_object[[0, -1]] = is_object[:, [0, -1]] = False
    is_clear = is_object & (step < _DEPTH_STEP * depth / np.float32(camera.K[0, 0]))
    inside, distance = (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3) for mask in (is_object, is_clear))
    usable = smoothstep(inside, *_USABLE_DISTANCE)
    preference = _EDGE_PREFERENCE + (1 - _EDGE_PREFERENCE) * smoothstep(distance, *_PREFERRED_DISTANCE)
    facing = np.abs(np.einsum("chw,hwc->hw", camera.ray_grid(slice(None)).astype(np.float32), geometry[..., 1:]))
    return np.dstack([preference * usable, usable, facing]).astype(np.float32)
