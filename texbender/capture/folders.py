"""Tell the pictures in a folder from what cameras and other programs leave beside them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

from texbender.assets.pictures import PICTURE_SUFFIXES, open_image, reading_picture
from texbender.errors import InputError
from texbender.files import is_hidden, read_bytes

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")

_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
_HEIF_SUFFIXES = (".heic", ".heif")
_JPEG_SUFFIXES = (".jpg", ".jpeg")
_PICTURE_FOLDERS = ("images", "image", "photos", "pictures", "rgb", "input", "train")  # inside a project's folder
_MASK_FOLDERS = ("masks", "mask")
# Each pattern's group is the name of the picture that the file goes with.
_MASK_NAMES = (r"(.+)[._ -](?:mask|matte|alpha)", r"mask[._ -](.+)", r"(.+\.(?:jpe?g|png|hei[cf]|tiff?|webp))")
_SIDECAR_NAMES = (r"(.+?)[._ -](?:depth|disparity|confidence|normals?|thumb|thumbnail)(?:[._ -]\d+)?",)


@dataclass(frozen=True)
class Entry:
    """A picture or a video in a folder."""

    path: Path
    mask: Path | None = None


def is_video(path: PurePath) -> bool:
    """Whether `path` is named as a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def folded(name: str) -> str:
    """`name`, without the differences in case and in Unicode form that file systems make."""
    return unicodedata.normalize("NFC", name).casefold()


def natural_order(path: PurePath) -> tuple[list[str | int], str]:
    """A key that sorts 2.jpg before 10.jpg."""
    pieces = re.split(r"([0-9]+)", folded(path.stem))
    return [int(piece) if number % 2 else piece for number, piece in enumerate(pieces)], path.name


def entries_in(folder: Path) -> list[Entry]:
    """The pictures and videos in `folder`, or else in its images/, in natural order and each with its mask."""
    files = files_in(folder)
    if not any(_is_picture(file) or is_video(file) for file in files):
        files = next((files_in(inner) for inner in _folders_named(folder, _PICTURE_FOLDERS)), files)
    elif inner := next(iter(_folders_named(folder, _PICTURE_FOLDERS[:1])), None):
        # A project keeps its frames in images/. What lies beside that is the video they came from, or a preview.
        files = max(files, files_in(inner), key=lambda found: sum(map(_is_picture, found)))
    _refuse_placeholders(files[0].parent if files else folder)
    pictures = [file for file in files if _is_picture(file)]
    masks = _companions(pictures, pictures, _MASK_NAMES) | _masks_of_same_name(pictures)
    pictures = [file for file in pictures if file not in masks]
    left_out = {*_companions(pictures, pictures, _SIDECAR_NAMES), *_heif_twins(pictures)}
    pictures = [file for file in pictures if file not in left_out]
    mask_of = {picture: mask for mask, stem in masks.items() for picture in pictures if stem in _names_of(picture)}
    for inner in _folders_named(folder, _MASK_FOLDERS):
        mask_of = companions_in(inner, pictures, PICTURE_SUFFIXES) | mask_of
    stems = {folded(picture.stem) for picture in pictures}
    videos = [file for file in files if is_video(file) and folded(file.stem) not in stems]  # no Live Photo's clip
    if not pictures and not videos:
        raise InputError(_why_empty(folder, files))
    return [Entry(path, mask_of.get(path)) for path in sorted(pictures + videos, key=natural_order)]


def companions_in(folder: Path, pictures: list[Path], suffixes: tuple[str, ...]) -> dict[Path, Path]:
    """For each of the `pictures` that has one, the file in `folder` that is named after it and ends in `suffixes`."""
    files = [file for file in files_in(folder) if file.suffix.lower() in suffixes]
    named = _companions(files, pictures, (*_MASK_NAMES, r"(.+)[._ -]camera", r"(.+)"))
    by_name = {name: file for file, name in named.items()}
    return {picture: by_name[name] for picture in pictures for name in _names_of(picture) if name in by_name}


def files_near(folder: Path) -> list[Path]:
    """Every file that may be read when `folder` is given as pictures, as masks or as cameras."""
    files = [
        file
        for inner in [folder, *_folders_named(folder, _PICTURE_FOLDERS + _MASK_FOLDERS)]
        for file in files_in(inner)
    ]
    is_cameras = not any(_is_picture(file) or is_video(file) for file in files)
    return [file for file in files if _is_picture(file) or is_video(file) or (is_cameras and file.suffix == ".json")]


def files_in(folder: Path) -> list[Path]:
    """What lies directly in `folder` and is neither hidden nor a folder, in natural order."""
    return sorted((path for path in _visible(folder) if not path.is_dir()), key=natural_order)


def _visible(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if not is_hidden(PurePath(path.name))]
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def _folders_named(folder: Path, names: tuple[str, ...]) -> list[Path]:
    inside = {folded(path.name): path for path in sorted(_visible(folder)) if path.is_dir()}
    return [inside[name] for name in names if name in inside]


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def _names_of(picture: Path) -> tuple[str, str]:
    """What other files may call `picture`; the more exact name comes last."""
    return folded(picture.stem), folded(picture.name)


def _companions(files: Iterable[Path], pictures: Iterable[Path], patterns: tuple[str, ...]) -> dict[Path, str]:
    """Those of the `files` whose stems fit one of the `patterns` around a picture's name, each with that name."""
    names = {name for picture in pictures for name in _names_of(picture)}
    found = {}
    for file in files:
        matches = (re.fullmatch(pattern, folded(file.stem)) for pattern in patterns)
        if name := next((match[1] for match in matches if match and match[1] in names), None):
            found[file] = name
    return found


def _masks_of_same_name(pictures: list[Path]) -> dict[Path, str]:
    """The black-and-white PNG files that differ from a photograph only by their suffix, each with that name."""
    photographs = {folded(file.stem) for file in pictures if file.suffix.lower() != ".png"}
    twins = [file for file in pictures if file.suffix.lower() == ".png" and folded(file.stem) in photographs]
    return {file: folded(file.stem) for file in twins if _is_black_and_white(file)}


def _is_black_and_white(path: Path) -> bool:
    data = read_bytes(path)
    with reading_picture(str(path)):
        image = open_image(data)
        return image.mode in ("1", "L") or image.getcolors(2) is not None


def _heif_twins(pictures: list[Path]) -> list[Path]:
    """The HEIC files that were also exported as JPEG, which is quicker to decode and needs no extra."""
    exported = {folded(file.stem) for file in pictures if file.suffix.lower() in _JPEG_SUFFIXES}
    return [file for file in pictures if file.suffix.lower() in _HEIF_SUFFIXES and folded(file.stem) in exported]


def _refuse_placeholders(folder: Path) -> None:
    """iCloud leaves a hidden stub for a file that it has taken off the disk, so the picture would just be missing."""
    for stub in sorted(folder.glob(".*.icloud")):
        if _is_picture(original := folder / stub.stem[1:]) or is_video(original):
            raise InputError(f"{original} is in iCloud, and not on this disk. Download the folder first.")


def _why_empty(folder: Path, files: list[Path]) -> str:
    if any(file.suffix.lower() in _RAW_SUFFIXES for file in files):
        return f"{folder} holds only raw photographs. Export them as JPEG, PNG or TIFF first."
    inner = sorted(path.name for path in _visible(folder) if path.is_dir())
    advice = f" Folders inside it are not searched: name one, such as {folder / inner[0]}." if inner else ""
    return f"{folder} holds no picture or video.{advice}"
