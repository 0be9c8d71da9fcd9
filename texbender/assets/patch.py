"""Write new maps, and new UVs where there are any, into the user's document. Nothing else changes."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array, label_rows
from texbender.assets.atlas import Atlas
from texbender.assets.gltf import ELEMENT_ARRAY_BUFFER, Document, Json
from texbender.assets.materials import CLAMP, REPEAT, SPECULAR_GLOSSINESS
from texbender.assets.pictures import encode_png
from texbender.assets.prune import prune, texture_references
from texbender.assets.repair import repair
from texbender.assets.scene import TRIANGLES, triangles_of
from texbender.assets.uv_check import first_instances
from texbender.parallel import in_threads

_LINEAR, _LINEAR_MIPMAP_LINEAR = 9729, 9987


@dataclass(frozen=True)
class Maps:
    """One page's textures, as bytes."""

    base_colour: Array  # [S, S, 3 or 4], sRGB
    metallic_roughness: Array  # [S, S, 3]: roughness in green, metallic in blue
    seen: Array | None = None  # [S, S]: 255 where a picture shows the surface, and 0 where it was invented

    @cached_property
    def png(self) -> dict[str, bytes]:
        encoded = in_threads(encode_png, (self.base_colour, self.metallic_roughness))
        return dict(zip(("base_color", "metallic_roughness"), encoded, strict=True))


def patch(original: Document, atlas: Atlas, maps: list[Maps], alpha_mode: str | None = None) -> Document:
    """A textured copy. `alpha_mode`, if given, replaces that of every material."""
    document = original.copy()
    tree = document.json
    painted: set[tuple[int, int]] = set()
    repainted: set[int] = set()
    for page, images in zip(atlas.pages, maps, strict=True):
        uv = atlas.corner_uv[page.faces]
        textures = _add_textures(document, images, CLAMP if uv.min() >= 0 and uv.max() <= 1 else REPEAT)
        supplied: int | None = None
        for placement in first_instances(page.placements):
            painted.add(placement.primitive)
            primitive = tree["meshes"][placement.primitive[0]]["primitives"][placement.primitive[1]]
            if "material" not in primitive:
                if supplied is None:
                    supplied = document.add("materials", {"name": "TexBender", "doubleSided": True})
                primitive["material"] = supplied
            if primitive["material"] not in repainted:
                repainted.add(primitive["material"])
                _repaint(tree["materials"][primitive["material"]], textures, alpha_mode, shift_uv=page.is_new)
            if page.is_new:
                _give_new_uvs(document, primitive, atlas.corner_uv[placement.faces])
                _shift_variants(document, original, primitive)
            _retire_vertex_colours(primitive)
    _spare_unpainted(document, original, painted, repainted)
    repair(document)
    prune(document)
    return document


def _add_textures(document: Document, maps: Maps, wrap: int) -> list[int]:
    filters = {"magFilter": _LINEAR, "minFilter": _LINEAR_MIPMAP_LINEAR}
    sampler = document.add("samplers", filters | {"wrapS": wrap, "wrapT": wrap})
    images = [
        document.add("images", {"name": name, "mimeType": "image/png", "bufferView": document.add_view(data)})
        for name, data in maps.png.items()
    ]
    return [document.add("textures", {"source": image, "sampler": sampler}) for image in images]


def _repaint(material: Json, textures: list[int], alpha_mode: str | None, shift_uv: bool) -> None:
    if shift_uv:
        _shift_uv_sets(material)
    # Viewers that know this extension would show its old diffuse map in place of ours.
    if material.get("extensions", {}).pop(SPECULAR_GLOSSINESS, None) is not None and not material["extensions"]:
        del material["extensions"]
    material.setdefault("pbrMetallicRoughness", {}).update(
        baseColorFactor=[1.0, 1.0, 1.0, 1.0],
        baseColorTexture={"index": textures[0]},
        metallicFactor=1.0,
        roughnessFactor=1.0,
        metallicRoughnessTexture={"index": textures[1]},
    )
    if alpha_mode:
        material["alphaMode"] = alpha_mode
        material.pop("alphaCutoff", None)


def _shift_uv_sets(material: Json) -> None:
    for reference in texture_references(material):
        reference["texCoord"] = reference.get("texCoord", 0) + 1
        if "texCoord" in (transform := reference.get("extensions", {}).get("KHR_texture_transform", {})):
            transform["texCoord"] += 1


def _variants(primitive: Json) -> list[Json]:
    return primitive.get("extensions", {}).get("KHR_materials_variants", {}).get("mappings", [])


def _shift_variants(document: Document, original: Document, primitive: Json) -> None:
    """Other looks of the primitive keep their maps, which now read the old UVs one set later."""
    for mapping in _variants(primitive):
        if mapping["material"] != primitive["material"]:
            material = copy.deepcopy(original.json["materials"][mapping["material"]])
            _shift_uv_sets(material)
            materials = document.json["materials"]
            mapping["material"] = (
                materials.index(material) if material in materials else document.add("materials", material)
            )


def _give_new_uvs(document: Document, primitive: Json, corner_uv: Array) -> None:
    """Split vertices along the new seams. Each copy inherits every attribute and morph target, bit for bit."""
    corners = triangles_of(document, primitive).ravel()
    uv = corner_uv.reshape(-1, 2).astype("<f4")
    first, index = label_rows(np.c_[corners, uv.view("<i4")])
    for attributes in (primitive["attributes"], *primitive.get("targets", [])):
        before = dict(attributes)
        attributes.clear()
        for name, accessor in before.items():
            normalized = document.json["accessors"][accessor].get("normalized", False)
            renamed = f"TEXCOORD_{int(name[9:]) + 1}" if name.startswith("TEXCOORD_") else name
            attributes[renamed] = document.add_accessor(
                document.stored(accessor)[corners[first]], normalized=normalized
            )
    primitive["attributes"]["TEXCOORD_0"] = document.add_accessor(uv[first])
    index = index.astype("<u2" if len(first) < 0xFFFF else "<u4")
    primitive["indices"] = document.add_accessor(index[:, None], ELEMENT_ARRAY_BUFFER)
    primitive["mode"] = TRIANGLES


def _retire_vertex_colours(primitive: Json) -> None:
    """glTF multiplies COLOR_0 into the texture. Under a custom name the data stays, and tints nothing."""
    for attributes in (primitive["attributes"], *primitive.get("targets", [])):
        for name in [name for name in attributes if name.startswith("COLOR_")]:
            attributes[f"_{name}"] = attributes.pop(name)


def _spare_unpainted(
    document: Document, original: Document, painted: set[tuple[int, int]], repainted: set[int]
) -> None:
    """Lines, points and other scenes' meshes that shared a repainted material keep it as it was."""
    copies: dict[int, int] = {}
    for mesh_number, mesh in enumerate(document.json["meshes"]):
        for number, primitive in enumerate(mesh["primitives"]):
            index = primitive.get("material")
            if index in repainted and (mesh_number, number) not in painted:
                if index not in copies:
                    copies[index] = document.add("materials", copy.deepcopy(original.json["materials"][index]))
                primitive["material"] = copies[index]
