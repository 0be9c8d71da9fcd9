"""A job's picture beside four sides of its result, as one small JPEG. Plain ray casting needs no torch and no GPU."""

import io

import numpy as np
from PIL import Image, ImageOps

from texbender.arrays import Array, dot, to_bytes, to_linear, to_srgb
from texbender.assets.loading import load_asset
from texbender.assets.mesh import Mesh
from texbender.assets.movies import BACKDROP
from texbender.geometry.up import Y_UP, upright_rotation
from texbender.renderers.camera import Camera
from texbender.renderers.rays import RayCaster, ray_caster
from texbender.texturing.batch.job import Job
from texbender.texturing.batch.records import Batch
from texbender.texturing.result import Result

_SIDE = 224  # pixels across each tile
_OVERSAMPLING = 2
_SIDES = 4
_ELEVATION_DEG = 15.0
_FOV_DEG = 30.0
_DISTANCE = 1 / np.sin(np.radians(_FOV_DEG / 2))  # at which the unit sphere fills a tile
_AMBIENT = 0.55  # of the light; the rest comes from the camera
_QUALITY = 80


def preview_of(result: Result) -> bytes:
    """The preview of `result`, upright, and starting from the side that its first picture shows."""
    turn = upright_rotation(np.array(result.report["up"]))
    if not result.kept_views.views:
        return _jpeg(_sides(result.subject.mesh, turn, 0))
    view = result.kept_views.views[0]
    x, _, z = turn @ view.camera.position
    return _jpeg([view.frame.reduced(_SIDE), *_sides(result.subject.mesh, turn, np.degrees(np.arctan2(x, z)))])


def preview_from_files(batch: Batch, job: Job, is_done: bool) -> bytes:
    """The preview of a `job` that did not run now: its picture, and if it `is_done`, the result in `batch`'s folder."""
    sides = _sides(load_asset(batch.target(job)).mesh, upright_rotation(Y_UP), 0) if is_done else []
    return _jpeg([job.pictures[0].frames()[0].reduced(_SIDE), *sides])


def _sides(mesh: Mesh, turn: Array, first_azimuth_deg: float) -> list[Array]:
    caster = ray_caster(mesh.unit_vertices, mesh.faces)
    azimuths = first_azimuth_deg + 360 * np.arange(_SIDES) / _SIDES
    size = _OVERSAMPLING * _SIDE
    cameras = [Camera.orbit(np.zeros(3), _DISTANCE, azimuth, _ELEVATION_DEG, _FOV_DEG, size) for azimuth in azimuths]
    return [_render(mesh, caster, camera, turn) for camera in cameras]


def _render(mesh: Mesh, caster: RayCaster, camera: Camera, turn: Array) -> Array:
    """Bytes [H, W, 3]: `mesh`, turned by the rotation `turn`, in its base colour under a headlight."""
    rays = camera.rays(np.arange(camera.width * camera.height)) @ turn
    hits = caster.cast(camera.position @ turn, rays)
    is_hit = hits.face >= 0
    face = hits.face[is_hit]
    weights = hits.weights[is_hit]
    facing = dot(mesh.shading_normals(face, weights, -rays[is_hit]), -rays[is_hit]).clip(0)
    light = _AMBIENT + (1 - _AMBIENT) * facing[:, None]
    pixels = np.full((len(rays), 3), BACKDROP[:3], np.uint8)
    pixels[is_hit] = to_bytes(to_srgb(to_linear(mesh.attributes(face, weights)[:, :3]) * light))
    return pixels.reshape(camera.height, camera.width, 3)


def _jpeg(tiles: list[Array]) -> bytes:
    strip = Image.new("RGB", (len(tiles) * _SIDE, _SIDE))
    for number, tile in enumerate(tiles):
        strip.paste(ImageOps.pad(Image.fromarray(tile), (_SIDE, _SIDE), color=BACKDROP[:3]), (number * _SIDE, 0))
    file = io.BytesIO()
    strip.save(file, "JPEG", quality=_QUALITY)
    return file.getvalue()
