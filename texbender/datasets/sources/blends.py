"""A .blend file as a GLB with baked materials, converted again whenever it or a file that it names has changed."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from texbender.assets.formats.blender import blend_to_glb
from texbender.files import sha256_of, write_bytes
from texbender.jobs.done import fingerprint, is_whole


@dataclass(frozen=True)
class Converted:
    """A .blend file's conversion."""

    glb: Path
    side_files: list[Path]  # that the .blend names, present or not


def converted_blend(blend: Path, raw: Path) -> Converted:
    """The conversion of the file `blend`. It is kept in the folder `raw`, beside a list of the files that it names."""
    digest = sha256_of(blend)
    listing = raw / f"{fingerprint([digest, str(blend)])}.json"

    def conversion(side_files: list[Path]) -> Converted:
        return Converted(raw / f"{fingerprint(digest, side_files) if side_files else digest}.glb", side_files)

    with suppress(OSError, ValueError):
        known = conversion([Path(name) for name in json.loads(listing.read_bytes())])
        if is_whole(known.glb):
            return known
    with tempfile.TemporaryDirectory(prefix="texbender-") as scratch:
        glb = Path(scratch, "scene.glb")
        made = conversion(blend_to_glb(blend, glb))
        if not is_whole(made.glb):
            write_bytes(made.glb, glb.read_bytes())
    write_bytes(listing, json.dumps(list(map(str, made.side_files))).encode())
    return made
