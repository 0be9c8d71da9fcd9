"""A touch-up is a render of the mesh that the user has painted on. Only the paint is wanted from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.view import View, silhouette_of
from texbender.arrays import Array, dot, length, smoothstep, to_linear, unit
from texbender.assets.mesh import Mesh
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.geometry.surface import RAY_OFFSET, Surface
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility
from texbender.texturing.editing import read_bilinear

_ROUNDING = 2.5 / 255  # sRGB; a pixel that differs less from the render's was not painted
_LEAST_UNPAINTED = 0.2  # of the object's pixels must be the render's, for a picture to be known as one
_EDGE_CONTRAST = 0.08  # sRGB; at such edges a JPEG or a resized copy differs most from the render
_LOSS_MARGIN = 5  # times the median loss, which the loss of an unpainted pixel stays under
_MOST_LOSS = 12 / 255  # sRGB, in even areas
_LOSS_REACH = np.ones((9, 9), np.uint8)  # pixels; a JPEG rings throughout a block
_DECAL_COVER = 0.5  # of the mesh's silhouette; a mask that covers less holds a decal, and no picture of the object
_FAINT = 0.1  # alpha
_OPAQUE = 0.99
_CLAY_ALBEDO = 0.52  # linear
_LEAST_LIGHT = 0.2  # deeper shade is not divided out, since nobody paints to match it
_BOLD_PAINT = (0.05, 0.25)  # the difference in sRGB, from a tint on the old colour to a colour of its own
_GRAZING = (0.05, 0.15)  # cosine to the camera, from no paint to all
_RIM = np.ones((3, 3), np.uint8)
_EDGE_SHARE = (0.25, 0.75)  # of painted pixels around a point, from no paint to all


@dataclass(frozen=True, eq=False)
class TouchUp:
    """The paint in one picture."""

    camera: Camera  # in the file's frame
    paint: Array  # [H, W, 4]: linear base colour times coverage, and coverage
    opacity: Array  # [H, W, 1], which a soft mask lowers

    @classmethod
    def find(cls, scene: Mesh, frame: Frame) -> "TouchUp | None":
        """The paint in `frame`, if it has a camera, and is a render of `scene` or a decal. Otherwise None."""
        if frame.camera is None or frame.camera.has_lens:
            return None
        key = "touch-up", id(scene)
        if key not in frame.memory:
            frame.memory[key] = scene, _found(scene, frame, frame.camera.resized(*frame.size))
        return frame.memory[key][1]

    def view(self, frame: Frame, surface: Surface, visibility: Visibility) -> View:
        """The view of `frame` on `surface`, which `visibility` draws. It needs no search, and is in no doubt."""
        camera = self._camera_on(surface)
        silhouette = silhouette_of(visibility, camera)
        mask = silhouette if frame.mask is None else frame.mask
        overlap = np.minimum(mask, silhouette).sum() / max(np.maximum(mask, silhouette).sum(), 1)
        return View(frame, mask, frame.mask_source or "mesh", camera, float(overlap), True, candidates=[camera])

    def reach(self, surface: Surface) -> Array:
        """[F]: how many pixels of paint, or beside it, lie on each face of `surface`."""
        camera = self._camera_on(surface)
        pixel = np.flatnonzero(cv2.dilate(self.paint[..., 3], _RIM))
        face = surface.caster.cast(camera.position, camera.rays(pixel)).face if len(pixel) else pixel
        return np.bincount(face[face >= 0], minlength=len(surface.faces))

    def stroke(self, surface: Surface, face: Array, points: Array) -> Array:
        """[P, 4]: the paint's colour and share at `points` [P, 3], each on its `face` of `surface`."""
        camera = self._camera_on(surface)
        at = camera.project(points)
        stroke = read_bilinear(self.paint, at[:, :2])
        own = np.flatnonzero((stroke[:, 3] > _EDGE_SHARE[0]) & (at[:, 2] > 0))
        colour = stroke[own, :3] / stroke[own, 3:]
        towards = unit(camera.position - points[own])
        normals = surface.normals[face[own]]
        facing = dot(normals, towards)
        share = smoothstep(stroke[own, 3], *_EDGE_SHARE) * smoothstep(np.abs(facing), *_GRAZING)
        share *= read_bilinear(self.opacity, at[own, :2], cv2.BORDER_REPLICATE)[:, 0]
        share *= surface.side[face[own]] * facing >= 0  # of two faces back to back, only the near one
        if len(own):
            share *= ~_is_hidden(surface, points[own] + RAY_OFFSET * np.sign(facing)[:, None] * normals, camera)
        stroke[:] = 0
        stroke[own] = np.column_stack([colour, share])
        return stroke

    def _camera_on(self, surface: Surface) -> Camera:
        return self.camera.to_unit_frame(surface.mesh.centre, surface.mesh.radius)


def laid_over(strokes: Sequence[Array]) -> Array:
    """[P, 4]: the `strokes`, each a colour and its share, with the first on top."""
    total = np.zeros_like(strokes[0])
    for stroke in strokes:
        share = (1 - total[:, 3:]) * stroke[:, 3:]
        total += np.column_stack([share * stroke[:, :3], share])
    total[:, :3] /= np.maximum(total[:, 3:], 1e-6)
    return total


