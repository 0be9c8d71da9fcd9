"""Runs under bpy: import each file that is named, and render its base colour with Cycles from two opposite sides."""

import json
import os
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector

IMPORTERS = {
    ".glb": bpy.ops.import_scene.gltf,
    ".fbx": bpy.ops.import_scene.fbx,
    ".obj": bpy.ops.wm.obj_import,
    ".usdz": bpy.ops.wm.usd_import,
}


def show_base_colour(material):
    tree = material.node_tree
    colour = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED").inputs["Base Color"]
    emitter = tree.nodes.new("ShaderNodeEmission")
    emitter.inputs["Color"].default_value = colour.default_value
    if colour.links:
        tree.links.new(colour.links[0].from_socket, emitter.inputs["Color"])
    tree.links.new(emitter.outputs[0], tree.get_output_node("ALL").inputs["Surface"])


def render(path, folder, framing):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    IMPORTERS[path.suffix](filepath=str(path))
    scene = bpy.context.scene
    meshes = [thing for thing in scene.objects if thing.type == "MESH"]
    for material in {slot.material for thing in meshes for slot in thing.material_slots}:
        show_base_colour(material)
    if not framing:  # the first file's, so that another size or place shows
        corners = np.array([thing.matrix_world @ Vector(corner) for thing in meshes for corner in thing.bound_box])
        framing += [Vector((corners.min(0) + corners.max(0)) / 2), float(np.linalg.norm(np.ptp(corners, axis=0)))]
    centre, size = framing
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.data.clip_start = size / 100
    scene.camera.data.clip_end = size * 10
    scene.collection.objects.link(scene.camera)
    scene.render.engine = "CYCLES"
    scene.render.threads_mode = "FIXED"
    scene.render.threads = 1
    scene.render.resolution_x = scene.render.resolution_y = int(os.environ.get("RENDER_SIZE", 128))
    scene.render.film_transparent = True
    scene.render.dither_intensity = 0
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples = 4
    scene.cycles.max_bounces = 0
    scene.cycles.use_denoising = False
    for side in (1, -1):
        back = side * Vector((0.6, -0.7, 0.4)).normalized()
        scene.camera.location = centre + 1.4 * size * back
        scene.camera.rotation_euler = back.to_track_quat("Z", "Y").to_euler()
        scene.render.filepath = str(folder / f"{path.name}.{side}.png")
        bpy.ops.render.render(write_still=True)
    return {"polygons": sum(len(thing.data.polygons) for thing in meshes)}


folder, *paths = map(Path, sys.argv[1:])
framing = []
(folder / "found.json").write_text(json.dumps({path.name: render(path, folder, framing) for path in paths}))
