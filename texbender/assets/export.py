"""Old names, until their last users have moved to `texbender.exports`."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    return getattr(import_module(f"texbender.exports.{'options' if name.isupper() else 'conversion'}"), name)
