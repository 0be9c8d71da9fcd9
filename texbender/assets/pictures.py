"""Pictures and masks in, as the viewer of the file would see them; PNG out."""

import io
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image, ImageCms, ImageOps

from texbender.arrays import Array, to_bytes
from texbender.assets.colour_tags import UNSPECIFIED, ColourTags
from texbender.assets.limits import check_limit
from texbender.errors import InputError
from texbender.extras import optional_library
from texbender.files import PathLike, read_bytes

PictureSource = PathLike | Image.Image | Array
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".tga")
_PILLOW_LIMIT = threading.Lock()
_KTX2_SIZE_OFFSET = 20  # bytes into the header, where width and height stand
_AVIF_HEADER = 1 << 16  # bytes, within which its properties stand
_LEVELS_PER_BYTE = 257  # of a 16-bit channel
_LEAST_CUT_OUT = 0.002  # of the pixels; with fewer transparent ones, alpha only rounds the corners
_INVERTED_BORDER = 0.9  # of a mask's border; with more of it white, the background is
_OVERSHOOT = 0.25  # of white; resampling takes an array's values this far out of their range
_SHAPE_TOLERANCE = 0.02  # between a mask's aspect ratio and its picture's


class AnyPicture(Protocol):
    """A `Picture`, or one that is decoded only when its pixels are asked for."""

    @property
    def name(self) -> str: ...
    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def has_alpha(self) -> bool: ...
    @property
    def rgb(self) -> Array: ...
    @property
    def alpha(self) -> Array | None: ...
    def at_least(self, size: tuple[int, int]) -> Array: ...


@dataclass(frozen=True)
class Picture:
    """A picture, upright and in sRGB."""

    name: str
    rgb: Array  # [H, W, 3] sRGB bytes
    alpha: Array | None  # [H, W] bytes; None unless it cuts something out

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        height, width = self.rgb.shape[:2]
        return width, height

    @property
    def has_alpha(self) -> bool:
        """Whether its alpha channel cuts something out."""
        return self.alpha is not None

    @property
    def nbytes(self) -> int:
        """The memory that its pixels take."""
        return self.rgb.nbytes + (0 if self.alpha is None else self.alpha.nbytes)

    def at_least(self, size: tuple[int, int]) -> Array:
        """[h, w, 3] sRGB bytes, of no less than `size`. A picture that is decoded already has only the one size."""
        return self.rgb


def open_image(data: bytes) -> Image.Image:
    """The image in a file's `data`, once its size has been checked. Its pixels may not be decoded yet."""
    if data.startswith(b"\xabKTX"):
        check_limit(np.frombuffer(data, "<u4", 2, _KTX2_SIZE_OFFSET).prod(dtype=float), "pixels")
        transcoder = optional_library("opengl_basisu", "A KTX2 texture")
        try:
            return Image.fromarray(transcoder.open(data).transcode("rgba8").data)
        except transcoder.BasisuError as error:
            raise OSError(str(error)) from error
    if data[4:8] == b"ftyp" and b"avif" not in data[8:32]:
        optional_library("pillow_heif", "HEIC").register_heif_opener()
    # Pillow's own limit is below what phones take, so ours is checked in its place.
    with _PILLOW_LIMIT:
        theirs = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            image = Image.open(io.BytesIO(data))
        finally:
            Image.MAX_IMAGE_PIXELS = theirs
    check_limit(image.width * image.height, "pixels")
    if image.format == "EPS":  # Pillow would hand it to Ghostscript
        raise Image.UnidentifiedImageError
    if image.format == "AVIF" and (nclx := re.search(rb"colrnclx\0(.)\0(.)", data[:_AVIF_HEADER], re.DOTALL)):
        # Pillow does not report this box. The keys are those under which pillow-heif does.
        image.info["nclx_profile"] = {"color_primaries": nclx[1][0], "transfer_characteristics": nclx[2][0]}
    return image


def to_rgba(image: Image.Image) -> Image.Image:
    """`image` with four channels of eight bits, whatever its depth."""
    if image.mode == "F":
        image = Image.fromarray(to_bytes(np.nan_to_num(np.asarray(image)) / (255 if image.getextrema()[1] > 1 else 1)))  # type: ignore[operator]
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) / _LEVELS_PER_BYTE).round().clip(0, 255).astype(np.uint8))
    return image.convert("RGBA")


