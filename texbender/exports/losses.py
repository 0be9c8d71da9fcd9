"""What each format cannot hold."""

import numpy as np

from texbender.assets.building import origin_for
from texbender.assets.gltf import Document
from texbender.assets.materials import SPECULAR_GLOSSINESS
from texbender.assets.mesh import Mesh
from texbender.assets.scene import flatten, hidden_nodes
from texbender.assets.subject.names import listed
from texbender.exports.maps import lies_on_main_uvs, name_of, used_materials
from texbender.exports.obj import map_options

# Of the features that `_features` names, those that each format holds as we write it. glTF holds all.
_SURFACE = {"metallic and roughness maps", "metal", "normal maps", "occlusion maps", "emission", "transparency"}
_HELD = {
    ".obj": {*_SURFACE, "points and lines", "polygons", "exact map coordinates"},
    ".usdz": {*_SURFACE, "polygons", "exact map coordinates"},
    ".3mf": {"polygons"},  # a printer has no use for them, so their loss is no news
    ".fbx": {*_SURFACE, "skins", "animations", "morph targets", "further UV sets", "cameras"} - {"occlusion maps"},
}
_CONVERTED_EXTENSIONS = ("KHR_materials_emissive_strength", SPECULAR_GLOSSINESS)


def lost_in(document: Document, suffix: str) -> list[str]:
    """The names of what `document` holds, and a file whose name ends in `suffix` will not."""
    if (held := _HELD.get(suffix.lower())) is None:
        return []
    tree = document.json
    mesh = flatten(document)
    lost = [what for what, found in _features(document, mesh).items() if found and what not in held]
    extensions = list(tree.get("extensions", {}))
    for number in (number for number in used_materials(mesh) if number >= 0):
        material = mesh.materials[number]
        own = tree["materials"][number].get("extensions", {})
        extensions += [name for name in own if name not in _CONVERTED_EXTENSIONS]
        for slot, texture in material.textures.items():
            has_options = suffix.lower() == ".obj" and map_options(texture, material) is not None
            if not (lies_on_main_uvs(texture, material) or has_options):
                name = name_of(tree, "materials", number)
                lost.append(f"{slot.replace('_', ' ')} map of {name}, which has other UVs")
    return lost + list(dict.fromkeys(extensions))


def _features(document: Document, mesh: Mesh) -> dict[str, object]:
    """By the name that a warning gives it, whether `document` has each feature. `mesh` is that, flattened."""
    tree = document.json
    primitives = [primitive for own in tree["meshes"] for primitive in own["primitives"]]
    shown = {placement.node for placement in mesh.placements}
    hidden = [node for node in sorted(hidden_nodes(tree) - shown) if "mesh" in tree["nodes"][node]]
    materials = [mesh.materials[number] for number in used_materials(mesh)]
    slots = {slot for material in materials for slot in material.textures}
    return {
        "skins": tree.get("skins"),
        "animations": tree.get("animations"),
        "morph targets": any("targets" in primitive for primitive in primitives),
        "further UV sets": len(mesh.uvs) > 1,
        "other scenes": len(tree.get("scenes", [])) > 1,
        "cameras": tree.get("cameras"),
        f"hidden nodes ({listed([name_of(tree, 'nodes', node) for node in hidden])})": hidden,
        "points and lines": mesh.strokes,
        "polygons": mesh.polygons is not None,
        "exact map coordinates": _needs_doubles(mesh),
        "metallic and roughness maps": "metallic_roughness" in slots,
        "metal": any(m.metallic and "metallic_roughness" not in m.textures for m in materials),
        "normal maps": "normal" in slots,
        "occlusion maps": "occlusion" in slots,
        "emission": any(material.emission.any() for material in materials),
        "transparency": any(material.alpha_mode != "OPAQUE" for material in materials),
    }


def _needs_doubles(mesh: Mesh) -> bool:
    return bool(np.any(origin_for(mesh.bounds)))
