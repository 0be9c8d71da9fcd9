"""Any folder of pictures as a data set, with captions and a split."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from texbender.arrays import Array
from texbender.assets.pictures import PICTURE_SUFFIXES, load_picture
from texbender.errors import InputError
from texbender.files import read_bytes
from texbender.jobs.tables import read_table

TABLE_FILE = "metadata.csv"
SPLITS = ("fit", "validation", "train", "test")
_TEST_SHARE, _VALIDATION_SHARE = 0.1, 0.05


@dataclass(frozen=True)
class Photograph:
    path: Path
    caption: str

    def square(self, size: int) -> Array:
        """[size, size, 3] bytes, from its middle."""
        image = Image.fromarray(load_picture(self.path).rgb)
        return np.array(ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS))


def list_photographs(folder: Path, split: str) -> list[Photograph]:
    """Captions and splits come from metadata.csv; failing that, from a .txt file and a digest of the name."""
    if split not in SPLITS:
        raise InputError(f"The split must be one of {', '.join(SPLITS)}, not {split}.")
    rows = read_table(folder / TABLE_FILE, ["file", "file_name"]) if (folder / TABLE_FILE).exists() else []
    described = {(row.get("file") or row.get("file_name", "")).replace("\\", "/"): row for row in rows}
    chosen = []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.suffix.lower() not in PICTURE_SUFFIXES or any(part.startswith(".") for part in relative.parts):
            continue
        row, digest = described.get(relative.as_posix(), {}), hashlib.sha256(relative.as_posix().encode()).digest()
        side = row.get("split", "").lower() or ("test" if digest[0] < 256 * _TEST_SHARE else "train")
        if side not in ("train", "validation", "test"):
            raise InputError(
                f"{folder / TABLE_FILE} puts {relative} in the split {side}: use train, validation or test."
            )
        part = side if side != "train" else "validation" if digest[1] < 256 * _VALIDATION_SHARE else "fit"
        if split in (side, part):
            beside = path.with_suffix(".txt")
            written = read_bytes(beside).decode("utf-8-sig", "replace").strip() if beside.exists() else ""
            chosen.append(Photograph(path, row.get("caption") or row.get("text") or written))
    if not chosen:
        raise InputError(f"{folder} has no pictures in the split {split}.")
    return chosen
