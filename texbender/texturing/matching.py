"""Align the pictures to the file's subject. Where the file leaves that in doubt, the pictures decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.alignment.aligner import Aligner
from texbender.alignment.view import View, silhouette_of
from texbender.arrays import Array
from texbender.assets.mesh import Mesh
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.extras import Extra
from texbender.assets.subject.finding import SceneParts, SubjectGuess
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.renderers.camera import Camera

_CONVINCING_OVERLAP = 0.95  # from which no other guess is tried
_CONVINCING_WITH_KEPT = 0.98  # kept parts may be small, so their absence costs little overlap
_CLEARLY_BETTER = 0.03  # in fit: what it takes to overrule the file's own evidence
_FAR_BETTER = 0.15  # the same for a floor or a case, whose plain shape also fits a table top or a box nearby
_SOLID = 0.9  # of a mask: a pixel that is not mixed with the background
_EDGE_INK = 0.2  # sRGB, in any channel, between an outline's colour and a pixel on the object's very edge
_PURE_INK = 0.1  # the same for a pixel within the outline
_MOST_DARK = 0.15  # of the object's own pixels that may look like ink, if ink is to mark its edge
_CAMERA_SLACK = 0.015  # of the object's width: how far off a camera that was fitted to the shell may be
_INK_LEAD = 0.1  # how much more of its edge than of the whole object is ink; a shell may show only in places
_MOSTLY_INK = 0.6  # of the edge, which is enough on an object as dark as its ink
_INK_SAMPLES = 16  # points on an outline, from which its colour is taken

AlignerFor = Callable[[Mesh], Aligner]


@dataclass(frozen=True)
class Match:
    """The cameras of `views` are in the unit frame of the subject's mesh."""

    subject: Subject
    aligner: Aligner
    views: list[View]


@dataclass(frozen=True)
class _Trial:
    guess: SubjectGuess
    match: Match  # of the subject with its covers on, if it has any
    warnings: list[str]

    @property
    def shown(self) -> list[View]:
        return [view for view in self.match.views if view.shows_mesh]

    @property
    def outlined(self) -> list[View]:
        """The views that can tell guesses apart. A mask that is the mesh's own silhouette fits any."""
        return [view for view in self.match.views if view.mask_source != "mesh"] or self.match.views

    @property
    def score(self) -> float:
        """The mean fit, in which a picture of some other object counts for nothing."""
        return sum(view.fit for view in self.outlined if view.shows_mesh) / len(self.outlined)

    @property
    def overlap(self) -> float:
        """The worst of any picture."""
        return min(view.overlap * view.shows_mesh for view in self.outlined)

    @property
    def is_prompted(self) -> bool:
        """A mask that was made with the mesh as its prompt fits that mesh too easily to prove much."""
        return any(view.mask_source == "automatic" for view in self.shown)


def match_subject(parts: SceneParts, frames: Sequence[Frame], aligner_for: AlignerFor, progress: Progress) -> Match:
    """Find the guess at the subject that explains the pictures best.

    Args:
        parts: The file's parts, and the guesses at what the pictures show.
        frames: The pictures.
        aligner_for: Gives the aligner for a mesh.
        progress: Told of the stages and doubts.

    Returns:
        That guess's subject, with the pictures' views of it.
    """
    first, *others = parts.guesses()
    if not others:
        subject = parts.subject(first)
        with progress.stage("shape"):
            aligner = aligner_for(subject.mesh)
        return Match(subject, aligner, aligner.align(frames, progress))
    best: _Trial | None = None
    errors = []
    for guess in (first, *others):
        if best and not _is_worth_trying(parts, best, guess):
            continue
        try:
            trial = _try(parts, guess, frames, aligner_for, progress)
        except InputError as error:  # such as a given camera that sees nothing of this guess
            errors.append(error)
            continue
        if best is None or _is_better(trial, best):
            best = trial
    if best is None:
        raise errors[0]
    for warning in best.warnings:
        progress.warn(warning)
    if best.match.aligner.surface.mesh is best.match.subject.mesh:
        return best.match
    is_free = all(frame.camera is None for frame in frames)  # a camera that the user gave is never moved
    ink = next((_ink_of(parts, extra) for extra in best.guess.pictured if extra.kind == "outline"), None)
    return _uncovered(best.match, ink if is_free else None, aligner_for, progress)


