"""Find one picture's mask and camera."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from texbender.alignment.edges import PictureEdges
from texbender.alignment.measures import FitMeasures, Overlay, joint_bounds
from texbender.alignment.outlines import overlap_of
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.partial import find_partial
from texbender.alignment.pose.refine import Tolerance
from texbender.alignment.pose.search import Found, PoseFinder
from texbender.alignment.pose.snap import snapped
from texbender.alignment.segmentation.backdrop import off_plain_backdrop
from texbender.alignment.segmentation.closeup import CloseMask, CloseUp, is_something
from texbender.alignment.segmentation.detection import Detection, Segmentation
from texbender.alignment.segmentation.grabcut import GrabCut
from texbender.alignment.segmentation.occluders import foreign_parts, occluders
from texbender.alignment.segmentation.palette import Palette
from texbender.alignment.segmentation.reconcile import reconciled
from texbender.alignment.segmentation.regions import Region, Segmenter
from texbender.alignment.verdict import CONVINCING, Doubt, is_exact, match_log_odds
from texbender.arrays import Array
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.progress import Progress

BACKDROP = "backdrop"

_WHOLE_FIT = 0.003  # an outline error under this leaves nothing for a hidden or moved part to explain
_SAME_MASK = 0.985  # overlap
_OTHER_MASK = 0.93  # a mask that has changed more is searched anew
_KEYED_EXTRA = 0.01  # of a keyed mask; with more outside the mesh, it holds a shadow or another thing
_KEYED_POSES = 12  # tried on a keyed mask, to see whether it is worth a full search
_WORTH_FITTING = 0.75  # overlap of a quick fit
_KEYED_OVERLAP = 0.96  # with the mesh, from which a keyed mask needs no segmenter
_MOST_TRIES = 3  # detections that get a close look
_RETRY_MARGIN = 2.0  # nats by which a detection may trail the best, and still be tried
_RETRY_COST = 2.0  # nats by which it must then win, since the best of several tries is partly luck
_NO_RETRY = 2 * CONVINCING  # log odds that end the trying
_POINTED_PRIOR = 2.0  # log odds, for the thing that a user points at
_TWIN_MARGIN = 3.0  # nats by which another thing may trail, and still cast doubt
_TWIN_OVERLAP = 0.1  # with less, two regions are separate things


@dataclass(frozen=True)
class Placing:
    """All is in the view's pixels, at its working size."""

    mask: Array  # [H, W], as it was given or segmented: before the mesh's outline has mended it
    found: Found
    masked_by: str | None = None  # what made an automatic mask
    mended: Array | None = None  # the mask, with its missed parts and without its shadows and covers
    covered: Array | None = None  # [H, W]: what stands in front of the object
    tolerance: Tolerance = "whole"  # how much of the outline was fitted
    prior: float = 0.0  # log odds that this is the object, from how it was found
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def pose(self) -> Pose:
        """The best one found."""
        return self.found.best.pose

    def moved(self, pose: Pose) -> "Placing":
        """The same placing, with `pose` as its best."""
        return replace(self, found=replace(self.found, best=replace(self.found.best, pose=pose)))


