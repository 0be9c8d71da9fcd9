"""Turn what the user gives into frames: a picture, a folder of pictures, or a video."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texbender.assets.pictures import PICTURE_SUFFIXES, AnyPicture, PictureSource, load_mask, load_picture
from texbender.capture.folders import companions_in, entries_in, files_near, is_video
from texbender.capture.frame import Box, Frame, Point
from texbender.capture.lens import Lens, lens_of
from texbender.capture.stored import StoredMask, StoredPicture
from texbender.capture.video.key_frames import key_frames
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

CameraSource = PathLike | Camera

MOST_FRAMES = 300  # in one job


def frames_in(
    source: PictureSource,
    *,
    mask: PictureSource | None = None,
    camera: CameraSource | None = None,
    at: Point | None = None,
    box: Box | None = None,
    name: str | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> list[Frame]:
    """Read and check one input. What cannot be used raises an InputError that names the file.

    Args:
        source: A picture's file, a Pillow image, an RGB or RGBA array, a folder or a video.
        mask: White on the object. For a folder, a folder of masks that are named after the pictures.
        camera: A camera or its file. For a folder, a folder of camera files that are named after the pictures.
        at: A point on the object, in pixels.
        box: A box around it. Each of these four hints is for a video's first frame; the last two, for a folder's too.
        name: What messages and reports call a picture or a video, in place of its path.
        advance: Told the share of a video or a folder that has been read. It may raise, to stop the reading.

    Returns:
        The picture's frame, the folder's in natural order, or the video's key frames.
    """
    if isinstance(source, Image.Image | np.ndarray):
        lens = lens_of(source) if isinstance(source, Image.Image) else Lens()
        picture = load_picture(source)
        return [_frame(replace(picture, name=name or picture.name), mask, camera, at=at, box=box, lens=lens)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"An input must be a path, a Pillow image or a NumPy array, not a {type(source).__name__}.")
    if os.path.isdir(source) and str(source):
        return _frames_in_folder(Path(source), mask, camera, at, box, advance)
    if is_video(Path(source)):
        hints = {"mask": mask, "camera": camera, "at": at, "box": box}
        return _frames_in_video(source, name or str(source), hints, advance)
    stored = StoredPicture.open(source, name)
    return [_frame(stored, mask, camera, at=at, box=box, lens=stored.lens, path=Path(source))]


def files_of(source: object) -> list[Path]:
    """The files that `source`, an input or a hint, stands for. No output may replace them."""
    if not isinstance(source, str | os.PathLike):
        return []
    if not os.path.isdir(source):
        return [Path(source)]
    return files_near(Path(source))


def check_frame_count(count: int) -> None:
    """Refuse a job of `count` frames, if that is over the limit."""
    if count > MOST_FRAMES:
        raise InputError(
            f"{count:,} pictures are over the limit of {MOST_FRAMES} in one job. "
            "Thirty to sixty from all round the object are enough."
        )


def _frame(
    picture: AnyPicture, mask: PictureSource | None = None, camera: CameraSource | None = None, **fields: Any
) -> Frame:
    given_mask = None if mask is None else StoredMask(load_mask(mask, picture))
    given_camera = Camera.load(camera) if isinstance(camera, str | os.PathLike) else camera
    return Frame(picture, given_mask, given_camera, **fields)


def _frames_in_video(path: PathLike, name: str, hints: dict[str, Any], advance: Callable[[float], None]) -> list[Frame]:
    frames: list[Frame] = []
    for key in key_frames(path, name, any(hint is not None for hint in hints.values()), advance):
        picture = StoredPicture(f"{name} (frame {key.index})", key.jpeg)
        frames.append(_frame(picture, index=key.index, lens=Lens(name), path=Path(path), **({} if frames else hints)))
    return frames


def _frames_in_folder(
    folder: Path,
    mask: PictureSource | None,
    camera: CameraSource | None,
    at: Point | None,
    box: Box | None,
    advance: Callable[[float], None],
) -> list[Frame]:
    entries = entries_in(folder)
    check_frame_count(len(entries))
    paths = [entry.path for entry in entries]
    masks = {entry.path: entry.mask for entry in entries} | _one_each(mask, paths, "mask", PICTURE_SUFFIXES)
    cameras = _one_each(camera, paths, "camera", (".json",))
    frames: list[Frame] = []

    def read(path: Path, **options: Any) -> list[Frame]:
        pointers: dict[str, Any] = {"at": at, "box": box} if path == paths[0] else {}
        return frames_in(path, mask=masks[path], camera=cameras.get(path), **pointers, **options)

    # A video has threads of its own, and takes too long to be left in one that cannot be stopped.
    with closing(in_threads(read, [path for path in paths if not is_video(path)])) as pictures:
        for done, path in enumerate(paths):
            if is_video(path):
                frames += read(path, advance=lambda share, done=done: advance((done + share) / len(paths)))
            else:
                frames += next(pictures)
            check_frame_count(len(frames))
            advance((done + 1) / len(paths))
    return frames


def _one_each(hint: Any, pictures: list[Path], what: str, suffixes: tuple[str, ...]) -> dict[Path, Any]:
    """The `hint` that was given for a folder, by picture."""
    if hint is None:
        return {}
    if isinstance(hint, str | os.PathLike) and os.path.isdir(hint):
        if found := companions_in(Path(hint), pictures, suffixes):
            return found
        raise InputError(f"No {what} in {hint} is named after a picture, as {pictures[0].stem}{suffixes[0]} would be.")
    if len(pictures) > 1:
        raise InputError(
            f"One {what} cannot serve the {len(pictures)} pictures in {pictures[0].parent}. "
            f"Give a folder of {what}s that are named after them."
        )
    return {pictures[0]: hint}
