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
from texbender.datasets.opening import Opened, identifier, reopen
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

_TOKEN_HALVINGS = 4  # of the voxel grid, by the encoder: a token covers 16³ voxels
_LONGEST_SIDE = 0.99999  # of a stored mesh, as in TRELLIS.2
# A shape's measures are cut into steps. Their edges lie away from round numbers, where rounding errors would tell.
_STEPS_PER_UNIT = 211
_STEP_OFFSET = 0.382  # of a step
_DIGEST_DIGITS = 16  # hexadecimal: 64 bits, for a shape's digest and for an asset's seed


@dataclass(frozen=True)
class Job:
    """What a worker needs to know of the build."""

    layout: Layout
    until: Stage
    model_folder: Path | None
    device: str
    retry_failed: bool


def is_pending(job: Job, item: Item) -> bool:
    """Whether a worker must look at `item`, for `job`."""
    record = Record.read(job.layout.record(item.key))
    return _must_open(job, item, record) or _has_work(job, record) or record.rolled_back(job.layout) != record


def _must_open(job: Job, item: Item, record: Record) -> bool:
    """A run that only fetches opens no new mesh, but must not leave a stale one in the tables."""
    return (job.until != "fetch" or record.has("voxels")) and record.may_be_stale(item)


def _has_work(job: Job, record: Record) -> bool:
    # A failed fetch is tried again unasked: the fault is usually the network's.
    is_blocked = record.failure and record.has("fetch") and not job.retry_failed
    return not (record.has(job.until) or record.skipped or is_blocked)


def process(job: Job, item: Item) -> dict[str, float]:
    """Take `item` through the stages that `job` asks for and that it lacks. Returns the seconds that each took."""
    path = job.layout.record(item.key)
    seconds: dict[str, float] = {}

    def run_next_stage(record: Record, asset: Asset | None) -> Record:
        stage = STAGES[record.stages_done]
        start = time.perf_counter()
        made = _run_stage(stage, job, item, record, asset)
        made = made.model_copy(update={"stages_done": record.stages_done + 1, "failure": None})
        made.write(path)
        seconds[stage] = time.perf_counter() - start
        return made

    record = Record.read(path)
    if not record.has("fetch"):
        record = run_next_stage(record, None)
    opened = reopen(job.layout, item, record) if _must_open(job, item, record) else Opened(record)
    record = opened.record.rolled_back(job.layout)
    if record != opened.record:
        record.write(path)
    while _has_work(job, record):
        record = run_next_stage(record, opened.asset)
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
    """A digest that copies share, though recoloured, moved, scaled, mirrored, reordered or turned by quarters."""
    corners = mesh.unit_vertices[mesh.faces]
    area = length(area_vectors(corners))
    sides = np.sort(np.ptp(corners, axis=(0, 1)))
    mean_radius = np.average(length(corners).mean(1), weights=area)
    measures = np.r_[sides, np.log(area.sum()), mean_radius]
    steps = np.floor(measures * _STEPS_PER_UNIT + _STEP_OFFSET).astype(int)
    return hashlib.sha256(repr((len(corners), steps.tolist())).encode()).hexdigest()[:_DIGEST_DIGITS]


# A cluster's workers outlive a build, so what they keep is keyed by its digest as well as its path.
@lru_cache(1)
def _model(folder: Path, resolution: int, device: str, _: LatentSpace | None) -> TextureModel:
    return TextureModel(str(folder), folder, resolution, resolve_device(device))


@lru_cache(1)
def _rig(root: Path, _: str) -> Rig:
    return load_rig(root / RIG_FILE)


def _model_and_example(job: Job, record: Record) -> tuple[TextureModel, Example]:
    assert job.model_folder is not None and record.sha256 is not None
    model = _model(job.model_folder, job.layout.manifest.resolution, job.device, job.layout.manifest.model)
    return model, Example(job.layout, record.sha256, model.device)


def _finite(values: torch.Tensor) -> Array:
    if not values.isfinite().all():
        raise InputError("The model gave values that are not finite.")
    return values.float().cpu().numpy()


@torch.no_grad()
def _encode(job: Job, item: Item, record: Record) -> Record:
    model, example = _model_and_example(job, record)
    if isinstance(item.origin, AdoptedFile):
        coords, *latents = item.origin.latents()
        # Its latents can change while its identifier stays, so its views are made anew.
        for path in job.layout.files_of("views", example.sha256):
            path.unlink(missing_ok=True)
    else:
        voxels, tokens, shape = model.encode_shape(example.grid)
        texture = model.texture_encoder(texture_features(example.attributes), voxels).mean
        coords = tokens.coords[:, 1:].cpu().numpy()
        latents = [_finite(shape), _finite(texture)]
    for path, features in zip(job.layout.latents(example.sha256), latents, strict=True):
        save_arrays(path, feats=features, coords=coords.astype(np.uint8))
    return record.model_copy(update={"tokens": len(coords)})


@torch.no_grad()
def _render(job: Job, record: Record) -> Record:
    model, example = _model_and_example(job, record)
    manifest = job.layout.manifest
    assert manifest.views is not None
    random = np.random.default_rng([manifest.seed, int(example.sha256[:_DIGEST_DIGITS], base=16)])
    frames = conditioning_frames(manifest.views.count, random)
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
