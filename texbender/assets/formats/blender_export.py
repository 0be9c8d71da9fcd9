"""Runs inside Blender: export the open file as GLB, first baking the materials that glTF's exporter would lose.

Every shader is swapped for an emitter of the value wanted. Cycles then does the mixing, through any nodes and groups.
"""

import json
import sys
from pathlib import Path
from typing import Any

import bpy
import numpy as np

BAKE_SIZE = 1024
BAKE_UV = "TexBender"
PRINCIPLED_INPUTS = ("Base Color", "Metallic", "Roughness", "Alpha")


def exports_as_it_is(material: Any) -> bool:
    """Whether glTF's exporter keeps the look of `material`."""
    if material is None or not material.use_nodes:
        return True
    output = material.node_tree.get_output_node("CYCLES")
    shader = output.inputs["Surface"].links[0].from_node if output and output.inputs["Surface"].links else None
    if shader is None or shader.type != "BSDF_PRINCIPLED":
        return shader is None
    sources = [link.from_node for name in PRINCIPLED_INPUTS for link in shader.inputs[name].links]
    return all(node.type == "TEX_IMAGE" and not node.inputs["Vector"].links for node in sources)


def feed(tree: Any, source: Any, target: Any) -> None:
    """From a number, a colour, or another input with whatever drives it."""
    if getattr(source, "links", None):
        tree.links.new(source.links[0].from_socket, target)
    else:
        target.default_value = getattr(source, "default_value", source)


def to_emitters(tree: Any, switches: dict[Any, list[Any]]) -> None:
    """Each emitter has a switch: 0 shows colour, and 1 shows (alpha, roughness, metallic)."""
    if tree in switches:
        return
    switches[tree] = []
    for node in list(tree.nodes):
        if node.type == "GROUP" and node.node_tree:
            to_emitters(node.node_tree, switches)
        elif node.type.startswith(("BSDF_", "EMISSION", "SUBSURFACE")):
            data, switch, emitter = (
                tree.nodes.new(f"ShaderNode{kind}") for kind in ("CombineXYZ", "MixRGB", "Emission")
            )
            feed(tree, node.inputs.get("Alpha") or float(node.type != "BSDF_TRANSPARENT"), data.inputs[0])
            rough = 1.0 if node.type == "BSDF_DIFFUSE" else node.inputs.get("Roughness") or 0.5
            feed(tree, rough, data.inputs[1])
            feed(
                tree,
                node.inputs.get("Metallic") or float(node.type in ("BSDF_GLOSSY", "BSDF_ANISOTROPIC")),
                data.inputs[2],
            )
            feed(
                tree, node.inputs.get("Base Color") or node.inputs.get("Color") or (0.8, 0.8, 0.8, 1), switch.inputs[1]
            )
            tree.links.new(data.outputs[0], switch.inputs[2])
            tree.links.new(switch.outputs[0], emitter.inputs["Color"])
            for socket in [link.to_socket for link in node.outputs[0].links]:
                tree.links.new(emitter.outputs[0], socket)
            switches[tree].append(switch.inputs[0])


def principled(material: Any) -> Any:
    material.use_nodes = True
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def own_copy(material: Any) -> Any:
    if material is not None and material.use_nodes:
        return material.copy()
    plain = bpy.data.materials.new("plain")
    principled(plain).inputs["Base Color"].default_value = material.diffuse_color if material else (0.6, 0.6, 0.6, 1)
    return plain


def bake(thing: Any, switches: dict[Any, list[Any]]) -> None:
    """Replace the object's materials with one whose maps show the same, on new UVs."""
    bpy.ops.object.select_all(action="DESELECT")
    thing.select_set(True)
    bpy.context.view_layer.objects.active = thing
    thing.data = thing.data.copy()
    bpy.ops.object.convert(target="MESH")
    mesh = thing.data
    if not mesh.polygons:
        return
    mesh.uv_layers.active = mesh.uv_layers.new(name=BAKE_UV)  # the old set stays the one that textures read
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=0.01)
    bpy.ops.object.mode_set(mode="OBJECT")
    for slot in thing.material_slots:
        slot.material = own_copy(slot.material)
        to_emitters(slot.material.node_tree, switches)
    images = []
    for shown, space in enumerate(("sRGB", "Non-Color")):
        images.append(bpy.data.images.new(f"{thing.name}{shown}", BAKE_SIZE, BAKE_SIZE))
        images[-1].colorspace_settings.name = space
        for switch in (switch for group in switches.values() for switch in group):
            switch.default_value = shown
        for nodes in (slot.material.node_tree.nodes for slot in thing.material_slots):
            nodes.active = nodes.new("ShaderNodeTexImage")
            nodes.active.image = images[-1]
        bpy.ops.object.bake(type="EMIT", margin=32, uv_layer=BAKE_UV)
        images[-1].pack()
    for name in [layer.name for layer in mesh.uv_layers if layer.name != BAKE_UV]:
        mesh.uv_layers.remove(mesh.uv_layers[name])
    material = baked_material(*images)
    for slot in thing.material_slots:
        slot.material = material


