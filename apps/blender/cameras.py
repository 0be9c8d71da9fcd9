"""A scene's camera as TexBender's camera file."""

from typing import Any

import bpy
import numpy as np

_GLTF_TO_WORLD = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])  # Y up becomes Z up
_TO_OPENCV = np.diag([1, -1, -1, 1])  # from Blender's camera axes: y up, and looking along -z


def camera_file(camera: Any, width: int, height: int) -> dict[str, Any]:
    """The JSON for the object `camera`, as if it rendered a picture of that `width` and `height`."""
    graph = bpy.context.evaluated_depsgraph_get()
    camera = camera.evaluated_get(graph)
    projection = np.array(camera.calc_matrix_camera(graph, x=width, y=height))
    K = [
        [projection[0, 0] * width / 2, 0, (1 - projection[0, 2]) * width / 2 - 0.5],
        [0, projection[1, 1] * height / 2, (1 + projection[1, 2]) * height / 2 - 0.5],
        [0, 0, 1],
    ]
    mesh_to_camera = _TO_OPENCV @ np.linalg.inv(np.array(camera.matrix_world.normalized())) @ _GLTF_TO_WORLD
    return {"width": width, "height": height, "K": K, "mesh_to_camera": mesh_to_camera.tolist()}
