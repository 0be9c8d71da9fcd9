"""Runs inside Blender: three boxes, of which only the first has a material that glTF's exporter understands."""

import sys

import bpy


def start():
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.mesh.primitive_cube_add()
    thing = bpy.context.object
    material = bpy.data.materials.new("paint")
    material.use_nodes = True
    thing.data.materials.append(material)
    return thing, material.node_tree, material.node_tree.nodes["Principled BSDF"]


def finish(name):
    bpy.ops.wm.save_as_mainfile(filepath=f"{sys.argv[-1]}/{name}.blend")


thing, tree, shader = start()
shader.inputs["Base Color"].default_value = (0.8, 0.1, 0.1, 1)
shader.inputs["Metallic"].default_value = 1
script = bpy.data.texts.new("on_load.py")
script.write(f"open({sys.argv[-1] + '/ran'!r}, 'w')")
script.use_module = True
finish("plain_000")

thing, tree, shader = start()
thing.scale.x = 0.5
for corner in thing.data.color_attributes.new("Col", "FLOAT_COLOR", "CORNER").data:
    corner.color = (0.1, 0.6, 0.1, 1)
attribute = tree.nodes.new("ShaderNodeAttribute")
emission = tree.nodes.new("ShaderNodeEmission")
attribute.attribute_name = "Col"
tree.links.new(attribute.outputs["Color"], emission.inputs["Color"])
tree.links.new(emission.outputs[0], tree.nodes["Material Output"].inputs["Surface"])
finish("attribute_000")

thing, tree, shader = start()
thing.scale.y = 0.3
shader.inputs["Base Color"].default_value = (0, 0, 0.8, 1)
diffuse = tree.nodes.new("ShaderNodeBsdfDiffuse")
mix = tree.nodes.new("ShaderNodeMixShader")
diffuse.inputs["Color"].default_value = (0.4, 0, 0, 1)
tree.links.new(shader.outputs[0], mix.inputs[1])
tree.links.new(diffuse.outputs[0], mix.inputs[2])
tree.links.new(mix.outputs[0], tree.nodes["Material Output"].inputs["Surface"])
finish("mix_000")
