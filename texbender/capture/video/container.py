"""Read an MP4 or QuickTime file's colour tags, and hide them from the decoder.

Builds of OpenCV differ. Some ignore the tags, so that HDR comes out pale. Others convert by them, slowly, and clip
all that is brighter than paper. With the primaries and transfer function hidden, all return the stored signal.
"""

import io
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

from texbender.assets.colour_tags import HLG, UNSPECIFIED, ColourTags
from texbender.capture.video.parameter_sets import ParameterSet, read_parameter_set

_FIRST_BOXES = b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip"
_SAMPLE_ENTRY_FIELDS = 78  # bytes before the boxes inside a video's sample entry
_HEVC_FIELDS = 22  # bytes before the arrays of units in an hvcC box
_HEVC_SPS = 33
# An HEVC message, with its length, by which some cameras say that a stream tagged as SDR is really HLG.
_PREFERS_HLG = b"\x00\x06\x4e\x01\x93\x01\x12\x80"
_PREFERS_SDR = b"\x00\x06\x4e\x01\x93\x01\x01\x80"
_HEAD_BYTES = 1 << 16  # of the frames' data, in which that message is looked for


@dataclass(frozen=True)
class Colouring:
    """A video's colour space, and how to hide it."""

    tags: ColourTags  # what the pictures mean
    coded: ParameterSet | None  # what the H.264 or HEVC stream itself says; None for other codecs
    substitutions: dict[bytes, bytes]  # of equal lengths


def read_colouring(file: BinaryIO) -> Colouring:
    """The colouring of the first video track in `file`. A ValueError says why a file cannot be used."""
    size = file.seek(0, os.SEEK_END)
    if _read(file, 4, 4) not in _FIRST_BOXES:
        raise ValueError("it is not an MP4 or QuickTime file")
    try:
        boxes = _video_entry(file, size)
        units = _parameter_units(boxes)
    except (struct.error, IndexError, StopIteration) as error:
        raise ValueError("its header is damaged") from error
    sets = [read_parameter_set(unit, b"hvcC" in boxes) for unit in units]
    tags = sets[0].tags if sets else ColourTags()
    hidden = {unit: found.untagged for unit, found in zip(units, sets, strict=True)}
    if box := re.match(rb"ncl[xc]\0(.)\0(.)\0(.)", boxes.get(b"colr", b""), re.DOTALL):
        own = tags.primaries, tags.transfer, tags.matrix
        merged = [box[number][0] if tag == UNSPECIFIED else tag for number, tag in enumerate(own, 1)]
        tags = ColourTags(merged[0], merged[1], merged[2], tags.full_range)
        hidden[b"colr" + box[0]] = b"free" + box[0]
    heads = [_read(file, start, _HEAD_BYTES) for start, _ in _inside(file, 0, size, b"mdat")[:1]]
    if b"hvcC" in boxes and any(_PREFERS_HLG in data for data in (boxes[b"hvcC"], *heads)):
        tags = replace(tags, transfer=HLG)
        hidden[_PREFERS_HLG] = _PREFERS_SDR
    if not sets:
        if tags.is_hdr:
            raise ValueError("HDR is read only from H.264 and HEVC. Export it as HEVC, or without HDR")
        return Colouring(ColourTags(), None, {})
    return Colouring(tags, sets[0], {old: new for old, new in hidden.items() if len(old) == len(new) and old != new})


class Substituted(io.BufferedIOBase):
    """A `file`, as it would read with some `substitutions` made all through it."""

    def __init__(self, file: BinaryIO, substitutions: dict[bytes, bytes]) -> None:
        self.file = file
        self.substitutions = substitutions
        self.error: OSError | None = None  # kept for later, since an exception cannot pass through FFmpeg

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self.file.seek(offset, whence)
        except (OSError, ValueError):  # a damaged index points outside the file
            return -1

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
        start = self.file.tell()
        margin = max(map(len, self.substitutions), default=0)
        before = min(margin, start)
        try:
            data = _read(self.file, start - before, before + size + margin)
        except OSError as error:
            self.error = error
            return b""
        for old, new in self.substitutions.items():
            data = data.replace(old, new)
        data = data[before : before + size]
        self.file.seek(start + len(data))
        return data


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def _boxes(file: BinaryIO, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The kind of each box from `start` to `end`, and where its contents start and end."""
    while start + 8 <= end:
        size, kind = struct.unpack(">I4s", _read(file, start, 8))
        header = 8
        if size == 1:
            (size,) = struct.unpack(">Q", file.read(8))
            header = 16
        size = size or end - start
        if start + size > end and kind in (b"moov", b"mdat"):
            raise ValueError("it is cut short, as by a copy that did not finish")
        if not header <= size <= end - start:  # some phones append data of their own
            return
        yield kind, start + header, start + size
        start += size


def _inside(file: BinaryIO, start: int, end: int, *path: bytes) -> list[tuple[int, int]]:
    """Where the contents lie of each box that is reached by a `path` of kinds."""
    spans = [(start, end)]
    for wanted in path:
        spans = [(first, last) for span in spans for kind, first, last in _boxes(file, *span) if kind == wanted]
    return spans


def _video_entry(file: BinaryIO, size: int) -> dict[bytes, bytes]:
    """The boxes in the first video track's sample entry, by kind."""
    if not _inside(file, 0, size, b"moov"):
        raise ValueError("it has no index, as when a recording or a copy did not finish")
    for media in _inside(file, 0, size, b"moov", b"trak", b"mdia"):
        if any(_read(file, start + 8, 4) == b"vide" for start, _ in _inside(file, *media, b"hdlr")):
            start, end = _inside(file, *media, b"minf", b"stbl", b"stsd")[0]
            _, start, end = next(_boxes(file, start + 8, end))
            inner = list(_boxes(file, start + _SAMPLE_ENTRY_FIELDS, end))
            return {kind: _read(file, first, last - first) for kind, first, last in inner}
    raise ValueError("it has no video track")


def _parameter_units(boxes: dict[bytes, bytes]) -> list[bytes]:
    """The sequence parameter sets in the avcC or hvcC box among `boxes`."""

    def units(record: BinaryIO, count: int) -> list[bytes]:
        return [record.read(*struct.unpack(">H", record.read(2))) for _ in range(count)]

    if avc := boxes.get(b"avcC"):
        return units(io.BytesIO(avc[6:]), avc[5] & 0x1F)
    found = []
    if hevc := boxes.get(b"hvcC"):
        record = io.BytesIO(hevc[_HEVC_FIELDS + 1 :])
        for _ in range(hevc[_HEVC_FIELDS]):
            kind, count = struct.unpack(">BH", record.read(3))
            found += [unit for unit in units(record, count) if kind & 0x3F == _HEVC_SPS]
    return found