def _try(
    parts: SceneParts, guess: SubjectGuess, frames: Sequence[Frame], aligner_for: AlignerFor, progress: Progress
) -> _Trial:
    """Align the pictures to one reading of the file, keeping its warnings apart."""
    subject = parts.subject(guess)
    quiet = replace(progress, warnings=[])
    with quiet.stage("shape"):
        aligner = aligner_for(subject.covered_mesh() or subject.mesh)
    return _Trial(guess, Match(subject, aligner, aligner.align(frames, quiet)), quiet.warnings)


def _is_worth_trying(parts: SceneParts, best: _Trial, guess: SubjectGuess) -> bool:
    changes = guess.pictured ^ best.guess.pictured
    outlines = [extra for extra in changes if extra.kind == "outline"]
    if any(extra in guess.pictured for extra in outlines):
        # So thin a shell fits any outline that the body does, and only its ink tells.
        if not any(_is_inked(parts, extra, view) for extra in outlines for view in best.match.views):
            return False
        if len(changes) == 1 and guess.shows_kept == best.guess.shows_kept:
            return True
    if best.is_prompted and any(extra.certainty == "doubtful" for extra in best.guess.pictured & changes):
        return True
    return best.overlap < (_CONVINCING_OVERLAP if guess.shows_kept else _CONVINCING_WITH_KEPT)


def _is_better(trial: _Trial, best: _Trial) -> bool:
    added = {extra.kind for extra in trial.guess.pictured - best.guess.pictured}
    if added == {"outline"}:
        return trial.score > best.score - _CLEARLY_BETTER
    return trial.score > best.score + (_FAR_BETTER if added and trial.is_prompted else _CLEARLY_BETTER)


def _ink_of(parts: SceneParts, outline: Extra) -> Array:
    """[3]: an outline's sRGB colour."""
    return parts.scene.attributes(*parts.scene.scatter(np.flatnonzero(outline.faces), _INK_SAMPLES))[:, :3].mean(0)


def _is_inked(parts: SceneParts, outline: Extra, view: View) -> bool:
    """Whether the edge of the object in the picture has the colour of `outline`."""
    solid = view.mask > _SOLID
    if not solid.any():
        return False
    is_ink = np.abs(view.rgb - _ink_of(parts, outline)).max(2) < _EDGE_INK
    edge = solid & ~_eroded(solid, 1)
    return bool(is_ink[edge].sum() > min(is_ink[solid].mean() + _INK_LEAD, _MOSTLY_INK) * edge.sum())


def _eroded(mask: Array, pixels: int) -> Array:
    return cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8), iterations=pixels) > 0


def _uncovered(covered: Match, ink: Array | None, aligner_for: AlignerFor, progress: Progress) -> Match:
    """The cameras for the subject alone, each with a mask of just the subject. `ink` is its outline's colour."""
    outer = covered.aligner.surface.mesh
    inner = covered.subject.mesh
    with progress.stage("shape"):
        aligner = aligner_for(inner)

    def moved(camera: Camera) -> Camera:
        return camera.to_file_frame(outer.centre, outer.radius).to_unit_frame(inner.centre, inner.radius)

    views = []
    for found in covered.views:
        rivals = [replace(rival, camera=moved(rival.camera)) for rival in found.rivals]
        view = replace(found, camera=moved(found.camera), rivals=rivals)
        view = replace(view, candidates=list(map(moved, found.candidates)))
        if found.shows_mesh:
            with progress.stage("camera"):
                view = replace(_trimmed(aligner, view, ink), rivals=rivals)
        views.append(view)
    return Match(covered.subject, aligner, views)


def _trimmed(aligner: Aligner, view: View, ink: Array | None) -> View:
    """With its mask cut back to the subject. Where `ink` marks its edge, the camera is fitted to that."""
    silhouette = silhouette_of(aligner.visibility, view.camera)
    if ink is not None:
        is_ink = np.abs(view.rgb - ink).max(2) < _PURE_INK
        core = _eroded(silhouette > _SOLID, 1 + int(_CAMERA_SLACK * np.sqrt(silhouette.sum())))
        if core.any() and is_ink[core].mean() < _MOST_DARK:
            mask = np.where(is_ink & ~core | (view.mask <= _SOLID), 0, view.mask).astype(np.float32)
            return aligner.refitted(replace(view, stored_mask=mask))
    return aligner.moved(replace(view, stored_mask=np.minimum(view.mask, silhouette)), view.camera)
