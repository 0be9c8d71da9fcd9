"""Compare what two shots show of the same surface, and match it by optical flow. This is the photometric term."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.outlines import distance_inside, values_at
from texbender.arrays import Array, dot, length

CHANCE_AGREEMENT = 0.2  # a lower correlation may be chance

_DETAIL_BLURS = (0.005, 0.03)  # of the object's size: finer than this is misregistration, and coarser is shading
_PLAIN = 1.0  # CIELAB: detail weaker than this is noise
_FEWEST_SHARED = 400  # pixels; fewer can correlate by chance
_FULL_EVIDENCE = 0.12  # of a shot's object; less shared surface counts for less
_OTHER_COLOUR = 30.0  # CIELAB chroma distance that no change of light explains

# Pyramidal Lucas-Kanade tracking.
_CORNERS = 150
_CORNER_QUALITY = 0.02  # of the best corner's; low, since detail is often faint
_CORNER_SPACING = 6  # pixels
_CLEAR_OF_EDGE = 4  # pixels
_TRACKING = {"winSize": (15, 15), "maxLevel": 2}
_CONTRAST = 5  # levels of 255 for each unit of CIELAB
_MID_GREY = 128
_ROUND_TRIP = 0.5  # pixels by which a match may miss its start when tracked back
_LEAST_CORRELATION = 0.7  # between the patches of a match
_PATCH = np.dstack(np.meshgrid(np.arange(-5, 6), np.arange(-5, 6))).reshape(-1, 2)


@dataclass(frozen=True)
class SharedSurface:
    """One shot beside what others show of the same surface, in its own window."""

    drawing: Drawing
    theirs: Array  # [h, w, 3] CIELAB
    source: Array  # [h, w, 2]: where that lies in the other's window
    mask: Array  # [h, w]: where both show the surface

    @classmethod
    def of(cls, drawing: Drawing, others: Sequence[Drawing]) -> "SharedSurface":
        """Carry the `others`' pixels over the mesh into `drawing`. Each point comes from the squarest view."""
        at, points, normals = drawing.surface
        column, row = at.T
        theirs = np.zeros_like(drawing.edges.lab)
        source = np.zeros((*theirs.shape[:2], 2), np.float32)
        best = np.zeros(len(points))
        for other in others:
            shown, facing = other.showing(points, normals)
            better = facing > best
            best[better] = facing[better]
            own = row[better], column[better]
            source[own] = shown[better]
            theirs[own] = cv2.remap(other.edges.lab, source, None, cv2.INTER_LINEAR)[own]
        mask = np.zeros(theirs.shape[:2], bool)
        mask[row, column] = best > 0
        return cls(drawing, theirs, source, mask)

    @cached_property
    def details(self) -> tuple[Array, Array]:
        """[h, w, 3] each: this shot's texture detail and the others', without their shading."""
        weight = self.mask.astype(np.float32)
        layers = cv2.merge([self.drawing.edges.lab, self.theirs, weight]) * weight[..., None]
        fine_blur, coarse_blur = np.multiply(_DETAIL_BLURS, max(weight.shape))
        fine = cv2.GaussianBlur(layers, (0, 0), fine_blur)
        box = (2 * round(1.2 * coarse_blur) + 1,) * 2  # two passes come close to a Gaussian, and are far quicker
        coarse = cv2.blur(cv2.blur(layers, box), box)
        fine, coarse = (sums[..., :6] / (sums[..., 6:] + 1e-6) for sums in (fine, coarse))
        detail = (fine - coarse) * weight[..., None]
        return detail[..., :3], detail[..., 3:]

    @property
    def evidence(self) -> float:
        """From 0 to 1: whether enough surface is shared to judge by."""
        count = np.count_nonzero(self.mask)
        return min(count / (_FULL_EVIDENCE * len(self.drawing.surface[0])), 1) if count > _FEWEST_SHARED else 0

    @cached_property
    def agreement(self) -> float:
        """The correlation of the details, weighted by the evidence. Near zero for unrelated or plain surface."""
        if not self.evidence:
            return 0.0
        ours, theirs = (detail[self.mask] for detail in self.details)
        sizes = [np.sqrt(dot(detail, detail).mean() + _PLAIN**2) for detail in (ours, theirs)]
        return float(dot(ours, theirs).mean() / (sizes[0] * sizes[1]) * self.evidence * (1 - self.clash))

    @cached_property
    def clash(self) -> float:
        """The share of the shared surface that has quite another colour in the others."""
        if not self.evidence:
            return 0.0
        return float(
            (length((self.drawing.edges.lab[self.mask] - self.theirs[self.mask])[:, 1:]) > _OTHER_COLOUR).mean()
        )

    def tracked(self) -> tuple[Array, Array]:
        """Pixels [M, 2] of this window, and those of the other's window that show the same detail."""
        nothing = np.zeros((0, 2))
        if not self.evidence:
            return nothing, nothing
        ours, theirs = ((_MID_GREY + _CONTRAST * own[..., 0]).clip(0, 255).astype(np.uint8) for own in self.details)
        inside = (distance_inside(self.mask) > _CLEAR_OF_EDGE).view(np.uint8)
        corners = cv2.goodFeaturesToTrack(theirs, _CORNERS, _CORNER_QUALITY, _CORNER_SPACING, mask=inside)
        if corners is None:
            return nothing, nothing
        found, is_found, _ = cv2.calcOpticalFlowPyrLK(theirs, ours, corners, None, **_TRACKING)
        back, is_back, _ = cv2.calcOpticalFlowPyrLK(ours, theirs, found, None, **_TRACKING)
        corners, found, back = (np.reshape(each, (-1, 2)).astype(float) for each in (corners, found, back))
        kept = (is_found & is_back).ravel().astype(bool) & (length(back - corners) < _ROUND_TRIP)
        kept &= dot(_patches(theirs, corners), _patches(ours, found)) > _LEAST_CORRELATION
        return found[kept], values_at(self.source, corners[kept]).astype(float)


def _patches(grey: Array, at: Array) -> Array:
    """[M, n]: the patches of `grey` around `at` [M, 2], with no mean and of unit length."""
    patches = cv2.remap(grey, (at[:, None] + _PATCH).astype(np.float32), None, cv2.INTER_LINEAR).astype(float)
    patches -= patches.mean(1, keepdims=True)
    return patches / (length(patches)[:, None] + 1e-6)
