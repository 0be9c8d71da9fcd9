"""How well each picture is matched, in the form that `--report` writes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from texbender.alignment.view import View
from texbender.appearance.observation import Observation
from texbender.arrays import Array, to_bytes
from texbender.assets.mesh import Mesh
from texbender.parallel import in_background, in_threads
from texbender.renderers.camera import Camera
from texbender.renderers.still import Still
from texbender.renderers.visibility import Visibility

_SMALL_SIDE = 384  # in a larger picture, so few pixels lie on an edge that one sample each will do
_LARGEST_SIDE = 1024  # pixels; of a larger picture only every nth row and column is compared, for the same mean error


@dataclass(frozen=True)
class Comparison:
    """A picture, cropped to the object, and the finished asset under its recovered camera and light."""

    picture: Array  # [H, W, 4] bytes
    render: Array
    masked_psnr: float | None


def start_comparing(
    mesh: Mesh, visibility: Visibility, observations: Sequence[Observation]
) -> Callable[[Mesh], list[Comparison]]:
    """Begin to light the first picture's view in the background, while its texture is still being made.

    Args:
        mesh: With its old materials.
        visibility: For that mesh.
        observations: The pictures that show it, each with its camera and light.

    Returns:
        A function that takes the textured mesh, and compares it with each picture.
    """

    def still_of(shape: Mesh, observation: Observation) -> Still:
        camera = observation.camera.strided(_stride(observation))
        is_small = max(camera.width, camera.height) <= _SMALL_SIDE
        return Still.of(shape, visibility, camera, observation.light, supersampled=is_small)

    # Only the first, since a view of a large picture holds a hundred megabytes.
    prepared = in_background(lambda: [still_of(mesh, first) for first in observations[:1]])

    def compare(textured: Mesh, observation: Observation) -> Comparison:
        is_prepared = observation is observations[0] and np.array_equal(textured.see_through, mesh.see_through)
        rendered = (prepared()[0] if is_prepared else still_of(textured, observation)).render(textured)
        kept = np.s_[:: _stride(observation), :: _stride(observation)]
        picture = observation.picture[kept]
        error = (rendered[..., :3] - picture)[(observation.trust[kept] > 0.5) & (rendered[..., 3] > 0.5)]
        psnr = round(float(-10 * np.log10((error**2).mean() + 1e-8)), 2) if error.size else None
        return Comparison(to_bytes(np.dstack([picture, observation.mask[kept]])), to_bytes(rendered), psnr)

    return lambda textured: list(in_threads(partial(compare, textured), observations))


def _stride(observation: Observation) -> int:
    return math.ceil(max(observation.trust.shape) / _LARGEST_SIDE)


def describe_views(mesh: Mesh, views: Sequence[View], comparisons: Sequence[Comparison]) -> list[dict[str, Any]]:
    """Write the report's `views`.

    Args:
        mesh: In whose file's frame the cameras are given.
        views: Every picture.
        comparisons: One for each of those that shows the mesh.

    Returns:
        An entry for each picture.
    """
    scores = (comparison.masked_psnr for comparison in comparisons)
    return [_describe_view(mesh, view, next(scores) if view.shows_mesh else None) for view in views]


def _describe_view(mesh: Mesh, view: View, psnr: float | None) -> dict[str, Any]:
    width, height = view.frame.full_size

    def as_file(camera: Camera) -> dict[str, Any]:
        return camera.resized(width, height).to_file_frame(mesh.centre, mesh.radius).to_json()

    return {
        "image": view.frame.name,
        "crop": view.frame.crop and dict(zip(("left", "top", "width", "height"), view.frame.crop, strict=True)),
        "verdict": view.verdict,
        "doubts": [doubt.reason for doubt in view.doubts],
        "shows_mesh": view.shows_mesh,
        "matte": view.mask_source,
        "cut": view.cut,
        "warped": view.warp is not None,
        "camera": as_file(view.camera),
        "silhouette_iou": round(float(view.overlap), 4),
        "masked_psnr": psnr,
        "rivals": [
            {
                "camera": as_file(rival.camera),
                "silhouette_iou": round(float(rival.overlap), 4),
                "degrees": round(rival.degrees, 1),
            }
            for rival in view.rivals
        ],
    }
