"""Pictures and masks in, as the viewer of the file would see them; PNG out."""

import io
import threading
import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageCms, ImageOps

from texbender.arrays import Array, to_bytes
from texbender.assets.limits import check_limit
from texbender.errors import InputError
from texbender.extras import optional_library
from texbender.files import PathLike, read_bytes

PictureSource = PathLike | Image.Image
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".tga")
_PILLOW_LIMIT = threading.Lock()
_KTX2_SIZE_OFFSET = 20  # bytes into the header, where width and height stand
_LEVELS_PER_BYTE = 257  # of a 16-bit channel
_LEAST_CUT_OUT = 0.002  # of the pixels; with fewer transparent ones, alpha only rounds the corners
_INVERTED_BORDER = 0.9  # of a mask's border; with more of it white, the background is
_SHAPE_TOLERANCE = 0.02  # between a mask's aspect ratio and its picture's


@dataclass(frozen=True)
class Picture:
    """A picture, upright and in sRGB."""

    name: str
    rgb: Array  # [H, W, 3] sRGB bytes
    alpha: Array | None  # [H, W] bytes; None unless it cuts something out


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
    return image


def to_rgba(image: Image.Image) -> Image.Image:
    """`image` with four channels of eight bits, whatever its depth."""
    if image.mode == "F":
        image = Image.fromarray(to_bytes(np.nan_to_num(np.asarray(image)) / (255 if image.getextrema()[1] > 1 else 1)))  # type: ignore[operator]
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) / _LEVELS_PER_BYTE).round().clip(0, 255).astype(np.uint8))
    return image.convert("RGBA")


def load_picture(source: PictureSource) -> Picture:
    """The picture in `source`, a file or a Pillow image. One that cannot be read raises an InputError."""
    name = "the picture" if isinstance(source, Image.Image) else str(source)
    data = None if isinstance(source, Image.Image) else read_bytes(source)
    try:
        image = ImageOps.exif_transpose(source if isinstance(source, Image.Image) else open_image(data or b""))
        is_plain = image.mode == "RGB" and not image.has_transparency_data
        pixels = np.asarray(image if is_plain else to_rgba(image))
        rgb = _in_srgb(image) if image.info.get("icc_profile") and image.mode != "I;16" else pixels[..., :3]
    except Image.UnidentifiedImageError as error:
        raise InputError(f"Cannot read {name}: it is not a picture in a known format, such as PNG or JPEG.") from error
    except (
        InputError,
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        Image.DecompressionBombError,
        ImageCms.PyCMSError,
    ) as error:
        raise InputError(f"Cannot read the picture {name}: {error}.") from error
    if is_plain:
        return Picture(name, np.array(rgb), None)
    alpha = pixels[..., 3]
    if not alpha.any():
        raise InputError(f"{name} is completely transparent.")
    cuts_out = (alpha < alpha.max() / 2).mean() > _LEAST_CUT_OUT
    return Picture(name, np.ascontiguousarray(rgb), _stretched(alpha) if cuts_out else None)


def load_mask(source: PictureSource, picture: Picture) -> Array:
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
    height, width = picture.rgb.shape[:2]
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


def _in_srgb(image: Image.Image) -> Array:
    profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    mode = {"GRAY": "L", "CMYK": "CMYK"}.get(profile.profile.xcolor_space.strip(), "RGB")
    plain = image if image.mode == mode else to_rgba(image).convert(mode)
    return np.asarray(ImageCms.profileToProfile(plain, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"))
