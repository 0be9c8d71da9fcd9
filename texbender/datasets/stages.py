"""Take one asset through the stages. Every file is written atomically, and each finished stage is recorded."""

import hashlib
import json
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from texbender.arrays import Array, length, to_bytes
from texbender.assets.loading import Asset, load_asset
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.assets.topology import area_vectors, weld
from texbender.datasets.cameras import camera_of, conditioning_frames
from texbender.datasets.layout import LIGHT_FILE, RIG_FILE, LatentSpace, Layout, save_arrays
from texbender.datasets.loading import Example
from texbender.datasets.opening import Checked, checked, identifier
from texbender.datasets.recipe import STAGES, Stage
from texbender.datasets.records import Record
from texbender.datasets.sources.item import Item
from texbender.datasets.sources.upstream import AdoptedFile
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import write_bytes
from texbender.jobs.done import is_whole
from texbender.models.autoencoder import texture_features
from texbender.models.trellis import TextureModel
from texbender.renderers.rig import Rig, load_rig
from texbender.voxels.crossings import Occupancy
from texbender.voxels.dual_grid import dual_grid
from texbender.voxels.frame import to_grid, to_model_frame
from texbender.voxels.pbr import Contributions, gltf_attributes

_TOKEN_HALVINGS = 4
_LONGEST_SIDE = 0.99999  # of a stored mesh, as in TRELLIS.2
# A shape's measures are cut into steps. Their edges lie away from round numbers, where rounding errors would tell.
_STEPS_PER_UNIT = 211
_STEP_OFFSET = 0.382


@dataclass(frozen=True)
class Job:
    layout: Layout
    until: Stage
    model_folder: Path | None
    device: str
    retry_failed: bool


def is_pending(job: Job, item: Item) -> bool:
    """Whether a worker must look at the asset."""
    record = Record.read(job.layout.record(item.key))
    return _must_open(job, item, record) or _has_work(job, record) or record.as_far_as_whole(job.layout) != record


def _must_open(job: Job, item: Item, record: Record) -> bool:
    """A run that only fetches opens no new mesh, but must not leave a stale one in the tables."""
    return (job.until != "fetch" or record.has("voxels")) and record.is_in_doubt(item)


def _has_work(job: Job, record: Record) -> bool:
    # A failed fetch is tried again unasked: the fault is usually the network's.
    is_blocked = record.failure and record.has("fetch") and not job.retry_failed
    return not (record.has(job.until) or record.skipped or is_blocked)


def process(job: Job, item: Item) -> dict[str, float]:
    """Carries on from what is still good of the asset's record. Returns the seconds that each stage took."""
    path = job.layout.record(item.key)
    seconds: dict[str, float] = {}

    def advanced(record: Record, asset: Asset | None) -> Record:
        stage = STAGES[record.stages_done]
        start = time.perf_counter()
        made = _run_stage(stage, job, item, record, asset)
        made = made.model_copy(update={"stages_done": record.stages_done + 1, "failure": None})
        made.write(path)
        seconds[stage] = time.perf_counter() - start
        return made

    record = Record.read(path)
    if not record.has("fetch"):
        record = advanced(record, None)
    opened = checked(job.layout, item, record) if _must_open(job, item, record) else Checked(record)
    record = opened.record.as_far_as_whole(job.layout)
    if record != opened.record:
        record.write(path)
    while _has_work(job, record):
        record = advanced(record, opened.asset)
    return seconds


def _run_stage(stage: Stage, job: Job, item: Item, record: Record, asset: Asset | None) -> Record:
    if stage == "fetch":
        item.origin.fetch(job.layout.raw)
        return record
    if stage == "voxels":
        return _voxelise(job, item, record, asset or load_asset(item.origin.fetch(job.layout.raw)))
    return _encode(job, item, record) if stage == "latents" else _render(job, record)


