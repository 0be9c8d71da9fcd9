"""Write new maps, and new UVs where there are any, into the user's document. Nothing else changes."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from texbender.arrays import Array
from texbender.assets.atlas import Atlas, Page
from texbender.assets.glow import Change
from texbender.assets.gltf import Document, Json
from texbender.assets.materials import CLAMP, NEAREST, REPEAT, SPECULAR_GLOSSINESS, TEXTURE_TRANSFORM, variants_of
from texbender.assets.pictures import encode_png
from texbender.assets.prune import prune
from texbender.assets.repainting import repaint
from texbender.assets.repair import repair
from texbender.assets.resampling import UnwrappedPrimitive, move_to_atlas
from texbender.assets.uv_check import first_instances
from texbender.assets.vrm import settings_in_materials
from texbender.parallel import in_threads

_LINEAR = 9729
_LINEAR_MIPMAP_LINEAR = 9987


@dataclass(frozen=True)
class Maps:
    """One page's textures, as bytes."""

    base_colour: Array  # [S, S, 3 or 4], sRGB
    metallic_roughness: Array  # [S, S, 3]: roughness in green, metallic in blue
    seen: Array | None = None  # [S, S]: 255 where a picture shows the surface, and 0 where it was invented
    keeps_metal_rough: bool = False  # materials keep their own metallic and roughness, where glTF can hold those
    is_touch_up: bool = False  # most of the old look is still there, so their sheen and tints stay too
    is_pixel_art: bool = False  # texels are magnified as squares

    @cached_property
    def png(self) -> dict[str, bytes]:
        """The two maps as PNG files, by name."""
        encoded = in_threads(encode_png, (self.base_colour, self.metallic_roughness))
        return dict(zip(("base_color", "metallic_roughness"), encoded, strict=True))


