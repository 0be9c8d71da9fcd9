"""What OBJ, MTL and the other formats written as text have in common."""

import re
from collections.abc import Iterator

from texbender.arrays import Array, to_linear

_DECIMAL_COMMA = re.compile(rb"(?<![^\s>])([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)(?![^\s<])")


def with_decimal_points(data: bytes) -> bytes:
    """`data` with 1.5 for 1,5, which programs write in their user's locale. Only whole words are changed."""
    return _DECIMAL_COMMA.sub(rb"\1.\2", data) if b"," in data else data


def numbers(text: str) -> list[float]:
    """The numbers in a statement's `text`, up to any comment."""
    text = text.partition("#")[0]
    return [float(word) for word in (with_decimal_points(text.encode()).decode() if "," in text else text).split()]


def linear_colours(colours: Array) -> Array:
    """The linear values of a file's sRGB vertex `colours` [V, 3], which run to 255 if any is over 1."""
    return to_linear(colours / (255 if colours.max() > 1 else 1))


def statements(data: bytes) -> Iterator[tuple[int, str, str]]:
    """Yields each line of a file's `data`: its number, its first word in lower case, and the rest of it."""
    text = re.sub(r"(?<=\s)\\\r?\n", " ", data.decode("utf-8-sig", "replace"))
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.split(None, 1):
            yield number, words[0].lower(), words[1].strip() if len(words) > 1 else ""
