"""Runs inside Blender: import scene.glb from a folder, make the materials that job.json lists, and write scene.fbx."""

import json
import sys
from pathlib import Path
from typing import Any

import bpy
import numpy as np

# The Principled BSDF's inputs. Blender 4 renamed the emission's.
INPUTS = {
    "base_color": ("Base Color",),
    "alpha": ("Alpha",),
    "roughness": ("Roughness",),
    "metallic": ("Metallic",),
    "normal": ("Normal",),
    "emission": ("Emission Color", "Emission"),
    "emission_strength": ("Emission Strength",),
}


def rebuild(material: Any, described: dict[str, Any], folder: Path) -> None:
    """Give `material` the `described` values, and pictures from `folder`."""
    material.use_nodes = True
    tree = material.node_tree
    tree.nodes.clear()
    shader = tree.nodes.new("ShaderNodeBsdfPrincipled")
    tree.links.new(shader.outputs[0], tree.nodes.new("ShaderNodeOutputMaterial").inputs["Surface"])
    for role, names in INPUTS.items():
        socket = next(shader.inputs[name] for name in names if name in shader.inputs)
        if role not in described["files"]:
            socket.default_value = described["values"].get(role, socket.default_value)
            continue
        texture = tree.nodes.new("ShaderNodeTexImage")
        texture.image = bpy.data.images.load(str(folder / described["files"][role]), check_existing=True)
        output = texture.outputs["Alpha" if role == "alpha" else "Color"]
        if role == "normal":
            bend = tree.nodes.new("ShaderNodeNormalMap")
            tree.links.new(output, bend.inputs["Color"])
            output = bend.outputs["Normal"]
        else:  # some readers multiply a map by the value beside it
            socket.default_value = (1, 1, 1, 1) if socket.type == "RGBA" else 1
        tree.links.new(output, socket)


def main(folder: Path) -> None:
    """Convert the files in `folder`."""
    job = json.loads((folder / "job.json").read_text())
    if "bool" not in vars(np):  # the importer of Blender 3.4 uses this name, which its NumPy no longer has
        vars(np)["bool"] = bool
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(folder / "scene.glb"), merge_vertices=True, guess_original_bind_pose=False)
    for shape in {bone.custom_shape for thing in bpy.data.objects if thing.pose for bone in thing.pose.bones} - {None}:
        bpy.data.objects.remove(shape)
    # The importer adds .001 to the name of a material that it needs twice.
    pairs = [(material, job["materials"].get(material.name.partition(".")[0])) for material in bpy.data.materials]
    for material, described in pairs:
        if described:
            rebuild(material, described, folder)
            material.name = described["name"]
    bpy.ops.export_scene.fbx(
        filepath=str(folder / "scene.fbx"),
        path_mode="COPY" if job["embed"] else "STRIP",
        embed_textures=job["embed"],
        apply_scale_options="FBX_SCALE_UNITS",  # so that engines show a scale of 1, and not of 100
        mesh_smooth_type="FACE",  # Unreal warns of a file without smoothing groups
        use_mesh_modifiers=False,  # which would drop the shape keys
        add_leaf_bones=False,
        bake_anim=bool(bpy.data.actions),
    )


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
