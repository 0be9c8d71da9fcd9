"""Which surface each pixel sees, layer by layer. This is the only part of rendering that has back ends."""

import importlib.util
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Protocol

import numpy as np

from texbender.arrays import Array
from texbender.parallel import in_threads, slices
from texbender.renderers.camera import Camera
from texbender.renderers.rays import RayCaster, ray_caster

if TYPE_CHECKING:  # a job with no model casts rays without waiting for torch to load
    import torch

_STEP = 2e-5  # how far past a hit the search for the next layer starts, in the unit frame
_CLEAR_RADIUS = 1.001  # a ray that passes further from the origin misses the mesh
_START_RADIUS = 1.01  # all of the mesh lies deeper than this before the origin, with room for rounding
_BAND_PIXELS = 1 << 15  # cast at a time, so that their arrays stay in the processor's cache
_NEAREST_PLANE = 1e-3  # for a camera that is inside the unit sphere


@dataclass(frozen=True)
class Layer:
    """The surface at one depth, for the pixels that have any there."""

    pixel: Array  # [P], row * width + column, rising
    face: Array  # [P]
    weights: Array  # [P, 3] barycentric

    @classmethod
    def joined(cls, pieces: list["Layer"]) -> "Layer":
        """The one layer that `pieces` of it make up, in order."""
        return cls(
            *(np.concatenate([getattr(piece, name) for piece in pieces]) for name in ("pixel", "face", "weights"))
        )


class Visibility(Protocol):
    """Made from a mesh in the unit frame."""

    name: str

    def layers(self, camera: Camera, count: int = 1, see_through: Array | None = None) -> list[Layer]:
        """Find what each pixel sees.

        Args:
            camera: In the unit frame.
            count: The most layers to find.
            see_through: [F], if given; a pixel goes no deeper than a face for which it is false.

        Returns:
            At least one layer, the nearest first.
        """


class RayVisibility:
    """By one ray through each pixel, on the CPU."""

    name = "embree"

    def __init__(self, caster: RayCaster) -> None:
        self.caster = caster

    def layers(self, camera: Camera, count: int = 1, see_through: Array | None = None) -> list[Layer]:
        """The nearest `count` layers that `camera` sees. `see_through` is as for `Visibility.layers`."""
        bands = slices(camera.height, max(_BAND_PIXELS // camera.width, 1))
        pieces = in_threads(lambda rows: self._layers_of_band(camera, rows, count, see_through), bands)
        by_depth = ([piece for piece in same_depth if piece] for same_depth in zip_longest(*pieces))
        nothing = Layer(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3), np.float32))
        return [Layer.joined(same_depth) for same_depth in by_depth] or [nothing]

    def _layers_of_band(self, camera: Camera, rows: slice, count: int, see_through: Array | None) -> list[Layer]:
        directions = camera.ray_grid(rows).reshape(3, -1)
        position = camera.position
        # Start at the unit sphere: from a distant camera, single precision could not tell layers apart.
        to_middle = -np.einsum("c,cp->p", position, directions)
        pixel = np.flatnonzero(position @ position - to_middle**2 < _CLEAR_RADIUS**2)
        directions = directions.take(pixel, 1)
        origins = (position[:, None] + np.maximum(to_middle[pixel] - _START_RADIUS, 0) * directions).T
        directions = directions.T
        pixel += rows.start * camera.width
        found: list[Layer] = []
        while len(pixel):
            hits = self.caster.cast(origins, directions)
            hit = np.flatnonzero(hits.face >= 0)
            if not len(hit):
                break
            found.append(Layer(pixel[hit], hits.face[hit], hits.weights.take(hit, 0)))
            if len(found) == count:
                break
            on = hit if see_through is None else hit[see_through[hits.face[hit]]]
            origins = origins[on] + (hits.distance[on, None] + _STEP) * directions[on]
            directions = directions[on]
            pixel = pixel[on]
        return found


def clip_positions(vertices: Array, camera: Camera) -> Array:
    """[V, 4]: `vertices` in `camera`'s OpenGL clip space, with y down, so that nvdiffrast's row 0 is the top."""
    x, y, depth = (vertices @ camera.projection[:, :3].T + camera.projection[:, 3]).T
    middle = camera.translation[2]
    near = max(middle - _START_RADIUS, _NEAREST_PLANE)
    far = max(middle + _START_RADIUS, 2 * _NEAREST_PLANE)
    z = (depth * (far + near) - 2 * far * near) / (far - near)
    return np.stack([(2 * x + depth) / camera.width - depth, (2 * y + depth) / camera.height - depth, z, depth], 1)


class NvdiffrastVisibility:
    """By depth peeling, on a CUDA device."""

    name = "nvdiffrast"

    def __init__(self, vertices: Array, faces: Array, device: "torch.device") -> None:
        import nvdiffrast.torch
        import torch

        self.library = nvdiffrast.torch
        self.context = self.library.RasterizeCudaContext(device=device)
        self.vertices = vertices
        self.faces = torch.as_tensor(faces, dtype=torch.int32, device=device).contiguous()

    def layers(self, camera: Camera, count: int = 1, see_through: Array | None = None) -> list[Layer]:
        """The nearest `count` layers that `camera` sees. `see_through` is as for `Visibility.layers`."""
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
    """The quickest back end on `device`, for the mesh with these `vertices` and `faces`."""
    if device.type == "cuda" and _nvdiffrast_works(device):
        return NvdiffrastVisibility(vertices, faces, device)
    return RayVisibility(ray_caster(vertices, faces))


@cache
def _nvdiffrast_works(device: "torch.device") -> bool:
    """It is compiled against one torch and one CUDA, so an installed copy may fail to import, or to draw."""
    if not importlib.util.find_spec("nvdiffrast"):
        return False
    if problem := drawing_problem(partial(NvdiffrastVisibility, device=device)):
        logging.getLogger(__name__).warning("nvdiffrast is installed but fails, so Embree is used. %s", problem)
    return problem is None


def drawing_problem(back_end: Callable[[Array, Array], Visibility]) -> str | None:
    """Why a `back_end`, which is made from vertices and faces, cannot draw one triangle; or None if it can."""
    triangle = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0, 0.5, 0]]), np.array([[0, 1, 2]])
    try:
        drawn = back_end(*triangle).layers(Camera.orbit(np.zeros(3), 3, 0, 0, 40, 8))[0].pixel
    except Exception as error:  # a compiled library's errors have no common type
        return f"{type(error).__name__}: {error}."
    return None if len(drawn) else "It drew nothing."
