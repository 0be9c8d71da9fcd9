"""What the user sets: the command's place in the preferences, and the job in the scene."""

from typing import Any

import bpy
from bpy.props import CollectionProperty, EnumProperty, IntProperty, PointerProperty, StringProperty


class Preferences(bpy.types.AddonPreferences):
    """Where TexBender is installed."""

    bl_idname = __package__

    command: StringProperty(
        name="Command",
        description="The texbender program, in the bin or Scripts folder of the Python that it is installed in",
        default="texbender",
        subtype="FILE_PATH",
    )

    def draw(self, _context: Any) -> None:
        self.layout.prop(self, "command")


class Input(bpy.types.PropertyGroup):
    """One picture, folder of pictures, or video."""

    path: StringProperty(name="File", description="A picture, a folder of them, or a video", subtype="FILE_PATH")
    mask: StringProperty(name="Mask", description="Optional: white on the object", subtype="FILE_PATH")
    camera: PointerProperty(
        name="Camera",
        description="Optional: the scene's camera that this picture was taken from. Without one, it is found",
        type=bpy.types.Object,
        poll=lambda _, candidate: candidate.type == "CAMERA",
    )


class Settings(bpy.types.PropertyGroup):
    """The job. Its object is the active one."""

    inputs: CollectionProperty(type=Input)
    selected: IntProperty()
    texture_size: IntProperty(name="Texture Size", description="In texels", default=2048, min=64, max=8192)
    existing: EnumProperty(
        name="Old Texture",
        items=[
            ("replace", "Replace", "Use the pictures alone"),
            ("match", "Match", "Where no picture sees, recolour the old texture to match them"),
            ("keep", "Keep", "Change only what the pictures cover"),
        ],
    )
    seed: IntProperty(name="Seed", min=0)


CLASSES = (Preferences, Input, Settings)
