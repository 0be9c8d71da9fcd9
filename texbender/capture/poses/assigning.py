"""Find a pose file's entry for each frame, and fit its camera to the upright picture."""

import operator
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

import numpy as np

from texbender.assets.pictures import PICTURE_SUFFIXES
from texbender.capture.folders import folded, natural_order
from texbender.capture.frame import Frame
from texbender.capture.poses.colmap import model_files, read_model
from texbender.capture.poses.intrinsics import PosedImage
from texbender.capture.poses.transforms import read_transforms
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.renderers.camera import Camera

_MODEL_FOLDERS = "[0-9]*", "sparse", "sparse/[0-9]*", "colmap/sparse", "colmap/sparse/[0-9]*"
_SPLITS = "train", "val", "test"  # NeRF's scenes have a file for each
_SHAPE_TOLERANCE = 0.01  # between a camera's aspect ratio and its picture's
# For each EXIF orientation: the quarter turns clockwise that make a picture upright, and whether a flip follows.
_UPRIGHTING = {2: (0, True), 3: (2, False), 4: (2, True), 5: (1, True), 6: (1, False), 7: (3, True), 8: (3, False)}
_QUARTER_TURN = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def with_poses(frames: Sequence[Frame], path: PathLike) -> list[Frame]:
    """The `frames`, each with `posed` set if the poses at `path` name its picture.

    `path` is a COLMAP model, a transforms.json, or a project's folder that holds either. Of several models there, that
    which names the most frames is taken. If none names any, an InputError says so.
    """
    with _reading(path):
        models = [_read(files) for files in _sources(Path(path))]
        matched = max((_matched(frames, entries) for entries in models), key=len)
        if not matched:
            raise ValueError(_why_unmatched(frames, models[0]))
        cameras = {number: entry.camera(_stored_size(frames[number])) for number, entry in matched.items()}
        # COLMAP ignores EXIF's orientation. But it may have been given upright copies, which a portrait gives away.
        was_upright = any(not _fits(camera, _stored_size(frames[number])) for number, camera in cameras.items())
        posed = {number: _upright(camera, frames[number], was_upright) for number, camera in cameras.items()}
    return [replace(frame, posed=posed.get(number)) for number, frame in enumerate(frames)]


def pose_files(path: PathLike) -> list[Path]:
    """The files that `with_poses` reads for this `path`."""
    with _reading(path):
        return [file for files in _sources(Path(path)) for file in files]


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use the poses in {path}: {getattr(error, 'strerror', None) or error}.") from error


def _sources(path: Path) -> list[list[Path]]:
    """The files of each set of poses that `path` stands for."""
    path.stat()
    if path.suffix.lower() == ".json" and not path.is_dir():
        return [[path]]
    if path.is_dir():
        inner = [folder for name in _MODEL_FOLDERS for folder in sorted(path.glob(name), key=natural_order)]
        splits = [path / f"transforms_{split}.json" for split in _SPLITS]
        transforms = [[*filter(os.path.isfile, files)] for files in ([path / "transforms.json"], splits)]
        sources = [model_files(path), *transforms, *map(model_files, inner)]
    else:
        sources = [model_files(path.parent)] if path.stem in ("cameras", "images", "points3D") else []
    if not any(sources):
        raise ValueError("give a transforms.json, or a COLMAP model's folder, with cameras and images as .bin or .txt")
    return [files for files in sources if files]


def _read(files: list[Path]) -> list[PosedImage]:
    if files[0].suffix.lower() == ".json":
        return [entry for file in files for entry in read_transforms(file)]
    return read_model(*files)


def _split(name: str) -> tuple[str, str, tuple[str, ...]]:
    """A picture's stem, its suffix, and its folders from the innermost out. NeRF's files leave the suffix off."""
    path = PurePosixPath(folded(name).replace("\\", "/"))
    stem, suffix = (path.stem, path.suffix) if path.suffix in PICTURE_SUFFIXES else (path.name, "")
    return stem, suffix, path.parent.parts[::-1]


