"""Each view's mask and camera as files, for the user to edit and pass back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from texbender.alignment.lens import distorted
from texbender.alignment.overlays import outlined
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.view import View
from texbender.arrays import Array, to_bytes
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.renderers.camera import Camera

_OVERLAY_SIDE = 1280  # pixels
_OVERLAY_FACES = 120_000  # more would not show at that size


@dataclass(frozen=True)
class KeptViews:
    """What `--keep` writes, which is made only when it is asked for."""

    mesh: Mesh
    views: Sequence[View]

    def files(self) -> dict[str, bytes]:
        """The files, named view<number>_<role>.png or .json from 1 on. A view of a sheet gets its picture too."""
        files = {}
        proxy = Proxy.of(self.mesh.unit_vertices, self.mesh.faces, _OVERLAY_FACES)
        for number, view in enumerate(self.views, 1):
            files[f"view{number}_camera.json"] = camera_file(in_file_frame(view.camera, view, self.mesh))
            files[f"view{number}_mask.png"] = encode_png(picture_mask(view))
            files[f"view{number}_overlay.png"] = encode_png(
                distorted(outlined(view, proxy, _OVERLAY_SIDE), view.camera)
            )
            if view.frame.crop:
                files[f"view{number}_picture.png"] = encode_png(view.frame.picture.rgb)
        return files


def in_file_frame(camera: Camera, view: View, mesh: Mesh) -> Camera:
    """One of `view`'s cameras as users have it: for the whole picture, and in the frame of `mesh`'s file."""
    return camera.resized(*view.frame.full_size).to_file_frame(mesh.centre, mesh.radius)


def camera_file(camera: Camera) -> bytes:
    """The file that `--camera` takes for `camera`."""
    return json.dumps(camera.to_json(), indent=2).encode()


def picture_mask(view: View) -> Array:
    """[H, W] bytes: `view`'s mask, on the pixels of the user's picture."""
    return cv2.resize(to_bytes(view.real_mask), view.frame.full_size)
