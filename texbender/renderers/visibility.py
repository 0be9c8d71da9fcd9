"""Which surface each pixel sees, layer by layer. This is the only part of rendering that has back ends."""

import importlib.util
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from texbender.arrays import Array, length
from texbender.renderers.camera import Camera
from texbender.renderers.rays import RayCaster, ray_caster

if TYPE_CHECKING:  # a job with no model casts rays without waiting for torch to load
    import torch

_STEP = 2e-5  # how far past a hit the search for the next layer starts, in the unit frame


@dataclass(frozen=True)
class Layer:
    pixel: Array  # [P], row * width + column, rising
    face: Array  # [P]
    weights: Array  # [P, 3] barycentric


class Visibility(Protocol):
    """Made from a mesh in the unit frame."""

    name: str

    def layers(self, camera: Camera, count: int = 1, see_through: Array | None = None) -> list[Layer]:
        """One to `count` layers, nearest first. A pixel goes no deeper than a face whose `see_through` [F] is false."""


class RayVisibility:
    name = "embree"

    def __init__(self, caster: RayCaster) -> None:
        self.caster = caster

    def layers(self, camera: Camera, count: int = 1, see_through: Array | None = None) -> list[Layer]:
        pixel = np.arange(camera.width * camera.height)
        directions = camera.rays(pixel)
        # Start at the unit sphere: from a distant camera, single precision could not tell layers apart.
        nearest = -directions @ camera.position
        towards = np.flatnonzero(length(camera.position + nearest[:, None] * directions) < 1.001)
        pixel, directions = pixel[towards], directions[towards]
        origins = camera.position + np.maximum(nearest[towards] - 1.01, 0)[:, None] * directions
        found: list[Layer] = []
        while len(found) < count and len(pixel):
            hits = self.caster.cast(origins, directions)
            hit = np.flatnonzero(hits.face >= 0)
            if not len(hit):
                break
            found.append(Layer(pixel[hit], hits.face[hit], hits.weights[hit]))
            on = hit if see_through is None else hit[see_through[hits.face[hit]]]
            origins = origins[on] + (hits.distance[on, None] + _STEP) * directions[on]
            pixel, directions = pixel[on], directions[on]
        return found or [Layer(pixel[:0], pixel[:0], np.zeros((0, 3), np.float32))]


def clip_positions(vertices: Array, camera: Camera) -> Array:
    """[V, 4] in OpenGL's clip space, with y following the picture's rows, so that nvdiffrast's row 0 is the top."""
    x, y, depth = (vertices @ camera.projection[:, :3].T + camera.projection[:, 3]).T
    middle = camera.translation[2]
    near, far = max(middle - 1.01, 1e-3), max(middle + 1.01, 2e-3)
    z = (depth * (far + near) - 2 * far * near) / (far - near)
    return np.stack([(2 * x + depth) / camera.width - depth, (2 * y + depth) / camera.height - depth, z, depth], 1)


class NvdiffrastVisibility:
    name = "nvdiffrast"

    def __init__(self, vertices: Array, faces: Array, device: "torch.device") -> None:
        import nvdiffrast.torch
        import torch

        self.library = nvdiffrast.torch
        self.context = self.library.RasterizeCudaContext(device=device)
        self.vertices = vertices
        self.faces = torch.as_tensor(faces, dtype=torch.int32, device=device).contiguous()

    def layers(self, camera: Camera, count: int = 1, see_through: Array | None = None) -> list[Layer]:
        import torch

        clip = torch.as_tensor(clip_positions(self.vertices, camera)[None], dtype=torch.float32).to(self.faces.device)
        pixel = np.arange(camera.width * camera.height)
        found: list[Layer] = []
        with self.library.DepthPeeler(self.context, clip, self.faces, (camera.height, camera.width)) as peeler:
            while len(found) < count and len(pixel):
                raster = peeler.rasterize_next_layer()[0].reshape(-1, 4).cpu().numpy()
                pixel = pixel[raster[pixel, 3] > 0]
                if found and not len(pixel):
                    break
                u, v, _, number = raster[pixel].T
                found.append(Layer(pixel, number.astype(np.int32) - 1, np.stack([u, v, 1 - u - v], 1)))
                pixel = pixel if see_through is None else pixel[see_through[found[-1].face]]
        return found


def visibility_for(vertices: Array, faces: Array, device: "torch.device") -> Visibility:
    if device.type == "cuda" and importlib.util.find_spec("nvdiffrast"):
        return NvdiffrastVisibility(vertices, faces, device)
    return RayVisibility(ray_caster(vertices, faces))