def _matched(frames: Sequence[Frame], entries: list[PosedImage]) -> dict[int, PosedImage]:
    """The entry for each frame that has one, by the frame's number. Stems must agree; folders and suffixes decide."""
    by_stem = defaultdict(list)
    for entry in {entry.name: entry for entry in entries}.values():
        by_stem[_split(entry.name)[0]].append(entry)
    claims = defaultdict(list)
    for number, frame in enumerate(frames):
        name = os.path.abspath(frame.name) if frame.name == str(frame.path) else frame.name
        ranked = [(_likeness(name, entry.name), entry) for entry in by_stem[_split(name)[0]]]
        ranked.sort(key=lambda pair: pair[0], reverse=True)
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise ValueError(f"{frame.name} could be its {ranked[0][1].name} or its {ranked[1][1].name}")
        if ranked:
            claims[ranked[0][1]].append((ranked[0][0], name, number))
    matched: dict[int, PosedImage] = {}
    for entry, rivals in claims.items():
        best = max(rivals)[0]
        names = sorted({name for likeness, name, _ in rivals if likeness == best})
        if len(names) > 1:
            raise ValueError(f"its {entry.name} could be {names[0]} or {names[1]}")
        matched |= {number: entry for likeness, _, number in rivals if likeness == best}
    return matched


def _likeness(name: str, other: str) -> tuple[int, bool]:
    """How many folders two names share, from the innermost out, and whether they share their suffix."""
    (_, suffix, folders), (_, other_suffix, other_folders) = _split(name), _split(other)
    shared = takewhile(bool, map(operator.eq, folders, other_folders))
    return sum(shared), suffix == other_suffix


def _why_unmatched(frames: Sequence[Frame], entries: list[PosedImage]) -> str:
    if not entries or not frames:
        return "no picture was given" if entries else "it has no posed image"
    if all(frame.index is not None for frame in frames):
        return f"they are for pictures such as {entries[0].name}. Give the folder of those, in place of the video"
    return (
        f"they are for pictures such as {entries[0].name}, and name none of those given, such as {frames[0].name}. "
        "Give the pictures that the poses were made from, under the same names"
    )


def _uprighting(frame: Frame) -> tuple[int, bool]:
    return _UPRIGHTING.get(getattr(frame.picture, "orientation", 1), (0, False))


def _stored_size(frame: Frame) -> tuple[int, int]:
    """The picture's width and height before EXIF's orientation."""
    width, height = frame.full_size
    return (height, width) if _uprighting(frame)[0] % 2 else (width, height)


def _fits(camera: Camera, size: tuple[int, int]) -> bool:
    """Whether a picture of that `size` can be `camera`'s, resized. Rounding may have cost either of them a pixel."""
    rounding = 1 / min(*size, camera.width, camera.height)
    return abs(camera.width / camera.height * size[1] / size[0] - 1) <= _SHAPE_TOLERANCE + rounding


def _upright(camera: Camera, frame: Frame, was_upright: bool) -> Camera:
    """`camera`, for the frame's upright picture at its full size."""
    is_upright = was_upright and _fits(camera, frame.full_size)
    turns, is_flipped = (0, False) if is_upright else _uprighting(frame)
    turned = camera
    for _ in range(turns):
        turned = _turned_clockwise(turned)
    if not _fits(turned, frame.full_size):
        width, height = frame.full_size
        raise ValueError(
            f"its camera for {frame.name} is {camera.width}×{camera.height} pixels, but that picture is "
            f"{width}×{height}. It may be resized after the poses were made, but not cropped or turned"
        )
    return replace(turned.resized(*frame.full_size), mirrored=is_flipped)


def _turned_clockwise(camera: Camera) -> Camera:
    """The camera of its picture after a quarter turn clockwise."""
    (fx, _, cx), (_, fy, cy), _ = camera.K
    K = np.array([[fy, 0, camera.height - 1 - cy], [0, fx, cx], [0, 0, 1]])
    k1, k2, p1, p2, k3 = camera.distortion or (0,) * 5
    turned = Camera(camera.height, camera.width, K, _QUARTER_TURN @ camera.mesh_to_camera)
    return turned.with_distortion([k1, k2, p2, -p1, k3])
