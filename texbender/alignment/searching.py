"""Place one picture by itself: its mask, its pose and its lens, with a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from texbender.alignment.assessment import assessed, fixed_pose
from texbender.alignment.lens import straightened
from texbender.alignment.lens_search import camera_with_lens
from texbender.alignment.multiview.seeds import Seed
from texbender.alignment.multiview.shot import Shot, reduced_mask
from texbender.alignment.placing import Placer, Placing
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.segmentation.palette import Palette
from texbender.alignment.segmentation.regions import Segmenter
from texbender.alignment.view import MaskSource, View
from texbender.arrays import Array
from texbender.capture.frame import Frame
from texbender.geometry.surface import Surface
from texbender.progress import Progress
from texbender.renderers.camera import Camera


@dataclass(frozen=True)
class Hints:
    """What other pictures lend to a search."""

    palette: Palette | None = None  # the object's colours
    taken: Sequence[Array] = field(default_factory=list)  # their directions; of equal poses, this one takes another

    @classmethod
    def of(cls, others: Sequence[View]) -> "Hints":
        """The hints from the `others`. Only a mask that is in no doubt lends its colours."""
        sure = [view for view in others if view.has_sure_mask]
        shares = [Palette.of(view.rgb, view.mask > 0.5).shares for view in sure]
        taken = [Pose.of(view.camera).towards_camera for view in others if view.shows_mesh]
        return cls(Palette(np.mean(shares, 0)) if sure else None, taken)

    @property
    def key(self) -> bytes:
        """Equal for equal hints."""
        return np.array(self.taken).tobytes() + b"|" + (self.palette.shares.tobytes() if self.palette else b"")


@dataclass(frozen=True)
class Searched:
    """A picture, placed by itself."""

    view: View
    placing: Placing

    def seed(self, shot: Shot) -> Seed:
        """What the search found, in the pixels of its frame's `shot`."""
        view = self.view
        zoom = shot.size[0] / view.camera.width
        found = self.placing.found
        others = [fit.pose for fit in found.rivals] + ([] if view.verdict == "sure" else found.others)
        return Seed(
            Pose.of(view.camera).zoomed(zoom),
            [pose.zoomed(zoom) for pose in others],
            reduced_mask(view.mask, shot.rgb),
            view.shows_mesh,
            view.verdict == "sure",
            self.placing.tolerance,
            view.masked_by,
        )


@dataclass(frozen=True)
class Searcher:
    """For one mesh."""

    surface: Surface
    finder: PoseFinder
    segmenter: Callable[[], Segmenter]  # called only if a picture needs one
    progress: Progress

    def search(self, frame: Frame, hints: Hints, seeks_lens: bool = True) -> Searched:
        """`frame`'s mask and camera, with the help of `hints`. Unless it `seeks_lens`, the lens is a straight one."""
        placing = self._placer(frame, hints).placed(None)
        with self.progress.stage("camera"):
            fit = placing.found.best
            camera = seeks_lens and camera_with_lens(frame, placing.mask, fit, self.surface, self.finder)
        return self.around(frame, camera, is_given=False) if camera else self.judged(frame, placing)

    def around(self, frame: Frame, camera: Camera, is_given: bool, prior: float = 0.0) -> Searched:
        """Find the mask for a camera that is known.

        Args:
            frame: The picture.
            camera: In the unit frame, at the frame's size.
            is_given: Whether it is the user's, and so is used however doubtful.
            prior: Log odds that the picture shows the mesh, from what else is known.

        Returns:
            The picture, placed.
        """
        straight = straightened(frame, camera)
        placing = self._placer(straight, Hints()).placed(fixed_pose(Pose.of(camera)))
        searched = self.judged(straight, replace(placing, prior=prior), camera if is_given else None)
        return replace(searched, view=replace(searched.view, frame=frame, camera=camera))

    def judged(self, frame: Frame, placing: Placing, given: Camera | None = None) -> Searched:
        """`frame` with its `placing`, and the verdict on that. A camera that the user has `given` is always used."""
        source: MaskSource = "automatic" if placing.masked_by else frame.mask_source or "mask"
        with self.progress.stage("camera"):
            return Searched(assessed(frame, source, placing, self.finder, given), placing)

    def _placer(self, frame: Frame, hints: Hints) -> Placer:
        return Placer(frame, self.finder, self.segmenter, self.progress, hints.taken, hints.palette)
