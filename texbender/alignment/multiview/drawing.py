"""A shot with the mesh drawn over it, in a window on the object."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import cv2
import numpy as np

from texbender.alignment.edges import Lines, PictureEdges
from texbender.alignment.lens import in_picture, undistorted
from texbender.alignment.multiview.cameras import through_lens
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.outlines import distance_inside, values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import STEP_PIXELS, Proxy, Sketch
from texbender.arrays import Array, dot, unit
from texbender.capture.window import Window
from texbender.renderers.camera import Camera

SPAN = 320  # pixels across the object
_MARGIN = 0.08  # of the object's size
_MOST_ZOOM = 2.0
_MOST_POINTS = 500  # on the lines
_WHOLE_OUTLINE = 0.5  # points on the outline, for each pixel across the window, that are enough to judge by
_CLEAR_OUTLINE = 0.35  # a share on edges that chance does not give
_KEPT = 28  # drawings, of about 8 MB each
_RIM = 3  # pixels along the outline that may show the backdrop
_LEAST_FACING = 0.25  # cosine


@dataclass(frozen=True)
class OutlineFit:
    """Both are shares, up to one."""

    on_edges: float  # beyond chance
    in_view: float  # of enough outline to judge by

    def deficit(self, usual: float) -> float:
        """How far it falls short of the `usual` share on edges. An outline that is out of view cannot."""
        return self.in_view * max(usual - self.on_edges, 0) / max(usual, _CLEAR_OUTLINE)


@dataclass(frozen=True, eq=False)
class Drawing:
    """Pictures and poses are in the window's pixels, and free of the lens's distortion."""

    camera: Camera  # in the shot's pixels
    proxy: Proxy
    edges: PictureEdges
    mask: Array | None  # [h, w] from 0 to 1, if the object was segmented

    @classmethod
    def of(cls, model: Reconstruction, number: int, camera: Camera | None = None, span: int = SPAN) -> "Drawing":
        """Draw the mesh over one shot.

        Args:
            model: With the shot, and any mask of it.
            number: The shot's.
            camera: In the place of the model's own.
            span: The most pixels across the object.

        Returns:
            The drawing.
        """
        camera = camera or model.cameras[number]
        finder = model.scene.finder
        rgb = model.scene.shots[number].rgb
        shown = camera.project(finder.rough.vertices)
        corners = shown[:, :2].clip(0, np.array(rgb.shape[1::-1]) - 1)
        low = corners.min(0).astype(int)
        size = corners.max(0).astype(int) + 1 - low
        window = Window.around((*low, *size), min(span, _MOST_ZOOM * size.max()), _MARGIN)
        part, local = window.source(rgb.shape)
        floats = np.zeros(rgb.shape, np.float32)
        floats[part] = undistorted(rgb, camera, part) / np.float32(255)
        edges = PictureEdges(floats, window)
        if camera.distortion:
            edges.visible &= local.crop(in_picture(camera, part).astype(np.float32)) > 0.99
        mask = model.masks.get(number)
        if mask is not None:
            mask = local.crop(undistorted(mask, camera, part) / np.float32(255))
        return cls(camera, finder.medium, edges, mask)

    def seen_by(self, camera: Camera) -> "Drawing":
        """The same window on the same picture, with the mesh as another `camera` of the same lens shows it."""
        return Drawing(camera, self.proxy, self.edges, self.mask)

    @property
    def window(self) -> Window:
        """On the shot."""
        return self.edges.window

    @cached_property
    def pose(self) -> Pose:
        """The camera, in the window's pixels."""
        return Pose.of(self.camera).into(self.window)

    @cached_property
    def sketch(self) -> Sketch:
        """The mesh."""
        return self.proxy.sketch(self.pose, self.window.width, self.window.height)

    @cached_property
    def lines(self) -> Lines:
        """The mesh's outline and creases."""
        lines = self._all_lines
        return lines[np.arange(0, len(lines), len(lines) // _MOST_POINTS + 1)]

    @cached_property
    def _all_lines(self) -> Lines:
        return Lines.of(self.proxy, self.pose, self.edges.visible)

    @cached_property
    def on_edges(self) -> tuple[float, float]:
        """How much more of the outline has an edge along it than beside it; and the same of the creases."""
        return self.edges.beyond_chance(self.lines)

    @property
    def outline(self) -> OutlineFit:
        """How well the mesh's outline lies on the picture's edges."""
        in_view = min(np.count_nonzero(self._all_lines.is_outline) / _WHOLE_OUTLINE / max(self.window.shape), 1)
        return OutlineFit(self.on_edges[0], in_view)

    @cached_property
    def usable(self) -> Array:
        """[h, w]: where the picture surely shows the mesh."""
        covered = self.sketch.face >= 0
        if self.mask is not None:
            covered &= self.mask > 0.5
        return distance_inside(covered & self.edges.visible) > _RIM

    @cached_property
    def surface(self) -> tuple[Array, Array, Array]:
        """The usable pixels [P, 2] that show the mesh squarely enough, with their points and normals [P, 3]."""
        row, column = np.nonzero(self.usable)
        at = np.c_[column, row]
        points = self.pose.lift(at, self.sketch.nearness[row, column])
        normals = self.proxy.planes[self.sketch.face[row, column], :3]
        facing = dot(normals, unit(self.camera.position - points))
        kept = np.abs(facing) > _LEAST_FACING
        return at[kept], points[kept], (normals * np.sign(facing)[:, None])[kept]

    def showing(self, points: Array, normals: Array) -> tuple[Array, Array]:
        """Where `points` with these `normals` [P, 3] show, [P, 2]; and how squarely, [P], which is 0 if hidden."""
        shown = self.pose.project(points)
        at = shown[:, :2]
        step = STEP_PIXELS * self.pose.perspective / self.pose.scale
        is_seen = values_at(self.usable, at) & (np.abs(values_at(self.sketch.nearness, at) - shown[:, 2]) < step)
        cosine = dot(normals, unit(self.camera.position - points))
        return at, cosine * (is_seen & (cosine > _LEAST_FACING))

    def to_shot(self, at: Array) -> Array:
        """The window's pixels `at` [P, 2], in the real picture."""
        return through_lens(self.camera, self.window.to_picture(at))

    @cached_property
    def mask_depth(self) -> Array:
        """[h, w]: how many pixels inside the mask each one lies; negative outside."""
        assert self.mask is not None
        inside = self.mask > 0.5
        outside = ~inside & self.edges.visible  # where the frame cuts the object, it has no outline
        depth = np.where(inside, distance_inside(~outside) - 1, 1 - distance_inside(~inside))
        return cv2.GaussianBlur((depth + self.mask - 0.5).astype(np.float32), (3, 3), 0)


def drawings_of(model: Reconstruction) -> Callable[[int], Drawing]:
    """Draws the shots of `model` by number, and keeps the latest. It is valid until a camera moves."""
    return lru_cache(_KEPT)(partial(Drawing.of, model))
