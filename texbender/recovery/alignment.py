"""Give a picture its matte and its camera, and judge whether it shows this mesh at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.assets.pictures import Picture
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.recovery.matte import cut_around, cut_out, outline_support, tighten
from texbender.recovery.pose.hidden import find_partly_hidden
from texbender.recovery.pose.model import Pose, degrees_between
from texbender.recovery.pose.refine import Fit
from texbender.recovery.pose.search import Found, PoseFinder
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

_LARGEST_SIDE = 4096
_OVERLAP_SIDE = 1024
_LEAST_SUPPORT = 0.72
_EXACT = 0.003  # an outline error under this leaves nothing for a hidden part to explain


@dataclass(frozen=True)
class Rival:
    camera: Camera
    overlap: float
    degrees: float


@dataclass(frozen=True)
class Alignment:
    """Cameras are in the unit frame, at the size of `rgb`; a very large picture is reduced."""

    picture: Picture
    rgb: Array  # [H, W, 3] sRGB floats
    matte: Array  # [H, W]
    matte_source: Literal["mask", "alpha", "automatic"]
    camera: Camera
    overlap: float
    shows_mesh: bool
    rivals: list[Rival] = field(default_factory=list)
    candidates: list[Camera] = field(default_factory=list)  # the best distinct poses, close or not
    warnings: list[str] = field(default_factory=list)

    @property
    def fit(self) -> float:
        """Higher where the mesh explains the picture better."""
        return self.overlap

    @property
    def has_alpha(self) -> bool:
        return self.matte_source == "alpha"


def check_picture(picture: Picture, mask: Array | None, camera: Camera | None) -> None:
    """Refuse what cannot work, before any slow step."""
    height, width = picture.rgb.shape[:2]
    given = mask if mask is not None else picture.alpha
    if min(height, width) < 16:
        raise InputError(f"{picture.name} is too small: {width}×{height} pixels.")
    if given is None and int(np.ptp(picture.rgb, axis=(0, 1)).max()) < 4:
        raise InputError(f"{picture.name} is blank: it has one colour all over.")
    if given is not None and (given > 127).sum() < 16:
        raise InputError(f"The object in {picture.name} covers under 16 pixels of its mask or alpha channel.")
    if camera and abs(camera.width / camera.height * height / width - 1) > 0.01:
        raise InputError(
            f"The camera is for {camera.width}×{camera.height} pixels, but {picture.name} is {width}×{height}."
        )


def align(
    picture: Picture,
    mask: Array | None,
    camera: Camera | None,
    finder: PoseFinder,
    visibility: Visibility,
    taken: Sequence[Array],
    progress: Progress,
) -> Alignment:
    """`camera`, if given, is in the unit frame. `taken` holds the directions that earlier pictures look from."""
    zoom = min(_LARGEST_SIDE / max(picture.rgb.shape), 1)
    width, height = (round(side * zoom) for side in picture.rgb.shape[1::-1])

    def floats(image: Array) -> Array:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32) / 255

    rgb, given = floats(picture.rgb), mask if mask is not None else picture.alpha
    source: Literal["mask", "alpha", "automatic"] = (
        "automatic" if given is None else "alpha" if mask is None else "mask"
    )
    camera = camera and camera.resized(width, height)
    silhouette = None if camera is None else silhouette_of(visibility, camera)
    if silhouette is not None and not silhouette.any():
        raise InputError(f"The camera given for {picture.name} does not see the mesh. Check its axes and units.")
    starts: list[Pose] = []
    warnings: list[str] = []
    with progress.stage("matte"):
        if given is not None:
            matte = floats(given)
        elif silhouette is not None:
            matte = cut_around(rgb, silhouette)
        else:
            matte, starts = cut_out(rgb, picture.name, finder, progress.advance)
    if (matte > 0.5).sum() < 16:
        raise InputError(f"No object stands out from the background of {picture.name}. Give a mask with --mask.")
    if (matte > 0.5).all() and camera is None:
        raise InputError(f"The mask of {picture.name} covers the whole picture, so there is no outline to fit.")
    if camera is not None and silhouette is not None:
        overlap = overlap_of(silhouette, matte)
        if overlap < 0.5:
            warnings.append(f"The given camera puts the mesh over only {overlap:.0%} of the object in {picture.name}.")
        return Alignment(picture, rgb, matte, source, camera, overlap, shows_mesh=True, warnings=warnings)
    with progress.stage("camera"):
        found = finder.find(rgb, matte, taken, progress.advance, starts)
        fit = found.best
        shows_mesh = _shows_mesh(fit)
        if starts:  # the matte was cut with the mesh as its prior
            shows_mesh &= outline_support(rgb, fit.pose, finder) + fit.edge_match > _LEAST_SUPPORT
        if starts and shows_mesh:
            matte, fit = tighten(rgb, matte, fit, finder)
        if not starts and (fit.outline_error > _EXACT or not shows_mesh):
            poses = [fit.pose, *found.others]
            if hidden := find_partly_hidden(finder, rgb, matte, poses, rejected=not shows_mesh):
                fit, shows_mesh, found = hidden, True, Found(hidden, [], poses)
    camera = fit.pose.camera(width, height)
    overlap = overlap_of(silhouette_of(visibility, camera), matte)
    candidates = [camera, *(pose.camera(width, height) for pose in found.others)]
    if not shows_mesh:
        warnings.append(
            f"{picture.name} seems to show some other object (the outlines overlap by {overlap:.0%} at best), "
            "so its pixels were not projected. If it does show this mesh, give a mask or a camera."
        )
        return Alignment(picture, rgb, matte, source, camera, overlap, False, [], candidates, warnings)
    rivals = [
        Rival(
            other.pose.camera(width, height),
            other.overlap,
            float(degrees_between(other.pose.rotation, camera.rotation)),
        )
        for other in found.rivals
    ]
    if rivals:
        warnings.append(
            f"Another pose, {rivals[0].degrees:.0f}° away, fits {picture.name} almost as well. "
            "If the result is turned, pass that camera from the report's rivals with --camera."
        )
    return Alignment(picture, rgb, matte, source, camera, overlap, True, rivals, candidates, warnings)


def _shows_mesh(fit: Fit) -> bool:
    """Inner edges that agree excuse a looser outline. A very thin shape overlaps little even when it is right."""
    error = fit.outline_error - 0.1 / fit.pose.scale  # a small picture's pixels blur its outline
    return error < 0.0095 * (1 + max(fit.edge_match, 0)) and (fit.overlap > 0.6 or error < 0.003)


def silhouette_of(visibility: Visibility, camera: Camera) -> Array:
    zoom = _OVERLAP_SIDE / max(camera.width, camera.height)
    drawn = camera.resized(max(round(camera.width * zoom), 1), max(round(camera.height * zoom), 1))
    cover = np.zeros(drawn.height * drawn.width, np.float32)
    cover[visibility.layers(drawn)[0].pixel] = 1
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_LINEAR
    return cv2.resize(cover.reshape(drawn.height, drawn.width), (camera.width, camera.height), interpolation=method)


def overlap_of(silhouette: Array, matte: Array) -> float:
    a, b = silhouette >= 0.5, matte >= 0.5
    return float((a & b).sum() / max((a | b).sum(), 1))
