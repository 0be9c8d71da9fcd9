"""Compare a picture with a textured mesh seen from every side and at every roll."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.pose.coarse import Moments, is_distinct
from texbender.alignment.pose.model import Pose
from texbender.arrays import Array, sphere_directions, tangent_frame
from texbender.geometry.surface import Surface
from texbender.renderers.visibility import Visibility

_DIRECTIONS = 200  # about 14° apart, which refining bridges
_ROLLS = 36
_PERSPECTIVE = 0.25
_DRAWN = 56  # pixels across each drawing
_DRAWN_FILL = 0.94  # of a drawing that the mesh spans
_FRAMED_VERTICES = 2000  # at most, from which a drawing's bounds are taken
_NOISE = 0.03  # sRGB; colours that vary less are not scaled up
_DISTINCT_DEGREES = 25  # closer poses would refine to the same one


class TexturedTemplates:
    """Small drawings of one mesh's base colour from all round.

    Position and size come from the convex hull, so a hole that only the mesh or only the mask has does not move them.
    """

    def __init__(self, surface: Surface, visibility: Visibility) -> None:
        back = sphere_directions(_DIRECTIONS)
        right, up = tangent_frame(back)
        corners = surface.corners.reshape(-1, 3)
        corners = corners[:: len(corners) // _FRAMED_VERTICES + 1]
        framed = [_framed(rotation, corners) for rotation in np.stack([right, -up, -back], 1)]
        layers = [visibility.layers(pose.camera(_DRAWN, _DRAWN))[0] for pose in framed]
        face, weights = (np.concatenate([getattr(layer, name) for layer in layers]) for name in ("face", "weights"))
        colours = np.split(surface.mesh.attributes(face, weights)[:, :3], np.cumsum([len(own.face) for own in layers]))
        self._poses = []  # each for a picture whose hull has centroid 0 and radius 1
        features = []
        for pose, layer, own in zip(framed, layers, colours, strict=False):
            pixels = np.zeros((_DRAWN**2, 4), np.float32)
            pixels[layer.pixel] = np.c_[own, np.ones(len(own))]
            image = pixels.reshape(_DRAWN, _DRAWN, 4)
            moments, feature = _features(image[..., :3], image[..., 3], np.zeros(1))
            centre = (pose.centre - moments.centroid) / moments.radius
            self._poses.append(Pose(pose.rotation, centre, pose.scale / moments.radius, _PERSPECTIVE))
            features.append(feature)
        self._features = np.concatenate(features)

    def candidates(self, rgb: Array, mask: Array, count: int) -> list[Pose]:
        """The `count` distinct poses that look most like `mask` [h, w] in a small picture `rgb` [h, w, 3]."""
        rolls = np.arange(_ROLLS) * 2 * np.pi / _ROLLS
        turns = Rotation.from_rotvec(rolls[:, None] * [0, 0, 1]).as_matrix()
        moments, features = _features(rgb, mask, rolls)
        poses: list[Pose] = []
        for index in np.argsort(-(self._features @ features.T).ravel(), kind="stable"):
            drawn, turn = self._poses[index // _ROLLS], turns[index % _ROLLS]
            centre = moments.centroid + moments.radius * turn[:2, :2] @ drawn.centre
            pose = Pose(turn @ drawn.rotation, centre, drawn.scale * moments.radius, _PERSPECTIVE)
            if is_distinct(pose, poses, _DISTINCT_DEGREES):
                poses.append(pose)
            if len(poses) == count:
                break
        return poses


def _framed(rotation: Array, points: Array) -> Pose:
    shown = Pose(rotation, np.zeros(2), 1.0, _PERSPECTIVE).project(points)[:, :2]
    low, high = shown.min(0), shown.max(0)
    scale = _DRAWN_FILL * _DRAWN / max((high - low).max(), 1e-6)
    return Pose(rotation, _DRAWN / 2 - scale * (low + high) / 2, scale, _PERSPECTIVE)


def _features(rgb: Array, mask: Array, rolls: Array) -> tuple[Moments, Array]:
    """The hull's moments, and a vector for each of the `rolls`.

    The dot product of two vectors is the correlation of their silhouettes plus that of their colours.
    """
    hull = np.zeros_like(mask)
    if (inside := cv2.findNonZero((mask > 0.5).view(np.uint8))) is not None:
        cv2.fillConvexPoly(hull, cv2.convexHull(inside), 1)
    moments = Moments.of(hull)
    weight = mask[..., None]
    mean = (rgb * weight).sum((0, 1)) / max(mask.sum(), 1)
    layers = np.dstack([mask, (rgb - mean) * weight]).astype(np.float32)
    layers = np.pad(layers, ((1, 1), (1, 1), (0, 0)))  # since a stamp repeats the border
    shape, *channels = Moments(moments.centroid + 1, moments.radius).stamps(layers, rolls)
    colours = np.hstack(channels)
    colours /= np.sqrt((colours**2).sum(1) + 3 * _NOISE**2 * shape.sum(1) + 1e-9)[:, None]
    shape = shape - shape.mean(1, keepdims=True)
    shape /= np.linalg.norm(shape, axis=1, keepdims=True) + 1e-9
    return moments, np.hstack([shape, colours])