def _voxelise(job: Job, item: Item, record: Record, asset: Asset) -> Record:
    if asset.lost_textures:
        raise InputError(f"Its texture {asset.lost_textures[0]} is missing, so it would train in the wrong colours.")
    manifest = job.layout.manifest
    sha256 = identifier(item, asset)
    mesh = asset.mesh
    vertices, faces = weld(to_model_frame(mesh.vertices, mesh.bounds), mesh.faces)
    corners = to_grid(vertices, manifest.resolution)[faces]
    occupancy = Occupancy.of(corners, manifest.resolution)
    tokens = occupancy.level_sizes(_TOKEN_HALVINGS)[-1]
    if not tokens:
        raise InputError(f"It is too thin to fill any voxel at resolution {manifest.resolution}.")
    record = record.model_copy(
        update={"sha256": sha256, "shape": _shape_digest(mesh), "voxels": len(occupancy), "tokens": tokens}
    )
    if tokens > manifest.max_tokens:
        return record.model_copy(update={"skipped": f"{tokens} tokens, over the limit of {manifest.max_tokens}"})
    grid = dual_grid(vertices, faces, manifest.resolution, occupancy)
    voxels: dict[str, Array] = {
        "coords": grid.coords.astype(np.uint16),
        "offsets": (grid.offsets * 255).astype(np.uint8),
        "flags": grid.flags,
        "attrs": gltf_attributes(mesh, Contributions.of(corners, occupancy)),
    }
    if isinstance(item.origin, AdoptedFile):
        voxels = item.origin.fitted(voxels, _TOKEN_HALVINGS)
    placed = (mesh.vertices - mesh.centre) / np.ptp(mesh.bounds, axis=0).max() * _LONGEST_SIDE
    save_arrays(
        job.layout.mesh(sha256),
        vertices=placed.astype(np.float32),
        faces=mesh.faces.astype(np.int32),
        normals=mesh.normals,
    )
    save_arrays(job.layout.voxels(sha256), **voxels)
    return record


def _shape_digest(mesh: Mesh) -> str:
    """The same for copies that were recoloured, moved, scaled, mirrored, reordered or turned by quarters."""
    corners = mesh.unit_vertices[mesh.faces]
    area = length(area_vectors(corners))
    measures = np.r_[
        np.sort(np.ptp(corners, axis=(0, 1))), np.log(area.sum()), np.average(length(corners).mean(1), weights=area)
    ]
    steps = np.floor(measures * _STEPS_PER_UNIT + _STEP_OFFSET).astype(int)
    return hashlib.sha256(repr((len(corners), steps.tolist())).encode()).hexdigest()[:16]


# A cluster's workers outlive a build, so what they keep is keyed by its digest as well as its path.
@lru_cache(1)
def _model(folder: Path, resolution: int, device: str, _: LatentSpace | None) -> TextureModel:
    return TextureModel(str(folder), folder, resolution, resolve_device(device))


@lru_cache(1)
def _rig(root: Path, _: str) -> Rig:
    return load_rig(root / RIG_FILE)


def _opened(job: Job, record: Record) -> tuple[TextureModel, Example]:
    assert job.model_folder is not None and record.sha256 is not None
    model = _model(job.model_folder, job.layout.manifest.resolution, job.device, job.layout.manifest.model)
    return model, Example(job.layout, record.sha256, model.device)


def _finite(values: torch.Tensor) -> Array:
    if not values.isfinite().all():
        raise InputError("The model gave values that are not finite.")
    return values.float().cpu().numpy()


@torch.no_grad()
def _encode(job: Job, item: Item, record: Record) -> Record:
    model, example = _opened(job, record)
    if isinstance(item.origin, AdoptedFile):
        coords, *latents = item.origin.latents()
    else:
        voxels, tokens, shape = model.encode_shape(example.grid)
        texture = model.texture_encoder(texture_features(example.attributes), voxels).mean
        coords = tokens.coords[:, 1:].cpu().numpy()
        latents = [_finite(shape), _finite(texture)]
    if isinstance(item.origin, AdoptedFile):  # its latents can change while its identifier stays
        for path in job.layout.files_of("views", example.sha256):
            path.unlink(missing_ok=True)
    for path, features in zip(job.layout.latents(example.sha256), latents, strict=True):
        save_arrays(path, feats=features, coords=coords.astype(np.uint8))
    return record.model_copy(update={"tokens": len(coords)})


@torch.no_grad()
def _render(job: Job, record: Record) -> Record:
    model, example = _opened(job, record)
    manifest = job.layout.manifest
    assert manifest.views is not None
    frames = conditioning_frames(
        manifest.views.count, np.random.default_rng([manifest.seed, int(example.sha256[:16], 16)])
    )
    attributes = model.decoder(example.latents[2], example.voxels)
    rig = _rig(job.layout.root, manifest.views.rig)
    for number, frame in enumerate(frames):
        frame["envmap_path"] = LIGHT_FILE if (job.layout.root / LIGHT_FILE).exists() else "studio"
        if not is_whole(path := job.layout.view(example.sha256, number)):
            rendered = example.seen_through(camera_of(frame, manifest.views.size), rig).render(attributes)
            write_bytes(path, encode_png(to_bytes(_finite(rendered.straight()))))
    transforms = {"aabb": [[-0.5] * 3, [0.5] * 3], "scale": 1.0, "offset": [0.0] * 3, "frames": frames}
    write_bytes(job.layout.transforms(example.sha256), json.dumps(transforms, indent=1).encode())
    return record
