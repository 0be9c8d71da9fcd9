"""A picture laid over the mesh: its mask, its camera, and how far to believe them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import cv2
import numpy as np

from texbender.alignment.lens import distorted, undistorted
from texbender.alignment.verdict import ADVICE, Doubt, Verdict
from texbender.alignment.warping.warp import Warp
from texbender.arrays import Array
from texbender.capture.frame import Frame
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

MaskSource = Literal["mask", "alpha", "automatic", "mesh"]
"""A mask from the "mesh" is only its silhouette: it says nothing of what hides the object, or of a misfit."""

_SILHOUETTE_SIDE = 1024  # pixels


@dataclass(frozen=True)
class Rival:
    """Another camera that fits almost as well, and how many degrees it is turned from the chosen one."""

    camera: Camera
    overlap: float
    degrees: float


@dataclass(frozen=True)
class View:
    """Cameras are in the unit frame, at the size of `rgb`; a very large picture is reduced."""

    frame: Frame
    stored_mask: Array | Callable[[], Array]  # a function draws it on demand, which saves memory in a long capture
    mask_source: MaskSource
    camera: Camera
    overlap: float  # of the mesh and the mask, before either was adjusted to the other
    shows_mesh: bool
    fit: float = 1.0  # higher where the mesh explains the picture better
    is_exact: bool = False  # the picture's own edges confirm the mask's outline
    masked_by: str | None = None  # what made an automatic mask
    warp: Warp | None = None
    rivals: list[Rival] = field(default_factory=list)
    candidates: list[Camera] = field(default_factory=list)  # the best distinct poses, close or not
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def rgb(self) -> Array:
        """[H, W, 3] sRGB floats, as the camera's pinhole part shows them. It is decoded on demand."""
        return undistorted(self.frame.rgb, self.camera)

    def reduced(self, side: int) -> Array:
        """[h, w, 3]: `rgb` as bytes, with at most `side` pixels along the longer side. This is far quicker."""
        return undistorted(self.frame.reduced(side), self.camera)

    @property
    def mask(self) -> Array:
        """[H, W] from 0 to 1: where `rgb` shows the object."""
        return self.stored_mask() if callable(self.stored_mask) else self.stored_mask

    @property
    def real_mask(self) -> Array:
        """[H, W]: `mask` in the frame's own pixels, before its lens was undone."""
        return distorted(self.mask, self.camera)

    def without_lens(self) -> "View":
        """The view of the frame's own pixels, on which a user's corrections are made."""
        if not self.camera.has_lens:
            return self
        return replace(self, stored_mask=self.real_mask, camera=replace(self.camera, distortion=(), mirrored=False))

    @property
    def has_sure_mask(self) -> bool:
        """Whether no doubt concerns what the mask holds."""
        return self.shows_mesh and not any(doubt.remedy in ("point", "outline") for doubt in self.doubts)

    @property
    def has_alpha(self) -> bool:
        """Whether the mask is the picture's own alpha channel."""
        return self.mask_source == "alpha"

    @property
    def verdict(self) -> Verdict:
        """Whether the picture is surely placed, should be checked, or is not used."""
        if not self.shows_mesh:
            return "not used"
        return "check" if self.doubts or self.rivals else "sure"

    @property
    def name(self) -> str:
        """The picture's, and its place if it is part of a video or a sheet."""
        crop = self.frame.crop
        name = self.frame.name + ("" if self.frame.index is None else f" (frame {self.frame.index})")
        return name + (f" (the view at {crop[0]},{crop[1]})" if crop else "")

    @property
    def warnings(self) -> list[str]:
        """The verdict, unless it is sure, with what to do on the command line."""
        warnings = []
        if self.doubts:
            reasons = " ".join(doubt.reason for doubt in self.doubts)
            advice = " ".join(dict.fromkeys(ADVICE[doubt.remedy] for doubt in self.doubts))
            lead = f"Check {self.name}." if self.shows_mesh else f"The pixels of {self.name} were not used."
            warnings.append(f"{lead} {reasons} {advice}")
        if self.rivals:
            warnings.append(
                f"Another pose, {self.rivals[0].degrees:.0f}° away, fits {self.name} almost as well. "
                "If the result is turned, pass that camera from the report's rivals with --camera."
            )
        return warnings


def silhouette_of(visibility: Visibility, camera: Camera) -> Array:
    """[H, W]: how much of each of `camera`'s pixels is covered by the mesh that `visibility` draws."""
    zoom = _SILHOUETTE_SIDE / max(camera.width, camera.height)
    drawn = camera.resized(max(round(camera.width * zoom), 1), max(round(camera.height * zoom), 1))
    cover = np.zeros(drawn.height * drawn.width, np.float32)
    cover[visibility.layers(drawn)[0].pixel] = 1
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_LINEAR
    return cv2.resize(cover.reshape(drawn.height, drawn.width), (camera.width, camera.height), interpolation=method)
