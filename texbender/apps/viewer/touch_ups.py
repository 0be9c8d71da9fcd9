"""Views that a visitor has downloaded to paint on, and how one is known when it comes back.

Paint programs drop a file's metadata, so the camera stays here. The file is known by its name, or else by its pixels.
"""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from texbender import Camera, InputError
from texbender.apps.viewer.form import Form, Inputs
from texbender.apps.viewer.uploads import Upload
from texbender.arrays import Array
from texbender.toolkit import load_picture

_SIDE = 256  # pixels, at which pictures are compared
_SAME_COLOUR = 6  # levels of 255, which allows for a JPEG
_LEAST_UNPAINTED = 0.3  # of the object, in a picture that is known by its pixels
_SAME_ASPECT = 0.01


@dataclass(frozen=True, eq=False)
class PaintView:
    """One view that was handed out."""

    stem: str  # of its file's name
    thumbnail: Array  # [S, S, 4] bytes
    camera: Camera
    mesh: Upload  # as it was rendered

    @classmethod
    def of(cls, stem: str, pixels: Array, camera: Camera, mesh: Upload) -> "PaintView":
        """The view called `stem`, whose RGBA `pixels` show `mesh` through `camera`."""
        return cls(stem, _thumbnail(pixels), camera, mesh)

    def unpainted_in(self, thumbnail: Array) -> float:
        """The share of the object that has this view's colours in another picture's RGB `thumbnail`."""
        difference = np.abs(self.thumbnail[..., :3].astype(int) - thumbnail).max(2)
        on_object = self.thumbnail[..., 3] == 255
        return float((on_object & (difference <= _SAME_COLOUR)).sum() / max(on_object.sum(), 1))


def touched_up(form: Form, painted: Upload, views: Sequence[PaintView]) -> Form:
    """The form that lays `painted`, one of the `views`, over the mesh that it shows. `form` is the present one."""
    picture = load_picture(painted.file)
    thumbnail = _thumbnail(picture.rgb)
    named = [view for view in views if view.stem in painted.name]
    view = max(named or reversed(views), key=lambda view: view.unpainted_in(thumbnail), default=None)
    if view is None or not (named or view.unpainted_in(thumbnail) > _LEAST_UNPAINTED):
        raise InputError(
            f"{painted.name} is not one of the views that were downloaded here. Download one, and paint it."
        )
    width, height = picture.size
    if abs(width / height * view.camera.height / view.camera.width - 1) > _SAME_ASPECT:
        raise InputError(f"{painted.name} has been cropped. It must stay {view.camera.width}×{view.camera.height}.")
    painted = replace(painted, camera=view.camera.resized(width, height))
    if not _has_mesh(form, view.mesh):
        size = form.settings["main"].texture_size
        form = Form(Inputs((view.mesh,), existing="keep")).with_settings(texture_size=size)
    *older, newest = form.with_pictures([painted]).inputs.pictures
    return form.with_inputs(pictures=(newest, *older))  # the first picture's paint lies on top


def _has_mesh(form: Form, mesh: Upload) -> bool:
    """Whether `form` is a touch-up of the same file, as it is once one of several views of a result has come back."""
    files = form.inputs.mesh_files
    return form.inputs.existing == "keep" and len(files) == 1 and filecmp.cmp(files[0].file, mesh.file, shallow=False)


def _thumbnail(pixels: Array) -> Array:
    return np.asarray(Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX))
