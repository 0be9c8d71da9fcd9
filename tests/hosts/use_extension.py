"""Runs under bpy: build and install the extension, and use it as an artist would."""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector

folder, source, command, slow_command = map(Path, sys.argv[1:])
found = {}


def install():
    tool = next(Path(bpy.utils.resource_path("LOCAL")).rglob("blender_ext.py"))
    archive = folder / "texbender.zip"
    subprocess.run([sys.executable, tool, "build", "--source-dir", source, "--output-filepath", archive], check=True)
    subprocess.run([sys.executable, tool, "validate", archive], check=True)
    bpy.ops.extensions.package_install_files(filepath=str(archive), repo="user_default", enable_on_install=True)
    return bpy.context.preferences.addons["bl_ext.user_default.texbender"].preferences


def set_stage():
    """A stretched monkey of quads, with no UVs, under a modifier. A camera with a shifted lens looks at it."""
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.ops.mesh.primitive_monkey_add(calc_uvs=False, location=(3, 1, 2), rotation=(0, 0, 0.5))
    monkey = bpy.context.object
    monkey.scale = 1, 1, 1.5
    monkey.modifiers.new("Smooth", "SUBSURF").render_levels = 1
    scene = bpy.context.scene
    scene.camera.location = monkey.location + Vector((4, -7, 1))
    scene.camera.rotation_euler = Vector((4, -7, 1)).to_track_quat("Z", "Y").to_euler()
    scene.camera.data.shift_x = 0.1
    scene.camera.data.shift_y = -0.05
    scene.render.engine = "CYCLES"
    scene.render.resolution_x = 240
    scene.render.resolution_y = 180
    scene.render.film_transparent = True
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples = 4
    scene.cycles.use_denoising = False
    monkey.data.materials.append(bpy.data.materials.new("Fur"))
    monkey.active_material.use_nodes = True
    monkey.active_material.node_tree.nodes["Principled BSDF"].inputs["Coat Weight"].default_value = 0.25
    return monkey


def render(name, paint):
    """The active object, glowing in the colour that `paint` finds or makes in a copy of its material."""
    slot = bpy.context.object.material_slots[0]
    own = slot.material
    slot.material = own.copy()
    tree = slot.material.node_tree
    tree.links.new(paint(tree), tree.get_output_node("ALL").inputs["Surface"])
    bpy.context.scene.render.filepath = str(folder / name)
    bpy.ops.render.render(write_still=True)
    bpy.data.materials.remove(slot.material)
    slot.material = own


def patches(tree):
    node = tree.nodes.new("ShaderNodeTexChecker")
    node.inputs["Color1"].default_value = 0.6, 0.1, 0.05, 1
    node.inputs["Color2"].default_value = 0.05, 0.25, 0.6, 1
    node.inputs["Scale"].default_value = 3
    return node.outputs["Color"]


def state():
    monkey = bpy.data.objects["Suzanne"]
    return {
        "shape": [[list(v.co) for v in monkey.data.vertices], [list(p.vertices) for p in monkey.data.polygons]],
        "matrix": np.array(monkey.matrix_world).round(5).tolist(),
        "modifiers": monkey.modifiers.keys(),
        "selected": [thing.name for thing in bpy.context.selected_objects],
        "objects": bpy.data.objects.keys(),
        "meshes": bpy.data.meshes.keys(),
        "uvs": monkey.data.uv_layers.keys(),
        "material": monkey.active_material.name,
        "materials": bpy.data.materials.keys(),
    }


preferences = install()
extension = importlib.import_module("bl_ext.user_default.texbender")
monkey = set_stage()
render("picture.png", patches)
bpy.ops.texbender.add_inputs(directory=str(folder), files=[{"name": "picture.png"}])
settings = bpy.context.scene.texbender
settings.inputs[0].camera = bpy.context.scene.camera
settings.texture_size = 512
found["before"] = state()

preferences.command = str(folder / "absent")
try:
    bpy.ops.texbender.texture()
except RuntimeError as error:
    found["error"] = str(error)

job = extension.operators.status.job = extension.job.Job(str(slow_command), monkey, settings)
while job.stage == "starting":
    job.advance()
    time.sleep(0.05)
found["progress"] = job.stage, job.fraction
bpy.ops.texbender.cancel()
found["cancelled"] = state(), job.child.returncode, job.folder.exists()

preferences.command = str(command)
bpy.ops.ed.undo_push(message="Before")
found["outcome"] = list(bpy.ops.texbender.texture("EXEC_DEFAULT", True))
found["after"] = state()
bpy.ops.ed.undo()
found["undone"] = state()
bpy.ops.ed.redo()
shader = bpy.context.object.active_material.node_tree.nodes["Principled BSDF"]
found["coat"] = shader.inputs["Coat Weight"].default_value
render("result.png", lambda tree: tree.nodes["Principled BSDF"].inputs["Base Color"].links[0].from_socket)
(folder / "found.json").write_text(json.dumps(found))
os._exit(0)
