"""A session's alignment is a function of its mesh, inputs and corrections alone, and never of what ran before."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from texbender.alignment import clicking
from texbender.alignment.aligner import Aligner
from texbender.alignment.reaching import reaching
from texbender.alignment.verdict import Doubt
from texbender.alignment.view import View
from texbender.arrays import Array
from texbender.assets.loading import Asset
from texbender.assets.mesh import Mesh
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.finding import SceneParts, SubjectGuess
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.texturing.cache import Cache
from texbender.texturing.existing.aligning import guided
from texbender.texturing.existing.touch_ups import TouchUp
from texbender.texturing.keeping import in_file_frame
from texbender.texturing.matching import Match, match_subject
from texbender.texturing.options import TextureOptions, UpChoice
from texbender.texturing.session.entries import Entry

_ALIGNMENTS_KEPT = 3  # so that a correction is undone without work
_STAND_IN_DISTANCE = 4  # mesh radii, for the camera of a picture in which nothing was found
_STAND_IN_FOV = 35  # degrees


@dataclass(frozen=True, eq=False)
class Alignment:
    """Every view, laid over the subject."""

    match: Match
    entries: list[Entry]  # that of each of the match's views
    failures: list[InputError]  # of pictures in which nothing was found. Their views have an empty mask.
    touch_ups: dict[Frame, TouchUp]  # of the pictures that are painted renders


@dataclass(frozen=True)
class _KnownParts(SceneParts):
    """Gives the very same subject for the same guess, so that what was worked out for its mesh is found again."""

    subjects: dict[SubjectGuess, Subject] = field(default_factory=dict)

    def subject(self, guess: SubjectGuess) -> Subject:
        if guess not in self.subjects:
            self.subjects[guess] = super().subject(guess)
        return self.subjects[guess]


class Shape:
    """One `asset` with the choice of parts in `options`, and all that was worked out for it."""

    def __init__(self, asset: Asset, options: TextureOptions) -> None:
        self.parts = _KnownParts(**vars(SceneParts.of(asset, options.only, options.exclude)))
        self.likeliest = self.parts.subject(self.parts.guesses()[0])
        self._scene = asset.mesh
        self._options = options
        self._aligners: dict[int, Aligner] = {}  # by the id of a subject's mesh, which `parts` keeps alive
        self._alignments = Cache[Alignment](_ALIGNMENTS_KEPT)

    def suits(self, options: TextureOptions) -> bool:
        """Whether it holds for `options` too."""
        return all(
            getattr(options, name) == getattr(self._options, name) for name in ("only", "exclude", "up", "device")
        )

    def for_options(self, options: TextureOptions) -> "Shape":
        """The shape for `options`, which it `suits`. Only the alignments depend on what becomes of the old texture."""
        if options.existing == self._options.existing:
            return self
        other = copy.copy(self)
        other._options = options
        other._alignments = Cache[Alignment](_ALIGNMENTS_KEPT)
        return other

    def aligned(self, entries: tuple[Entry, ...], progress: Progress) -> Alignment:
        """The alignment of `entries`. `progress` is told of the stages, and warned of each doubt."""
        return self._alignments.get(entries, lambda own: self._align(entries, own), progress)

    def knows(self, entries: tuple[Entry, ...]) -> bool:
        """Whether `entries` are aligned already."""
        return entries in self._alignments

    def expected_subject(self, entries: tuple[Entry, ...]) -> Subject:
        """What `entries` show, if that is known, and otherwise what they most likely do."""
        return self.aligned(entries, Progress()).match.subject if self.knows(entries) else self.likeliest

    def _aligner_for(self, mesh: Mesh) -> Aligner:
        aligner = self._aligners.get(id(mesh)) or Aligner(mesh, self._options.device, _given_up(self._options.up))
        if any(subject.mesh is mesh for subject in self.parts.subjects.values()):
            self._aligners[id(mesh)] = aligner
        return aligner

    def _align(self, entries: Sequence[Entry], progress: Progress) -> Alignment:
        touch_ups = self._touch_ups(entries, progress)
        frames = {entry: entry.frame for entry in entries if entry.frame not in touch_ups}
        failures: dict[Entry, InputError] = {}
        try:
            match, warnings = self._match(list(frames.values()), progress)
        except InputError as error:
            failures = self._failures(list(frames), error, progress)
            frames = {entry: frame for entry, frame in frames.items() if entry not in failures}
            match, warnings = self._match(list(frames.values()), progress)
        if pointed := _placed_as_pointed_out(match, frames, progress):
            offered = {entry: own[0].candidates for entry, own in _by_entry(match.views, frames).items()}
            frames |= pointed
            match, warnings = self._match(list(frames.values()), progress)
        views = _by_entry(match.views, frames)
        for entry in entries:
            if touch_up := touch_ups.get(entry.frame):
                views[entry] = [touch_up.view(entry.frame, match.aligner.surface, match.aligner.visibility)]
        for entry in pointed:  # a given camera has no other poses on offer
            views[entry] = [replace(view, candidates=[view.camera, *offered[entry]]) for view in views[entry]]
        for entry, failure in failures.items():
            views[entry] = [_stand_in(entry.frame, failure)]
            warnings += views[entry][0].warnings
        for warning in warnings:
            progress.warn(warning)
        match = replace(match, views=[view for entry in entries for view in views[entry]])
        return Alignment(match, [entry for entry in entries for _ in views[entry]], list(failures.values()), touch_ups)

    def _touch_ups(self, entries: Sequence[Entry], progress: Progress) -> dict[Frame, TouchUp]:
        if self._options.existing != "keep":
            for frame in (entry.frame for entry in entries):
                if frame.camera and frame.camera.channel == "base_color":
                    progress.note(f"{frame.name} is a base-colour render. --existing keep takes just the paint on it.")
            return {}
        with progress.stage("matte"):
            found = {entry.frame: TouchUp.find(self._scene, entry.frame) for entry in entries}
        return {frame: touch_up for frame, touch_up in found.items() if touch_up}

    def _match(self, frames: list[Frame], progress: Progress) -> tuple[Match, list[str]]:
        """With its warnings apart, since it may be only a first try."""
        if not frames:
            return Match(self.likeliest, self._aligner_for(self.likeliest.mesh), []), []
        quiet = replace(progress, warnings=[])
        match = match_subject(self.parts, frames, self._aligner_for, quiet)
        if self._options.existing == "replace" or not match.subject.mesh.is_textured:
            return match, quiet.warnings
        return guided(match, quiet.warnings, progress)

    def _failures(self, entries: Sequence[Entry], error: InputError, progress: Progress) -> dict[Entry, InputError]:
        """The pictures that caused `error`. They must not take the others with them, and can still be clicked on."""
        failures = {}
        for entry in entries:
            try:
                if len(entries) == 1:
                    raise error
                self._match([entry.frame], progress)
            except InputError as own:
                frame = entry.frame
                if frame.camera or frame.is_pointed_at or frame.mask_source == "mask":
                    raise  # what the user said of it is wrong
                failures[entry] = own
        if not failures:
            raise error
        return failures


def _given_up(choice: UpChoice) -> Array | None:
    if choice == "auto":
        return None
    return np.eye(3)["xyz".index(choice[-1])] * (-1 if choice.startswith("-") else 1)


def _by_entry(views: Sequence[View], frames: dict[Entry, Frame]) -> dict[Entry, list[View]]:
    """The `views` are in the order of `frames`: one for each, or several for a sheet."""
    waiting = list(reversed(views))
    found = {}
    for entry, frame in frames.items():
        own = found[entry] = [waiting.pop()]
        is_sheet = own[0].frame.crop != frame.crop
        while is_sheet and waiting and waiting[-1].frame.name == frame.name:
            if waiting[-1].frame.crop in (None, *(view.frame.crop for view in own)):  # the same file, added again
                break
            own.append(waiting.pop())
    return found


def _placed_as_pointed_out(match: Match, frames: dict[Entry, Frame], progress: Progress) -> dict[Entry, Frame]:
    """The frames whose corrected masks overrule the search, with their cameras.

    A user's mask speaks for an object that is only roughly like the mesh, and for each part that they added.
    """
    placed = {}
    for entry, (view, *_) in _by_entry(match.views, frames).items():
        correction = entry.correction
        if correction is None or correction.mask is None or correction.camera is not None:
            continue
        found = view
        if not view.shows_mesh:
            found = clicking.searched(view, match.aligner, match.views, replace(progress, warnings=[]))
        if correction.added and found.shows_mesh:
            added = np.multiply(correction.added, view.frame.size) / view.frame.full_size
            found = reaching(found, added, match.aligner) or found
        if found is not view and found.shows_mesh:
            placed[entry] = replace(frames[entry], camera=in_file_frame(found.camera, found, match.subject.mesh))
    return placed


def _stand_in(frame: Frame, failure: InputError) -> View:
    width, height = frame.size
    camera = Camera.orbit(np.zeros(3), _STAND_IN_DISTANCE, 0, 0, _STAND_IN_FOV, width)
    camera = camera.cropped(0, (width - height) // 2, width, height)
    empty = np.zeros((height, width), np.float32)
    return View(frame, empty, "automatic", camera, 0, False, doubts=[Doubt(str(failure), "point")])