def _is_hidden(surface: Surface, points: Array, camera: Camera) -> Array:
    """[P]. The camera may stand inside the mesh, as in a room, so what lies behind it hides nothing."""
    offsets = camera.position - points
    hits = surface.caster.cast(points, unit(offsets))
    return (hits.face >= 0) & (hits.distance < length(offsets))


def _found(scene: Mesh, frame: Frame, camera: Camera) -> TouchUp | None:
    # These load torch, which only a touch-up needs.
    from texbender.devices import resolve_device
    from texbender.renderers.asset import AssetRenderer
    from texbender.renderers.rig import load_rig

    renderer = AssetRenderer(scene, load_rig("preview"), resolve_device("cpu"))

    def rendered(channel: str) -> Array:
        return renderer.frame(camera, channel).straight().numpy()  # type: ignore[arg-type]

    base = rendered("base_color")
    if not base[..., 3].any():
        raise InputError(f"The camera given for {frame.name} does not see the mesh. Check its axes and units.")
    picture = frame.rgb
    opacity = np.ones(base.shape[:2], np.float32) if frame.mask is None else frame.mask
    if (alpha := frame.picture.alpha) is None:  # then the outline's pixels are part background
        known = base[..., 3] > _OPAQUE
    else:
        known = (base[..., 3] > _FAINT) & (cv2.resize(alpha, frame.size) > 255 * _FAINT)
    colour = to_linear(picture)
    painted = _painted(picture, base[..., :3], known)
    if painted is None and camera.channel == "base_color":
        painted = known & (np.abs(picture - base[..., :3]).max(2) > _ROUNDING)
    if painted is None:
        shaded = rendered("shaded")[..., :3]
        if (painted := _painted(picture, shaded, known)) is not None:
            colour = _unlit(picture, shaded, base[..., :3], rendered("clay")[..., :3])
    if painted is None:
        if (opacity * base[..., 3]).sum() > _DECAL_COVER * base[..., 3].sum():
            return None
        painted = opacity > 0
    elif frame.mask_source == "alpha":  # a render's own alpha is the object's, and not the paint's
        opacity = (opacity / np.maximum(base[..., 3], _FAINT)).clip(0, 1) + (base[..., 3] <= _FAINT)
    paint = np.dstack([colour, np.ones_like(opacity)]) * painted[..., None]
    # Paint that reaches the outline goes on to the edge.
    beside = cv2.blur(paint, _RIM.shape)
    paint = np.where((~known & ~painted)[..., None] & (base[..., 3:] < _OPAQUE), _whole(beside), paint)
    return TouchUp(camera, paint.astype(np.float32), opacity.clip(0, 1).astype(np.float32)[..., None])


def _whole(paint: Array) -> Array:
    return paint / np.maximum(paint[..., 3:], 1e-6) * (paint[..., 3:] > _FAINT)


def _painted(picture: Array, render: Array, known: Array) -> Array | None:
    """[H, W]: where `picture` differs from `render` by more than saving it explains. None if it is no copy of that.

    Only the `known` [H, W] pixels count.
    """
    difference = np.abs(picture - render).max(2)
    same = known & (difference < _ROUNDING)
    if not same.any() or same.sum() < _LEAST_UNPAINTED * known.sum():
        return None
    contrast = cv2.morphologyEx(render, cv2.MORPH_GRADIENT, _LOSS_REACH).max(2)
    # The loss is measured where the picture still follows the render, so that much paint does not pass for loss.
    follows = known & (cv2.blur(same.astype(np.float32), (31, 31)) > _FAINT)
    edges = follows & (contrast > _EDGE_CONTRAST)
    even_loss = min(_LOSS_MARGIN * np.median(difference[follows]), _MOST_LOSS) if follows.any() else 0
    edge_loss = _LOSS_MARGIN * np.median((difference[edges] - 1 / 255).clip(0) / contrast[edges]) if edges.any() else 0
    painted = (known & (difference > max(even_loss, _ROUNDING) + edge_loss * contrast)).astype(np.uint8)
    if edge_loss:
        painted = cv2.morphologyEx(painted, cv2.MORPH_OPEN, _RIM[:2, :2])
    # Within a stroke, some pixels have the old colour by chance.
    return known & (cv2.morphologyEx(painted, cv2.MORPH_CLOSE, _RIM) > 0)


def _unlit(picture: Array, shaded: Array, base: Array, clay: Array) -> Array:
    """[H, W, 3]: the linear base colour that looks like `picture`, where `base` looks `shaded` and clay like `clay`."""
    light = np.maximum(to_linear(clay) / _CLAY_ALBEDO, _LEAST_LIGHT)
    tint = 1 - smoothstep(np.abs(picture - shaded).max(2, keepdims=True), *_BOLD_PAINT)
    colour = to_linear(picture) / light + tint * (to_linear(base) - to_linear(shaded) / light)
    return colour.clip(0) / np.maximum(colour.max(2, keepdims=True), 1)
