"""Runs inside Blender: export the open file as GLB, first baking the materials that glTF's exporter would lose.

Every shader is swapped for an emitter of the value wanted. Cycles then does the mixing, through any nodes and groups.
"""

import json
import sys
from pathlib import Path
from typing import Any

import bpy
import numpy as np

BAKE_SIZE = 1024  # texels across each object's maps
BAKE_UV = "TexBender"
BAKE_MARGIN = 32  # texels by which islands are extended, so that mipmaps do not take in the black between them
ISLAND_MARGIN = 0.01  # of the map's width, between islands
OPAQUE_ALPHA = 0.98  # under which a baked texel counts as transparent
LEAST_TRANSPARENT_SHARE = 0.001  # of the texels, from which the material is exported as blended
SHADER_GREY = (0.8, 0.8, 0.8, 1)  # linear, for a shader with no colour input
BARE_GREY = (0.6, 0.6, 0.6, 1)  # linear, for an empty material slot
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


def connect(tree: Any, source: Any, target: Any) -> None:
    """Drive the input `target` in the node `tree` from `source`: a number, a colour, or another input's driver."""
    if getattr(source, "links", None):
        tree.links.new(source.links[0].from_socket, target)
    else:
        target.default_value = getattr(source, "default_value", source)


def to_emitters(tree: Any, switches: dict[Any, list[Any]]) -> None:
    """Swap each shader in the node `tree` and its groups for an emitter, and list their `switches` by tree."""
    if tree in switches:
        return
    switches[tree] = []
    for node in list(tree.nodes):
        if node.type == "GROUP" and node.node_tree:
            to_emitters(node.node_tree, switches)
        elif node.type.startswith(("BSDF_", "EMISSION", "SUBSURFACE")):
            switches[tree].append(swap_for_emitter(tree, node))


def swap_for_emitter(tree: Any, shader: Any) -> Any:
    """Put an emitter in the place of the node `shader` in `tree`.

    Returns:
        Its switch, an input: at 0 it emits the shader's colour, and at 1 its (alpha, roughness, metallic).
    """
    inputs = shader.inputs
    alpha = inputs.get("Alpha") or float(shader.type != "BSDF_TRANSPARENT")
    roughness = 1.0 if shader.type == "BSDF_DIFFUSE" else inputs.get("Roughness") or 0.5
    metallic = inputs.get("Metallic") or float(shader.type in ("BSDF_GLOSSY", "BSDF_ANISOTROPIC"))
    data = tree.nodes.new("ShaderNodeCombineXYZ")
    switch = tree.nodes.new("ShaderNodeMixRGB")
    emitter = tree.nodes.new("ShaderNodeEmission")
    for channel, value in enumerate((alpha, roughness, metallic)):
        connect(tree, value, data.inputs[channel])
    connect(tree, inputs.get("Base Color") or inputs.get("Color") or SHADER_GREY, switch.inputs[1])
    tree.links.new(data.outputs[0], switch.inputs[2])
    tree.links.new(switch.outputs[0], emitter.inputs["Color"])
    for socket in [link.to_socket for link in shader.outputs[0].links]:
        tree.links.new(emitter.outputs[0], socket)
    return switch.inputs[0]


def principled(material: Any) -> Any:
    """The Principled BSDF node of `material`, which is made to use nodes."""
    material.use_nodes = True
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def editable_copy(material: Any) -> Any:
    """A copy of `material` that uses nodes. For None, a grey one."""
    if material is not None and material.use_nodes:
        return material.copy()
    plain = bpy.data.materials.new("plain")
    principled(plain).inputs["Base Color"].default_value = material.diffuse_color if material else BARE_GREY
    return plain


def bake(obj: Any, switches: dict[Any, list[Any]]) -> None:
    """Replace `obj`'s materials with one whose maps show the same, on new UVs. `switches` is `to_emitters`' list."""
    bpy.ops.object.select_all(action="DESELECT")
    obj.select_set(True)
    bpy.context.view_layer.objects.active = obj
    obj.data = obj.data.copy()
    bpy.ops.object.convert(target="MESH")
    mesh = obj.data
    if not mesh.polygons:
        return
    mesh.uv_layers.active = mesh.uv_layers.new(name=BAKE_UV)  # the old set stays the one that textures read
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=ISLAND_MARGIN)
    bpy.ops.object.mode_set(mode="OBJECT")
    for slot in obj.material_slots:
        slot.material = editable_copy(slot.material)
        to_emitters(slot.material.node_tree, switches)
    images = []
    for shown, space in enumerate(("sRGB", "Non-Color")):
        images.append(bpy.data.images.new(f"{obj.name}{shown}", BAKE_SIZE, BAKE_SIZE))
        images[-1].colorspace_settings.name = space
        for switch in (switch for group in switches.values() for switch in group):
            switch.default_value = shown
        for nodes in (slot.material.node_tree.nodes for slot in obj.material_slots):
            nodes.active = nodes.new("ShaderNodeTexImage")
            nodes.active.image = images[-1]
        bpy.ops.object.bake(type="EMIT", margin=BAKE_MARGIN, uv_layer=BAKE_UV)
        images[-1].pack()
    for name in [layer.name for layer in mesh.uv_layers if layer.name != BAKE_UV]:
        mesh.uv_layers.remove(mesh.uv_layers[name])
    material = baked_material(*images)
    for slot in obj.material_slots:
        slot.material = material


