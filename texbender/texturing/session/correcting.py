"""Turn what a user does to a view into its new correction, with a draft of how it then lies over the mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment import clicking
from texbender.alignment.aligner import Aligner, turned
from texbender.alignment.lens import undistorted, with_lens_of
from texbender.alignment.reaching import ends_of
from texbender.alignment.segmentation.closeup import is_something
from texbender.alignment.view import View
from texbender.arrays import Array
from texbender.assets.pictures import PictureSource, load_mask
from texbender.capture.frame import Box, Point
from texbender.capture.inputs import CameraSource
from texbender.capture.stored import StoredMask
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.texturing.inputs import checked_camera
from texbender.texturing.keeping import in_file_frame, picture_mask
from texbender.texturing.session.entries import Correction, Entry

_STROKE_POINTS = 8  # of each stroke, that are remembered as added

Change = tuple[Correction, View]
"""A view's new correction, and its draft."""


@dataclass(frozen=True)
class Corrector:
    """For one `entry`, which now lies over the mesh as `view`. Places are in the pixels of its whole picture."""

    entry: Entry
    view: View
    aligner: Aligner
    progress: Progress

    def clicked(self, at: Point, intent: clicking.Intent) -> Change:
        """A click `at` the object, or at a part to add or remove, as `intent` says."""
        frame = self.entry.given
        point = replace(frame, given_mask=None, camera=None, at=at, box=None).at  # checked, as any given point is
        assert point is not None
        if "selector" not in frame.memory:
            segmenter = self.aligner.segmenter(self.progress)
            with self.progress.stage("look"):
                frame.memory["selector"] = clicking.Selector(frame.rgb, segmenter)
        with self.progress.stage("matte"):
            selector: clicking.Selector = frame.memory["selector"]
            draft = selector.clicked(self.view, self._working(point), intent, self.aligner.finder)
            added = () if intent == "select" else self.entry.standing.added
            if intent == "add":
                gained = (draft.real_mask > 0.5) & (self.view.real_mask <= 0.5)
                ends = (ends_of(gained) + 0.5) * frame.full_size / frame.size - 0.5
                added += tuple((x, y) for x, y in ends.tolist())
            return self._with_mask(draft, added)

    def boxed(self, box: Box) -> Change:
        """A `box` around the object."""
        frame = replace(self.entry.given, given_mask=None, camera=None, at=None, box=box)
        return self._with_mask(self.aligner.align([frame], self.progress)[0])

    def masked(self, source: PictureSource) -> Change:
        """The mask in `source`, which is kept as it is."""
        mask = load_mask(source, self.entry.given.picture)
        frame = replace(self.view.frame, given_mask=mask, at=None, box=None)
        assert frame.mask is not None
        with self.progress.stage("matte"):
            view = replace(self.view.without_lens(), stored_mask=frame.mask, mask_source="mask", masked_by=None)
            correction, draft = self._with_mask(clicking.roughly_placed(view, self.aligner.finder))
        return replace(correction, mask=StoredMask(mask)), draft

    def brushed(self, points: Sequence[Point], radius: float, adds: bool) -> Change:
        """A stroke through `points` with a brush of `radius`, which `adds` to the mask or rubs it out."""
        path = np.asarray(points, float)
        if path.ndim != 2 or path.shape[1] != 2 or not len(path) or not np.isfinite(path).all():
            raise InputError("A stroke is a list of points (x, y).")
        if not 0 < radius < np.inf:
            raise InputError(f"The brush's radius must be above 0, not {radius}.")
        frame = self.view.frame
        stroke = clicking.Stroke(list(map(self._working, path)), radius * frame.size[0] / frame.full_size[0], adds)
        added = self.entry.standing.added
        if adds:
            added += tuple((x, y) for x, y in path[:: len(path) // _STROKE_POINTS + 1].tolist())
        with self.progress.stage("matte"):
            return self._with_mask(clicking.brushed(self.view, stroke, self.aligner.finder), added)

    def refitted(self, start: Camera | None = None) -> Change:
        """The best pose near `start`, or near the present one."""
        self._require_mask()
        camera = self.view.camera if start is None else self._in_unit_frame(start)
        view = replace(self.view, camera=with_lens_of(self.view.camera, camera))
        if view.mask_source == "mesh":  # its own silhouette is nothing to fit the mesh to
            frame = replace(self.entry.given, camera=self._in_file_frame(view.camera), at=None, box=None, posed=None)
            view = self.aligner.align([frame], self.progress)[0]
        with self.progress.stage("camera"):
            return self._with_pose(self.aligner.refitted(view))

    def turned(self, around: float, above: float, roll: float) -> Change:
        """The mesh, turned before the camera by `around`, `above` and `roll` degrees."""
        self._require_mask()
        if not np.isfinite([around, above, roll]).all():
            raise InputError("The angles of a turn must be numbers.")
        camera = turned(self.view.camera, around, above, roll)
        with self.progress.stage("camera"):
            return self._with_pose(self.aligner.moved(self.view, camera))

    def with_camera(self, source: CameraSource) -> Change:
        """The known camera in `source`. A mask that the user has not corrected is then found with its help."""
        camera = checked_camera(source)
        correction = replace(self.entry.standing, camera=camera, poses=self._poses())
        frame = self.entry.corrected(correction).frame
        return correction, self.aligner.align([frame], self.progress)[0]

    def released(self) -> Change:
        """No chosen pose, so that it is searched for again."""
        return replace(self.entry.standing, camera=None, poses=()), self.view

    def _with_mask(self, draft: View, added: tuple[Point, ...] = ()) -> Change:
        """A pose that was chosen by hand stays. `added` are the places at which the mask has gained parts."""
        correction = replace(
            self.entry.standing, mask=StoredMask(picture_mask(draft)), masked_by=draft.masked_by, added=added
        )
        if correction.camera is not None:
            camera = self.view.camera
            mask = undistorted(draft.real_mask, camera)
            draft = self.aligner.moved(replace(draft, stored_mask=mask, camera=camera), camera)
        return correction, draft

    def _with_pose(self, draft: View) -> Change:
        """The pose was chosen for the mask that the user saw, so that stays too."""
        camera = checked_camera(self._in_file_frame(draft.camera))
        correction = replace(self.entry.standing, camera=camera, poses=self._poses())
        if correction.mask is None and self.view.mask_source == "automatic":
            correction = replace(correction, mask=StoredMask(picture_mask(self.view)), masked_by=self.view.masked_by)
        return correction, draft

    def _poses(self) -> tuple[Camera, ...]:
        return self.entry.standing.poses or tuple(map(self._in_file_frame, self.aligner.poses_for(self.view)))

    def _working(self, point: Point | Array) -> Point:
        frame = self.view.frame
        x, y = (np.asarray(point) + 0.5) * frame.size / frame.full_size - 0.5
        return float(x), float(y)

    def _in_file_frame(self, camera: Camera) -> Camera:
        return in_file_frame(camera, self.view, self.aligner.surface.mesh)

    def _in_unit_frame(self, camera: Camera) -> Camera:
        mesh = self.aligner.surface.mesh
        return camera.to_unit_frame(mesh.centre, mesh.radius).resized(*self.view.frame.size)

    def _require_mask(self) -> None:
        if not is_something(self.view.mask):
            raise InputError("Click the object first.")
