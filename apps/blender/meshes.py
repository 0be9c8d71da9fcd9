"""An object's surface on its way to the command. All work is on copies, which leave no trace in the file."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import radians
from pathlib import Path
from typing import Any

import bpy
import numpy as np

_NAME = "TexBender"
_ISLAND_MARGIN = 0.004  # of the map's width
_SEAM_ANGLE = radians(66)  # Blender's own default


def shown_uvs(mesh: Any) -> Any:
    """The UV map that `mesh`'s textures read by default, or None."""
    return next((layer for layer in mesh.uv_layers if layer.active_render), None)


def painted_uvs(mesh: Any) -> Any:
    """The UV map to paint through: the last that was added here, or else the one that is shown. None if it has none."""
    return next((layer for layer in reversed(mesh.uv_layers) if layer.name.startswith(_NAME)), shown_uvs(mesh))


def topology(target: Any) -> bytes:
    """A digest that changes if the faces or the UVs of the object `target` do."""
    corners = np.empty(len(target.data.loops), np.int32)
    target.data.loops.foreach_get("vertex_index", corners)
    layer = painted_uvs(target.data)
    return hashlib.sha256(corners.tobytes() + (_values(layer).tobytes() if layer else b"")).digest()


def add_uvs(mesh: Any, values: np.ndarray, name: str = _NAME) -> str:
    """Give `mesh` a further UV map with these `values`, and return its name."""
    if (layer := mesh.uv_layers.new(name=name, do_init=False)) is None:
        raise ValueError(f"{mesh.name} needs a new UV map, but has the most that Blender allows. Remove one.")
    layer.uv.foreach_set("vector", values)
    mesh.uv_layers.active = layer
    return layer.name


def unwrapped(target: Any) -> np.ndarray:
    """New UVs for the corners of the object `target`, by Smart UV Project."""
    with _alone(bpy.data.objects.new(_NAME, target.data.copy())) as copy:
        copy.data.transform(target.matrix_world.to_3x3().to_4x4())  # so that texels are square on a stretched object
        name = add_uvs(copy.data, np.zeros(2 * len(copy.data.loops), np.float32))
        bpy.ops.object.mode_set(mode="EDIT")
        try:
            bpy.ops.mesh.reveal()
            bpy.ops.mesh.select_all(action="SELECT")
            bpy.ops.uv.smart_project(
                angle_limit=_SEAM_ANGLE, margin_method="FRACTION", island_margin=_ISLAND_MARGIN, correct_aspect=False
            )
        finally:
            bpy.ops.object.mode_set(mode="OBJECT")
        return _values(copy.data.uv_layers[name])


def export(target: Any, path: Path, new_uvs: np.ndarray | None = None) -> list[str]:
    """Write an object as the viewport shows it, with its modifiers, in the world's frame.

    Args:
        target: The object.
        path: The GLB file.
        new_uvs: If given, these are the file's first UV set, and the object's own follow.

    Returns:
        For each of the object's material slots, or for its lack of any, that material's name in the file.
    """
    copy = target.copy()
    copy.data = target.data.copy()
    with _alone(copy):
        own = painted_uvs(copy.data)
        first = add_uvs(copy.data, new_uvs) if new_uvs is not None else own and own.name
        graph = bpy.context.evaluated_depsgraph_get()
        mesh = bpy.data.meshes.new_from_object(
            copy.evaluated_get(graph), preserve_all_data_layers=True, depsgraph=graph
        )
    blank = bpy.data.materials.new(_NAME)
    try:
        with _alone(bpy.data.objects.new(_NAME, mesh)):
            mesh.transform(target.matrix_world)
            if target.matrix_world.is_negative:
                mesh.flip_normals()
            _put_first(mesh, first)
            if not mesh.materials:
                mesh.materials.append(blank)
            for number, material in enumerate(mesh.materials):
                mesh.materials[number] = material or blank
            bpy.ops.export_scene.gltf(
                filepath=str(path), use_selection=True, use_active_scene=True, export_animations=False
            )
        return [(slot.material or blank).name for slot in target.material_slots] or [blank.name]
    finally:
        bpy.data.materials.remove(blank)


def _values(layer: Any) -> np.ndarray:
    values = np.empty(2 * len(layer.uv), np.float32)
    layer.uv.foreach_get("vector", values)
    return values


def _put_first(mesh: Any, name: str | None) -> None:
    """Make the UV map `name` the first of `mesh`. Blender has no way to move one, so the others are added again."""
    if name not in mesh.uv_layers.keys()[1:]:
        return
    shown = shown_uvs(mesh).name
    others = {layer.name: _values(layer) for layer in mesh.uv_layers if layer.name != name}
    for other in others:
        mesh.uv_layers.remove(mesh.uv_layers[other])
    for other, values in others.items():
        add_uvs(mesh, values, other)
    mesh.uv_layers[shown].active_render = True


@contextmanager
def _alone(copy: Any) -> Iterator[Any]:
    """Within the block, the object `copy` is in the scene, and is all that is selected. Then it and its mesh go."""
    objects = bpy.context.view_layer.objects
    active = objects.active
    selected = list(objects.selected)
    for other in selected:
        other.select_set(False)
    bpy.context.scene.collection.objects.link(copy)
    copy.hide_viewport = False
    copy.select_set(True)
    objects.active = copy
    try:
        yield copy
    finally:
        bpy.data.batch_remove([copy, copy.data])
        for other in selected:
            other.select_set(True)
        objects.active = active
