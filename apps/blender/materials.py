"""Plug a result's maps into copies of the object's own materials. Bump, alpha and other nodes stay as they are."""

import json
from pathlib import Path
from typing import Any

import bpy

_SUFFIX = " TexBender"
_TAG = "texbender"  # a custom property of the nodes that were added here
_COLUMN = 300  # between nodes in the editor


def apply(target: Any, result: Path, names: list[str], uv_name: str) -> None:
    """Give an object its new materials. The old ones stay in the file.

    Args:
        target: The object.
        result: The .gltf file that the command wrote.
        names: For each of the object's slots, its material's name in that file.
        uv_name: The UV map that the maps are laid out for.
    """
    tree = json.loads(result.read_text("utf-8"))
    painted = [tree["materials"][part["material"]] for mesh in tree["meshes"] for part in mesh["primitives"]]
    described = {material["name"]: material for material in painted}
    images: dict[int, Any] = {}

    def image(reference: dict[str, Any], label: str, is_data: bool = False) -> Any:
        if (number := tree["textures"][reference["index"]]["source"]) not in images:
            made = images[number] = bpy.data.images.load(str(result.with_name(tree["images"][number]["uri"])))
            made.name = f"{target.name} {label}"
            made.colorspace_settings.is_data = is_data
            made.pack()
            made.filepath_raw = f"//textures/{bpy.path.clean_name(made.name)}.png"  # where unpacking will put it
        return images[number]

    if not target.material_slots:
        target.data.materials.append(None)
    made: dict[str, Any] = {}
    for slot, name in zip(target.material_slots, names, strict=False):
        if name not in described:  # no face has it
            continue
        old = slot.material
        if name not in made:
            pbr = described[name]["pbrMetallicRoughness"]
            colour = image(pbr["baseColorTexture"], "Base Color")
            surface = image(pbr["metallicRoughnessTexture"], "Metallic Roughness", is_data=True)
            made[name] = _copy_of(old, target.name)
            _plug(made[name], described[name], colour, surface, uv_name)
        if target.data.users > 1:  # the other objects with this mesh keep their look
            slot.link = "OBJECT"
        slot.material = made[name]
        if old and not old.users:
            old.use_fake_user = True


def _shader_of(material: Any) -> Any:
    """The Principled BSDF that is the whole surface of `material`, or None."""
    output = material and material.use_nodes and material.node_tree.get_output_node("ALL")
    links = output.inputs["Surface"].links if output else ()
    return links[0].from_node if links and links[0].from_node.type == "BSDF_PRINCIPLED" else None


def _copy_of(old: Any, fallback_name: str) -> Any:
    material = old.copy() if _shader_of(old) else bpy.data.materials.new("")
    material.name = (old.name.partition(_SUFFIX)[0] if old else fallback_name) + _SUFFIX
    material.use_nodes = True
    material.use_fake_user = False
    for node in [node for node in material.node_tree.nodes if _TAG in node]:
        material.node_tree.nodes.remove(node)
    return material


def _plug(material: Any, described: dict[str, Any], colour_image: Any, surface_image: Any, uv_name: str) -> None:
    tree = material.node_tree
    shader = _shader_of(material)
    left = shader.location.x
    top = max(node.location.y for node in tree.nodes)

    def add(kind: str, column: int, row: int) -> Any:
        node = tree.nodes.new(kind)
        node.location = left - column * _COLUMN, top + row * _COLUMN
        node[_TAG] = True
        return node

    uv = add("ShaderNodeUVMap", 3, 2)
    uv.uv_map = uv_name
    colour = add("ShaderNodeTexImage", 2, 2)
    colour.image = colour_image
    surface = add("ShaderNodeTexImage", 2, 1)
    surface.image = surface_image
    channels = add("ShaderNodeSeparateColor", 1, 1)
    tree.links.new(uv.outputs["UV"], colour.inputs["Vector"])
    tree.links.new(uv.outputs["UV"], surface.inputs["Vector"])
    tree.links.new(surface.outputs["Color"], channels.inputs["Color"])
    tree.links.new(colour.outputs["Color"], shader.inputs["Base Color"])
    tree.links.new(channels.outputs["Green"], shader.inputs["Roughness"])
    tree.links.new(channels.outputs["Blue"], shader.inputs["Metallic"])
    tree.nodes.active = colour  # which Solid shading and Texture Paint show
    # An emission that held the old look has been removed, or made to show the new one.
    if "emissiveFactor" not in described:
        shader.inputs["Emission Strength"].default_value = 0
    elif described.get("emissiveTexture") == described["pbrMetallicRoughness"]["baseColorTexture"]:
        tree.links.new(colour.outputs["Color"], shader.inputs["Emission Color"])