def baked_material(colour: Any, data: Any) -> Any:
    material = bpy.data.materials.new(colour.name)
    shader = principled(material)
    tree = material.node_tree
    first, second, channels = (
        tree.nodes.new(f"ShaderNode{kind}") for kind in ("TexImage", "TexImage", "SeparateColor")
    )
    first.image = colour
    second.image = data
    tree.links.new(first.outputs["Color"], shader.inputs["Base Color"])
    tree.links.new(second.outputs["Color"], channels.inputs[0])
    tree.links.new(channels.outputs[1], shader.inputs["Roughness"])
    tree.links.new(channels.outputs[2], shader.inputs["Metallic"])
    values = np.array(data.pixels[:]).reshape(-1, 4)
    if (values[values[:, :3].any(1), 0] < 0.98).mean() > 0.001:  # texels outside every island are black
        tree.links.new(channels.outputs[0], shader.inputs["Alpha"])
        material.blend_method = "BLEND"
    return material


def confine(root: str) -> list[str]:
    """A stranger's file must not pull the user's other files into the output. Returns the textures that are lost."""

    def is_outside(item: Any) -> bool:
        path = Path(bpy.path.abspath(item.filepath, library=getattr(item, "library", None))).resolve()
        return bool(item.filepath) and not getattr(item, "packed_file", None) and not path.is_relative_to(root)

    for item in (*bpy.data.libraries, *bpy.data.cache_files):
        if is_outside(item):
            raise RuntimeError(f"it refers to {item.filepath}, which is outside its folder")
    on_disk = [image for image in bpy.data.images if image.source == "FILE" and image.users and not image.packed_file]
    lost = [image.filepath for image in on_disk if is_outside(image) or not Path(image.filepath_from_user()).is_file()]
    for image in [image for image in bpy.data.images if is_outside(image)]:
        bpy.data.images.remove(image)
    for thing in bpy.data.objects:
        for modifier in [modifier for modifier in thing.modifiers if modifier.type == "MESH_CACHE"]:
            thing.modifiers.remove(modifier)
    return lost


def shown_objects(collection: Any) -> set[str]:
    """The names of what shows both in the viewport and in a render, in and below a view layer's `collection`."""
    if collection.exclude or collection.collection.hide_render:
        return set()
    own = {thing.name for thing in collection.collection.objects if thing.visible_get() and not thing.hide_render}
    return own.union(*map(shown_objects, collection.children))


def reveal(collection: Any) -> None:
    """Show everything in and below a view layer's `collection`."""
    for child in collection.children:
        child.exclude = child.hide_viewport = False
        child.collection.hide_viewport = child.collection.hide_render = False
        reveal(child)
    for thing in collection.collection.objects:
        thing.hide_viewport = thing.hide_render = False
        thing.hide_set(False)


def keep_scene(root: str) -> dict[str, Any]:
    """Get everything exported as it is. Returns what the GLB will not say."""
    scene = bpy.context.scene
    top = bpy.context.view_layer.layer_collection
    hidden = {thing.name for thing in scene.objects} - shown_objects(top)
    for thing in [scene.objects[name] for name in hidden]:
        if thing.instance_collection:  # its members are exported under their own names, and would show
            thing.instance_type = "NONE"
    reveal(top)
    dropped = []
    for thing in scene.objects:
        if thing.type in ("CAMERA", "LIGHT"):
            dropped.append(("cameras and lights", thing.name))
        elif thing.type in ("VOLUME", "GPENCIL", "CURVES", "POINTCLOUD") or len(thing.particle_systems):
            dropped.append(("volumes, strokes, hair and particles", thing.name))
        elif thing.instance_collection and thing.name in hidden:
            dropped.append(("hidden instances of collections", thing.name))
    return {
        "lost_textures": confine(root),
        "hidden": sorted(hidden),
        "dropped": dropped,
        "shaped": [
            t.name
            for t in scene.objects
            if t.type == "MESH" and t.data.shape_keys and len(t.data.shape_keys.key_blocks) > 1
        ],
    }


def bake_scene() -> None:
    """Bake each rendered object whose materials would not survive the export."""
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.cycles.device = "CPU"
    scene.cycles.samples = 1
    scene.cycles.use_denoising = False
    scene.render.bake.use_selected_to_active = False
    scene.render.bake.target = "IMAGE_TEXTURES"
    switches: dict[Any, list[Any]] = {}
    for thing in list(bpy.context.view_layer.objects):
        if thing.type in ("MESH", "CURVE", "SURFACE", "FONT") and not thing.hide_render:
            thing.hide_viewport = thing.hide_select = False
            thing.hide_set(False)
            if thing.visible_get() and not all(exports_as_it_is(slot.material) for slot in thing.material_slots):
                bake(thing, switches)
            # Vertex colours count only through nodes, which are baked by now; exported, they would tint.
            while thing.type == "MESH" and thing.data.color_attributes:
                thing.data.color_attributes.remove(thing.data.color_attributes[0])


def main(target: str, account: str, root: str | None = None) -> None:
    facts = {"files": bpy.utils.blend_paths(absolute=True, packed=False)}
    active = bpy.context.view_layer.objects.active
    if active and active.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    if root:
        facts.update(keep_scene(root))
    else:
        bake_scene()
    Path(account).write_text(json.dumps(facts))
    bpy.ops.export_scene.gltf(
        filepath=target,
        export_format="GLB",
        export_apply=True,
        use_renderable=True,
        use_visible=True,
        export_animations=bool(root),
    )


if __name__ == "__main__":
    main(*sys.argv[sys.argv.index("--") + 1 :])
