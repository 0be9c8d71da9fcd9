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


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_config(kind: type[Model], path: PathLike, what: str, changes: Mapping[str, Any] | None = None) -> Model:
    """From a .toml file, or else from JSON. `what` names the kind of file in messages.

    `changes` take the place of the file's values. Their keys are dotted, as in `loop.steps`.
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
    if (version := read_config(_Versioned, path, what).format_version) > newest:
        raise InputError(f"{path} has format version {version}, which needs a newer TexBender.")
    return read_config(kind, path, what)


def validated(kind: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{_faults(error)}.") from error


def _faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ") for fault in error.errors()[:4])


def parse_changes(assignments: Iterable[str]) -> dict[str, Any]:
    """From KEY=VALUE texts. A value is read as TOML, or else as plain text."""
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
