"""Look over a whole picture for the things that the mesh may be."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment.edges import PictureEdges
from texbender.alignment.outlines import values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.segmentation.choice import Chooser
from texbender.alignment.segmentation.gaps import opened_up
from texbender.alignment.segmentation.palette import Palette
from texbender.alignment.segmentation.proposals import is_background, propose
from texbender.alignment.segmentation.regions import SURE_QUALITY, Region, Regions, Segmenter, box_of
from texbender.arrays import Array
from texbender.capture.frame import Box, Frame, Point
from texbender.capture.window import Window

_SIDE = 448  # pixels, at which regions are proposed
_BOX_MARGIN = 0.15  # of a user's box
_POINT_SLACK = 3  # pixels by which a user's point may miss a region
_LEAST_BOX_OVERLAP = 0.3  # of a user's box and a region's
_BOX_WEIGHT = 3.0  # nats, for a region that fills the box exactly
_PALETTE_WEIGHT = 2.5  # nats, for a region with just the colours that other pictures show
_CHANCE_PRIOR = -1.0  # log odds, for a thing of the usual size
_SIZE_PRIOR = 1.5  # for each factor of e below the usual box
_USUAL_BOX = 0.11  # of the picture
_KEYED_QUALITY = 0.97  # of a backdrop's key, which has no measure of its own
_SAME_THING = 0.7  # overlap
_NEARLY_AS_SURE = 0.06  # in quality, behind the best reading


@dataclass(frozen=True)
class Detection:
    """A thing in the picture that the mesh fits. All is in the picture's pixels, at its working size."""

    region: Region  # in the window `window`
    window: Window
    pose: Pose
    score: float  # in nats; higher is better

    def mask(self, shape: tuple[int, ...]) -> Array:
        """[H, W]: its mask, in a picture of that `shape`."""
        return self.window.pasted(self.region.soft_mask, shape)

    @property
    def prior(self) -> float:
        """Log odds against it: among a picture's many things, and above all its small ones, one may fit by chance."""
        _, _, width, height = self.region.bounds  # by its box, since a thin thing need not be small
        return _CHANCE_PRIOR + _SIZE_PRIOR * min(np.log(width * height / self.region.mask.size / _USUAL_BOX), 0)

    @property
    def centre(self) -> Array:
        """[2]: the middle of its box."""
        left, top, width, height = self.region.bounds
        return self.window.to_picture(np.array([left + width / 2, top + height / 2]))


@dataclass(frozen=True)
class Segmentation:
    """A segmenter's proposals for one window on a view. No mesh has a say in them."""

    edges: PictureEdges
    regions: Regions
    proposals: list[Region]
    at: Point | None  # the user's hints, in the window's pixels
    box: Box | None

    @classmethod
    def of(
        cls, frame: Frame, keyed: Array | None, segmenter: Segmenter, advance: Callable[[float], None]
    ) -> "Segmentation":
        """Segment the user's box, or else the whole view. The view remembers the result.

        Args:
            frame: The picture.
            keyed: [H, W], all that differs from the backdrop, if that is plain.
            segmenter: What proposes the regions.
            advance: Told the share that is done.

        Returns:
            The proposals.
        """
        key = f"segmentation by {segmenter.name}"
        if key in frame.memory:
            return frame.memory[key]
        shape = frame.rgb.shape
        window = Window.whole(shape, _SIDE)
        at = box = None
        if frame.box is not None:
            boxed = frame.box_bounds(*frame.size)
            window = Window.around(boxed, _SIDE / (1 + 2 * _BOX_MARGIN), _BOX_MARGIN, shape)
            box = tuple(window.to_window(np.reshape(box_of(boxed), (2, 2))).ravel())
        if frame.at is not None:
            at = tuple(window.to_window(np.array(frame.at) * frame.size / frame.full_size))
        edges = PictureEdges(frame.rgb, window)
        regions = segmenter.look(edges.rgb, closely=False)
        proposals = propose(regions, window.shape, at, box, advance)
        proposals += opened_up([region for region in proposals if _is_sure_thing(region)], edges.rgb)
        if keyed is not None and (whole := Region(window.crop(keyed) > 0.5, _KEYED_QUALITY)).area:
            proposals += [whole, *whole.pieces()]
        frame.memory[key] = cls(edges, regions, proposals, at, box)
        return frame.memory[key]

    def detections(
        self, finder: PoseFinder, palette: Palette | None, advance: Callable[[float], None]
    ) -> list[Detection]:
        """Let the mesh choose among the proposals.

        Args:
            finder: For the mesh.
            palette: The object's colours in other pictures, if they are known.
            advance: Told the share that is done.

        Returns:
            Each distinct thing that the mesh may be, best first.
        """

        def bias(region: Region) -> float:
            known = (
                0.0
                if palette is None
                else _PALETTE_WEIGHT * palette.overlap_with(Palette.of(self.edges.rgb, region.mask))
            )
            return known + self._pointed_at(region)

        window = self.edges.window
        candidates = Chooser(self.edges, self.regions, self.proposals, finder, bias).candidates(advance)
        return [Detection(each.region, window, each.fit.pose.out_of(window), each.score) for each in candidates]

    def core_of(self, detection: Detection, shape: tuple[int, ...]) -> Array:
        """The part of `detection` on which the segmenter's best readings agree, in a picture of that `shape`."""
        whole = detection.region
        readings = [region for region in self.proposals if region.overlap(whole) > _SAME_THING]
        least = max((region.quality for region in readings), default=0) - _NEARLY_AS_SURE
        core = np.min([whole.soft_mask, *(region.soft_mask for region in readings if region.quality > least)], 0)
        return detection.window.pasted(core, shape)

    def proposals_in(self, window: Window) -> list[Region]:
        """The proposals, as another window on the picture, `window`, shows them."""
        own = self.edges.window
        relative = replace(window, corner=(window.corner - own.corner) * own.zoom, zoom=window.zoom / own.zoom)
        moved = (Region(relative.crop(region.soft_mask) > 0.5, region.quality) for region in self.proposals)
        return [region for region in moved if region.area]

    def _pointed_at(self, region: Region) -> float:
        """In nats; minus infinity for a region that the user's hint rules out."""
        if self.at is not None:
            around = np.array(self.at) + _POINT_SLACK * (np.array(list(np.ndindex(3, 3))) - 1)
            return 0.0 if values_at(region.mask, around).any() else -np.inf
        if self.box is not None:
            boxes = np.array([self.box, box_of(region.bounds)])
            both = (boxes[:, 2:].min(0) - boxes[:, :2].max(0)).clip(0).prod()
            overlap = both / ((boxes[:, 2:] - boxes[:, :2]).prod(1).sum() - both)
            return _BOX_WEIGHT * overlap if overlap > _LEAST_BOX_OVERLAP else -np.inf
        return 0.0


def _is_sure_thing(region: Region) -> bool:
    return region.quality > SURE_QUALITY and not is_background(region)
