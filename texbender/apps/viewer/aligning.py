"""Bring a visitor's session into line with the files on their page."""

from dataclasses import replace
from typing import Any

from texbender import InputError, Session
from texbender.apps.viewer.form import Inputs
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Uploads
from texbender.progress import Listener

# All visitors share one worker, so none may hold it for long.
_MOST_FILES = 200  # of a mesh and its side files
_MOST_PICTURES = 12
_NEW_MESH = "The mesh is new, so corrected pictures kept their cut-outs, and their poses were searched again."


def scene_for(inputs: Inputs, before: Scene | None, uploads: Uploads, device: str, listener: Listener) -> Scene:
    """Load a visitor's files, and align the pictures to the mesh.

    Args:
        inputs: A mesh, any number of pictures, and the choice of parts.
        before: The visitor's last scene. A picture that is in it keeps its corrections, as far as they can apply.
        uploads: Copies the files.
        device: For the segmenter and the renderer.
        listener: Told of each stage.

    Returns:
        The new scene.
    """
    if len(inputs.mesh_files) > _MOST_FILES or len(inputs.pictures) > _MOST_PICTURES:
        raise InputError(f"The viewer takes up to {_MOST_FILES} files for a mesh, and {_MOST_PICTURES} pictures.")
    listener("load", 0)
    parts: dict[str, Any] = {"only": inputs.only, "exclude": inputs.exclude}
    if before is None:
        asset = uploads.mesh(inputs.mesh_files)
        scene = Scene(inputs, Session(asset, on_progress=listener, device=device, **parts), asset.path)
        return _with_pictures(scene, uploads).settled(listener)
    scene = replace(before, inputs=inputs, session=before.session_for(listener), notes=())
    if inputs.mesh_files == before.inputs.mesh_files:
        scene.session.configure(**parts)
        return _with_pictures(scene, uploads).settled(listener)
    asset = uploads.mesh(inputs.mesh_files)
    scene.session.replace_mesh(asset, **parts)
    scene = _with_pictures(replace(scene, mesh=asset.path, shots=()), uploads)
    names = {upload.name for upload in scene.uploads}
    is_corrected = any(shot.state.is_corrected and shot.state.picture_name in names for shot in before.shots)
    return replace(scene, notes=(_NEW_MESH,) if is_corrected else ()).settled(listener)


def _with_pictures(scene: Scene, uploads: Uploads) -> Scene:
    """`scene`, whose session is ours to change, with just the pictures of its inputs, in their order."""
    session = scene.session
    wanted = list(dict.fromkeys(scene.inputs.pictures))
    known = {}
    for upload in scene.uploads:
        if upload.source in wanted:
            known[upload.source] = upload
        else:
            session.remove(upload.name)
    for source in wanted:
        if source not in known:
            known[source] = upload = uploads.picture(source, [other.name for other in known.values()])
            session.add(upload.path, name=upload.name)
    ordered = tuple(known[source] for source in wanted)
    session.reorder([upload.name for upload in ordered])
    return replace(scene, uploads=ordered)
