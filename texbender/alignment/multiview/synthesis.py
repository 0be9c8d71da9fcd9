"""Features of a placed shot as it would look from further round, by warping it over the mesh.

SIFT matches across about 30° of viewpoint. As in ASIFT (Morel and Yu 2009), synthetic views double that.
"""

from dataclasses import replace

import cv2
import numpy as np

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.features import Features, SyntheticView
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.outlines import distance_inside, values_at
from texbender.arrays import Array, to_bytes
from texbender.renderers.camera import Camera

_TURN = np.radians(38)
_AXES = ((0, 1, 0), (0, -1, 0), (1, 0, 0), (-1, 0, 0))  # the camera's: to either side, up and down
_CLEAR_OF_EDGE = 3  # pixels


def synthetic_views(model: Reconstruction, number: int) -> list[SyntheticView]:
    """Those around the placed shot `number`, which `model` keeps."""
    if number not in model.synthetic:
        source = Drawing.of(model, number)
        model.synthetic[number] = [_view(source, _turned(source.camera, np.array(axis))) for axis in _AXES]
    return model.synthetic[number]


def _turned(camera: Camera, axis: Array) -> Camera:
    pose = camera.mesh_to_camera.copy()
    pose[:3, :3] = cv2.Rodrigues(_TURN * axis)[0] @ camera.rotation
    return replace(camera, mesh_to_camera=pose)


def _view(source: Drawing, camera: Camera) -> SyntheticView:
    target = replace(source.seen_by(camera), mask=None)
    at, points, normals = target.surface
    shown, facing = source.showing(points, normals)
    column, row = at[facing > 0].T
    lookup = np.zeros((*target.window.shape, 2), np.float32)
    lookup[row, column] = shown[facing > 0]
    known = np.zeros(target.window.shape, bool)
    known[row, column] = True
    rgb = cv2.remap(source.edges.rgb, lookup, None, cv2.INTER_LINEAR)
    rgb[~known] = rgb[known].mean(0) if known.any() else 0
    features = Features.of(to_bytes(rgb), (distance_inside(known) > _CLEAR_OF_EDGE).view(np.uint8))
    lifted = target.pose.lift(features.at, values_at(target.sketch.nearness, features.at))
    return SyntheticView(features, lifted, camera.position)
