"""Drop the maps and vertex data that an edit left unused, so that texturing twice does not double a file."""

from collections.abc import Iterator
from typing import Any

from texbender.assets.gltf import Document, Json
from texbender.assets.materials import SPECULAR_GLOSSINESS

Slot = tuple[Json, str]  # an object, and the key under which it holds an index

_UNDERSTOOD = (
    "KHR_materials_",
    "KHR_texture_",
    "KHR_lights_punctual",
    "KHR_mesh_quantization",
    "EXT_texture_",
    "EXT_mesh_gpu_instancing",
)


def texture_references(value: Any) -> Iterator[Json]:
    """Every use of a texture in a material, its extensions included."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key.endswith("Texture") and isinstance(inner, dict) and "index" in inner:
                yield inner
            elif key != "extras":
                yield from texture_references(inner)


def drop_textures(document: Document, numbers: set[int]) -> None:
    """Materials stop using them."""

    def visit(holder: Json) -> None:
        for key, inner in list(holder.items()):
            if key.endswith("Texture") and isinstance(inner, dict) and inner.get("index") in numbers:
                del holder[key]
            elif isinstance(inner, dict) and key != "extras":
                visit(inner)

    for material in document.json.get("materials", []):
        visit(material)


def prune(document: Document) -> None:
    tree = document.json
    if not any(SPECULAR_GLOSSINESS in material.get("extensions", {}) for material in tree.get("materials", [])):
        for listing in ("extensionsUsed", "extensionsRequired"):
            tree[listing] = [name for name in tree.get(listing, []) if name != SPECULAR_GLOSSINESS]
    # An extension that we do not know may hold indices, and renumbering would break it.
    if not all(name.startswith(_UNDERSTOOD) for name in tree.get("extensionsUsed", [])):
        return
    _keep(tree, "textures", [(use, "index") for m in tree.get("materials", []) for use in texture_references(m)])
    textures = tree.get("textures", [])
    _keep(tree, "images", [(holder, "source") for t in textures for holder in (t, *t.get("extensions", {}).values())])
    _keep(tree, "samplers", [(texture, "sampler") for texture in textures])
    _keep(tree, "accessors", list(_accessor_slots(tree)))
    holders = [*tree["images"], *tree["accessors"]]
    holders += [a["sparse"][part] for a in tree["accessors"] if "sparse" in a for part in ("indices", "values")]
    document.views = [document.views[i] for i in _keep(tree, "bufferViews", [(h, "bufferView") for h in holders])]


def _accessor_slots(tree: Json) -> Iterator[Slot]:
    for mesh in tree.get("meshes", []):
        for primitive in mesh["primitives"]:
            yield primitive, "indices"
            for attributes in (primitive["attributes"], *primitive.get("targets", [])):
                yield from ((attributes, name) for name in attributes)
    for node in tree.get("nodes", []):
        attributes = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
        yield from ((attributes, name) for name in attributes)
    yield from ((skin, "inverseBindMatrices") for skin in tree.get("skins", []))
    for animation in tree.get("animations", []):
        yield from ((sampler, key) for sampler in animation["samplers"] for key in ("input", "output"))


def _keep(tree: Json, kind: str, slots: list[Slot]) -> list[int]:
    """Keep the items that `slots` refer to, renumbered. Returns their old numbers."""
    slots = [(holder, key) for holder, key in slots if key in holder]
    used = sorted({holder[key] for holder, key in slots})
    number = {old: new for new, old in enumerate(used)}
    tree[kind] = [tree[kind][old] for old in used]
    for holder, key in slots:
        holder[key] = number[holder[key]]
    return used
