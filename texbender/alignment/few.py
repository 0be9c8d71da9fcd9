"""Align a few pictures, which may come from anywhere. Each is segmented and searched; then all are made to agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment.multiview.mapping import Mapper, Placement
from texbender.alignment.multiview.reconstruction import Scene
from texbender.alignment.multiview.shot import Shot, reduced_mask
from texbender.alignment.pose.model import Pose
from texbender.alignment.searching import Hints, Searched, Searcher
from texbender.alignment.segmentation.segmenters import prepare_segmenter
from texbender.alignment.sheets import views_in_sheet
from texbender.alignment.verdict import Doubt
from texbender.alignment.view import View
from texbender.capture.frame import Frame

_CLASH = Doubt("Its colours differ from an earlier picture's on the surface that both show.", "pose")
_SAME_PIXELS = 0.05  # of a shot; a camera that moves the mesh less has stayed


@dataclass(frozen=True)
class _Member:
    view: View
    searched: Searched | None = None  # None for a picture that came aligned

    @property
    def is_movable(self) -> bool:
        camera = self.view.camera
        return self.searched is not None and self.view.frame.camera is None and not camera.has_lens


@dataclass(frozen=True)
class FewPictures:
    """`place` searches one frame, or takes its given camera, and remembers the outcome."""

    searcher: Searcher
    place: Callable[[Frame, Hints], Searched]

    def align(self, frames: Sequence[Frame | View]) -> list[View]:
        """A view for each of `frames`, or for each view in it if it is a sheet. Views stay as they are."""
        members: list[_Member] = []
        for frame in frames:
            members += [_Member(frame)] if isinstance(frame, View) else self._parts_of(frame, members)
        for index, member in enumerate(members):
            # A doubtful mask gets a second chance, if a later picture has shown the object's colours since.
            is_open = member.is_movable and member.view.masked_by and not member.view.has_sure_mask
            if is_open and not _any_sure(members[:index]) and _any_sure(members[index + 1 :]):
                again = self._placed(member.view.frame, members[:index] + members[index + 1 :])
                members[index] = again if again.view.shows_mesh else member
        with self.searcher.progress.stage("camera"):
            return self._agreed(members)

    def _parts_of(self, frame: Frame, earlier: list[_Member]) -> list[_Member]:
        """Each view in a sheet, placed; or the whole picture, if it is no sheet."""
        finder = self.searcher.finder
        with self.searcher.progress.stage("matte"):
            prepare_segmenter(frame)
            if ("sheet", finder) not in frame.memory:
                frame.memory["sheet", finder] = views_in_sheet(frame, finder)
        found: list[_Member] = []
        for part in frame.memory["sheet", finder]:
            found.append(self._placed(part, earlier + found))
        is_sheet = sum(member.view.shows_mesh for member in found) > 1
        return found if is_sheet else [self._placed(frame, earlier)]

    def _placed(self, frame: Frame, others: list[_Member]) -> _Member:
        searched = self.place(frame, Hints() if frame.camera else Hints.of([other.view for other in others]))
        return _Member(searched.view, searched)

    def _agreed(self, members: list[_Member]) -> list[View]:
        """The views, after their poses have been settled together."""
        views = [member.view for member in members]
        joined = [index for index, view in enumerate(views) if not view.camera.mirrored]
        if len(joined) < 2 or not any(member.searched for member in members):
            return views
        members = [members[index] for index in joined]
        shots = [Shot.of(member.view.frame) for member in members]
        given = {}
        masks = {}
        for number, (member, shot) in enumerate(zip(members, shots, strict=True)):
            if member.view.shows_mesh and not member.is_movable:
                given[number] = shot.fitting(member.view.camera)
                masks[number] = reduced_mask(member.view.real_mask, shot.rgb)
        seeds = [
            member.searched.seed(shot) if member.searched and member.is_movable else None
            for member, shot in zip(members, shots, strict=True)
        ]
        scene = Scene(self.searcher.surface, self.searcher.finder, shots)
        placement = Mapper(scene, seeds.__getitem__).place_few(given, masks)
        for number, (index, member) in enumerate(zip(joined, members, strict=True)):
            views[index] = self._settled(member, number, placement)
        return views

    def _settled(self, member: _Member, number: int, placement: Placement) -> View:
        """One picture's view, with what the other pictures say about it."""
        view = member.view
        model = placement.model
        if member.searched is None or number not in model.cameras:
            return view
        if member.is_movable:
            camera = model.cameras[number].resized(*view.frame.size)
            is_vouched_for = number in placement.supports and placement.supports[number].is_confirmed
            prior = np.inf if is_vouched_for else member.searched.placing.prior
            corners = self.searcher.finder.rough.vertices
            moved = np.abs(camera.project(corners) - view.camera.project(corners))[:, :2].max() > _SAME_PIXELS
            if number not in model.masks:  # the search went astray, and the others tell where the object is
                again = self.searcher.around(view.frame, camera, is_given=False, prior=prior).view
                view = again if again.shows_mesh else view
            elif moved or (is_vouched_for and view.doubts):
                placing = replace(member.searched.placing.moved(Pose.of(camera)), prior=prior)
                again = self.searcher.judged(view.frame, placing).view
                view = again if again.shows_mesh else view
            if number in placement.told_by_texture:
                view = replace(view, rivals=[])
        return replace(view, doubts=[*view.doubts, _CLASH]) if number in placement.clashing else view


def _any_sure(members: list[_Member]) -> bool:
    return any(member.view.has_sure_mask for member in members)
