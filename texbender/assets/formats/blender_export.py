"""Runs inside Blender: export the open file as GLB, first baking the materials that glTF's exporter would lose.

Every shader is swapped for an emitter of the value wanted. Cycles then does the mixing, through any nodes and groups.
"""

import json
import sys
from pathlib import Path
from typing import Any

import bpy

BAKE_SIZE = 1024
BAKE_UV = "TexBender"
PRINCIPLED_INPUTS = ("Base Color", "Metallic", "Roughness", "Alpha")


def exports_as_it_is(material: Any) -> bool:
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
    import numpy as np

    material = bpy.data.materials.new(colour.name)
    shader, tree = principled(material), material.node_tree
    first, second, channels = (
        tree.nodes.new(f"ShaderNode{kind}") for kind in ("TexImage", "TexImage", "SeparateColor")
    )
    first.image, second.image = colour, data
    tree.links.new(first.outputs["Color"], shader.inputs["Base Color"])
    tree.links.new(second.outputs["Color"], channels.inputs[0])
    tree.links.new(channels.outputs[1], shader.inputs["Roughness"])
    tree.links.new(channels.outputs[2], shader.inputs["Metallic"])
    values = np.array(data.pixels[:]).reshape(-1, 4)
    if (values[values[:, :3].any(1), 0] < 0.98).mean() > 0.001:  # texels outside every island are black
        tree.links.new(channels.outputs[0], shader.inputs["Alpha"])
        material.blend_method = "BLEND"
    return material


def confine(root: str) -> None:
    """A stranger's file must not pull the user's other files into the output."""

    def is_outside(item: Any) -> bool:
        path = Path(bpy.path.abspath(item.filepath, library=getattr(item, "library", None))).resolve()
        return bool(item.filepath) and not getattr(item, "packed_file", None) and not path.is_relative_to(root)

    for item in (*bpy.data.libraries, *bpy.data.cache_files):
        if is_outside(item):
            raise RuntimeError(f"it refers to {item.filepath}, which is outside its folder")
    for image in [image for image in bpy.data.images if is_outside(image)]:
        bpy.data.images.remove(image)
    for thing in bpy.data.objects:
        for modifier in [modifier for modifier in thing.modifiers if modifier.type == "MESH_CACHE"]:
            thing.modifiers.remove(modifier)


def main(target: str, root: str | None = None, account: str | None = None) -> None:
    if account:
        Path(account).write_text(json.dumps({"files": bpy.utils.blend_paths(absolute=True, packed=False)}))
    scene, layer = bpy.context.scene, bpy.context.view_layer
    if layer.objects.active and layer.objects.active.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    scene.render.engine = "CYCLES"
    scene.cycles.device, scene.cycles.samples, scene.cycles.use_denoising = "CPU", 1, False
    scene.render.bake.use_selected_to_active, scene.render.bake.target = False, "IMAGE_TEXTURES"
    switches: dict[Any, list[Any]] = {}
    if root:
        confine(root)
    for thing in [] if root else list(layer.objects):
        if thing.type in ("MESH", "CURVE", "SURFACE", "FONT") and not thing.hide_render:
            thing.hide_viewport = thing.hide_select = False
            thing.hide_set(False)
            if thing.visible_get() and not all(exports_as_it_is(slot.material) for slot in thing.material_slots):
                bake(thing, switches)
            # Vertex colours count only through nodes, which are baked by now; exported, they would tint.
            while thing.type == "MESH" and thing.data.color_attributes:
                thing.data.color_attributes.remove(thing.data.color_attributes[0])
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
