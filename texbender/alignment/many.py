"""Align a capture: many frames of one object, of which only a few are segmented and searched."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from texbender.alignment.lens import in_picture, undistorted
from texbender.alignment.multiview.cameras import shown_at
from texbender.alignment.multiview.mapping import Mapper, Placement
from texbender.alignment.multiview.reconstruction import Scene
from texbender.alignment.multiview.seeds import Seed
from texbender.alignment.multiview.shot import Shot
from texbender.alignment.outlines import overlap_of
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.searching import Hints, Searcher
from texbender.alignment.segmentation.palette import Palette
from texbender.alignment.verdict import ADVICE, Doubt
from texbender.alignment.view import View, silhouette_of
from texbender.arrays import Array
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.memory import release_freed_memory
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

_STRAIGHT_ENOUGH = 0.5  # pixels of a shot; less distortion than this is not worth resampling the picture for
_STAND_IN = Pose(np.diag([1.0, -1, -1]), np.zeros(2), 1.0, 0.25)  # the front, for a frame that was not placed
_MOST_KEPT_SHOTS = 40  # of 4 MB each, for aligning again after a correction; fusion needs the room
_NAMED = 5  # frames, in one warning

_NOT_PLACED = Doubt("No match with another frame and no outline placed it.", "point")
_NOT_SHOWN = Doubt("The mesh was not found in any frame.", "point")
_LOOSE = Doubt("The frames agree with each other, but the mesh fits them only loosely.", "pose")
_UNCONFIRMED = Doubt("Neither the frames beside it nor its own edges confirm its pose.", "pose")
_GUESSED = Doubt("Its texture does not tell the mesh's symmetric poses apart, so its place in the order did.", "pose")


@dataclass(frozen=True)
class Capture:
    """For one mesh. `given_camera` returns a frame's own, in the unit frame and at the frame's size."""

    searcher: Searcher
    visibility: Visibility
    given_camera: Callable[[Frame], Camera | None]

    def align(self, items: Sequence[Frame | View]) -> list[View]:
        """A view for each of `items`. Those that are views already stay as they are, and anchor the rest."""
        views = {index: item for index, item in enumerate(items) if isinstance(item, View)}
        frames = [item.frame if isinstance(item, View) else item for item in items]
        cameras = {index: view.camera for index, view in views.items() if view.shows_mesh}
        cameras |= {
            index: camera
            for index, frame in enumerate(frames)
            if index not in views and (camera := self.given_camera(frame))
        }
        apart = {index for index, camera in cameras.items() if camera.mirrored} | set(views) - set(cameras)
        with self.searcher.progress.stage("camera"):
            shots = dict(enumerate(in_threads(Shot.of, frames)))
            release_freed_memory()
            order = sorted(set(shots) - apart, key=lambda index: _place_in_order(frames[index], shots[index]))
            placement = self._placement([frames[index] for index in order], [cameras.get(index) for index in order])
        for number, index in enumerate(order):
            if index not in views:
                views[index] = self._view(frames[index], cameras.get(index), number, placement)
        for index in apart - set(views):
            views[index] = self.searcher.around(frames[index], cameras[index], is_given=True).view
        for frame in frames[_MOST_KEPT_SHOTS:]:
            Shot.forget(frame)
        return [views[index] for index in range(len(items))]

    def _placement(self, frames: list[Frame], cameras: list[Camera | None]) -> Placement:
        shots = [Shot.of(frame) for frame in frames]
        mesh = self.searcher.surface.mesh
        given = {number: shots[number].fitting(camera) for number, camera in enumerate(cameras) if camera}
        posed = {
            number: shots[number].fitting(frame.posed.to_unit_frame(mesh.centre, mesh.radius))
            for number, frame in enumerate(frames)
            if frame.posed
        }
        palettes: list[Palette] = []

        def search(number: int) -> Seed | None:
            seed = self._seed(frames[number], Hints(palettes[0] if palettes else None))
            if seed and seed.is_sure:
                palettes.append(Palette.of(shots[number].rgb / np.float32(255), seed.mask > 127))
            return seed

        scene = Scene(self.searcher.surface, self.searcher.finder, shots)
        return Mapper(scene, search, self.searcher.progress.advance).place_capture(given, posed)

    def _seed(self, frame: Frame, hints: Hints) -> Seed | None:
        """The search's outcome for `frame`, at its shot's size. The frame remembers it."""
        if frame.is_blank:
            return None
        key = "seed", self.searcher.finder, hints.key
        if key not in frame.memory:
            shot = Shot.of(frame)
            zoom = shot.size[0] / frame.full_size[0]
            at, box = (hint and tuple(np.multiply(hint, zoom)) for hint in (frame.at, frame.box))
            try:
                small = Frame.of(shot.rgb, name=frame.name, given_mask=shot.mask, at=at, box=box)
                frame.memory[key] = self.searcher.search(small, hints, seeks_lens=False).seed(shot)
            except InputError:  # nothing stands out in it
                frame.memory[key] = None
        return frame.memory[key]

    def _view(self, frame: Frame, given: Camera | None, number: int, placement: Placement) -> View:
        model = placement.model
        proxy = self.searcher.finder.medium
        found = model.cameras.get(number)
        if found is None:
            width, height = frame.size
            camera = replace(_STAND_IN, centre=np.array([width, height]) / 2, scale=min(width, height) / 2).camera(
                width, height
            )
            doubts = [_NOT_PLACED if model.cameras else _NOT_SHOWN]
            return View(frame, partial(self._silhouette, camera), "mesh", camera, 0.0, False, 0.0, doubts=doubts)
        camera = given or _straightened_if_slight(found, proxy).resized(*frame.size)
        doubts = _doubts(number, placement, given is not None)
        view = View(frame, partial(self._silhouette, camera), "mesh", camera, 1.0, True, doubts=doubts)
        if (mask := model.masks.get(number)) is None:
            return replace(view, candidates=[camera])
        overlap = overlap_of(proxy.cover(Pose.of(found), mask.shape), undistorted(mask, found) / 255)
        return replace(
            view,
            stored_mask=partial(_full_mask, frame, mask, camera),
            mask_source=frame.mask_source or "automatic",
            masked_by=None if frame.mask_source else placement.seeds[number].masked_by,
            overlap=overlap,
            fit=overlap,
            candidates=[camera],
        )

    def _silhouette(self, camera: Camera) -> Array:
        silhouette = silhouette_of(self.visibility, camera)
        return silhouette * in_picture(camera) if camera.distortion else silhouette


def _place_in_order(frame: Frame, shot: Shot) -> tuple[list[str | int], int, bytes]:
    """Frames go by name, with numbers read as such, and then by their pixels. The order given does not count."""
    words = [int(word) if index % 2 else word for index, word in enumerate(re.split(r"(\d+)", frame.name))]
    return words, frame.index or 0, shot.rgb[::16, ::16].tobytes()


def _straightened_if_slight(camera: Camera, proxy: Proxy) -> Camera:
    """`camera` with no distortion, if that moves no point of the mesh visibly."""
    straight = camera.project(proxy.vertices)[:, :2]
    inside = ((straight >= 0) & (straight < [camera.width, camera.height])).all(1)
    moved = np.abs(shown_at(camera, proxy.vertices[inside]) - straight[inside]).max(initial=0)
    return camera.with_distortion([]) if moved < _STRAIGHT_ENOUGH else camera


def _full_mask(frame: Frame, found: Array, camera: Camera) -> Array:
    """The user's mask of `frame`; or else the one `found` in its shot, at the frame's size."""
    mask = cv2.resize(found, frame.size) / np.float32(255) if frame.mask is None else frame.mask
    return undistorted(mask, camera)


def _doubts(number: int, placement: Placement, is_given: bool) -> list[Doubt]:
    support = placement.supports.get(number)
    if is_given:
        return [_UNCONFIRMED] if support and support.is_contradicted else []
    if not placement.is_registered:
        return [_LOOSE]
    if number in placement.guessed and not (support and support.is_confirmed):
        return [_GUESSED]
    return [] if support and support.is_sure else [_UNCONFIRMED]


def warnings_about(views: Sequence[View]) -> list[str]:
    """One warning for each doubt about the `views` of a capture, which names the frames that it holds for."""
    names: dict[tuple[Doubt, bool], list[str]] = {}
    for view in views:
        for doubt in view.doubts:
            names.setdefault((doubt, view.shows_mesh), []).append(view.name)
    warnings = []
    for (doubt, is_used), own in names.items():
        listed = ", ".join(own[:_NAMED]) + (f" and {len(own) - _NAMED} more" if len(own) > _NAMED else "")
        lead = f"Check {listed}." if is_used else f"The pixels of {listed} were not used."
        warnings.append(f"{lead} {doubt.reason} {ADVICE[doubt.remedy]}")
    return warnings
