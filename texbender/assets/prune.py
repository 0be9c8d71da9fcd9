"""Drop the maps and vertex data that an edit left unused, so that texturing twice does not double a file."""

from collections.abc import Iterator

from texbender.assets.gltf import Document, Json
from texbender.assets.materials import MTOON, SPECULAR_GLOSSINESS, TRANSMISSION, texture_slots

Slot = tuple[Json, str]  # an object, and the key under which it holds an index

# The prefixes of the extensions that hold no index but those that `prune` renumbers.
_UNDERSTOOD = (
    "KHR_materials_",
    "KHR_texture_",
    "KHR_lights_punctual",
    "KHR_mesh_quantization",
    "EXT_texture_",
    "EXT_mesh_gpu_instancing",
    "KHR_node_visibility",
    MTOON,
)
# Those that repainting may take off every material, and that the file then no longer declares.
_REMOVABLE = (SPECULAR_GLOSSINESS, TRANSMISSION, "KHR_materials_volume", "KHR_materials_emissive_strength")


def drop_textures(document: Document, numbers: set[int]) -> None:
    """Make `document`'s materials stop using the textures with these `numbers`."""
    for material in document.json.get("materials", []):
        for holder, slot in texture_slots(material):
            if holder[slot]["index"] in numbers:
                del holder[slot]


def can_prune(document: Document) -> bool:
    """False if `document` has an extension that we do not know. It may hold indices, which renumbering would break."""
    return all(name.startswith(_UNDERSTOOD) for name in document.json.get("extensionsUsed", []))


def prune(document: Document) -> None:
    """Drop what nothing in `document` refers to any longer."""
    tree = document.json
    materials = tree.get("materials", [])
    references = [holder[slot] for material in materials for holder, slot in texture_slots(material)]
    in_use = {name for holder in (*materials, *references) for name in holder.get("extensions", {})}
    for listing in ("extensionsUsed", "extensionsRequired"):
        tree[listing] = [name for name in tree.get(listing, []) if name in in_use or name not in _REMOVABLE]
    if not can_prune(document):
        return
    _keep_used(tree, "textures", [(reference, "index") for reference in references])
    textures = tree.get("textures", [])
    _keep_used(
        tree, "images", [(holder, "source") for t in textures for holder in (t, *t.get("extensions", {}).values())]
    )
    _keep_used(tree, "samplers", [(texture, "sampler") for texture in textures])
    _keep_used(tree, "accessors", list(_accessor_slots(tree)))
    holders = [*tree["images"], *tree["accessors"]]
    holders += [a["sparse"][part] for a in tree["accessors"] if "sparse" in a for part in ("indices", "values")]
    document.views = [document.views[i] for i in _keep_used(tree, "bufferViews", [(h, "bufferView") for h in holders])]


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


def _keep_used(tree: Json, kind: str, slots: list[Slot]) -> list[int]:
    """Keep the items that `slots` refer to, renumbered. Returns their old numbers."""
    slots = [(holder, key) for holder, key in slots if key in holder]
    used = sorted({holder[key] for holder, key in slots})
    number = {old: new for new, old in enumerate(used)}
    tree[kind] = [tree[kind][old] for old in used]
    for holder, key in slots:
        holder[key] = number[holder[key]]
    return used
