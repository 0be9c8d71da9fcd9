"""The account of a job, in the form that `--report` writes, and the check of how well each picture is matched."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from texbender.alignment.verdict import Verdict
from texbender.alignment.view import MaskSource, View
from texbender.appearance.observation import Observation
from texbender.arrays import Array, to_bytes
from texbender.assets.mesh import Mesh
from texbender.fusion.evidence import Evidence, Use
from texbender.parallel import in_background, in_threads
from texbender.renderers.camera import Camera
from texbender.renderers.still import Still
from texbender.renderers.visibility import Visibility
from texbender.texturing.keeping import in_file_frame
from texbender.texturing.options import ExistingChoice

_SMALL_SIDE = 384  # in a larger picture, so few pixels lie on an edge that one sample each will do
_LARGEST_SIDE = 1024  # pixels; of a larger picture only every nth row and column is compared, for the same mean error


class RivalReport(TypedDict):
    """Another pose that fits nearly as well."""

    camera: dict[str, Any]
    silhouette_iou: float
    degrees: float


class ViewReport(TypedDict):
    """One picture, one frame of a video, or one view of a sheet."""

    image: str
    frame: NotRequired[int]  # in its video
    crop: dict[str, int] | None  # in its sheet
    verdict: Verdict
    doubts: list[str]
    shows_mesh: bool
    use: dict[str, Any] | None  # what fusion took from it
    matte: MaskSource
    cut: str | None
    warped: bool
    camera: dict[str, Any]  # as a camera file has it
    silhouette_iou: float | None  # None where the mask is only the mesh's silhouette
    masked_psnr: float | None
    rivals: list[RivalReport]


class MapReport(TypedDict):
    """One page of maps."""

    size: int
    uv: Literal["new", "kept"]


class LeftOutReport(TypedDict):
    """A part that was not textured."""

    node: str
    material: str | None
    triangles: int
    kind: str
    why: str


class SurfaceReport(TypedDict):
    """The shares of the surface by where their colour came from, and the side that one more picture should show."""

    seen: float
    copied: float
    invented: float
    kept: float
    next_view: dict[str, float] | None


class Report(TypedDict):
    """A plain dictionary that `json.dumps` takes. docs/texturing.md explains each key."""

    model: str | None
    method: str
    completer: str | None
    existing: ExistingChoice
    could_match: bool  # the old texture, which was replaced, plainly showed the same object
    generation: dict[str, Any] | None
    surface: SurfaceReport
    finish: dict[str, float]
    light_fixed_to: str | None
    seed: int
    up: list[float]
    left_out: list[LeftOutReport]
    maps: list[MapReport]
    seconds: dict[str, float]
    warnings: list[str]
    views: list[ViewReport]


@dataclass(frozen=True)
class Comparison:
    """A picture, cropped to the object, and the finished asset under its recovered camera and light."""

    picture: Array  # [H, W, 4] bytes
    render: Array
    masked_psnr: float | None
    name: str = ""  # its view's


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
        masked = to_bytes(np.dstack([picture, observation.mask[kept]]))
        return Comparison(masked, to_bytes(rendered), psnr, observation.view.name)

    return lambda textured: list(in_threads(partial(compare, textured), observations))


def _stride(observation: Observation) -> int:
    return math.ceil(max(observation.trust.shape) / _LARGEST_SIDE)


def describe_views(
    mesh: Mesh, views: Sequence[View], evidence: Evidence, comparisons: Sequence[Comparison]
) -> list[ViewReport]:
    """Write the report's `views`.

    Args:
        mesh: In whose file's frame the cameras are given.
        views: Every picture.
        evidence: What was made of them.
        comparisons: One for each of its observations, which of a long capture are only a few.

    Returns:
        An entry for each picture.
    """
    pairs = zip(evidence.observations, comparisons, strict=True)
    scores = {id(observation.view): comparison.masked_psnr for observation, comparison in pairs}
    return [_describe_view(mesh, view, evidence.use_of(view), scores.get(id(view))) for view in views]


def _describe_view(mesh: Mesh, view: View, use: Use | None, psnr: float | None) -> ViewReport:
    crop = view.frame.crop

    def as_file(camera: Camera) -> dict[str, Any]:
        return in_file_frame(camera, view, mesh).to_json()

    entry: ViewReport = {
        "image": view.frame.name,
        "crop": dict(zip(("left", "top", "width", "height"), crop, strict=True)) if crop else None,
        "verdict": view.verdict,
        "doubts": [doubt.reason for doubt in view.doubts],
        "shows_mesh": view.shows_mesh,
        "use": asdict(use) if use else None,
        "matte": view.mask_source,
        "cut": view.masked_by,
        "warped": view.warp is not None,
        "camera": as_file(view.camera),
        "silhouette_iou": None if view.mask_source == "mesh" else round(float(view.overlap), 4),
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
    if view.frame.index is not None:
        entry["frame"] = view.frame.index
    return entry
