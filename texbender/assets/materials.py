"""Materials as glTF defines them: factors, textures, texture transforms and alpha modes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from texbender.arrays import Array, to_linear
from texbender.assets.gltf import Document, Json
from texbender.assets.pictures import open_image, to_rgba
from texbender.errors import InputError

# A sampler's wrap modes and filter, by their OpenGL numbers.
REPEAT = 10497
CLAMP = 33071
MIRRORED_REPEAT = 33648
NEAREST = 9728
SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
TRANSMISSION = "KHR_materials_transmission"
TEXTURE_TRANSFORM = "KHR_texture_transform"
MTOON = "VRMC_materials_mtoon"
_LARGEST_UV = 1e9  # keeps a damaged file's texel positions within int64
_CLAY_GREY = 0.8  # sRGB


@dataclass
class Texture:
    """An image file's bytes, and how a material lays it over the UVs."""

    encoded: bytes
    uv_set: int = 0
    transform: Array = field(default_factory=lambda: np.eye(2, 3))  # affine, from the UV set to the image
    wrap: tuple[int, int] = (REPEAT, REPEAT)
    nearest: bool = False

    @cached_property
    def pixels(self) -> Array:
        """[H, W, 4] bytes. Decoded on first use: most of an input's textures are never looked at."""
        try:
            return np.asarray(to_rgba(open_image(self.encoded)))
        except InputError as error:
            raise InputError(f"Cannot read one of the mesh's textures: {error}.") from error
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError(
                "One of the mesh's textures is damaged, or is not PNG, JPEG, WebP, AVIF or KTX2."
            ) from error

    @cached_property
    def mipmaps(self) -> list[Array]:
        """`pixels`, and then ever smaller by halves, down to one texel."""
        levels = [self.pixels]
        while max(levels[-1].shape[:2]) > 1:
            bands = [np.asarray(Image.fromarray(band).reduce(2)) for band in np.moveaxis(levels[-1], 2, 0)]
            levels.append(np.dstack(bands))
        return levels


def texture_slots(holder: Json) -> Iterator[tuple[Json, str]]:
    """Yields each use of a texture in `holder`, a material, and its extensions: the object and key that hold it."""
    for key, inner in list(holder.items()):
        if isinstance(inner, dict) and key.endswith("Texture") and "index" in inner:
            yield holder, key
        elif isinstance(inner, dict) and key != "extras":
            yield from texture_slots(inner)


def variants_of(primitive: Json) -> list[Json]:
    """The KHR_materials_variants mappings of `primitive`. Each names a material that it can wear instead."""
    return primitive.get("extensions", {}).get("KHR_materials_variants", {}).get("mappings", [])


def bilinear(pixels: Array, uv: Array, wrap: tuple[int, int], nearest: bool) -> Array:
    """Sample an image as a GPU does.

    Args:
        pixels: Bytes [H, W, C].
        uv: Where to sample [P, 2], with v pointing down.
        wrap: The wrap modes along u and v.
        nearest: Whether to take the nearest texel, and not to interpolate.

    Returns:
        Values [P, C] from 0 to 1.
    """
    height, width = pixels.shape[:2]
    at = np.nan_to_num(uv).clip(-_LARGEST_UV, _LARGEST_UV) * [width, height] - 0.5
    if nearest:
        at = np.floor(at + 0.5)
    low = np.floor(at).astype(np.int64)
    fx, fy = (at - low).astype(np.float32).T[..., None]
    x0, x1 = (_wrapped(low[:, 0] + step, width, wrap[0]) for step in (0, 1))
    y0, y1 = (_wrapped(low[:, 1] + step, height, wrap[1]) for step in (0, 1))
    flat = pixels.reshape(height * width, -1)
    top, bottom = (flat.take(y * width + x0, 0) * (1 - fx) + flat.take(y * width + x1, 0) * fx for y in (y0, y1))
    return (top * (1 - fy) + bottom * fy) / 255


