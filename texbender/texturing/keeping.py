"""Each view's mask and camera as files, for the user to edit and pass back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from texbender.alignment.overlays import outlined
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.view import View
from texbender.arrays import to_bytes
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png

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
            picture = view.frame.picture
            height, width = picture.rgb.shape[:2]
            camera = view.camera.resized(width, height).to_file_frame(self.mesh.centre, self.mesh.radius)
            files[f"view{number}_camera.json"] = json.dumps(camera.to_json(), indent=2).encode()
            files[f"view{number}_mask.png"] = encode_png(cv2.resize(to_bytes(view.mask), (width, height)))
            files[f"view{number}_overlay.png"] = encode_png(outlined(view, proxy, _OVERLAY_SIDE))
            if view.frame.crop:
                files[f"view{number}_picture.png"] = encode_png(picture.rgb)
        return files
