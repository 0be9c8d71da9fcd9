"""Bring a visitor's session into line with the files on their page."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from texbender import Session, TextureOptions
from texbender.apps.viewer.form import Form, Inputs, Settings
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.meshes import OwnMesh
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Upload, mesh_in

_NEW_MESH = "The mesh is new, so corrected pictures kept their masks, and their poses were searched again."


def scene_for(inputs: Inputs, before: Scene | None, resources: SharedResources, job: Job) -> Scene:
    """Load a visitor's files, and align the pictures to the mesh.

    Args:
        inputs: A mesh, any number of pictures, and the choice of parts.
        before: The visitor's last scene. A picture that is in it keeps its corrections, as far as they can apply.
        resources: The server's.
        job: Told of each stage.

    Returns:
        The new scene.
    """
    job.advance("load", 0)
    options: dict[str, Any] = {"only": inputs.only, "exclude": inputs.exclude, "existing": inputs.existing}
    if before and inputs.mesh_files == before.inputs.mesh_files:
        scene = replace(before, inputs=inputs, session=before.session_for(job), notes=())
        scene.session.configure(**options)
    else:
        folder = resources.private_folder()
        asset = mesh_in(inputs.mesh_files, folder)
        if before:
            session = before.session_for(job)
            session.replace_mesh(asset, **options)
        else:
            session = Session(asset, on_progress=job.advance, device=resources.model_settings["device"], **options)
        names = {upload.name for upload in inputs.pictures}
        is_corrected = before and any(shot.state.is_corrected and shot.state.source in names for shot in before.shots)
        scene = Scene(inputs, session, OwnMesh(session.copy(), folder), notes=(_NEW_MESH,) if is_corrected else ())
    _change_pictures(scene.session, before.inputs.pictures if before else (), inputs.pictures)
    return scene.settled(job)


def _change_pictures(session: Session, old: tuple[Upload, ...], new: tuple[Upload, ...]) -> None:
    for upload in old:
        if upload not in new:
            session.remove(upload.name)
    for upload in new:
        if upload not in old:
            session.add(upload.file, name=upload.name, camera=upload.camera)
    session.reorder([upload.name for upload in new])


def opened(saved: Upload, resources: SharedResources, job: Job) -> tuple[Form, Scene]:
    """The form and the scene in the session file `saved`. `job` is told of each stage.

    The file may be a stranger's, so the weights that it names give way to those in `resources`.
    """
    job.advance("load", 0)
    weights = {name: getattr(TextureOptions, name) for name in resources.model_settings if name != "device"}
    device = resources.model_settings["device"]
    session = Session.load(saved.file, on_progress=job.advance, on_note=job.notes.append, device=device, **weights)
    options = session.options
    folder = resources.private_folder()
    stored = {own.name: getattr(options, own.name) for own in fields(Settings)}
    stored["fill"] = tuple(
        (part, folder.written(Path(value).name, Path(value).read_bytes()) if Path(value).is_absolute() else value)
        for part, value in options.fill
    )
    session.configure(fill=())  # the form holds them, so that they can go with their mesh
    pictures = tuple(map(Upload, dict.fromkeys(view.draft.source for view in session.views)))
    inputs = Inputs((saved,), pictures, options.only, options.exclude, options.existing)
    return Form(inputs).with_settings(**stored), Scene(inputs, session, OwnMesh(session.copy())).settled(job)
