"""TexBender in Blender: the sidebar's TexBender tab. It runs the installed `texbender` command as a child process."""

import bpy

from . import operators, panel, settings

_CLASSES = (*settings.CLASSES, *operators.CLASSES, *panel.CLASSES)


def register() -> None:
    """Called by Blender when the extension is enabled."""
    for cls in _CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.Scene.texbender = bpy.props.PointerProperty(type=settings.Settings)


def unregister() -> None:
    """Called by Blender when the extension is disabled, and as it quits."""
    operators.stop_running_job()
    del bpy.types.Scene.texbender
    for cls in reversed(_CLASSES):
        bpy.utils.unregister_class(cls)
