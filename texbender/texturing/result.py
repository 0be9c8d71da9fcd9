"""A textured asset, and the account of how it was made."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from texbender.assets.export import OUTPUT_SUFFIXES, files_for
from texbender.assets.gltf import Document
from texbender.assets.obj_export import lost_in
from texbender.assets.patch import Maps
from texbender.files import PathLike, check_output, write_files
from texbender.texturing.keeping import KeptViews
from texbender.texturing.report import Comparison


@dataclass(frozen=True)
class Result:
    document: Document
    maps: list[Maps]
    report: dict[str, Any]
    inputs: list[Path]
    comparisons: list[Comparison]  # for each picture that shows the mesh
    kept_views: KeptViews

    @property
    def warnings(self) -> list[str]:
        return list(self.report["warnings"])

    def losses_in(self, path: PathLike) -> list[str]:
        """Warnings of what that format cannot hold."""
        lost = lost_in(self.document, Path(path))
        return [f"OBJ cannot hold the mesh's {' and '.join(lost)}. Write .glb to keep them."] if lost else []

    def map_files(self) -> dict[str, bytes]:
        """PNG files, by name."""
        suffixes = [f"_{number}" for number in range(len(self.maps))] if len(self.maps) > 1 else [""]
        pages = zip(self.maps, suffixes, strict=True)
        return {f"{name}{suffix}.png": data for page, suffix in pages for name, data in page.png.items()}

    def to_glb(self) -> bytes:
        return self.document.to_glb()

    def save(
        self,
        path: PathLike,
        *,
        report: PathLike | None = None,
        maps: PathLike | None = None,
        keep: PathLike | None = None,
    ) -> None:
        """Write .glb, .gltf or .obj, and if asked the report as JSON and the maps as PNG files in a folder."""
        check_output(path, OUTPUT_SUFFIXES, self.inputs)
        files = {} if maps is None else {Path(maps, name): data for name, data in self.map_files().items()}
        if keep is not None:
            files |= {Path(keep, name): data for name, data in self.kept_views.files().items()}
        if report is not None:
            check_output(report, (".json",), self.inputs)
            files[Path(report)] = json.dumps(self.report, indent=2).encode()
        files |= files_for(self.document, Path(path))
        for target in files:
            check_output(target, None, self.inputs)
        write_files(files)
