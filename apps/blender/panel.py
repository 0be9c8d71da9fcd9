"""The tab in the 3D viewport's sidebar."""

import textwrap
from pathlib import Path
from typing import Any

import bpy

from . import operators

_PIXELS_PER_LETTER = 7.5  # Blender does not wrap labels itself


class TEXBENDER_UL_inputs(bpy.types.UIList):
    """The pictures and videos."""

    def draw_item(self, _context: Any, layout: Any, _data: Any, item: Any, _icon: int, _owner: Any, _key: str) -> None:
        layout.label(text=Path(item.path).name, icon="CAMERA_DATA" if item.camera else "IMAGE_DATA", translate=False)


class TEXBENDER_PT_job(bpy.types.Panel):
    """Set up the job, run it, and read what it said."""

    bl_label = "TexBender"
    bl_category = "TexBender"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"

    def draw(self, context: Any) -> None:
        layout = self.layout
        layout.use_property_split = True
        layout.use_property_decorate = False
        settings = context.scene.texbender
        target = context.active_object
        is_mesh = target is not None and target.type == "MESH"
        layout.label(text=target.name if is_mesh else "Select a mesh object", icon="OBJECT_DATA", translate=not is_mesh)
        row = layout.row()
        row.template_list("TEXBENDER_UL_inputs", "", settings, "inputs", settings, "selected", rows=3)
        buttons = row.column(align=True)
        buttons.operator("texbender.add_inputs", text="", icon="ADD")
        buttons.operator("texbender.remove_input", text="", icon="REMOVE")
        if 0 <= settings.selected < len(settings.inputs):
            for name in ("path", "mask", "camera"):
                layout.prop(settings.inputs[settings.selected], name)
        for name in ("texture_size", "existing", "seed"):
            layout.prop(settings, name)
        if job := operators.status.job:
            layout.progress(text=job.stage.capitalize(), factor=job.fraction)
            layout.operator("texbender.cancel", icon="CANCEL")
        else:
            layout.operator("texbender.texture", icon="MATERIAL")
        width = int(context.region.width / (_PIXELS_PER_LETTER * context.preferences.view.ui_scale))
        for message in operators.status.messages:
            box = layout.box().column(align=True)
            for line in textwrap.wrap(message, max(width, 1)):
                box.label(text=line, translate=False)


CLASSES = (TEXBENDER_UL_inputs, TEXBENDER_PT_job)
