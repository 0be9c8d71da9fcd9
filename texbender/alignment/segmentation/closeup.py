"""A close look at the one region that the mesh chose, for an exact outline."""

from dataclasses import dataclass

import numpy as np

from texbender.alignment.edges import PictureEdges
from texbender.alignment.outlines import area_of, overlap_of
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.segmentation.feather import feathered
from texbender.alignment.segmentation.gaps import opened_up
from texbender.alignment.segmentation.prompting import prompted_by
from texbender.alignment.segmentation.regions import SURE_QUALITY, Region, Segmenter
from texbender.arrays import Array
from texbender.capture.frame import FEWEST_PIXELS
from texbender.capture.window import Bounds, Window

_SPAN = 520  # pixels across the object
_MARGIN = 0.16  # of the object's size
# What speaks for an answer, besides its overlap with the mesh.
_QUALITY_WEIGHT = 0.1  # for the segmenter's full confidence
_SUPPORT_WEIGHT = 0.15  # for an outline that runs along edges all the way
_EARLIER_WEIGHT = 0.5  # its overlap with the mask that was made without the mesh's prompting
_KEYED_ALLOWANCE = 0.03  # a backdrop's key has the finer edge, so it may trail by this much


@dataclass(frozen=True)
class CloseMask:
    """A mask, and how it was come by."""

    mask: Array  # [H, W]
    is_sure: bool  # that this is one thing
    is_keyed: bool = False  # off a plain backdrop, not by the segmenter


class CloseUp:
    """Poses and masks are in the pixels of the whole picture `rgb` [H, W, 3]."""

    def __init__(self, rgb: Array, bounds: Bounds, segmenter: Segmenter) -> None:
        self.rgb = rgb
        self.window = Window.around(bounds, _SPAN, _MARGIN, within=rgb.shape)
        self.edges = PictureEdges(rgb, self.window)
        self.regions = segmenter.look(self.edges.rgb, closely=True)

    def segment(self, proxy: Proxy, pose: Pose, earlier: Array | None, keyed: Array | None) -> CloseMask | None:
        """Segment what lies under the mesh.

        Args:
            proxy: The mesh.
            pose: Where it lies.
            earlier: [H, W], a rougher mask of the object, if there is one.
            keyed: [H, W], all that differs from the backdrop, if that is plain.

        Returns:
            The mask, or None if nothing lies there.
        """
        silhouette = proxy.cover(pose.into(self.window), self.window.shape) > 0.5
        rough = silhouette if earlier is None else self.window.crop(earlier) > 0.5

        def merit(region: Region) -> float:
            own = _QUALITY_WEIGHT * region.quality + _SUPPORT_WEIGHT * self.edges.outline_support(region.soft_mask)
            return own + overlap_of(region.mask, silhouette) + _EARLIER_WEIGHT * overlap_of(region.mask, rough)

        answers = prompted_by(silhouette, self.regions)
        if earlier is not None:
            answers += prompted_by(rough, self.regions, thoroughly=False)
        best = max(answers, key=merit, default=None)
        if best is not None:
            best = max([best, *opened_up([best], self.edges.rgb)], key=merit)
        if keyed is not None:
            key = Region(self.window.crop(keyed) > 0.5, 1.0)
            if best is None or merit(key) > merit(best) - _KEYED_ALLOWANCE:
                in_window = self.window.pasted(np.ones(self.window.shape, np.float32), keyed.shape) > 0
                return _if_any(keyed * in_window, is_sure=True, is_keyed=True)
        if best is None:
            return None
        mask = feathered(best.cleaned().mask, self.window, self.edges.rgb, self.rgb)
        return _if_any(mask, is_sure=best.quality > SURE_QUALITY, is_keyed=False)


def is_something(mask: Array) -> bool:
    """Whether `mask` [H, W] has an outline to work with."""
    return FEWEST_PIXELS <= area_of(mask > 0.5) < mask.size


def _if_any(mask: Array, is_sure: bool, is_keyed: bool) -> CloseMask | None:
    return CloseMask(mask, is_sure, is_keyed) if is_something(mask) else None