@dataclass(frozen=True)
class Placer:
    """For one view. `taken` holds the directions of earlier pictures, and `palette` the object's colours in them."""

    frame: Frame
    finder: PoseFinder
    segmenter: Callable[[], Segmenter]  # called only if the picture needs one
    progress: Progress
    taken: Sequence[Array] = ()
    palette: Palette | None = None

    def placed(self, given: Found | None) -> Placing:
        """The mask and the pose. A `given` pose is kept as it is."""
        frame = self.frame
        if frame.mask is not None and not frame.is_pointed_at:
            return Placing(frame.mask, given) if given else self.fitted(frame.mask)
        with self.progress.stage("matte"):
            keyed = off_plain_backdrop(frame.rgb) if frame.mask is None else frame.mask
        if keyed is not None and not frame.is_pointed_at and (placing := self._by_key(keyed, given)):
            return placing
        if not given:
            self.finder.start_templates()  # while the segmenter loads
        segmenter = self.segmenter()
        placing = self._around(given, keyed, segmenter) if given else self._by_segmenter(keyed, segmenter)
        if isinstance(segmenter, GrabCut):
            reason = "It was masked by colour alone (GrabCut), because SAM 2.1 could not be downloaded."
            placing.doubts.append(Doubt(reason, "download"))
        return placing

    def fitted(self, mask: Array, starts: Sequence[Pose] = ()) -> Placing:
        """The best pose for `mask`, all of which is taken to be the object. The `starts` are tried too."""
        if (mask > 0.5).all():
            raise InputError(f"The mask of {self.frame.name} covers it all, so there is no outline to fit.")
        rgb = self.frame.rgb
        with self.progress.stage("camera"):
            found = self.finder.find(rgb, mask, self.taken, self.progress.advance, starts)
            poses = [found.best.pose, *found.others]
            if found.best.outline_error > _WHOLE_FIT and (partial := find_partial(self.finder, rgb, mask, poses)):
                return Placing(mask, Found(partial.fit, [], poses), tolerance=partial.tolerance)
        return Placing(mask, found)

    def _by_key(self, keyed: Array, given: Found | None) -> Placing | None:
        """None unless the mesh explains all that differs from the backdrop."""
        rough = given.best if given else self.finder.rough_fits(self.frame.rgb, keyed, _KEYED_POSES)[0]
        if not given and rough.overlap < _WORTH_FITTING:
            return None
        placing = Placing(keyed, given) if given else self._snapped(self.fitted(keyed))
        overlay = Overlay.of(self.frame.rgb, keyed, self.finder.fine, placing.pose)
        mended = reconciled(keyed, overlay.outline)
        measures = FitMeasures.of(overlay, np.maximum(keyed, mended))
        if measures.extra > _KEYED_EXTRA or not (is_exact(measures) or measures.overlap > _KEYED_OVERLAP):
            return None
        return replace(placing, masked_by=BACKDROP, mended=mended)

    def _by_segmenter(self, keyed: Array | None, segmenter: Segmenter) -> Placing:
        """The best detection, seen closely. If that does not convince, the next ones get their turn."""
        with self.progress.stage("matte"):
            segmentation = Segmentation.of(self.frame, keyed, segmenter, lambda share: self.progress.advance(share / 2))
            detections = segmentation.detections(
                self.finder, self.palette, lambda share: self.progress.advance(0.5 + share / 2)
            )
        if not detections:
            raise self._nothing_there()
        tried: list[tuple[float, Placing, Detection]] = []
        for detection in detections[:_MOST_TRIES]:
            behind = detections[0].score - detection.score
            if behind > _RETRY_MARGIN or any(odds > _NO_RETRY for odds, _, _ in tried):
                break
            if tried and self.finder.is_edge_on(detection.pose):
                continue  # its close fit would be no evidence
            placing = self._closely(detection, segmentation, keyed, segmenter)
            overlay = Overlay.of(self.frame.rgb, placing.mask, self.finder.fine, placing.pose)
            odds = match_log_odds(
                FitMeasures.of(overlay, placing.mask), placing.found.best, placing.tolerance != "whole"
            )
            tried.append((odds - behind, placing, detection))
        _, placing, chosen = max(tried, key=lambda trial: trial[0] - _RETRY_COST * (trial is not tried[0]))
        if self.frame.is_pointed_at:
            return replace(placing, prior=_POINTED_PRIOR)
        prior = 0.0 if placing.masked_by == BACKDROP else chosen.prior
        return replace(placing, prior=prior, doubts=_twins(chosen, detections, self.frame))

    def _closely(
        self, detection: Detection, segmentation: Segmentation, keyed: Array | None, segmenter: Segmenter
    ) -> Placing:
        """Segment one detection at a high resolution, fit the mesh to it, and segment again with the mesh as prompt."""
        rgb = self.frame.rgb
        proxy = self.finder.medium
        with self.progress.stage("matte"):
            rough = detection.mask(rgb.shape)
            closeup = CloseUp(rgb, joint_bounds(rough, proxy, detection.pose), segmenter)
            close = closeup.segment(proxy, detection.pose, rough, keyed) or CloseMask(rough, is_sure=False)
        placing = self.fitted(close.mask, [detection.pose])
        with self.progress.stage("matte"):
            second = closeup.segment(proxy, placing.pose, close.mask, keyed) or close
        if (same := overlap_of(close.mask, second.mask)) < _SAME_MASK:
            close = second
            if same < _OTHER_MASK or placing.tolerance != "whole":
                placing = self.fitted(close.mask, [placing.pose])
            else:
                refitted = self.finder.refit(rgb, close.mask, placing.pose)
                placing = Placing(close.mask, replace(placing.found, best=refitted))
        # A prompt makes the segmenter take in whatever lies under the mesh. If it is unsure, its first masks rule.
        core = close.mask if close.is_sure else np.minimum(close.mask, segmentation.core_of(detection, rgb.shape))
        things = segmentation.proposals_in(closeup.window)
        placing = self._mended(self._snapped(placing), None if close.is_keyed else core, closeup, things)
        return replace(placing, masked_by=BACKDROP if close.is_keyed else segmenter.name)

    def _around(self, given: Found, keyed: Array | None, segmenter: Segmenter) -> Placing:
        """Segment what lies under the mesh in a pose that the user gave."""
        rgb = self.frame.rgb
        pose = given.best.pose
        with self.progress.stage("matte"):
            closeup = CloseUp(rgb, joint_bounds(np.zeros(rgb.shape[:2]), self.finder.rough, pose), segmenter)
            close = closeup.segment(self.finder.medium, pose, None, keyed)
        if close is None:
            raise self._nothing_there()
        placing = self._mended(Placing(close.mask, given), None if close.is_keyed else close.mask, closeup, [])
        return replace(placing, masked_by=BACKDROP if close.is_keyed else segmenter.name)

    def _snapped(self, placing: Placing) -> Placing:
        """The placing with its pose moved onto the picture's own edges."""
        with self.progress.stage("camera"):
            edges = PictureEdges.around(self.frame.rgb, joint_bounds(placing.mask, self.finder.rough, placing.pose))
            return placing.moved(snapped(placing.pose, self.finder.fine, edges))

    def _mended(self, placing: Placing, core: Array | None, closeup: CloseUp, things: list[Region]) -> Placing:
        """`core` is the part of the mask that is surely the object, where a segmenter had a say."""
        with self.progress.stage("matte"):
            outline = Overlay.of(self.frame.rgb, placing.mask, self.finder.fine, placing.pose).outline
            mended = reconciled(placing.mask, outline)
            covered = occluders(outline, closeup, things)
            if core is not None:
                covered = np.maximum(covered, foreign_parts(mended, core, outline))
        if covered.any():
            mended = mended * (1 - covered)
        if self.frame.mask is not None:
            mended = np.minimum(mended, self.frame.mask)
        return replace(placing, mended=mended, covered=covered) if is_something(mended) else placing

    def _nothing_there(self) -> InputError:
        where = "where you point in" if self.frame.is_pointed_at else "from the background of"
        return InputError(f"No object stands out {where} {self.frame.name}. Give a mask with --mask.")


def _twins(chosen: Detection, detections: list[Detection], frame: Frame) -> list[Doubt]:
    """A doubt, if the mesh fits some other thing in the picture about as well."""

    def place(detection: Detection) -> tuple[int, int]:
        x, y = detection.centre * frame.full_size / frame.size
        return round(x), round(y)

    for other in detections:
        if other.score > chosen.score - _TWIN_MARGIN and other.region.overlap(chosen.region) < _TWIN_OVERLAP:
            places = place(chosen), place(other)
            used, unused = (f"{x},{y}" for x, y in places)
            reason = f"The thing at {used} was used, but the mesh fits the one at {unused} too."
            return [Doubt(reason, "point", places)]
    return []
