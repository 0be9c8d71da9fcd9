"""Whether the picture itself has edges where the mesh has them. No mask has a say in this."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.outlines import crossings, normals_at, values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import Proxy
from texbender.arrays import Array, dot, length, smoothstep
from texbender.capture.window import Bounds, Window

_SPANS = (220, 480)  # pixels across the object, between which it is kept at its own size
_MARGIN = 0.15  # of the object's size
_BLUR = 0.6  # pixels; quiets noise and JPEG blocks
_LAB_WEIGHTS = np.array([1, 0.7, 0.7], np.float32)  # JPEG blurs colour more than lightness
_PROFILE = 9  # pixels to each side of a line that are read
_ALONG = (-2, 0, 2)  # pixels along the line that are averaged: an edge runs on, and texture does not
_NOISE = 0.15  # the CIELAB slope that rounding to bytes causes
_STANDS_OUT = (1.4, 3.2)  # times the slope nearby: from no edge to a sure one
_CHANCE_OFFSETS = (-7, -4, 4, 7)  # pixels beside a line, at which edges are counted to learn what chance gives
_MOST_POINTS = 3000  # on all lines together
_FEW_POINTS = 15  # so few of them count as half the evidence
_ROUGH_POINTS = 250  # on an outline that is only scored
_ROUGH_SLACK = 2  # pixels by which such an outline may miss its edge
_DIRECTION_BLUR = 1.5  # pixels over which a line's direction is averaged
_LEAST_ONE_WAY = 0.5  # where lines cross or crowd, their direction is less clear than this, from 0 to 1
_MOST_AVERAGED = 600  # points that `along_lines` draws on, which bounds its square matrix
_OTHER_LINE_WEIGHT = 0.05  # of a point whose normal is at right angles, or opposed
_OWN_WEIGHT = 1e-3  # a point with no neighbours keeps its value


@dataclass(frozen=True)
class Lines:
    """Points on the mesh's outline, creases and inner contours, as one pose shows them."""

    at: Array  # [P, 2]
    nearness: Array  # [P]
    normals: Array  # [P, 2]; on the outline they point inwards
    is_outline: Array  # [P]

    @classmethod
    def of(cls, proxy: Proxy, pose: Pose, visible: Array) -> "Lines":
        """The lines of `proxy` in `pose`, in a picture of which only the pixels `visible` [H, W] count."""
        height, width = visible.shape
        sketch = proxy.sketch(pose.zoomed(2), 2 * width, 2 * height)
        strength, rows = sketch.edges()
        cover = cv2.resize(sketch.silhouette, (width, height), interpolation=cv2.INTER_AREA)
        rows = rows[:: max(len(rows) // _MOST_POINTS, 2)].astype(float)
        at = (rows[:, :2] - 0.5) / 2
        is_outline = rows[:, 3] > 0
        normals, one_way = _directions(cv2.resize(strength, (width, height), interpolation=cv2.INTER_AREA), at)
        normals[is_outline] = normals_at(cover, at[is_outline])
        kept = values_at(_shrunk(visible), at) & (is_outline | (one_way > _LEAST_ONE_WAY))
        return cls(at, rows[:, 2], normals, is_outline)[kept]

    def __getitem__(self, chosen: Array) -> "Lines":
        return Lines(*(values[chosen] for values in vars(self).values()))

    def __len__(self) -> int:
        return len(self.at)


def _shrunk(visible: Array) -> Array:
    return cv2.erode(visible.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0) > 0


def _directions(drawing: Array, at: Array) -> tuple[Array, Array]:
    """The normals [P, 2] of a drawing's lines, and how clearly they run one way, [P]."""
    smooth = cv2.GaussianBlur(drawing, (3, 3), 0)
    dx, dy = (cv2.Sobel(smooth, -1, *order) for order in ((1, 0), (0, 1)))
    tensor = cv2.GaussianBlur(cv2.merge([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy]), (0, 0), _DIRECTION_BLUR)
    cosine, sine, total = values_at(tensor, at).astype(float).T
    angle = np.arctan2(sine, cosine) / 2
    return np.c_[np.cos(angle), np.sin(angle)], np.hypot(cosine, sine) / (total + 1e-9)


class PictureEdges:
    """A window on the object. All points and poses given to it are in the window's pixels."""

    def __init__(self, rgb: Array, window: Window) -> None:
        self.window = window
        self.visible = window.reach(rgb.shape)
        self.rgb = window.crop(rgb, interpolation=cv2.INTER_CUBIC).clip(0, 1)
        self.pixel_size = max(window.zoom, 1.0)  # the width of one of the picture's own pixels

    @classmethod
    def around(cls, rgb: Array, bounds: Bounds) -> "PictureEdges":
        """For the object within `bounds` in the picture `rgb` [H, W, 3]."""
        return cls(rgb, Window.around(bounds, np.clip(max(bounds[2:]), *_SPANS), _MARGIN))

    @cached_property
    def clear_of_frame(self) -> Array:
        """[h, w]: where an outline would be the object's own, and not the picture's border."""
        return _shrunk(self.visible)

    @cached_property
    def lab(self) -> Array:
        """[h, w, 3]: the window in CIELAB, with its noise quieted."""
        return (
            cv2.GaussianBlur(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2Lab), (0, 0), _BLUR * self.pixel_size) * _LAB_WEIGHTS
        )

    def slopes(self, at: Array, normals: Array) -> Array:
        """[P, 2 · PROFILE + 1]: how fast the colour changes along `normals` [P, 2], pixel by pixel around `at`."""
        if not len(at):
            return np.zeros((0, 2 * _PROFILE + 1), np.float32)
        steps = self.pixel_size * (np.arange(-_PROFILE, _PROFILE + 2) - 0.5)
        across = (at[:, None] + steps[:, None] * normals[:, None]).astype(np.float32)
        tangents = (self.pixel_size * normals[:, None, ::-1] * [1, -1]).astype(np.float32)
        colours = sum(
            cv2.remap(self.lab, across + step * tangents, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for step in _ALONG
        )
        return length(np.diff(colours, axis=1)) / len(_ALONG)

    def support(self, at: Array, normals: Array) -> tuple[Array, Array]:
        """Measure whether the picture has edges along some lines.

        Args:
            at: [P, 2], points on them.
            normals: [P, 2].

        Returns:
            [P] each, from 0 to 1: whether an edge runs along each line, and whether one runs a little beside it.
        """
        slopes = self.slopes(at, normals)
        usual = np.median(slopes, 1) + _NOISE

        def near(offset: int) -> Array:
            peak = slopes[:, _PROFILE + offset - 1 : _PROFILE + offset + 2].max(1)
            return smoothstep(peak / usual, *_STANDS_OUT)

        return near(0), np.mean([near(offset) for offset in _CHANCE_OFFSETS], 0)

    def beyond_chance(self, lines: Lines) -> tuple[float, float]:
        """How much more of the outline of `lines` has an edge along it than beside it; and the same of the creases."""
        along, beside = self.support(lines.at, lines.normals)
        kinds = lines.is_outline, ~lines.is_outline
        outline, creases = (float((along - beside)[kind].sum() / (kind.sum() + _FEW_POINTS)) for kind in kinds)
        return outline, creases

    def outline_support(self, mask: Array, within: Array | None = None) -> float:
        """From 0 to 1: how much of the outline of `mask` [h, w] runs along edges, give or take a rough fit's error.

        If the boolean `within` [h, w] is given, only the outline there counts.
        """
        at = crossings(mask)
        at = at if within is None else at[values_at(within, at)]
        at = at[:: len(at) // _ROUGH_POINTS + 1]
        slopes = self.slopes(at, normals_at(mask, at))
        peak = slopes[:, _PROFILE - _ROUGH_SLACK : _PROFILE + _ROUGH_SLACK + 1].max(1)
        return float(smoothstep(peak / (np.median(slopes, 1) + _NOISE), *_STANDS_OUT).mean()) if len(at) else 0.0

    def closest_edge(self, at: Array, normals: Array, reach: float) -> tuple[Array, Array]:
        """Find the likeliest edge near each point of some lines.

        Args:
            at: [P, 2], the points.
            normals: [P, 2], along which the edges are sought.
            reach: About how far, in the picture's pixels.

        Returns:
            [P] each: how far along its normal each edge lies, and how sure that is.
        """
        slopes = self.slopes(at, normals)
        usual = np.median(slopes, 1, keepdims=True) + _NOISE
        offsets = np.arange(1 - _PROFILE, _PROFILE)
        before = slopes[:, :-2]
        middle = slopes[:, 1:-1]
        after = slopes[:, 2:]
        is_peak = (middle >= before) & (middle > after)
        merit = is_peak * np.log1p(middle / usual) * np.exp(-0.5 * (offsets / reach) ** 2)
        best = np.arange(len(at)), merit.argmax(1)
        between = (before - after)[best] / np.minimum(2 * (before + after - 2 * middle)[best], -1e-9)
        sure = is_peak[best] * smoothstep(middle[best] / usual[:, 0], *_STANDS_OUT)
        return self.pixel_size * (offsets[best[1]] + between.clip(-0.5, 0.5)), sure


def along_lines(at: Array, normals: Array, values: Array, reach: float) -> Array:
    """Average values along lines.

    Args:
        at: [P, 2], points on the lines.
        normals: [P, 2], which tell one line from another beside it.
        values: [P].
        reach: About how many pixels to average over.

    Returns:
        [P].
    """
    some = slice(None, None, len(at) // _MOST_AVERAGED + 1)
    offset = (at[:, None] - at[some]).astype(np.float32)
    weight = np.exp(-dot(offset, offset) / (2 * reach**2)) * (normals @ normals[some].T).clip(_OTHER_LINE_WEIGHT)
    return (weight @ values[some] + _OWN_WEIGHT * values) / (weight.sum(1) + _OWN_WEIGHT)
