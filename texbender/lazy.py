"""Names that are imported on first use, so that `--help` and child processes do not wait for NumPy or torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(module: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `module`. `homes` gives each name's own module, below `texbender`."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(f"texbender.{homes[name]}"), name)

    return find
