"""Compare what two pictures show of the same surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.outlines import distance_inside, values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import STEP_PIXELS, Proxy
from texbender.arrays import Array, dot, length, unit
from texbender.capture.window import Window, bounds_of

_SPAN = 220  # pixels across the object
_MARGIN = 0.1  # of the object's size
_RIM = 3  # pixels along the outline that are left out
_LEAST_FACING = 0.25  # cosine
_PARTNERS = 3  # the pictures nearest in direction are enough
_DETAIL_BLURS = (1.2, 7.0)  # pixels: finer than this is misregistration, and coarser is shading
_PLAIN = 1.0  # CIELAB: detail weaker than this is noise
_FEWEST_SHARED = 400  # pixels; fewer can correlate by chance
_FULL_EVIDENCE = 0.12  # of a picture's object; less shared surface counts for less
_OTHER_COLOUR = 30.0  # CIELAB chroma distance that no change of light explains


@dataclass(frozen=True)
class PosedPicture:
    """A window on one picture's object, and the mesh's pose in that window."""

    window: Window
    lab: Array  # [h, w, 3]
    usable: Array  # [h, w]
    proxy: Proxy
    pose: Pose

    @classmethod
    def of(cls, rgb: Array, mask: Array, proxy: Proxy, pose: Pose) -> "PosedPicture":
        """Frame a picture's object.

        Args:
            rgb: [H, W, 3].
            mask: [H, W], of the object.
            proxy: The mesh.
            pose: In the picture's pixels.

        Returns:
            The window, with the pose in its own pixels.
        """
        window = Window.around(bounds_of(mask), _SPAN, _MARGIN)
        usable = distance_inside((window.crop(mask) > 0.5) & window.reach(mask.shape)) > _RIM
        return cls(window, cv2.cvtColor(window.crop(rgb), cv2.COLOR_RGB2Lab), usable, proxy, pose.into(window))

    def posed(self, pose: Pose) -> "PosedPicture":
        """The same window with another `pose`, in its own pixels."""
        return PosedPicture(self.window, self.lab, self.usable, self.proxy, pose)

    @cached_property
    def _drawn(self) -> tuple[Array, Array]:
        sketch = self.proxy.sketch(self.pose, self.window.width, self.window.height)
        return sketch.nearness, sketch.normals()

    @property
    def nearness(self) -> Array:
        """[h, w]: of the mesh, and zero on the background."""
        return self._drawn[0]

    def facing(self, points: Array, normals: Array) -> Array:
        """[P]: how squarely this picture shows `points` with these `normals` [P, 3]; zero where it does not."""
        shown = self.pose.project(points)
        at = shown[:, :2]
        step = STEP_PIXELS * self.pose.perspective / self.pose.scale
        is_seen = values_at(self.usable, at) & (np.abs(values_at(self.nearness, at) - shown[:, 2]) < step)
        cosine = dot(normals, unit(self.pose.towards_camera / self.pose.perspective - points))
        return cosine * (is_seen & (cosine > _LEAST_FACING))

    def as_others_show_it(self, others: Sequence["PosedPicture"]) -> "SharedSurface":
        """The `others`' pixels, carried over the mesh into this window."""
        nearness, normals = self._drawn
        row, column = np.nonzero(self.usable & (nearness > 0))
        points = self.pose.lift(np.c_[column, row], nearness[row, column])
        normals = normals[row, column]
        wanted = self.facing(points, normals) > 0
        theirs = np.zeros_like(self.lab)
        best = np.zeros(len(points))
        closest = sorted(others, key=lambda other: -other.pose.towards_camera @ self.pose.towards_camera)
        for other in closest[:_PARTNERS]:
            facing = other.facing(points, normals) * wanted
            better = facing > best
            best[better] = facing[better]
            source = np.zeros((*nearness.shape, 2), np.float32)
            source[row[better], column[better]] = other.pose.project(points[better])[:, :2]
            carried = cv2.remap(other.lab, source, None, cv2.INTER_LINEAR)
            theirs[row[better], column[better]] = carried[row[better], column[better]]
        mask = np.zeros(nearness.shape, bool)
        mask[row, column] = best > 0
        return SharedSurface(self, theirs, mask)


@dataclass(frozen=True)
class SharedSurface:
    """One picture beside what others show of the same surface."""

    picture: PosedPicture
    theirs: Array  # [h, w, 3] CIELAB
    mask: Array  # [h, w]: where both show the surface

    @cached_property
    def details(self) -> tuple[Array, Array]:
        """[h, w, 3] each: this picture's print and the others', without their shading."""
        weight = self.mask.astype(np.float32)
        layers = np.dstack([self.picture.lab, self.theirs, weight]) * weight[..., None]
        fine, coarse = (cv2.GaussianBlur(layers, (0, 0), blur) for blur in _DETAIL_BLURS)
        fine, coarse = (sums[..., :6] / (sums[..., 6:] + 1e-6) for sums in (fine, coarse))
        detail = (fine - coarse) * weight[..., None]
        return detail[..., :3], detail[..., 3:]

    @property
    def evidence(self) -> float:
        """From 0 to 1: whether enough surface is shared to judge by."""
        count = np.count_nonzero(self.mask)
        return min(count / (_FULL_EVIDENCE * np.count_nonzero(self.picture.usable)), 1) if count > _FEWEST_SHARED else 0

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
        return float((length((self.picture.lab - self.theirs)[self.mask][:, 1:]) > _OTHER_COLOUR).mean())
