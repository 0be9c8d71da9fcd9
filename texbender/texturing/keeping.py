"""Each view's mask and camera as files, for the user to edit and pass back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from texbender.arrays import to_bytes
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.recovery.alignment import Alignment


@dataclass(frozen=True)
class KeptViews:
    mesh: Mesh
    alignments: Sequence[Alignment]

    def files(self) -> dict[str, bytes]:
        """By name: view<number>_<role>.png or .json, counting from 1."""
        files = {}
        for number, alignment in enumerate(self.alignments, 1):
            camera = alignment.camera.to_file_frame(self.mesh.centre, self.mesh.radius)
            files[f"view{number}_camera.json"] = json.dumps(camera.to_json(), indent=2).encode()
            files[f"view{number}_mask.png"] = encode_png(to_bytes(alignment.matte))
        return files
