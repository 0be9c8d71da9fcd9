"""What a photograph's EXIF data says of its lens."""

import math
from dataclasses import dataclass
from typing import Any

from PIL import ExifTags, Image

_Tag = ExifTags.Base
_FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by FocalPlaneResolutionUnit
_INCHES = 2  # that tag's default
_PLAUSIBLE_FOCALS = 0.2, 50.0  # in lengths of the longer side: from 7 to 1,800 mm on film
_SHAPE_TOLERANCE = 0.02  # between the aspect ratio of the picture and that in its EXIF data


@dataclass(frozen=True)
class Lens:
    """What is known of the lens before any fitting. Frames with equal lenses share their intrinsics."""

    name: str = ""  # the camera's model and zoom from EXIF, or a video's name
    focal: float | None = None  # in lengths of the picture's longer side


def lens_of(image: Image.Image) -> Lens:
    """The lens that took `image`. Missing or damaged EXIF data gives a lens of which nothing is known."""
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except (OSError, ValueError, SyntaxError, TypeError):
        return Lens()
    words = [str(tags.get(tag, "")).strip("\0 ") for tag in (_Tag.Make, _Tag.Model, _Tag.LensModel)]
    zooms = {_Tag.FocalLength: "{:.3g} mm", _Tag.FocalLengthIn35mmFilm: "({:g} mm on film)"}
    words += [form.format(value) for tag, form in zooms.items() if (value := _positive(tags.get(tag)))]
    if (zoom := _positive(tags.get(_Tag.DigitalZoomRatio))) > 1:
        words.append(f"×{zoom:.3g}")
    short, long = sorted(image.size)
    taken_short, taken_long = sorted(_positive(tags.get(tag)) for tag in (_Tag.ExifImageWidth, _Tag.ExifImageHeight))
    name = " ".join(word for word in words if word)
    if taken_short and abs(taken_long / taken_short * short / long - 1) > _SHAPE_TOLERANCE:
        return Lens(f"{name} cropped to {long}×{short}")  # by how much, nothing says
    # The 35 mm equivalent is that of the same angle across the diagonal.
    on_film = _positive(tags.get(_Tag.FocalLengthIn35mmFilm)) / _FILM_DIAGONAL * math.hypot(1, short / long)
    # The focal plane's resolution counts the pixels as they were taken, before any resizing.
    unit = _MILLIMETRES_PER_UNIT.get(tags.get(_Tag.FocalPlaneResolutionUnit, _INCHES), math.inf)
    pixels = _positive(tags.get(_Tag.FocalLength)) * _positive(tags.get(_Tag.FocalPlaneXResolution)) / unit
    shortest, longest = _PLAUSIBLE_FOCALS
    focals = [focal for focal in (on_film, pixels / (taken_long or long)) if shortest < focal < longest]
    return Lens(name, round(focals[0], 3) if focals else None)


def _positive(value: Any) -> float:
    """A tag's `value` as a number above zero, or else zero, which is also how EXIF says "unknown"."""
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return 0.0
    return number if 0 < number < math.inf else 0.0