@contextmanager
def reading_picture(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises inside the block into an InputError about the picture `name`."""
    try:
        yield
    except Image.UnidentifiedImageError as error:
        raise InputError(f"Cannot read {name}: it is not a picture in a known format, such as PNG or JPEG.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the picture {name}: {error}.") from error


def load_picture(source: PictureSource) -> Picture:
    """The picture in `source`: a file, a Pillow image or an array. One that cannot be read raises an InputError."""
    if isinstance(source, Image.Image):
        return decode_picture(source, "the picture")
    if isinstance(source, np.ndarray):
        return decode_picture(_image_of(source), "the picture")
    data = read_bytes(source)
    with reading_picture(str(source)):
        image = open_image(data)
    return decode_picture(image, str(source))


def decode_picture(image: Image.Image, name: str) -> Picture:
    """The pixels of `image`, upright and in sRGB, under that `name`."""
    with reading_picture(name):
        image = ImageOps.exif_transpose(image)
        is_plain = image.mode == "RGB" and not image.has_transparency_data
        pixels = np.asarray(image if is_plain else to_rgba(image))
        converted = _in_srgb(image)
    rgb = pixels[..., :3] if converted is None else converted
    if is_plain:
        return Picture(name, np.array(rgb), None)
    alpha = pixels[..., 3]
    if not alpha.any():
        raise InputError(f"{name} is completely transparent.")
    cuts_out = (alpha < alpha.max() / 2).mean() > _LEAST_CUT_OUT
    return Picture(name, np.ascontiguousarray(rgb), _stretched(alpha) if cuts_out else None)


def load_mask(source: PictureSource, picture: AnyPicture) -> Array:
    """[H, W] bytes: the mask in `source` at the size of `picture`, with 255 on the object."""
    mask = load_picture(source)
    values = mask.rgb.max(2)
    if mask.alpha is not None:
        values = mask.alpha
    if not values.any():
        raise InputError(f"The mask {mask.name} is empty: the object must be white in it.")
    border = np.r_[values[0], values[-1], values[:, 0], values[:, -1]] > values.max() / 2
    if border.mean() > _INVERTED_BORDER and values.min() <= values.max() / 2:
        raise InputError(f"The mask {mask.name} seems inverted: the object must be white, and the background black.")
    width, height = picture.size
    rows, columns = values.shape
    if abs(columns / rows * height / width - 1) > _SHAPE_TOLERANCE:
        raise InputError(
            f"The mask {mask.name} is {columns}×{rows}, which is not the shape of {picture.name} ({width}×{height})."
        )
    return np.asarray(Image.fromarray(_stretched(values)).resize((width, height), Image.Resampling.BILINEAR))


def encode_png(pixels: Array) -> bytes:
    """The PNG file of `pixels`: bytes [H, W] or [H, W, C]."""
    encoded = io.BytesIO()
    # After PNG's filters, runs are nearly all that repeats. Seeking only those is quicker, and mostly smaller.
    Image.fromarray(pixels).save(encoded, "PNG", compress_type=zlib.Z_RLE)
    return encoded.getvalue()


def _stretched(values: Array) -> Array:
    """Masks are often saved as 0 and 1, and some cut-outs never reach full opacity."""
    return (values.astype(np.uint16) * 255 // values.max()).astype(np.uint8)


def _image_of(array: Array) -> Image.Image:
    """The image in an `array` of grey, RGB or RGBA: bytes, 16-bit integers, booleans, or floats up to 1 or 255."""
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.dtype.kind not in "buif" or not array.size:
        raise InputError(
            "An array of pixels must hold numbers, and be [H, W], [H, W, 3] or [H, W, 4]. "
            f"This one is {list(array.shape)}, of {array.dtype}."
        )
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    lowest, highest = float(pixels.min()), float(pixels.max())
    if pixels.dtype == np.uint16 and highest > 255:
        white = 255 * _LEVELS_PER_BYTE
    else:
        white = 1 if pixels.dtype.kind in "bf" and highest <= 1 + _OVERSHOOT else 255
    if not -_OVERSHOOT * white <= lowest <= highest <= (1 + _OVERSHOOT) * white:  # false for NaN too
        raise InputError(f"An array of pixels must run from 0 to 1 or to 255, not from {lowest:g} to {highest:g}.")
    return Image.fromarray(to_bytes(pixels.astype(np.float32) / white))


def _in_srgb(image: Image.Image) -> Array | None:
    """[H, W, 3] bytes: `image` converted from the colour space that it is tagged with. None if it needs no change."""
    if not image.info.get("icc_profile"):
        nclx = image.info.get("nclx_profile") or {}
        tags = ColourTags(nclx.get("color_primaries", UNSPECIFIED), nclx.get("transfer_characteristics", UNSPECIFIED))
        return None if tags.is_srgb else tags.in_srgb(np.asarray(to_rgba(image))[..., :3])
    if image.mode == "I;16":
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space.strip(), "RGB")
        plain = image if image.mode == mode else to_rgba(image).convert(mode)
        return np.asarray(ImageCms.profileToProfile(plain, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"))
    except (OSError, ValueError, ImageCms.PyCMSError):  # viewers, too, show such a picture as if it had no profile
        return None
