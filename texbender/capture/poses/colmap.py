"""Read the cameras of a COLMAP model, as text or binary. Its points are not needed."""

import os
import struct
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.capture.poses.intrinsics import PARAMETERS, PosedImage, camera_of
from texbender.renderers.camera import Camera

_POINT_BYTES = 24  # x, y and the number of a point in space
_POSE_FIELDS = 9  # before an image's name: its number, a quaternion, a translation, and its camera's number

_Intrinsics = tuple[int, str, tuple[int, int], Sequence[float]]  # number, model, size and parameters
_Image = tuple[Sequence[float], int, str]  # pose, camera's number and name


def model_files(folder: Path) -> list[Path]:
    """The cameras' and the images' files of the model in `folder`; none if it holds no model."""
    pairs = ([folder / f"cameras{suffix}", folder / f"images{suffix}"] for suffix in (".bin", ".txt"))
    return next((pair for pair in pairs if all(map(os.path.isfile, pair))), [])


def read_model(cameras_file: Path, images_file: Path) -> list[PosedImage]:
    """The registered images of the model in `cameras_file` and `images_file`. A damaged one raises a ValueError."""
    if cameras_file.suffix == ".bin":
        intrinsics, images = _binary_cameras(cameras_file), _binary_images(images_file)
    else:
        intrinsics, images = _text_cameras(cameras_file), _text_images(images_file)
    lenses = {}
    for number, model, size, parameters in intrinsics:
        names = _parameters_of(model)
        if len(names) != len(parameters):
            raise ValueError(f"a {model} camera has {len(names)} parameters, but camera {number} has {len(parameters)}")
        lenses[number] = cache(partial(camera_of, model, size, dict(zip(names, parameters, strict=True))))

    def camera(pose: Sequence[float], number: int, _: tuple[int, int]) -> Camera:
        if number not in lenses:
            raise ValueError(f"{cameras_file.name} has no camera {number}")
        if not np.isfinite(pose).all():
            raise ValueError("a pose's numbers must be finite")
        lens = lenses[number]()
        rotation = Rotation.from_quat(pose[:4], scalar_first=True).as_matrix()
        posed = Camera.from_pose(lens.width, lens.height, lens.K, rotation, np.array(pose[4:]))
        return posed.with_distortion(lens.distortion)

    return [PosedImage(name, partial(camera, pose, number)) for pose, number, name in images]


def _parameters_of(model: str) -> list[str]:
    if model not in PARAMETERS:
        raise ValueError(f"the camera model {model} is not supported")
    return PARAMETERS[model].split()


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        yield from (line for line in map(str.strip, file) if line and not line.startswith("#"))


def _text_cameras(path: Path) -> Iterator[_Intrinsics]:
    for line in _lines(path):
        number, model, width, height, *parameters = line.split()
        yield int(number), model, (round(float(width)), round(float(height))), [*map(float, parameters)]


def _text_images(path: Path) -> Iterator[_Image]:
    for line in _lines(path):
        # An image's line ends in its name. That of its points ends in a whole number, but may be empty or left out.
        if not line.rsplit(maxsplit=1)[-1].lstrip("-").replace(".", "").isdigit():
            _, *pose, camera, name = line.split(maxsplit=_POSE_FIELDS)
            if len(pose) != _POSE_FIELDS - 2:
                raise ValueError(f"the line of {name} in {path.name} is incomplete")
            yield [*map(float, pose)], int(camera), name


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    data = file.read(struct.calcsize(layout))
    if len(data) < struct.calcsize(layout):
        raise ValueError(f"{Path(file.name).name} is cut short")
    return struct.unpack(layout, data)


def _binary_cameras(path: Path) -> Iterator[_Intrinsics]:
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "<Q")):
            number, kind, width, height = _unpack(file, "<IiQQ")
            model = dict(enumerate(PARAMETERS)).get(kind, f"number {kind}")
            yield number, model, (width, height), _unpack(file, f"<{len(_parameters_of(model))}d")


def _binary_images(path: Path) -> Iterator[_Image]:
    with path.open("rb") as file:
        end = path.stat().st_size
        for _ in range(*_unpack(file, "<Q")):
            _, *pose, camera = _unpack(file, "<I7dI")
            name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0"))
            file.seek(min(_POINT_BYTES * _unpack(file, "<Q")[0], end), os.SEEK_CUR)
            yield pose, camera, os.fsdecode(name)
