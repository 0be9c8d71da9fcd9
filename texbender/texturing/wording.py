"""A picture's hints as people type them, and its verdict as they read it. This module is light."""

import math
from collections.abc import Mapping
from typing import Any

from texbender.errors import InputError

_VERDICTS = {"sure": "placed, sure", "check": "placed, but check it", "not used": "not used"}


def parse_pixels(text: str, count: int) -> Any:
    """`count` numbers from text such as "120,45". None for "" or "auto", which leave one picture without a hint."""
    if text.strip().lower() in ("", "auto"):
        return None
    try:
        numbers = tuple(float(word) for word in text.strip(" ()[]").replace(";", " ").replace(",", " ").split())
    except ValueError:
        numbers = ()
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        form = "a point X,Y" if count == 2 else "a box X0,Y0,X1,Y1"
        raise InputError(f"{text} is not {form} in pixels.")
    return numbers


def summary_of(view: Mapping[str, Any]) -> str:
    """One line about `view`, an entry of the report's `views`. The warnings give the reasons."""
    where = f", the view at {crop['left']},{crop['top']}" if (crop := view["crop"]) else ""
    return f"{view['image']}{where}: {_VERDICTS[view['verdict']]}."
