"""Typed settings files: a misspelt key or a wrong value is a plain error."""

import json
import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from texbender.errors import InputError
from texbender.files import PathLike, read_bytes

Model = TypeVar("Model", bound=BaseModel)


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def read_config(kind: type[Model], path: PathLike, what: str) -> Model:
    """From a .toml file, or else from JSON. `what` names the kind of file in messages."""
    data = read_bytes(path)
    try:
        is_toml = Path(path).suffix.lower() == ".toml"
        return kind.model_validate(tomllib.loads(data.decode("utf-8-sig")) if is_toml else json.loads(data))
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ") for fault in error.errors()[:4]]
        raise InputError(f"{path} is not a valid {what} ({'; '.join(faults)}).") from error
    except ValueError as error:
        raise InputError(f"{path} is not a valid {what} ({error}).") from error
