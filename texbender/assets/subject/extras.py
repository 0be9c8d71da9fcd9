"""Something that a file holds besides its subject."""

from dataclasses import dataclass
from typing import Literal

from texbender.arrays import Array

Kind = Literal["hidden", "collider", "floor", "glass", "outline"]

Certainty = Literal["sure", "likely", "doubtful"]
"""A sure extra is left out. A likely one is too, and a doubtful one is not, unless the pictures say otherwise."""

REASONS = {
    "hidden": "it is hidden",
    "collider": "it is named as a collider",
    "floor": "it is a floor under the object",
    "glass": "it is clear glass around the object",
    "outline": "it is an inside-out outline shell",
    "not chosen": "--only or --except keeps it as it is",
}


@dataclass(frozen=True, eq=False)
class Extra:
    """Faces that may be no part of the object, such as a floor or a collider, and how sure that is."""

    kind: Kind
    faces: Array  # [F], true on its own
    certainty: Certainty
    is_cover: bool = False  # a picture that shows it shows the subject through it, so it is never painted