def baked_material(colour: Any, data: Any) -> Any:
    """A material that shows the baked images: `colour`, and `data` with (alpha, roughness, metallic)."""
    material = bpy.data.materials.new(colour.name)
    shader = principled(material)
    tree = material.node_tree
    colour_node = tree.nodes.new("ShaderNodeTexImage")
    data_node = tree.nodes.new("ShaderNodeTexImage")
    channels = tree.nodes.new("ShaderNodeSeparateColor")
    colour_node.image = colour
    data_node.image = data
    tree.links.new(colour_node.outputs["Color"], shader.inputs["Base Color"])
    tree.links.new(data_node.outputs["Color"], channels.inputs[0])
    tree.links.new(channels.outputs[1], shader.inputs["Roughness"])
    tree.links.new(channels.outputs[2], shader.inputs["Metallic"])
    values = np.array(data.pixels[:]).reshape(-1, 4)
    alpha = values[values[:, :3].any(1), 0]  # texels outside every island are black
    if (alpha < OPAQUE_ALPHA).mean() > LEAST_TRANSPARENT_SHARE:
        tree.links.new(channels.outputs[0], shader.inputs["Alpha"])
        material.blend_method = "BLEND"
    return material


def confine(root: str) -> list[str]:
    """Drop or refuse what lies outside the folder `root`, and return the paths of the textures that are lost.

    A stranger's file must not pull the user's other files into the output.
    """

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
    for obj in bpy.data.objects:
        for modifier in [modifier for modifier in obj.modifiers if modifier.type == "MESH_CACHE"]:
            obj.modifiers.remove(modifier)
    return lost


def shown_objects(collection: Any) -> set[str]:
    """The names of what shows both in the viewport and in a render, in and below a view layer's `collection`."""
    if collection.exclude or collection.collection.hide_render:
        return set()
    own = {obj.name for obj in collection.collection.objects if obj.visible_get() and not obj.hide_render}
    return own.union(*map(shown_objects, collection.children))


def reveal(collection: Any) -> None:
    """Show everything in and below a view layer's `collection`."""
    for child in collection.children:
        child.exclude = child.hide_viewport = False
        child.collection.hide_viewport = child.collection.hide_render = False
        reveal(child)
    for obj in collection.collection.objects:
        obj.hide_viewport = obj.hide_render = False
        obj.hide_set(False)


def prepare_unbaked(root: str) -> dict[str, Any]:
    """Make everything exportable as it is, from files within `root`. Returns what the GLB will not say."""
    scene = bpy.context.scene
    top = bpy.context.view_layer.layer_collection
    hidden = {obj.name for obj in scene.objects} - shown_objects(top)
    for obj in [scene.objects[name] for name in hidden]:
        if obj.instance_collection:  # its members are exported under their own names, and would show
            obj.instance_type = "NONE"
    reveal(top)
    dropped = []
    for obj in scene.objects:
        if obj.type in ("CAMERA", "LIGHT"):
            dropped.append(("cameras and lights", obj.name))
        elif obj.type in ("VOLUME", "GPENCIL", "CURVES", "POINTCLOUD") or len(obj.particle_systems):
            dropped.append(("volumes, strokes, hair and particles", obj.name))
        elif obj.instance_collection and obj.name in hidden:
            dropped.append(("hidden instances of collections", obj.name))
    return {
        "lost_textures": confine(root),
        "hidden": sorted(hidden),
        "dropped": dropped,
        "with_shape_keys": [obj.name for obj in scene.objects if has_shape_keys(obj)],
    }


def has_shape_keys(obj: Any) -> bool:
    """Whether `obj` is a mesh with any shape key besides its basis."""
    return bool(obj.type == "MESH" and obj.data.shape_keys and len(obj.data.shape_keys.key_blocks) > 1)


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
    for obj in list(bpy.context.view_layer.objects):
        if obj.type in ("MESH", "CURVE", "SURFACE", "FONT") and not obj.hide_render:
            obj.hide_viewport = obj.hide_select = False
            obj.hide_set(False)
            if obj.visible_get() and not all(exports_as_it_is(slot.material) for slot in obj.material_slots):
                bake(obj, switches)
            # Vertex colours count only through nodes, which are baked by now; exported, they would tint.
            while obj.type == "MESH" and obj.data.color_attributes:
                obj.data.color_attributes.remove(obj.data.color_attributes[0])


def main(target: str, report: str, root: str | None = None) -> None:
    """Export the open file.

    Args:
        target: The GLB to write.
        report: The JSON file to write, of the files that the scene names and of what the GLB cannot hold.
        root: If given, nothing is baked, and no file outside this folder is used.
    """
    facts = {"files": bpy.utils.blend_paths(absolute=True, packed=False)}
    active = bpy.context.view_layer.objects.active
    if active and active.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    if root:
        facts.update(prepare_unbaked(root))
    else:
        bake_scene()
    Path(report).write_text(json.dumps(facts))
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
