"""Make the scene for a visitor's inputs, keeping all that still holds of the scene before."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from texbender.alignment.aligner import Aligner
from texbender.alignment.verdict import Doubt
from texbender.alignment.view import View
from texbender.apps.viewer.form import Inputs
from texbender.apps.viewer.scene import Scene, Shot, Step
from texbender.apps.viewer.uploads import Upload, Uploads
from texbender.arrays import to_bytes
from texbender.assets.mesh import Mesh
from texbender.assets.subject.carving import Role, Subject
from texbender.assets.subject.finding import SceneParts
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.texturing.matching import Match, match_known, match_subject

# All visitors share one worker, so none may hold it for long.
_MOST_FILES = 200  # of a mesh and its side files
_MOST_PICTURES = 12
_STAND_IN_DISTANCE = 4  # mesh radii, for the camera of a picture in which nothing was found
_STAND_IN_FOV = 35  # degrees


def scene_for(inputs: Inputs, before: Scene | None, uploads: Uploads, device: str, progress: Progress) -> Scene:
    """Load a visitor's files, and align the pictures to the mesh.

    Args:
        inputs: A mesh, any number of pictures, and the choice of parts.
        before: The visitor's last scene. A picture that is in it keeps its alignment while the shape stays the same,
            and otherwise its corrections, as far as they can apply.
        uploads: Reads the files.
        device: For the segmenter and the renderer.
        progress: Told of each stage.

    Returns:
        The new scene.
    """
    if len(inputs.mesh_files) > _MOST_FILES or len(inputs.pictures) > _MOST_PICTURES:
        raise InputError(f"The viewer takes up to {_MOST_FILES} files for a mesh, and {_MOST_PICTURES} pictures.")
    old = [shot for shot in before.shots if shot.upload.source in inputs.pictures] if before else []
    same_mesh = before if before and before.inputs.mesh_files == inputs.mesh_files else None
    with progress.stage("load"):
        asset = replace(same_mesh.asset, subject=None) if same_mesh else uploads.mesh(inputs.mesh_files)
        parts = SceneParts.of(asset, inputs.only, inputs.exclude)
        pictures = _pictures(inputs.pictures, old, uploads)
    names = [name for own in parts.names for name in (own.node, own.material) if name]
    scene = Scene(inputs, asset, list(dict.fromkeys(names)))
    if not pictures:
        return scene
    if same_mesh and old and (subject := _unchanged_subject(same_mesh, old, inputs, parts)):
        aligner = same_mesh.aligner
        if aligner is None or aligner.surface.mesh is not subject.mesh:
            aligner = match_known(subject, [], device, progress).aligner
        return _extended(replace(scene, asset=replace(asset, subject=subject)), aligner, pictures, old, progress)

    # The shape is new, so every picture is aligned again. A corrected one brings its cut-out along.
    corrected = {shot.upload for shot in old if shot.step.is_corrected}
    old_mesh = same_mesh.aligner.surface.mesh if same_mesh and same_mesh.aligner else None
    frames = []
    for upload in pictures:
        own = [shot.alignment for shot in old if shot.upload in corrected and shot.upload is upload]
        frames += [_as_given(alignment, old_mesh) for alignment in own] or [upload.view]
    match = _matched(parts, frames, device, progress)
    shots = [
        Shot(upload, (Step(alignment, upload in corrected),))
        for upload in pictures
        for alignment in match.views
        if alignment.frame.name == upload.path.name
    ]
    note = "The mesh is new, so corrected pictures kept their cut-outs, and their poses were searched again."
    return replace(
        scene,
        asset=replace(asset, subject=match.subject),
        aligner=match.aligner,
        shots=tuple(shots),
        is_automatic=not corrected and all(alignment.mask.any() for alignment in match.views),
        notes=(note,) if corrected and not same_mesh else (),
    )


def _pictures(sources: Sequence[str], old: list[Shot], uploads: Uploads) -> list[Upload]:
    known = {shot.upload.source: shot.upload for shot in old}
    for source in sources:
        if source not in known:
            known[source] = uploads.picture(source, [upload.path.name for upload in known.values()])
    return [known[source] for source in dict.fromkeys(sources)]


def _unchanged_subject(before: Scene, old: list[Shot], inputs: Inputs, parts: SceneParts) -> Subject | None:
    """The subject for `inputs`, if the `old` shots' alignments hold for it."""
    subject = before.asset.subject
    assert subject is not None
    # New pictures must be matched to the subject with its covers on, and old ones that failed settle no subject.
    if Role.COVER in subject.roles.values() or not any(shot.alignment.shows_mesh for shot in old):
        return None
    if (inputs.only, inputs.exclude) == (before.inputs.only, before.inputs.exclude):
        return subject
    other = parts.subject(parts.guesses()[0])
    same_bounds = np.array_equal(other.mesh.bounds, subject.mesh.bounds)
    is_same = same_bounds and len(other.mesh.faces) == len(subject.mesh.faces)
    # A doubt may come of a part that is not in the pictures, and that the visitor has now named.
    is_settled = all(shot.step.is_corrected or not shot.alignment.doubts for shot in old)
    return other if is_same and is_settled else None


def _extended(scene: Scene, aligner: Aligner, pictures: list[Upload], old: list[Shot], progress: Progress) -> Scene:
    """`scene` with the `old` shots as they are, and the other `pictures` placed with their help."""
    shots = list(old)
    for upload in pictures:
        if not any(shot.upload is upload for shot in old):
            found = _aligned(upload.view, [shot.alignment for shot in shots], aligner, progress)
            shots += [Shot(upload, (Step(alignment),)) for alignment in found]
    shots.sort(key=lambda shot: pictures.index(shot.upload))
    return replace(scene, aligner=aligner, shots=tuple(shots), is_automatic=False)


def _matched(parts: SceneParts, frames: list[Frame], device: str, progress: Progress) -> Match:
    """All pictures together, as on the command line. If one of them fails, it must not take the others with it."""
    try:
        return match_subject(parts, frames, device, progress)
    except InputError:
        match = match_known(parts.subject(parts.guesses()[0]), [], device, progress)
    alignments: list[View] = []
    for frame in frames:
        alignments += _aligned(frame, alignments, match.aligner, progress)
    return replace(match, views=alignments)


def _aligned(frame: Frame, others: list[View], aligner: Aligner, progress: Progress) -> list[View]:
    """`frame`'s alignments. If nothing is found in it, one with an empty cut-out, on which the visitor can click."""
    helpers = [other for other in others if other.shows_mesh]
    try:
        return aligner.align([*helpers, frame], progress)[len(helpers) :]
    except InputError as error:
        width, height = frame.size
        camera = Camera.orbit(np.zeros(3), _STAND_IN_DISTANCE, 0, 0, _STAND_IN_FOV, width)
        camera = camera.cropped(0, (width - height) // 2, width, height)
        empty = np.zeros((height, width), np.float32)
        doubt = Doubt(str(error), "point")
        return [View(frame, empty, "automatic", camera, 0, False, doubts=[doubt])]


def _as_given(alignment: View, mesh: Mesh | None) -> Frame:
    """The picture with its cut-out as a mask. Its camera is given too, if it was fitted to `mesh`, of the same file."""
    width, height = alignment.frame.full_size
    mask = cv2.resize(to_bytes(alignment.mask), (width, height)) if alignment.mask.any() else None
    camera = None
    if mesh and alignment.shows_mesh:
        camera = alignment.camera.resized(width, height).to_file_frame(mesh.centre, mesh.radius)
    return Frame(alignment.frame.picture, mask, camera, crop=alignment.frame.crop)
