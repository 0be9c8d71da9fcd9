"""A session's state: what the user gave, and what they corrected. All of it is values, so a copy is cheap."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from texbender.assets.pictures import Picture
from texbender.capture.frame import Frame, Point
from texbender.capture.stored import StoredMask, StoredPicture
from texbender.capture.window import Bounds
from texbender.renderers.camera import Camera
from texbender.texturing.inputs import Input

Key = tuple[int, Bounds | None]
"""Names a view for as long as it is in the session: its entry's number, and its place in a sheet."""


@dataclass(frozen=True, eq=False)
class Source:
    """One picture, folder or video that was added."""

    name: str
    given: object = None  # its absolute path, or the image or array itself; None in a session that was loaded
    files: tuple[Path, ...] = ()  # with those of its masks and cameras

    def is_called(self, what: object) -> bool:
        """Whether `what` is its name, its path or its image."""
        if isinstance(what, str | os.PathLike):
            return str(what) == self.name or (isinstance(self.given, Path) and Path(what).absolute() == self.given)
        return what is self.given


@dataclass(frozen=True, eq=False)
class Correction:
    """What the user has made of one view. Nothing but another correction changes it."""

    mask: StoredMask | None = None  # on the whole picture; None leaves the mask as it was given or found
    masked_by: str | None = None  # the segmenter that made `mask` from a click
    camera: Camera | None = None  # chosen by hand, in the file's frame; None leaves the pose to be found
    poses: tuple[Camera, ...] = ()  # those that were on offer when it was chosen
    added: tuple[Point, ...] = ()  # where parts were added to `mask`, which a pose that is searched for should reach


@dataclass(frozen=True, eq=False)
class Entry:
    """One picture or frame. It equals only itself, so a tuple of entries tells what an alignment was made from."""

    number: int  # the views of a sheet share one
    source: Source
    given: Frame
    correction: Correction | None = None

    @property
    def key(self) -> Key:
        """Its view's."""
        return self.number, self.given.crop

    @cached_property
    def frame(self) -> Frame:
        """The frame to align. A correction is just a mask and a camera, so `--mask` and `--camera` give the same."""
        if (correction := self.correction) is None:
            return self.given
        given = self.given
        if correction.mask is None and correction.camera is None:
            return replace(given, camera=None)
        mask = given.given_mask if correction.mask is None else correction.mask
        return replace(given, given_mask=mask, camera=correction.camera, at=None, box=None)

    def corrected(self, correction: Correction | None) -> "Entry":
        """The entry with `correction`. One that cannot work raises an InputError."""
        entry = replace(self, correction=correction)
        _ = entry.frame  # making it checks it
        return entry

    @property
    def standing(self) -> Correction:
        """What the next correction starts from. A camera that came with the picture counts as chosen."""
        return self.correction or Correction(camera=self.given.camera)


def without_pose(entry: Entry) -> Entry:
    """`entry` for another mesh: its corrected mask holds, and its chosen pose does not."""
    if (correction := entry.correction) is None:
        return entry
    kept = (
        None if correction.mask is None else Correction(correction.mask, correction.masked_by, added=correction.added)
    )
    return replace(entry, correction=kept)


def named_source(given: Input, frames: list[Frame], name: str | None, number: int) -> tuple[Source, list[Frame]]:
    """The source of the `frames` that were read from `given`, and those under any `name`.

    An image that has none is named by the entry's `number`, to tell it from the others.
    """
    path = Path(given.source).absolute() if isinstance(given.source, str | os.PathLike) else None
    if name is None and path is None and number:
        name = f"picture {number + 1}"
    if name is not None:
        is_folder = path is not None and path.is_dir()
        frames = [_renamed(frame, f"{name}/{Path(frame.name).name}" if is_folder else name) for frame in frames]
    files = tuple(file.absolute() for file in given.files)
    return Source(name or (str(given.source) if path else frames[0].name), path or given.source, files), frames


def _renamed(frame: Frame, name: str) -> Frame:
    """`frame`, under the `name` that messages and the report are to use."""
    picture = frame.picture
    if isinstance(picture, StoredPicture):
        return replace(frame, picture=StoredPicture(name, picture.data, picture.path))
    return replace(frame, picture=Picture(name, picture.rgb, picture.alpha))
