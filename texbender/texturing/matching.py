"""Align the pictures to the file's subject. Where the file leaves that in doubt, the pictures decide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.arrays import to_bytes
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.extras import Extra
from texbender.assets.subject.finding import Reading, Survey
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.recovery.aligner import Aligner
from texbender.recovery.alignment import Alignment, silhouette_of
from texbender.recovery.views import View

_CONVINCING_OVERLAP = 0.95
_CONVINCING_WITH_KEPT = 0.98  # kept parts may be small, so their absence costs little overlap
_CLEARLY_BETTER = 0.03  # in fit: what it takes to overrule the file's own evidence
_FAR_BETTER = 0.15  # the same for a floor or a case, whose plain shape also fits a table top or a box nearby
_INK_DISTANCE = 0.2  # sRGB, in any channel, between an outline's colour and a pixel of it
_LEAST_INKED = 0.6  # of the object's edge, in a picture that shows its outline


@dataclass(frozen=True)
class Match:
    """The cameras of `alignments` are in the unit frame of the subject's mesh."""

    subject: Subject
    aligner: Aligner
    alignments: list[Alignment]


@dataclass(frozen=True)
class _Trial:
    reading: Reading
    match: Match  # of the subject with its covers on, if it has any
    warnings: list[str]

    @property
    def shown(self) -> list[Alignment]:
        return [alignment for alignment in self.match.alignments if alignment.shows_mesh]

    @property
    def score(self) -> float:
        """The mean fit, in which a picture of some other object counts for nothing."""
        return sum(alignment.fit for alignment in self.shown) / len(self.match.alignments)

    @property
    def overlap(self) -> float:
        """The worst of any picture."""
        return min(alignment.overlap * alignment.shows_mesh for alignment in self.match.alignments)

    @property
    def is_prompted(self) -> bool:
        """A cut-out that was made with the mesh as its prompt fits that mesh too easily to prove much."""
        return any(alignment.matte_source == "automatic" for alignment in self.shown)


def match_known(subject: Subject, views: Sequence[View | Alignment], device: str, progress: Progress) -> Match:
    """Align `views` to a `subject` that is settled. Those that are aligned already must be in its unit frame."""
    with progress.stage("shape"):
        aligner = Aligner(subject.mesh, device)
    return Match(subject, aligner, aligner.align(views, progress))


def match_subject(survey: Survey, views: Sequence[View], device: str, progress: Progress) -> Match:
    """The reading of the surveyed file that explains `views` best, and their alignments to it."""
    first, *others = survey.readings()
    if not others:
        return match_known(survey.subject(first), views, device, progress)
    best: _Trial | None = None
    errors = []
    for reading in (first, *others):
        if best and not _is_worth_trying(survey, best, reading):
            continue
        try:
            trial = _try(survey, reading, views, device, progress)
        except InputError as error:  # such as a given camera that sees nothing of this reading
            errors.append(error)
            continue
        if best is None or _is_better(trial, best):
            best = trial
    if best is None:
        raise errors[0]
    for warning in best.warnings:
        progress.warn(warning)
    is_covered = best.match.aligner.surface.mesh is not best.match.subject.mesh
    return _uncovered(best.match, device, progress) if is_covered else best.match


def _try(survey: Survey, reading: Reading, views: Sequence[View], device: str, progress: Progress) -> _Trial:
    subject = survey.subject(reading)
    quiet = replace(progress, warnings=[])
    with quiet.stage("shape"):
        aligner = Aligner(subject.covered_mesh() or subject.mesh, device)
    return _Trial(reading, Match(subject, aligner, aligner.align(views, quiet)), quiet.warnings)


def _is_worth_trying(survey: Survey, best: _Trial, reading: Reading) -> bool:
    changes = reading.pictured ^ best.reading.pictured
    outlines = [extra for extra in changes if extra.kind == "outline"]
    if any(extra in reading.pictured for extra in outlines):
        # So thin a shell fits any outline that the body does, and only its ink tells.
        if not any(_is_inked(survey, extra, alignment) for extra in outlines for alignment in best.match.alignments):
            return False
        if len(changes) == 1 and reading.shows_kept == best.reading.shows_kept:
            return True
    if best.is_prompted and any(extra.certainty == "doubtful" for extra in best.reading.pictured & changes):
        return True
    return best.overlap < (_CONVINCING_OVERLAP if reading.shows_kept else _CONVINCING_WITH_KEPT)


def _is_better(trial: _Trial, best: _Trial) -> bool:
    added = {extra.kind for extra in trial.reading.pictured - best.reading.pictured}
    if added == {"outline"}:
        return trial.score > best.score - _CLEARLY_BETTER
    return trial.score > best.score + (_FAR_BETTER if added and trial.is_prompted else _CLEARLY_BETTER)


def _is_inked(survey: Survey, outline: Extra, alignment: Alignment) -> bool:
    """Whether the edge of the object in the picture has the colour of `outline`."""
    ink = survey.scene.attributes(*survey.scene.scatter(np.flatnonzero(outline.faces), 16))[:, :3].mean(0)
    solid = (alignment.matte > 0.9).astype(np.uint8)
    edge = alignment.rgb[solid > cv2.erode(solid, np.ones((3, 3), np.uint8))]
    return bool(len(edge)) and (np.abs(edge - ink).max(1) < _INK_DISTANCE).mean() >= _LEAST_INKED


def _uncovered(covered: Match, device: str, progress: Progress) -> Match:
    """The same cameras for the subject alone, each with a matte of just the subject."""
    outer = covered.aligner.surface.mesh
    inner = covered.subject.mesh
    with progress.stage("shape"):
        aligner = Aligner(inner, device)
    alignments = []
    for found in covered.alignments:
        camera = found.camera.to_file_frame(outer.centre, outer.radius)
        matte = found.matte
        if found.shows_mesh:
            matte = np.minimum(
                matte, silhouette_of(aligner.visibility, camera.to_unit_frame(inner.centre, inner.radius))
            )
        rivals = [
            replace(
                rival,
                camera=rival.camera.to_file_frame(outer.centre, outer.radius).to_unit_frame(inner.centre, inner.radius),
            )
            for rival in found.rivals
        ]
        (again,) = aligner.align([View(found.picture, to_bytes(matte), camera)], replace(progress, warnings=[]))
        kept = {"matte_source": found.matte_source, "shows_mesh": found.shows_mesh, "warnings": found.warnings}
        alignments.append(replace(again, rivals=rivals, **kept))
    return Match(covered.subject, aligner, alignments)
