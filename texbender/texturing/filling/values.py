"""What `--fill PART=COLOUR|PICTURE` says. This module is light, so that the options can use it."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from texbender.errors import InputError

Fills = tuple[tuple[str, str], ...]
"""Pairs of a part's name and its colour or its swatch's path. Where parts overlap, the later one wins."""

_FORM = "PART=COLOUR or PART=PICTURE, such as Seat=#8b1a1a or Seat=cloth.jpg"


def fills_in(given: Any) -> Fills:
    """The fills in `given`: a mapping, or one or several texts PART=VALUE, or pairs. A value may be three bytes."""
    if isinstance(given, Mapping):
        given = given.items()
    elif isinstance(given, str) or not hasattr(given, "__iter__"):
        given = [given] if given else []
    fills = []
    for entry in given:
        pair = [text.strip() for text in entry.split("=", 1)] if isinstance(entry, str) else entry
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str) and pair[0]
        if not is_pair or not (value := _as_text(pair[1])):
            raise InputError(f"A fill must be {_FORM}, not {entry}.")
        fills.append((pair[0], value))
    return tuple(fills)


def _as_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)  # so that a file called red is no colour
    levels = list(value) if hasattr(value, "__iter__") else []
    if len(levels) == 3 and all(isinstance(level, Integral) and 0 <= int(level) <= 255 for level in levels):
        return "#" + bytes(map(int, levels)).hex()
    return None


def colour_in(value: str) -> tuple[int, ...] | None:
    """The sRGB bytes of the CSS colour `value`, or None if it is none, and so a path."""
    from PIL import ImageColor

    try:
        return tuple(min(level, 255) for level in ImageColor.getrgb(value)[:3])
    except ValueError:
        return None


def swatch_files(fills: Fills) -> list[Path]:
    """The pictures that `fills` name."""
    return [Path(value) for _, value in fills if colour_in(value) is None]
