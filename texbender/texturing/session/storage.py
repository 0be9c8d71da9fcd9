"""The .texbender file: an uncompressed zip of session.json and the files that it names. docs/python.md has its form.

A file may come from a stranger. Nothing in it is run, and no name in it is ever used as a path to write to.
"""

import json
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Annotated, Any, Final, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, TypeAdapter, ValidationError

from texbender.arrays import Array
from texbender.assets.gltf import Document
from texbender.assets.loading import Asset, load_asset
from texbender.assets.pictures import AnyPicture, Picture, encode_png, open_image, reading_picture
from texbender.capture.frame import Frame
from texbender.capture.inputs import MOST_FRAMES
from texbender.capture.lens import Lens
from texbender.capture.stored import StoredMask, StoredPicture
from texbender.configs import validated
from texbender.errors import InputError
from texbender.files import PathLike, atomic_path, read_bytes
from texbender.renderers.camera import Camera
from texbender.texturing.filling.values import colour_in
from texbender.texturing.options import TextureOptions
from texbender.texturing.session.entries import Correction, Entry, Source

SUFFIX = ".texbender"
FORMAT_VERSION: Final = 1

_MANIFEST = "session.json"
_MOST_POSES = 64  # on offer for one view
_FOLDER_OPTIONS = ("model", "adapter", "dinov3")  # weights are named, and not stored
_UNSTORED_OPTIONS = ("device", "light", "completer")  # the device is the machine's own, and the light is a member

_CameraJson = dict[str, Any]
_Pixels = NonNegativeInt


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _MeshRecord(_Record):
    name: str
    member: str  # a GLB, whatever the file was, with its side files in it
    keys: list[str]  # of its JSON, in their order, which a GLB does not keep for empty lists
    warnings: list[str]


class _CorrectionRecord(_Record):
    mask: str | None
    cut: str | None
    camera: _CameraJson | None
    poses: Annotated[list[_CameraJson], Field(max_length=_MOST_POSES)]
    added: list[tuple[FiniteFloat, FiniteFloat]] = []


class _ViewRecord(_Record):
    number: NonNegativeInt
    source: str
    name: str
    picture: str
    is_decoded: bool  # `picture` is a PNG of pixels that were given as such, and not the user's own file
    alpha: str | None
    mask: str | None
    camera: _CameraJson | None
    at: tuple[FiniteFloat, FiniteFloat] | None
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None
    crop: tuple[_Pixels, _Pixels, _Pixels, _Pixels] | None
    frame: NonNegativeInt | None
    lens: str
    focal: Annotated[FiniteFloat, Field(gt=0)] | None
    posed: _CameraJson | None
    correction: _CorrectionRecord | None


class _Manifest(_Record):
    format_version: Literal[1]
    mesh: _MeshRecord
    views: Annotated[list[_ViewRecord], Field(max_length=MOST_FRAMES)]
    options: dict[str, Any]  # those that differ from the defaults
    light: str | None
    needs: list[Literal["model", "completer"]]  # options that were objects


@dataclass(frozen=True, eq=False)
class Stored:
    """What a file held."""

    path: Path
    asset: Asset
    entries: tuple[Entry, ...]
    options: TextureOptions


def write(path: PathLike, asset: Asset, entries: Sequence[Entry], options: TextureOptions) -> None:
    """Store `asset`, `entries` and `options` at `path`, which keeps its old contents if anything fails."""
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        writer = _Writer(archive)
        manifest = writer.manifest(asset, entries, options)
        writer.put(_MANIFEST, json.dumps(manifest.model_dump(), indent=1).encode())


