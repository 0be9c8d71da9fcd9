"""Zips, and choosing the mesh among several files."""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from texbender.assets.limits import check_limit
from texbender.errors import InputError, lack_of_room
from texbender.files import is_hidden

_MOST_ZIPS_DEEP = 2  # model sites put the author's own zip inside theirs
_ENCRYPTED_FLAG = 0x1
_UTF8_NAME_FLAG = 0x800
_MOST_LISTED = 5  # meshes named in one message


def check_archive(archive: zipfile.ZipFile) -> zipfile.ZipFile:
    """Returns `archive`, or raises an InputError if it is encrypted or over the limits.

    zipfile never returns more than a member's stated size, so the sum of those is a true bound.
    """
    check_limit(len(archive.infolist()), "files")
    check_limit(sum(member.file_size for member in archive.infolist()), "bytes unpacked")
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in archive.infolist()):
        raise InputError("it is protected by a password")
    return archive


def unpack(path: Path, folder: Path) -> None:
    """Unpack the zip at `path` into `folder`. Links are written as plain files, and no name can lead outside."""
    with zipfile.ZipFile(path) as archive:
        for member in check_archive(archive).infolist():
            parts = [part for part in _name_of(member).split("/") if part not in ("", ".", "..") and ":" not in part]
            if parts and not member.filename.endswith(("/", "\\")):
                (target := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, target.open("wb") as file:
                    shutil.copyfileobj(packed, file)


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and old Windows tools write backslashes."""
    try:
        name = member.filename if member.flag_bits & _UTF8_NAME_FLAG else member.filename.encode("cp437").decode()
    except UnicodeError:
        name = member.filename
    return name.replace("\\", "/")


def mesh_among(folder: Path, suffixes: Sequence[str], depth: int = 0) -> Path:
    """Find the one mesh in a folder. If it holds no mesh but one zip, that is unpacked in place.

    Args:
        folder: Searched at any depth.
        suffixes: The meshes' formats. Of one model in several formats, the earliest is taken.
        depth: How many zips were unpacked to make this folder.

    Returns:
        The mesh file.

    Raises:
        InputError: If there is no mesh, or more than one, or the zip is damaged.
    """
    visible = [path for path in sorted(folder.rglob("*")) if path.is_file() and not is_hidden(path.relative_to(folder))]
    meshes = [path for path in visible if path.suffix.lower() in suffixes and path.suffix.lower() != ".zip"]
    if not meshes and len(zips := [path for path in visible if path.suffix.lower() == ".zip"]) == 1:
        if depth >= _MOST_ZIPS_DEEP:
            raise InputError(f"it has zips more than {_MOST_ZIPS_DEEP} deep, which is the limit")
        _unpack_in_place(zips[0], depth)
        return mesh_among(folder, suffixes, depth + 1)
    if not meshes:
        raise InputError(f"it holds no mesh: the formats are {', '.join(suffixes)}")
    if all(path.suffix.lower().startswith(".usd") for path in meshes):  # a stage's layers lie below its root layer
        meshes = [path for path in meshes if len(path.parts) == min(len(other.parts) for other in meshes)]
    best = min(meshes, key=lambda path: suffixes.index(path.suffix.lower()))
    if any(p != best and (p.stem.casefold() != best.stem.casefold() or p.suffix == best.suffix) for p in meshes):
        listed = ", ".join(path.relative_to(folder).as_posix() for path in meshes[:_MOST_LISTED])
        raise InputError(f"it holds several meshes ({listed}); give just one, with its side files")
    return best


def _unpack_in_place(path: Path, depth: int) -> None:
    """The zip is hidden first, so that it is not found again, and no member can take its name."""
    hidden = path.rename(path.with_name(f".{depth}.zip"))
    try:
        unpack(hidden, hidden.parent)
    except InputError:
        raise
    except Exception as error:  # each of zipfile's codecs has errors of its own
        if lack_of_room(error):
            raise
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path.name} is damaged, or not a .zip file ({cause})") from error
