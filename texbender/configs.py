"""Typed settings files: a misspelt key or a wrong value is a plain error."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from texbender.errors import InputError
from texbender.files import PathLike, read_bytes

Model = TypeVar("Model", bound=BaseModel)

_MOST_FAULTS_LISTED = 4  # in one message


class Config(BaseModel):
    """The base of all settings: immutable, with no unknown keys, and no NaN or infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_config(kind: type[Model], path: PathLike, what: str, changes: Mapping[str, Any] | None = None) -> Model:
    """Read and validate a settings file.

    Args:
        kind: The class of the settings.
        path: A .toml file, or else JSON.
        what: What the file is, for messages, such as "recipe".
        changes: Values that replace the file's. Their keys are dotted, as in `loop.steps`.

    Returns:
        The settings.

    Raises:
        InputError: If the file cannot be read, or a key or a value is wrong.
    """
    data = read_bytes(path)
    try:
        is_toml = Path(path).suffix.lower() == ".toml"
        values = tomllib.loads(data.decode("utf-8-sig")) if is_toml else json.loads(data)
        for key, value in (changes or {}).items():
            *tables, name = key.split(".")
            table = values
            for part in tables:
                if not isinstance(table := table.setdefault(part, {}), dict):
                    raise ValueError(f"{key}: {part} is not a table")
            table[name] = value
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{path} is not a valid {what} ({_faults(error)}).") from error
    except ValueError as error:
        raise InputError(f"{path} is not a valid {what} ({error}).") from error


class _Versioned(BaseModel):
    format_version: int


def read_versioned(kind: type[Model], path: PathLike, what: str, newest: int) -> Model:
    """Read a settings file that has a `format_version`, and refuse one from a later release.

    Args:
        kind: The class of the settings.
        path: A .toml file, or else JSON.
        what: What the file is, for messages.
        newest: The highest format version that this release can read.

    Returns:
        The settings.
    """
    if (version := read_config(_Versioned, path, what).format_version) > newest:
        raise InputError(f"{path} has format version {version}, which needs a newer TexBender.")
    return read_config(kind, path, what)


def validated(kind: type[Model], values: Mapping[str, Any]) -> Model:
    """The settings of the class `kind` that hold `values`. Raises an InputError that names the wrong keys."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{_faults(error)}.") from error


def _faults(error: ValidationError) -> str:
    described = []
    for fault in error.errors()[:_MOST_FAULTS_LISTED]:
        key = ".".join(map(str, fault["loc"]))  # empty for a fault of the settings as a whole
        described.append(f"{key}: {fault['msg']}".lstrip(": "))
    return "; ".join(described)


def parse_changes(assignments: Iterable[str]) -> dict[str, Any]:
    """The values by key of `assignments`, which are KEY=VALUE texts. A value is TOML, or else plain text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set needs KEY=VALUE, such as loop.steps=100, not {assignment}.")
        try:
            changes[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            changes[key.strip()] = text
    return changes
