"""A textured asset, and the account of how it was made."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from texbender.assets.gltf import Document
from texbender.assets.patch import Maps
from texbender.files import PathLike, check_output, write_bytes

OUTPUT_SUFFIXES = (".glb",)


@dataclass(frozen=True)
class Result:
    document: Document
    maps: list[Maps]
    report: dict[str, Any]
    inputs: list[Path]

    @property
    def warnings(self) -> list[str]:
        return list(self.report["warnings"])

    def to_glb(self) -> bytes:
        return self.document.to_glb()

    def save(self, path: PathLike, *, report: PathLike | None = None, maps: PathLike | None = None) -> None:
        """Write the GLB, and if asked the report as JSON and the maps as PNG files in a folder."""
        check_output(path, OUTPUT_SUFFIXES, self.inputs)
        files = {Path(path): self.to_glb()}
        if maps is not None:
            for number, page in enumerate(self.maps):
                suffix = f"_{number}" if len(self.maps) > 1 else ""
                files |= {Path(maps, f"{name}{suffix}.png"): data for name, data in page.png.items()}
        if report is not None:
            check_output(report, (".json",), self.inputs)
            files[Path(report)] = json.dumps(self.report, indent=2).encode()
        for target in files:
            check_output(target, None, self.inputs)
        for target, data in files.items():
            write_bytes(target, data)