def _wrapped(index: Array, size: int, mode: int) -> Array:
    if mode == CLAMP:
        return index.clip(0, size - 1)
    if mode == MIRRORED_REPEAT:
        return np.minimum(index % (2 * size), 2 * size - 1 - index % (2 * size))
    return index % size


@dataclass
class Material:
    """A material's factors, in linear light, and its textures by role.

    The defaults are for faces with no material: grey clay shows a shape better than glTF's white metal.
    """

    base_colour: Array = field(default_factory=lambda: np.r_[to_linear(np.full(3, _CLAY_GREY)), 1.0])
    metallic: float = 0.0
    roughness: float = 0.5
    emission: Array = field(default_factory=lambda: np.zeros(3))
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5
    normal_scale: float = 1.0
    occlusion_strength: float = 1.0
    transmission: float = 0.0
    double_sided: bool = False
    textures: dict[str, Texture] = field(default_factory=dict)


def read_material(document: Document, source: Json) -> Material:
    """The material whose JSON is `source`, in `document`. No texture is decoded yet."""
    pbr = source.get("pbrMetallicRoughness", {})
    extensions = source.get("extensions", {})
    if (specular_glossiness := extensions.get(SPECULAR_GLOSSINESS)) is not None:
        pbr = {
            "baseColorFactor": specular_glossiness.get("diffuseFactor", [1, 1, 1, 1]),
            "baseColorTexture": specular_glossiness.get("diffuseTexture"),
            "metallicFactor": 0,
            "roughnessFactor": 1 - specular_glossiness.get("glossinessFactor", 1),
        }
    references = {
        "base_colour": pbr.get("baseColorTexture"),
        "metallic_roughness": pbr.get("metallicRoughnessTexture"),
        "normal": source.get("normalTexture"),
        "emission": source.get("emissiveTexture"),
        "occlusion": source.get("occlusionTexture"),
        "transmission": extensions.get(TRANSMISSION, {}).get("transmissionTexture"),
    }
    strength = extensions.get("KHR_materials_emissive_strength", {}).get("emissiveStrength", 1)
    return Material(
        base_colour=np.array(pbr.get("baseColorFactor", [1, 1, 1, 1]), float).reshape(4),
        metallic=float(pbr.get("metallicFactor", 1)),
        roughness=float(pbr.get("roughnessFactor", 1)),
        emission=strength * np.array(source.get("emissiveFactor", [0, 0, 0]), float).reshape(3),
        alpha_mode=source.get("alphaMode", "OPAQUE"),
        alpha_cutoff=float(source.get("alphaCutoff", 0.5)),
        normal_scale=float(source.get("normalTexture", {}).get("scale", 1)),
        occlusion_strength=float(source.get("occlusionTexture", {}).get("strength", 1)),
        transmission=float(extensions.get(TRANSMISSION, {}).get("transmissionFactor", 0)),
        double_sided=bool(source.get("doubleSided")),
        textures={slot: read_texture(document, found) for slot, found in references.items() if found},
    )


def read_texture(document: Document, reference: Json) -> Texture:
    """The texture that a material's `reference` names in `document`, with its sampler and transform."""
    texture = document.json["textures"][reference["index"]]
    sources = [holder["source"] for holder in (texture, *texture.get("extensions", {}).values()) if "source" in holder]
    sampler = document.json["samplers"][texture["sampler"]] if "sampler" in texture else {}
    placing = reference.get("extensions", {}).get(TEXTURE_TRANSFORM, {})
    cos = np.cos(placing.get("rotation", 0))
    sin = np.sin(placing.get("rotation", 0))
    return Texture(
        encoded=document.views[document.json["images"][sources[0]]["bufferView"]] if sources else b"",
        uv_set=placing.get("texCoord", reference.get("texCoord", 0)),
        transform=np.c_[
            np.array([[cos, sin], [-sin, cos]]) * placing.get("scale", [1, 1]), placing.get("offset", [0, 0])
        ],
        wrap=(sampler.get("wrapS", REPEAT), sampler.get("wrapT", REPEAT)),
        nearest=sampler.get("magFilter") == NEAREST,
    )
