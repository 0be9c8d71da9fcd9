"""Maps packed and named for Unity and for Unreal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from texbender.arrays import Array, to_bytes, to_srgb
from texbender.assets.gltf import Document
from texbender.assets.materials import Material
from texbender.assets.pictures import encode_png
from texbender.assets.scene import flatten
from texbender.exports.maps import Map, MapFiles, Role, identifier, name_of, used_materials

# By role, the end of each file's name. Unity's are its Lit shaders' slots; Unreal's are the usual suffixes.
_ENDINGS = {
    "unity": {"base_color": "BaseMap", "packed": "MaskMap", "normal": "NormalMap", "emission": "EmissionMap"},
    "unreal": {"base_color": "BC", "packed": "ORM", "normal": "N", "emission": "E"},
}
_MESH_PREFIXES = ("SM_", "SK_", "SKM_")  # Unreal's, which a texture's name has T_ in place of
_EVEN_SIZE = 4  # texels across a map of one value: one block of a GPU's compressed formats
_PACKED_ROLES: tuple[Role, ...] = ("occlusion", "roughness", "metallic")


@dataclass(frozen=True)
class EngineMaps:
    """The picture files for one engine."""

    files: dict[str, bytes]
    names: dict[int, dict[str, str]]  # by material, the file for each role

    @classmethod
    def of(cls, document: Document, engine: str, stem: str, warn: Callable[[str], None]) -> "EngineMaps":
        """The maps of `document` for `engine`, unity or unreal, with `stem` in their names."""
        mesh = flatten(document)
        if engine == "unreal":
            stem = "T_" + identifier(stem.partition("_")[2] if stem.startswith(_MESH_PREFIXES) else stem).lstrip("_")
        numbers = used_materials(mesh)
        store = MapFiles()
        names: dict[int, dict[str, str]] = {}
        for number in numbers:
            material = mesh.materials[number]
            name = name_of(document.json, "materials", number)
            start = f"{stem}_{identifier(name)}" if len(numbers) > 1 else stem
            names[number] = {
                role: store.add_made(key, f"{start}_{_ENDINGS[engine][role]}", partial(_png, make))
                for role, key, make in _recipes(material, engine)
            }
            if any(
                texture.uv_set or not np.allclose(texture.transform, np.eye(2, 3))
                for texture in material.textures.values()
            ):
                warn(f"Some maps of {name} have a texture transform or another UV set. Check them in the engine.")
        return cls(store.files, names)


def _png(make: Callable[[], Array]) -> tuple[str, bytes]:
    return ".png", encode_png(make())


def _recipes(material: Material, engine: str) -> list[tuple[str, object, Callable[[], Array]]]:
    """For each of a material's files: its role, a key that equal files share, and a function that gives its pixels."""
    is_opaque = material.alpha_mode == "OPAQUE"
    recipes: list[tuple[str, object, Callable[[], Array]]] = []
    if colour := Map.of(material, "base_color" if is_opaque else "base_color_alpha"):
        recipes.append(("base_color", colour.key, colour.pixels))
    else:
        even = to_bytes(np.r_[to_srgb(material.base_colour[:3]), material.base_colour[3]][: 3 if is_opaque else 4])
        recipes.append(("base_color", even.tobytes(), lambda: np.tile(even, (_EVEN_SIZE, _EVEN_SIZE, 1))))
    greys = [Map.on_main_uvs(material, role) for role in _PACKED_ROLES]
    values = 1.0, material.roughness, material.metallic
    recipes.append(("packed", (values, *(grey and grey.key for grey in greys)), lambda: _packed(greys, values, engine)))
    if normal := Map.of(material, "normal"):
        # glTF's green points up the picture, as OpenGL's and Unity's does. Unreal's points down, as DirectX's does.
        flip = np.array([0, 255 if engine == "unreal" else 0, 0], np.uint8)
        recipes.append(("normal", normal.key, lambda: normal.pixels() ^ flip))
    if emission := Map.of(material, "emission"):
        recipes.append(("emission", emission.key, emission.pixels))
    return recipes


def _packed(maps: list[Map | None], values: tuple[float, ...], engine: str) -> Array:
    """Unreal's ORM map or Unity's mask map, from the `maps` of `_PACKED_ROLES`, or else their `values`."""
    images = [
        Image.fromarray(found.pixels()[..., 0])
        if found
        else Image.new("L", (_EVEN_SIZE,) * 2, int(to_bytes(np.array(value))))
        for found, value in zip(maps, values, strict=True)
    ]
    size = max(image.width for image in images), max(image.height for image in images)
    occlusion, roughness, metallic = (np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for image in images)
    if engine == "unreal":
        return np.dstack([occlusion, roughness, metallic])
    detail_mask = np.full_like(metallic, 255)
    return np.dstack([metallic, occlusion, detail_mask, 255 - roughness])
