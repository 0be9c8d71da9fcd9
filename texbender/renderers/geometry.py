"""The points of a mesh that a camera sees, with their normals."""

from collections.abc import Sequence

import numpy as np

from texbender.arrays import Array, interpolate, unit
from texbender.assets.mesh import Mesh
from texbender.parallel import in_threads, slices
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import ShadingPoints
from texbender.renderers.visibility import Layer


def shading_points(mesh: Mesh, camera: Camera, layers: Sequence[Layer]) -> ShadingPoints:
    """Find where each sample of a view lies on the mesh, and which way it faces.

    Args:
        mesh: What is seen.
        camera: In the unit frame.
        layers: The faces that the camera's samples meet.

    Returns:
        The points of all the layers, nearest layer first.
    """
    face = np.concatenate([layer.face for layer in layers])
    weights = np.concatenate([layer.weights for layer in layers])
    points, normals, towards = (np.empty((len(face), 3)) for _ in range(3))

    def fill(part: slice) -> None:
        corners: Array = mesh.unit_vertices.take(mesh.faces.take(face[part], 0), 0)
        points[part] = interpolate(corners, weights[part])
        towards[part] = unit(camera.position - points[part])
        normals[part] = mesh.shading_normals(face[part], weights[part], towards[part])

    list(in_threads(fill, slices(len(face))))
    return ShadingPoints(face, weights, points, normals, towards)
