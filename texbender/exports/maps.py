"""Materials as simpler formats hold them: one set of UVs, and a picture for each value, factor included."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from texbender.arrays import Array, to_bytes, to_linear, to_srgb, unit
from texbender.assets.gltf import Json
from texbender.assets.materials import Material, Texture
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png, open_image

Role = Literal["base_color", "base_color_alpha", "alpha", "roughness", "metallic", "normal", "occlusion", "emission"]

# For each role, the material's texture and the channels of that.
_SOURCES: dict[str, tuple[str, slice]] = {
    "base_color": ("base_colour", slice(0, 3)),
    "base_color_alpha": ("base_colour", slice(0, 4)),
    "alpha": ("base_colour", slice(3, 4)),
    "roughness": ("metallic_roughness", slice(1, 2)),
    "metallic": ("metallic_roughness", slice(2, 3)),
    "normal": ("normal", slice(0, 3)),
    "occlusion": ("occlusion", slice(0, 1)),
    "emission": ("emission", slice(0, 3)),
}
_LEVELS = np.arange(256)[:, None] / 255
_LONGEST_NAME = 64  # characters


@dataclass(frozen=True)
class Map:
    """What one texture says of one role. Readers disagree on whether a value multiplies its map, so this does it."""

    role: Role
    texture: Texture
    factor: Array  # [C]; a normal map's scale, or an occlusion map's strength

    @classmethod
    def of(cls, material: Material, role: Role) -> "Map | None":
        """The map that `material` has for `role`, if any. An emission's leaves out `emission_strength`."""
        if (texture := material.textures.get(_SOURCES[role][0])) is None:
            return None
        if (role == "alpha" and material.alpha_mode == "OPAQUE") or (
            role == "emission" and not material.emission.any()
        ):
            return None
        factors: dict[str, float | Array] = {
            "roughness": material.roughness,
            "metallic": material.metallic,
            "normal": material.normal_scale,
            "occlusion": material.occlusion_strength,
            "emission": material.emission / emission_strength(material),
        }
        return cls(role, texture, np.atleast_1d(factors.get(role, material.base_colour[_SOURCES[role][1]])))

    @classmethod
    def on_main_uvs(cls, material: Material, role: Role) -> "Map | None":
        """As `of`, but None if the map does not lie on `main_uvs`."""
        found = cls.of(material, role)
        return found if found and lies_on_main_uvs(found.texture, material) else None

    @property
    def key(self) -> Hashable:
        """Equal for maps that have the same pixels."""
        return self.role, self.texture.encoded, self.factor.tobytes()

    def pixels(self) -> Array:
        """Bytes [H, W, C]."""
        stored = self.texture.pixels[..., _SOURCES[self.role][1]]
        if (self.factor == 1).all():
            return stored
        if self.role == "normal":
            return to_bytes(unit((stored / np.float32(127.5) - 1) * [*self.factor, *self.factor, 1]) / 2 + 0.5)
        table = 1 + self.factor * (_LEVELS - 1) if self.role == "occlusion" else _LEVELS * self.factor
        if self.role in ("base_color", "base_color_alpha", "emission"):
            table[:, :3] = to_srgb(to_linear(_LEVELS) * self.factor[:3])
        return to_bytes(table)[stored, np.arange(stored.shape[2])]

    def file(self) -> tuple[str, bytes]:
        """A suffix, .png or .jpg, and that file's bytes: the texture's own if they will do."""
        image = open_image(self.texture.encoded)
        channels = _SOURCES[self.role][1]
        is_whole = image.mode == "RGBA"[channels] and channels.stop > 2 and not image.info.get("transparency")
        if is_whole and (self.factor == 1).all() and image.format in ("PNG", "JPEG"):
            return ".png" if image.format == "PNG" else ".jpg", self.texture.encoded
        pixels = self.pixels()
        return ".png", encode_png(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


@dataclass
class MapFiles:
    """The picture files of one export. Materials often share a map, which is then stored once."""

    files: dict[str, bytes] = field(default_factory=dict)
    _names: dict[Hashable, str] = field(default_factory=dict)

    def add(self, found: Map, stem: str) -> str:
        """The name of the file that holds `found`. A new one starts with `stem`."""
        return self.add_made(found.key, stem, found.file)

    def add_made(self, key: Hashable, stem: str, make: Callable[[], tuple[str, bytes]]) -> str:
        """The same for the file that `make` gives as a suffix and bytes. It is called once for each `key`."""
        if key not in self._names:
            suffix, data = make()
            self._names[key] = free_name(stem, {name.rpartition(".")[0] for name in self.files}) + suffix
            self.files[self._names[key]] = data
        return self._names[key]


def emission_strength(material: Material) -> float:
    """What multiplies the emission's map: 1, or more for a glow that is brighter than white."""
    return max(float(material.emission.max()), 1.0)


def main_texture(material: Material) -> Texture | None:
    """The one whose UVs are written: the base colour, if there is one."""
    return next(iter(material.textures.values()), None)


def lies_on_main_uvs(texture: Texture, material: Material) -> bool:
    """Whether `texture` is laid as the main texture of `material` is."""
    main = main_texture(material) or texture
    return texture.uv_set == main.uv_set and np.allclose(texture.transform, main.transform)


def main_uvs(mesh: Mesh) -> Array:
    """[V, 2]: each vertex's UV in its material's main texture, with v pointing up, as all formats but glTF have it."""
    uv = mesh.uvs[0].copy() if mesh.uvs else np.zeros((len(mesh.vertices), 2))
    for placement in mesh.placements:
        if main := main_texture(mesh.material_of(placement)):
            faces = np.arange(placement.faces.start, placement.faces.stop)
            uv[mesh.faces[faces]] = mesh.corner_uv(main, faces)
    return uv * [1, -1] + [0, 1]


def used_materials(mesh: Mesh) -> list[int]:
    """The numbers of the materials that faces have; -1 stands for the default one."""
    return sorted({int(mesh.face_material[placement.faces.start]) for placement in mesh.placements})


def name_of(tree: Json, kind: str, number: int) -> str:
    """The name of a node or a material in glTF's JSON `tree`, or one made from its `number`."""
    return (tree[kind][number].get("name") or f"{kind[:-1]}_{number}") if number >= 0 else "none"


def identifier(name: str) -> str:
    """`name` in letters, digits and underscores, which every format and file system takes."""
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return plain if re.match("[A-Za-z_]", plain) else f"_{plain}"


def free_name(name: str, taken: set[str]) -> str:
    """`name`, with a number if it is among those `taken` in any case."""
    folded = {other.casefold() for other in taken}
    candidates = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)
