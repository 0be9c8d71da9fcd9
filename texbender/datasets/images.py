"""Any folder of pictures as a data set, with captions and a split."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from texbender.arrays import Array
from texbender.assets.pictures import PICTURE_SUFFIXES, load_picture
from texbender.datasets.metadata import label, rows_by_file, split_of
from texbender.datasets.splits import split_named
from texbender.errors import InputError
from texbender.files import read_bytes
from texbender.jobs.folders import input_files

_TEST_SHARE = 0.1  # of the pictures that no row puts in a split
_VALIDATION_SHARE = 0.05  # of the train split


@dataclass(frozen=True)
class Photograph:
    """One picture of a set, with its caption."""

    path: Path
    caption: str

    def square(self, size: int) -> Array:
        """The largest square from its middle, as bytes [`size`, `size`, 3]."""
        image = Image.fromarray(load_picture(self.path).rgb)
        return np.array(ImageOps.fit(image, (size, size), Image.Resampling.LANCZOS))


def list_photographs(folder: Path, split: str) -> list[Photograph]:
    """List one split of a folder of pictures.

    Captions and splits come from metadata.csv; failing that, from a .txt file beside each picture and a digest of its
    name.

    Args:
        folder: Searched at any depth.
        split: train, fit, validation or test.

    Returns:
        Its photographs, sorted by path.
    """
    wanted = split_named(split)
    pictures = [path for path in input_files(folder) if path.suffix.lower() in PICTURE_SUFFIXES]
    named = {path.relative_to(folder).as_posix(): path for path in pictures}
    described = rows_by_file(folder, dict.fromkeys(named, ""), "picture")
    chosen = []
    for name, path in named.items():
        row = described.get(name)
        if wanted in _splits_of(name, split_of(row)):
            chosen.append(Photograph(path, label(row, "caption") or _caption_beside(path)))
    if not chosen:
        raise InputError(f"{folder} has no pictures in the split {split}.")
    return chosen


def _splits_of(name: str, labelled: str) -> tuple[str, ...]:
    """The splits that hold a picture. One in `train` is also in `fit` or in `validation`."""
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    split = labelled or ("test" if digest[0] < 256 * _TEST_SHARE else "train")
    if split != "train":
        return (split,)
    return "train", "validation" if digest[1] < 256 * _VALIDATION_SHARE else "fit"


def _caption_beside(picture: Path) -> str:
    text = picture.with_suffix(".txt")
    return read_bytes(text).decode("utf-8-sig", "replace").strip() if text.exists() else ""
