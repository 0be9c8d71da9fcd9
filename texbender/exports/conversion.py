"""The way from a document to the files of one format: stand it upright, bake what is asked for, and write it."""

import re
import zlib
from pathlib import Path

from texbender.assets.gltf import Document
from texbender.assets.repair import repair
from texbender.exports.engines import EngineMaps
from texbender.exports.fbx import fbx_file
from texbender.exports.gltf import gltf_files
from texbender.exports.losses import lost_in
from texbender.exports.obj import obj_files
from texbender.exports.occlusion import with_occlusion
from texbender.exports.options import ExportOptions
from texbender.exports.threemf import threemf_file
from texbender.exports.upright import in_true_frame
from texbender.exports.usdz import usdz_file
from texbender.exports.vertex_colours import with_baked_vertex_colours
from texbender.exports.web import for_web

_LONGEST_STEM = 140  # characters, which leaves room in a file name's 255 for a checksum, a material and a map's role
_STATE_THEIR_FRAME = (".usdz", ".3mf", ".fbx")  # so that a 3MF's own axes and unit must be converted
_SHOW_NO_VERTEX_COLOURS = (".usdz", ".3mf")  # beside a material, in the programs that open them


class Conversion:
    """A document, made ready for the format of `path`. The original is not changed."""

    def __init__(self, document: Document, path: Path, options: ExportOptions | None = None) -> None:
        options = options or ExportOptions()
        options.check(path)
        self.name = path.name
        self.suffix = path.suffix.lower()
        self.engine = options.target if options.target in ("unity", "unreal") else None
        self.warnings: list[str] = []
        document = document.copy()
        repair(document)
        if options.target or options.up is not None or options.unit or self.suffix in _STATE_THEIR_FRAME:
            document = in_true_frame(document, options, self.warn)
        if self.engine or self.suffix in _SHOW_NO_VERTEX_COLOURS:
            document = with_baked_vertex_colours(document, self.warn)
        if options.occlusion:
            document = with_occlusion(document, self.warn)
        if options.target == "web":
            document = for_web(document, options.image_format or "jpeg", self.warn)
        if lost := lost_in(document, self.suffix):
            self.warn(f"{self.suffix[1:].upper()} cannot hold the mesh's {', '.join(lost)}. Write .glb to keep them.")
        self.document = document

    def warn(self, message: str) -> None:
        """Add `message` to `warnings`, once."""
        if message not in self.warnings:
            self.warnings.append(message)

    def files(self, stem: str) -> dict[str, bytes]:
        """The files' bytes by name. Side files have `stem` in their names and come first; the main file is last."""
        document = self.document
        maps = EngineMaps.of(document, self.engine, stem, self.warn) if self.engine else None
        files = dict(maps.files) if maps else {}
        match self.suffix:
            case ".gltf":
                return files | gltf_files(document, self.name, stem)
            case ".obj":
                return files | obj_files(document, self.name, stem)
            case ".usdz":
                own = usdz_file(document, Path(self.name).stem)
            case ".3mf":
                own = threemf_file(document, Path(self.name).stem, self.warn)
            case ".fbx":
                own = fbx_file(document, stem, maps)
            case _:  # a .vrm is a GLB, under the name that avatar programs open
                own = document.to_glb()
        return files | {self.name: own}


def files_for(document: Document, path: Path, options: ExportOptions | None = None) -> dict[Path, bytes]:
    """The files that hold `document` in the format of `path`, as bytes by path. Side files come first."""
    files = Conversion(document, path, options).files(side_stem(path))
    return {path.with_name(name): data for name, data in files.items()}


def side_stem(path: Path) -> str:
    """The start of the names of `path`'s side files.

    Readers disagree about spaces and escapes, so the stem needs none. Where it had to change, a checksum keeps names
    apart.
    """
    plain = re.sub(r"[^\w.-]+", "_", path.stem, flags=re.ASCII)[:_LONGEST_STEM]
    return plain if plain == path.stem else f"{plain}_{zlib.crc32(path.stem.encode(errors='replace')):08x}"
