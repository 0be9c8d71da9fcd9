"""A small glTF for a web page: lossy maps that are checked against the originals, and Draco geometry."""

import io
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from texbender.arrays import Array, interpolate
from texbender.assets.gltf import Document
from texbender.assets.materials import CLAMP, Texture, bilinear
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.assets.prune import can_prune, prune
from texbender.assets.scene import flatten
from texbender.exports.draco import compress_geometry
from texbender.exports.maps import used_materials
from texbender.exports.options import ImageFormat
from texbender.parallel import in_threads

_WEBP = "EXT_texture_webp"
_QUALITIES = (60, 75, 82, 86, 89, 91, 93, 95, 97)  # tried in turn; the size grows steeply towards the top
_LEAST_DB = 40.0  # PSNR of a map over the surface that shows it
_SAMPLES = 20_000  # points of that surface
_LARGEST_WEBP = 16383  # texels across

Lookup = tuple[Texture, Array]
"""A texture, and UVs [P, 2] at which the surface reads it."""


def for_web(original: Document, image_format: ImageFormat, warn: Callable[[str], None]) -> Document:
    """A copy of `original` to be written as it is. Its geometry can no longer be read."""
    document = original.copy()
    tree = document.json
    _fold_even_maps(document, flatten(document))
    prune(document)
    lookups = _lookups(flatten(document))
    images = {number: image for number, image in enumerate(tree.get("images", [])) if _may_change(document, number)}
    sources = [document.views[image["bufferView"]] for image in images.values()]
    smaller = in_threads(lambda data: _smaller(data, lookups.get(data, []), image_format), sources)
    for (number, image), found in zip(images.items(), smaller, strict=True):
        if found:
            image["mimeType"], document.views[image["bufferView"]] = found
            if image["mimeType"] == "image/webp":
                _require_webp(document, number)
    if can_prune(document):
        compress_geometry(document)
    else:
        warn("The geometry was left uncompressed, since an extension that TexBender does not know may refer to it.")
    return document


def _fold_even_maps(document: Document, mesh: Mesh) -> None:
    """A metallic-roughness map of one value becomes factors, which saves a phone 20 MB of texture memory."""
    evens: dict[bytes, Array | None] = {}
    for material, source in zip(mesh.materials, document.json.get("materials", []), strict=False):
        pbr = source.get("pbrMetallicRoughness", {})
        texture = material.textures.get("metallic_roughness")
        if texture is None or "metallicRoughnessTexture" not in pbr or texture.encoded.startswith(b"\xabKTX"):
            continue
        if texture.encoded not in evens:
            values = texture.pixels[..., 1:3]
            evens[texture.encoded] = values[0, 0] / 255 if (values == values[0, 0]).all() else None
        if (even := evens[texture.encoded]) is not None:
            del pbr["metallicRoughnessTexture"]
            pbr.update(roughnessFactor=material.roughness * even[0], metallicFactor=material.metallic * even[1])


def _lookups(mesh: Mesh) -> dict[bytes, list[Lookup]]:
    """By a picture file's bytes, how each material reads it. A palette's used texels count; padding does not."""
    face, weights = mesh.scatter(np.arange(len(mesh.faces)), _SAMPLES)
    lookups: dict[bytes, list[Lookup]] = {}
    for number in used_materials(mesh):
        own = mesh.face_material[face] == number
        for texture in mesh.materials[number].textures.values() if own.any() else ():
            uv = interpolate(mesh.corner_uv(texture, face[own]), weights[own])
            lookups.setdefault(texture.encoded, []).append((texture, uv))
    return lookups


def _may_change(document: Document, number: int) -> bool:
    """Whether image `number` is a plain one, and not one that an extension names beside or instead of that."""
    users = [texture for texture in document.json.get("textures", []) if texture.get("source") == number]
    return bool(users) and not any(texture.get("extensions") for texture in users)


def _smaller(data: bytes, lookups: list[Lookup], image_format: ImageFormat) -> tuple[str, bytes] | None:
    """The MIME type and bytes of the first encoding that is true enough to `data`. None if that is no smaller."""
    pixels = Texture(data).pixels
    anywhere = Texture(data, wrap=(CLAMP, CLAMP)), np.random.default_rng(0).random((_SAMPLES, 2))

    def seen(image: Array) -> Array:
        return np.concatenate([bilinear(image, uv, how.wrap, how.nearest) for how, uv in lookups or [anywhere]])

    wanted = seen(pixels)
    for kind, encoded in _encodings(pixels, image_format):
        if len(encoded) >= len(data):
            return None
        if np.mean((seen(Texture(encoded).pixels) - wanted)[:, :3] ** 2) <= 10 ** (-_LEAST_DB / 10):
            return kind, encoded
    return None


def _encodings(pixels: Array, image_format: ImageFormat) -> Iterator[tuple[str, bytes]]:
    """Ever truer files of `pixels` [H, W, 4]. Alpha stays exact, so JPEG is only for opaque maps."""
    is_opaque = (pixels[..., 3] == 255).all()
    image = Image.fromarray(pixels[..., :3] if is_opaque else pixels)

    def saved(**settings: object) -> tuple[str, bytes]:
        file = io.BytesIO()
        image.save(file, image_format, **settings)
        return f"image/{image_format}", file.getvalue()

    if image_format == "webp" and max(image.size) <= _LARGEST_WEBP:
        yield from (saved(quality=quality, exact=True) for quality in _QUALITIES)
        yield saved(lossless=True, exact=True, quality=50)
    elif image_format == "jpeg" and is_opaque:
        # Full-resolution chroma keeps coloured lettering sharp, and a packed map's channels apart.
        yield from (saved(quality=quality, subsampling="4:4:4", optimize=True) for quality in _QUALITIES)
    else:
        yield "image/png", encode_png(np.asarray(image))


def _require_webp(document: Document, image: int) -> None:
    document.declare(_WEBP, is_required=True)
    for texture in document.json["textures"]:
        if texture.get("source") == image:
            texture["extensions"] = {_WEBP: {"source": texture.pop("source")}}
