"""`texbender dataset build`: list, filter, take every asset through the stages, and summarise."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from texbender.configs import validated
from texbender.datasets.layout import MANIFEST_FILE, LatentSpace, Layout, Manifest, ViewSettings, read_manifest
from texbender.datasets.recipe import STAGES, Recipe, Stage, read_recipe
from texbender.datasets.records import Record
from texbender.datasets.sources.listing import list_items
from texbender.datasets.stages import Job, process
from texbender.datasets.summary import Summary, summarise
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike, claim_folder, held, remove_scratch_files, write_bytes
from texbender.jobs.isolation import TaskError
from texbender.jobs.workers import Workers, default_count
from texbender.models import checkpoints, hub
from texbender.models.autoencoder import Encoder
from texbender.models.trellis import TextureModel, load_model
from texbender.renderers.rig import load_rig


def build_dataset(
    source: PathLike,
    output: PathLike,
    *,
    model: PathLike = "auto",
    until: Stage = "views",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    timeout: float = 1800,
    memory: float | None = None,
    retry_failed: bool = False,
    on_progress: Callable[[int, int], None] | None = None,
    **overrides: Any,
) -> Summary:
    """Build or resume the set in `output`. `overrides` replace the recipe's keys; docs/datasets.md lists them."""
    written, given = read_recipe(source), {key: value for key, value in overrides.items() if value is not None}
    recipe, root = validated(Recipe, dict(written) | given), Path(output).absolute()
    if until not in STAGES:
        raise InputError(f"until must be one of {', '.join(STAGES)}, not {until}.")
    if not all(value is None or value > 0 for value in (workers, timeout, memory)):
        raise InputError("--workers, --timeout and --memory must be above zero.")
    claim_folder(root, MANIFEST_FILE, "data set")
    resolve_device("cpu" if scheduler else device)
    rig = load_rig(recipe.rig, recipe.light) if until == "views" else None
    asked = overrides.get("resolution") or (recipe.resolution if "resolution" in written.model_fields_set else None)
    encoder = _open_model(model, asked) if until in ("latents", "views") else None
    recipe = recipe.model_copy(update={"resolution": encoder.resolution}) if encoder else recipe
    manifest = Manifest(
        **recipe.model_dump(include={"resolution", "max_tokens", "test_share", "seed"}),
        model=_latent_space(encoder) if encoder else None,
        views=ViewSettings(count=recipe.views, size=recipe.view_size, rig=rig.digest) if rig else None,
    )
    if (root / MANIFEST_FILE).exists():
        manifest = read_manifest(root).continued_by(manifest, root)
    layout = Layout(root, manifest)
    items, left_out = list_items(recipe, layout, here=scheduler is None)
    count = workers or default_count(recipe.resolution, device, scheduler)
    job = Job(layout, until, encoder.folder.absolute() if encoder else None, device)
    seconds: Counter[str] = Counter()
    with held(root, "build"):
        write_bytes(root / MANIFEST_FILE, manifest.model_dump_json(indent=2).encode())
        if rig:
            layout.save_rig(rig)
        pending = [item for item in items if _is_pending(Record.read(layout.record(item.key)), until, retry_failed)]
        pool = Workers(count, scheduler, timeout, memory and memory * 1e9)
        for done, ((_, item), outcome) in enumerate(pool.map(process, ((job, item) for item in pending)), 1):
            if isinstance(outcome, TaskError):
                cause = " ".join(str(outcome).replace(str(root), ".").split())[:500]
                Record.read(layout.record(item.key)).model_copy(update={"failure": cause}).write(
                    layout.record(item.key)
                )
            else:
                seconds.update(outcome)
            if on_progress:
                on_progress(done, len(pending))
        remove_scratch_files(root)
        return replace(summarise(layout, items, left_out), worked=len(pending), seconds=dict(seconds))


def _is_pending(record: Record, until: Stage, retry_failed: bool) -> bool:
    # A failed fetch is tried again unasked: the fault is usually the network's, or a file that has since arrived.
    blocked = record.failure and record.has("fetch") and not retry_failed
    return not (record.has(until) or record.skipped or blocked)


def _open_model(model: PathLike, resolution: int | None) -> TextureModel:
    if model == "auto" and hub.missing_files([512]):
        raise InputError(
            "Latents and views need a model: give --model mini, trellis2 or a folder, or stop with --until voxels."
        )
    folder = hub.fetch_autoencoders() if model in ("auto", "trellis2") else model
    return load_model(folder, resolution=resolution, device=torch.device("cpu"))


def _latent_space(model: TextureModel) -> LatentSpace:
    names = model.stems[Encoder].name, Path(checkpoints.TEXTURE_ENCODER).name
    return LatentSpace(digest=model.latent_digest, shape_encoder=names[0], texture_encoder=names[1])