def read(path: PathLike, changes: Mapping[str, Any]) -> Stored:
    """The session in the file at `path`, with `changes` to its options. Any fault in it raises an InputError."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _Reader(archive, Path(path)).stored(changes)
    except InputError as error:
        raise InputError(f"Cannot open {path}: {str(error).rstrip('.')}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot open {path}: it is damaged, or not a TexBender session.") from error


@dataclass(frozen=True)
class _Writer:
    archive: zipfile.ZipFile

    def put(self, member: str, data: bytes) -> str:
        self.archive.writestr(zipfile.ZipInfo(member), data)  # with no date, so that equal sessions are equal files
        return member

    def manifest(self, asset: Asset, entries: Sequence[Entry], options: TextureOptions) -> _Manifest:
        light = options.light
        changed = {
            name: value
            for name, value in vars(options).items()
            if name not in _UNSTORED_OPTIONS and value != getattr(TextureOptions, name)
        }
        needs: list[Literal["model", "completer"]] = [] if options.completer is None else ["completer"]
        if not isinstance(options.model, str | os.PathLike):
            needs.append("model")
            del changed["model"]
        for name, value in changed.items():
            if name in _FOLDER_OPTIONS:
                changed[name] = os.path.abspath(value) if os.path.exists(value) else str(value)
            elif isinstance(value, np.generic):
                changed[name] = value.item()
        if options.fill:
            changed["fill"] = [
                (part, value if colour_in(value) else self.put(f"swatches/{place}", read_bytes(value)))
                for place, (part, value) in enumerate(options.fill, 1)
            ]
        document = asset.document
        mesh = self.put("mesh.glb", document.to_glb())
        return _Manifest(
            format_version=FORMAT_VERSION,
            mesh=_MeshRecord(name=asset.path.name, member=mesh, keys=list(document.json), warnings=asset.warnings),
            views=[self._view(f"views/{place}", entry) for place, entry in enumerate(entries, 1)],
            options=changed,
            light=None if light is None else self.put(f"light{Path(light).suffix.lower()}", read_bytes(light)),
            needs=needs,
        )

    def _view(self, folder: str, entry: Entry) -> _ViewRecord:
        frame = entry.given
        picture = frame.picture
        if isinstance(picture, StoredPicture):
            member = self.put(f"{folder}/picture", picture.data)
        else:
            member = self.put(f"{folder}/picture.png", encode_png(picture.rgb))
        correction = None
        if own := entry.correction:
            correction = _CorrectionRecord(
                mask=self._grey(f"{folder}/corrected_mask.png", own.mask),
                cut=own.masked_by,
                camera=_json_of(own.camera),
                poses=[pose.to_json() for pose in own.poses[:_MOST_POSES]],
                added=list(own.added),
            )
        return _ViewRecord(
            number=entry.number,
            source=entry.source.name,
            name=frame.name,
            picture=member,
            is_decoded=isinstance(picture, Picture),
            alpha=self._grey(f"{folder}/alpha.png", picture.alpha) if isinstance(picture, Picture) else None,
            mask=self._grey(f"{folder}/mask.png", frame.given_mask),
            camera=_json_of(frame.camera),
            at=frame.at,
            box=frame.box,
            crop=frame.crop,
            frame=frame.index,
            lens=frame.lens.name,
            focal=frame.lens.focal,
            posed=_json_of(frame.posed),
            correction=correction,
        )

    def _grey(self, member: str, pixels: Array | StoredMask | None) -> str | None:
        return None if pixels is None else self.put(member, encode_png(pixels[:]))


def _json_of(camera: Camera | None) -> _CameraJson | None:
    return None if camera is None else camera.to_json()


def _camera(values: _CameraJson | None) -> Camera | None:
    return None if values is None else Camera.from_json(values, "a camera in it")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive = archive
        self._path = path
        self._allowance = path.stat().st_size  # bytes still to be read; so a small file cannot fill the memory
        self._sources: dict[str, Source] = {}

    def stored(self, changes: Mapping[str, Any]) -> Stored:
        values = json.loads(self._get(_MANIFEST))
        version = values.get("format_version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"it has format version {version}, which needs a newer TexBender")
        manifest = validated(_Manifest, values)
        for name in set(manifest.needs) - changes.keys():
            raise InputError(f"it was saved with a {name} of your own, which no file can hold. Pass {name}= to load")
        folder = Path(tempfile.mkdtemp(prefix="texbender-"))
        try:
            options = self._options(manifest, folder, changes)
            asset = self._asset(manifest.mesh, folder)
            entries = tuple(map(self._entry, manifest.views))
            if len({entry.key for entry in entries}) < len(entries):
                raise InputError("two of its views have the same number")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        stored = Stored(self._path.absolute(), asset, entries, options)
        weakref.finalize(
            stored, shutil.rmtree, folder, ignore_errors=True
        )  # the light and swatches are read from there
        return stored

    def _get(self, member: str) -> bytes:
        info = self._archive.getinfo(member)
        self._allowance -= info.file_size
        if info.compress_type != zipfile.ZIP_STORED or self._allowance < 0:
            raise InputError("its members are compressed or overlap, so TexBender did not write it")
        return self._archive.read(info)

    def _options(self, manifest: _Manifest, folder: Path, changes: Mapping[str, Any]) -> TextureOptions:
        options: dict[str, Any] = {}
        for name, value in manifest.options.items():
            if name in _UNSTORED_OPTIONS or name not in TextureOptions.__annotations__:
                raise InputError(f"it has the unknown option {name}")
            try:
                kind = str if name in _FOLDER_OPTIONS else TextureOptions.__annotations__[name]
                options[name] = TypeAdapter(kind).validate_python(value)
            except ValidationError as error:
                raise InputError(f"its option {name} is not valid") from error
            # Windows would ask another host for such a path.
            if name in _FOLDER_OPTIONS and name not in changes and value.replace("\\", "/").startswith("//"):
                raise InputError(f"its {name} lies on another computer. Pass {name}= to load")
        if manifest.light is not None:
            light = folder / ("light.hdr" if manifest.light.endswith(".hdr") else "light.exr")
            light.write_bytes(self._get(manifest.light))
            options["light"] = light
        fills = enumerate(options.get("fill", ()), 1)
        options["fill"] = [(part, self._fill(value, folder / f"swatch_{place}")) for place, (part, value) in fills]
        return TextureOptions().changed(**options | dict(changes))

    def _fill(self, value: str, path: Path) -> str | Path:
        """Anything but a colour is a member, and never a file of this machine."""
        if colour_in(value):
            return value
        path.write_bytes(self._get(value))
        return path

    def _asset(self, record: _MeshRecord, folder: Path) -> Asset:
        alone = folder / "mesh"  # the mesh may refer to no file outside its root, and this one holds no other
        alone.mkdir()
        (alone / "mesh.glb").write_bytes(self._get(record.member))
        asset = load_asset(alone / "mesh.glb", root=alone)
        (alone / "mesh.glb").unlink()
        tree = asset.document.json
        ordered = {key: tree.get(key, []) for key in record.keys} | {key: tree[key] for key in tree if tree[key] != []}
        document = Document(ordered, asset.document.views)
        return replace(asset, path=Path(PurePath(record.name).name), document=document, warnings=record.warnings)

    def _entry(self, record: _ViewRecord) -> Entry:
        picture = self._picture(record)
        frame = Frame(
            picture,
            self._mask(record.mask, picture),
            camera=_camera(record.camera),
            at=record.at,
            box=record.box,
            crop=record.crop,
            index=record.frame,
            lens=Lens(record.lens, record.focal),
            posed=_camera(record.posed),
        )
        correction = None
        if own := record.correction:
            poses = tuple(Camera.from_json(pose, "a pose in it") for pose in own.poses)
            correction = Correction(
                self._mask(own.mask, picture), own.cut, _camera(own.camera), poses, tuple(own.added)
            )
        source = self._sources.setdefault(record.source, Source(record.source))
        return Entry(record.number, source, frame).corrected(correction)

    def _picture(self, record: _ViewRecord) -> AnyPicture:
        stored = StoredPicture(record.name, self._get(record.picture))
        if not record.is_decoded:
            return stored
        return Picture(record.name, stored.rgb, None if record.alpha is None else self._grey(record.alpha, stored))

    def _mask(self, member: str | None, picture: AnyPicture) -> StoredMask | None:
        return None if member is None else StoredMask(self._grey(member, picture))

    def _grey(self, member: str, picture: AnyPicture) -> Array:
        with reading_picture(f"the mask of {picture.name}"):
            image = open_image(self._get(member))
            if image.size != picture.size:
                raise InputError("its size is not the picture's")
            return np.array(image.convert("L"))
