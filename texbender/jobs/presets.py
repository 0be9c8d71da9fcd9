"""The configs, data recipes and rigs that ship with TexBender. Each has a name, such as paper/feedback-clean."""

import difflib
import os
from pathlib import Path
from typing import Literal, get_args

from texbender.errors import InputError
from texbender.files import PathLike, read_bytes, write_files

Kind = Literal["configs", "datasets", "renderers"]
_PACKAGE = Path(__file__).parents[1]
# A wheel has a copy of the checkout's three folders.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def presets() -> list[str]:
    """Return every preset as KIND/NAME, such as configs/paper/feedback-clean. Commands take the NAME."""
    return [f"{kind}/{name}" for kind in get_args(Kind) for name in _files(kind)]


def copy_presets(name: str, folder: PathLike = ".") -> list[Path]:
    """Copy presets, to change them.

    Args:
        name: One of `presets()`, or a folder of them, such as configs/paper.
        folder: Where to copy. Each file goes to KIND/NAME.toml inside it.

    Returns:
        The copies.

    Raises:
        InputError: If there is no such preset, or a different file is in the way. Nothing is then written.
    """
    wanted = name.removesuffix(".toml").rstrip("/")
    chosen = [preset for preset in presets() if f"{preset}/".startswith(f"{wanted}/")]
    if not chosen:
        raise InputError(f"There is no preset {name}.{_advice(wanted, presets())}")
    copies = {Path(folder, f"{preset}.toml"): read_bytes(_ROOT / f"{preset}.toml") for preset in chosen}
    for path, data in copies.items():
        if os.path.lexists(path) and read_bytes(path) != data:
            raise InputError(f"{path} is there already, and differs. Move it away, or copy to another folder.")
    write_files(copies)
    return list(copies)


def file_or_preset(given: PathLike, kind: Kind) -> Path:
    """Return the path that was `given`, if something is there; or else the file of the preset of this `kind` so named.

    A name has no .toml, so a user's own copy that has gone missing is never replaced by ours.
    """
    if os.path.exists(given):
        return Path(given)
    files = _files(kind)
    name = Path(given).as_posix().removeprefix(f"{kind}/")
    if name not in files:
        raise InputError(f"There is no {given}.{_advice(name.removesuffix('.toml'), list(files))}")
    return files[name]


def _files(kind: Kind) -> dict[str, Path]:
    paths = sorted((_ROOT / kind).rglob("*.toml"))
    return {path.relative_to(_ROOT / kind).as_posix().removesuffix(".toml"): path for path in paths}


def _advice(name: str, names: list[str]) -> str:
    near = difflib.get_close_matches(name, names, 1)
    return f" Did you mean the preset {near[0]}?" if near else " `texbender presets` lists those that ship."