def patch(
    original: Document,
    atlas: Atlas,
    maps: list[Maps],
    alpha_mode: str | None = None,
    glows: Mapping[int, Change] | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Document:
    """A textured copy of `original`.

    Args:
        original: The user's file.
        atlas: The primitives to paint, and their UVs.
        maps: For each of the atlas's pages.
        alpha_mode: Replaces that of every painted material, if given.
        glows: By material, what happens to its emission.
        warn: Is told of what could not be kept.
    """
    document = original.copy()
    glows = glows or {}
    with settings_in_materials(document):
        supplied = _separate_materials(document, atlas)
        repainted: set[int] = set()
        for page, images in zip(atlas.pages, maps, strict=True):
            textures = _add_textures(document, images.png, atlas.corner_uv[page.faces], images.is_pixel_art)
            primitives = [document.primitive(placement.primitive) for placement in first_instances(page.placements)]
            for number in sorted({primitive["material"] for primitive in primitives}):
                material = document.json["materials"][number]
                is_plain = number not in supplied and SPECULAR_GLOSSINESS not in material.get("extensions", {})
                own = textures[:1] if images.keeps_metal_rough and is_plain else textures
                repaint(document, material, own, alpha_mode, glows.get(number), images.is_touch_up)
                repainted.add(number)
            for primitive in primitives:
                _retire_vertex_colours(primitive)
            if page.is_new:
                _move_to_page(document, atlas, page, textures, warn)
    for number, change in glows.items():
        name = document.json["materials"][number].get("name") or f"material_{number}"
        outcome = "was removed" if change == "dropped" else "now shows the new one"
        warn(f"The emission of {name} held the old look, and {outcome}. Use --except to leave it as it was.")
    _drop_stale_animations(document.json, repainted, set(glows), warn)
    repair(document)
    prune(document)
    return document


def patch_occlusion(original: Document, atlas: Atlas, images: list[Array], warn: Callable[[str], None]) -> Document:
    """A copy of `original` with an occlusion map, as bytes [S, S], for each page of `atlas`. Its look is kept."""
    document = original.copy()
    with settings_in_materials(document):
        bare = {p.primitive for page in atlas.pages for p in page.placements}
        bare = {place for place in bare if "material" not in document.primitive(place)}
        _separate_materials(document, atlas)
        for place in bare:
            material = document.json["materials"][document.primitive(place)["material"]]
            material["pbrMetallicRoughness"] = {"metallicFactor": 0.0}  # glTF's default, a white metal, would hide it
        for page, image in zip(atlas.pages, images, strict=True):
            textures = _add_textures(document, {"occlusion": encode_png(image)}, atlas.corner_uv[page.faces])
            for placement in page.placements:
                material = document.json["materials"][document.primitive(placement.primitive)["material"]]
                material["occlusionTexture"] = {"index": textures[0]}
            if page.is_new:
                _move_to_page(document, atlas, page, textures, warn)
    prune(document)
    return document


def _move_to_page(document: Document, atlas: Atlas, page: Page, done: list[int], warn: Callable[[str], None]) -> None:
    """Give the primitives of a new `page` its UVs, and carry all their textures over but those that are `done`."""
    parts = [
        UnwrappedPrimitive(document, document.primitive(placement.primitive), atlas.corner_uv[placement.faces])
        for placement in first_instances(page.placements)
    ]
    move_to_atlas(parts, page.size, done, _animated_references(document.json), warn)


def _separate_materials(document: Document, atlas: Atlas) -> list[int]:
    """Give each painted primitive a material, and copy those that are shared by users who will need different edits.

    Returns the materials that were made for primitives that had none.
    """
    page_of = {p.primitive: number for number, page in enumerate(atlas.pages) for p in page.placements}
    supplied: dict[int, int] = {}
    users: dict[int, dict[tuple[int, int], list[Json]]] = defaultdict(lambda: defaultdict(list))
    painted, variant, untouched = range(3)  # the first of these keeps the material's number
    for mesh_number, mesh in enumerate(document.json["meshes"]):
        for number, primitive in enumerate(mesh["primitives"]):
            page = page_of.get((mesh_number, number))
            if page is not None and "material" not in primitive:
                if page not in supplied:
                    supplied[page] = document.add("materials", {"name": "TexBender", "doubleSided": True})
                primitive["material"] = supplied[page]
            for holder in (primitive, *variants_of(primitive)):
                if page is not None and holder["material"] == primitive["material"]:
                    users[holder["material"]][painted, page].append(holder)
                elif page is not None and atlas.pages[page].is_new:
                    users[holder["material"]][variant, page].append(holder)
                elif "material" in holder:
                    users[holder["material"]][untouched, 0].append(holder)
    for material, groups in users.items():
        for key in sorted(groups)[1:]:
            duplicate = document.add("materials", copy.deepcopy(document.json["materials"][material]))
            for holder in groups[key]:
                holder["material"] = duplicate
    return list(supplied.values())


def _add_textures(document: Document, files: Mapping[str, bytes], uv: Array, is_pixel_art: bool = False) -> list[int]:
    """Add the PNG `files`, by name, as textures that will be read at `uv`."""
    wrap = CLAMP if uv.min() >= 0 and uv.max() <= 1 else REPEAT
    filters = {"magFilter": NEAREST if is_pixel_art else _LINEAR, "minFilter": _LINEAR_MIPMAP_LINEAR}
    sampler = document.add("samplers", filters | {"wrapS": wrap, "wrapT": wrap})
    images = [
        document.add("images", {"name": name, "mimeType": "image/png", "bufferView": document.add_view(data)})
        for name, data in files.items()
    ]
    return [document.add("textures", {"source": image, "sampler": sampler}) for image in images]


def _retire_vertex_colours(primitive: Json) -> None:
    """glTF multiplies COLOR_0 into the texture. Under a custom name the data stays, and tints nothing."""
    for attributes in (primitive["attributes"], *primitive.get("targets", [])):
        for name in [name for name in attributes if name.startswith("COLOR_")]:
            attributes[f"_{name}"] = attributes.pop(name)


def _material_channels(tree: Json) -> Iterator[tuple[Json, Json, str]]:
    """Each animation, channel and pointer by which KHR_animation_pointer changes a material."""
    for clip in tree.get("animations", []):
        for channel in clip["channels"]:
            pointer = channel["target"].get("extensions", {}).get("KHR_animation_pointer", {}).get("pointer", "")
            if pointer.startswith("/materials/"):
                yield clip, channel, pointer


def _resolved(tree: Json, pointer: str) -> Any:
    value: Any = tree
    try:
        for step in pointer.split("/")[1:]:
            value = value[int(step) if isinstance(value, list) else step]
    except (LookupError, ValueError, TypeError):
        return None
    return value


def _animated_references(tree: Json) -> set[int]:
    """The `id` of each reference to a texture that scrolls or turns, and so cannot be baked into an atlas."""
    splits = (pointer.partition(f"/extensions/{TEXTURE_TRANSFORM}") for *_, pointer in _material_channels(tree))
    return {id(_resolved(tree, reference)) for reference, found, _ in splits if found}


def _drop_stale_animations(tree: Json, repainted: set[int], dimmed: set[int], warn: Callable[[str], None]) -> None:
    """An animation of the old colours would tint the new ones, or point at something that is gone."""
    for clip, channel, pointer in list(_material_channels(tree)):
        _, _, number, what = pointer.split("/", 3)
        is_replaced = what.startswith("pbrMetallicRoughness") or (int(number) in dimmed and what.startswith("emissive"))
        if int(number) in repainted and (is_replaced or _resolved(tree, pointer.rpartition("/")[0]) is None):
            clip["channels"].remove(channel)
            warn(f"The animation of {pointer} was removed, since it belongs to the old look.")
    if "animations" in tree:
        tree["animations"] = [clip for clip in tree["animations"] if clip["channels"]]
