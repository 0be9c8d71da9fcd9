"""Make one material show new maps in every viewer: wherever it names a colour, the old look must go."""

import numpy as np

from texbender.arrays import LUMINANCE, Array, to_linear, to_srgb
from texbender.assets.glow import Change
from texbender.assets.gltf import Document, Json
from texbender.assets.materials import MTOON, SPECULAR_GLOSSINESS, TRANSMISSION, read_texture, texture_slots
from texbender.assets.vrm import VRM_SETTINGS_KEY

_WHITE = [1.0, 1.0, 1.0]
_GREY_SPREAD = 0.05  # the most that a colour's channels differ, as a share of the largest
_USUAL_SHADE = 0.6  # a toon's shaded side over its lit one, linear, where the old look is too dark to tell
_MEAN_SIDE = 64  # texels across the grid from which a texture's mean is taken

# Layers that are coloured as the surface is: by extension, how their factor's and texture's names begin.
_COLOURED_LAYERS = {
    "KHR_materials_sheen": "sheenColor",
    "KHR_materials_diffuse_transmission": "diffuseTransmissionColor",
}
_BLACK = 1e-3  # linear; keeps a ratio of colours finite
_TOO_DARK = 0.01  # linear luminance


def repaint(
    document: Document,
    material: Json,
    textures: list[int],
    alpha_mode: str | None,
    glow: Change | None,
    is_touch_up: bool = False,
) -> None:
    """Edit `material` in place.

    Args:
        document: The file that holds it.
        material: Its JSON.
        textures: The new base colour texture, and then any new metallic-roughness one.
        alpha_mode: Replaces its own, if given.
        glow: What happens to its emission, if anything.
        is_touch_up: Whether the new map is mostly the old one, so that coloured layers still suit it.
    """
    colour, *metal_rough = textures
    extensions = material.get("extensions", {})
    pbr = material.setdefault("pbrMetallicRoughness", {})
    if MTOON in extensions:
        _repaint_mtoon(document, extensions[MTOON], pbr, colour)
    if VRM_SETTINGS_KEY in material:
        _repaint_vrm0(document, material[VRM_SETTINGS_KEY], colour, glow)
    if not is_touch_up:
        _recolour_layers(extensions, colour)
    _change_glow(material, colour, glow)
    pbr.update(baseColorFactor=[*_WHITE, 1.0], baseColorTexture={"index": colour})
    if metal_rough:
        pbr.update(metallicFactor=1.0, roughnessFactor=1.0, metallicRoughnessTexture={"index": metal_rough[0]})
    extensions.pop(SPECULAR_GLOSSINESS, None)  # viewers that know it would show its old diffuse map
    if alpha_mode:
        material["alphaMode"] = alpha_mode
        material.pop("alphaCutoff", None)
    if alpha_mode == "OPAQUE":
        for name in (TRANSMISSION, "KHR_materials_volume", "KHR_materials_dispersion"):
            extensions.pop(name, None)
    if not extensions:
        material.pop("extensions", None)


def _change_glow(material: Json, colour: int, glow: Change | None) -> None:
    if glow == "follows":
        material["emissiveTexture"] = {"index": colour}
        material["emissiveFactor"] = [max(material["emissiveFactor"])] * 3
    elif glow == "dropped":
        material.pop("emissiveTexture", None)
        material.pop("emissiveFactor", None)
        material.get("extensions", {}).pop("KHR_materials_emissive_strength", None)


def _recolour_layers(extensions: Json, colour: int) -> None:
    """Velvet's sheen and a leaf's back light follow the new map. Tints of gloss and of glass become grey."""
    for name, start in _COLOURED_LAYERS.items():
        layer = extensions.get(name, {})
        factor = layer.get(f"{start}Factor", _WHITE)
        if f"{start}Texture" in layer or not _is_grey(factor):
            layer[f"{start}Texture"] = {"index": colour}
            layer[f"{start}Factor"] = (
                [max(factor)] * 3 if f"{start}Factor" in layer or "sheen" not in start else [0] * 3
            )
    for name, key in (("KHR_materials_specular", "specularColorFactor"), ("KHR_materials_volume", "attenuationColor")):
        if not _is_grey(tint := extensions.get(name, {}).get(key, _WHITE)):
            extensions[name][key] = [max(tint)] * 3


def _repaint_mtoon(document: Document, toon: Json, pbr: Json, colour: int) -> None:
    lit = pbr.get("baseColorTexture"), np.array(pbr.get("baseColorFactor", _WHITE)[:3])
    shaded = toon.get("shadeMultiplyTexture"), np.array(toon.get("shadeColorFactor", _WHITE))
    toon["shadeColorFactor"] = _shade_tint(document, lit, shaded).tolist()
    _follow(document, toon, lit[0], colour)
    toon["shadeMultiplyTexture"] = {"index": colour}


def _repaint_vrm0(document: Document, settings: Json, colour: int, glow: Change | None) -> None:
    if settings.get("shader") == "VRM_USE_GLTFSHADER":
        return
    vectors = settings.setdefault("vectorProperties", {})
    main = settings.get("_MainTexTexture")
    lit = main, to_linear(np.array(vectors.get("_Color", _WHITE)[:3], float))
    if "MToon" in settings.get("shader", ""):
        shaded = (
            settings.get("_ShadeTextureTexture"),
            to_linear(np.array(vectors.get("_ShadeColor", _WHITE)[:3], float)),
        )
        vectors["_ShadeColor"] = [*to_srgb(_shade_tint(document, lit, shaded)).tolist(), 1.0]
        settings["_ShadeTextureTexture"] = {"index": colour}
    _follow(document, settings, main, colour)
    settings["_MainTexTexture"] = {"index": colour}
    vectors["_Color"] = [*_WHITE, 1.0]
    if glow == "follows":
        settings["_EmissionMapTexture"] = {"index": colour}
    elif glow == "dropped":
        settings.pop("_EmissionMapTexture", None)
        vectors["_EmissionColor"] = [0.0, 0.0, 0.0, 1.0]


def _follow(document: Document, toon: Json, old: Json | None, colour: int) -> None:
    """A toon's rim or outline often names the main texture again."""
    for holder, slot in list(texture_slots(toon)):
        if _is_same_picture(document, holder[slot], old):
            holder[slot] = {"index": colour}


def _shade_tint(document: Document, lit: tuple[Json | None, Array], shaded: tuple[Json | None, Array]) -> Array:
    """What multiplies the new map on a toon's shaded side, from the old texture and linear factor of each side.

    Where both sides show one picture, the tint is the artist's own. Otherwise it holds old colours, and only its
    darkness is kept.
    """
    if _is_same_picture(document, lit[0], shaded[0]):
        return (shaded[1] / np.maximum(lit[1], _BLACK)).clip(0, 1)
    bright, dark = (LUMINANCE @ (_mean_colour(document, texture) * factor) for texture, factor in (lit, shaded))
    return np.full(3, min(dark / bright, 1) if bright > _TOO_DARK else _USUAL_SHADE)


def _mean_colour(document: Document, reference: Json | None) -> Array:
    if reference is None:
        return np.ones(3)
    pixels = read_texture(document, reference).pixels
    step = 1 + max(pixels.shape) // _MEAN_SIDE
    return to_linear(pixels[::step, ::step, :3] / 255).mean((0, 1))


def _is_same_picture(document: Document, a: Json | None, b: Json | None) -> bool:
    return bool(a and b and read_texture(document, a).encoded == read_texture(document, b).encoded)


def _is_grey(colour: list[float]) -> bool:
    return max(colour) - min(colour) <= _GREY_SPREAD * max(colour)
