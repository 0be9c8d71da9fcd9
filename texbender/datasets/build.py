"""`texbender dataset build`: list, filter, take every asset through the stages, and summarise."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from texbender.configs import validated
from texbender.datasets.layout import MANIFEST_FILE, LatentSpace, Layout, Manifest, ViewSettings, read_manifest
from texbender.datasets.membership import record_source
from texbender.datasets.recipe import FULL_RESOLUTION, STAGES, Recipe, Stage, read_recipe
from texbender.datasets.records import MadeFrom, Record
from texbender.datasets.sources.item import Item
from texbender.datasets.sources.listing import list_items
from texbender.datasets.stages import Job, is_pending, process
from texbender.datasets.summary import Summary, summarise
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike, write_bytes
from texbender.jobs.folders import DATA_SET, claim_folder, working_in
from texbender.jobs.isolation import TaskError
from texbender.jobs.outputs import Inputs
from texbender.jobs.workers import Workers, default_count
from texbender.models import bundled, hub
from texbender.models.autoencoder import Encoder
from texbender.models.pipeline_file import TEXTURE_ENCODER
from texbender.models.trellis import TextureModel, load_model
from texbender.parallel import in_threads
from texbender.renderers.rig import Rig, load_rig

_LONGEST_CAUSE = 500  # characters in failures.csv
_BYTES_PER_GB = 1e9


@dataclass(frozen=True)
class _Plan:
    """What a build has settled before it starts."""

    recipe: Recipe
    layout: Layout
    encoder: TextureModel | None
    rig: Rig | None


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
    """Build a data set, or bring one up to date.

    Args:
        source: A recipe, a folder of meshes, or a set that upstream's scripts made.
        output: The set's folder.
        model: auto, mini, mini-32, trellis2 or a checkpoint folder, to encode with.
        until: The last stage: fetch, voxels, latents or views.
        workers: How many local processes. By default one for each core, as memory allows, or one on a GPU.
        scheduler: A Dask scheduler's address, in place of local processes.
        device: Each worker's device.
        timeout: Seconds that one asset may take.
        memory: GB that one worker may use. By default, its share.
        retry_failed: Whether to try again the assets that failed, though their files are unchanged.
        on_progress: Called with how many assets have ended, and how many there are to do.
        **overrides: In place of the recipe's keys, which docs/datasets.md lists.

    Returns:
        How many assets are in each split, failed, or were left out.
    """
    if until not in STAGES:
        raise InputError(f"until must be one of {', '.join(STAGES)}, not {until}.")
    if not all(value is None or value > 0 for value in (workers, timeout, memory)):
        raise InputError("--workers, --timeout and --memory must be above zero.")
    resolve_device("cpu" if scheduler else device)
    plan = _plan_build(source, output, model, until, overrides)
    layout = plan.layout
    items, left_out = list_items(plan.recipe, layout, is_local=scheduler is None)
    count = workers or default_count(plan.recipe.resolution, device, scheduler)
    job = Job(layout, until, plan.encoder.folder.absolute() if plan.encoder else None, device, retry_failed)
    with working_in(output, DATA_SET):
        if plan.rig:
            layout.check_rig_files(plan.rig, Inputs([source, plan.recipe.rig, plan.recipe.light]))
        write_bytes(layout.root / MANIFEST_FILE, layout.manifest.model_dump_json(indent=2).encode())
        if plan.rig:
            layout.save_rig(plan.rig)
        pool = Workers(count, scheduler, timeout, memory and memory * _BYTES_PER_GB)
        worked, seconds = _process_pending(job, items, pool, on_progress)
        summary = summarise(layout, items, left_out)
        record_source(layout, plan.recipe.source)
        return replace(summary, worked=worked, seconds=seconds)


def _plan_build(
    source: PathLike, output: PathLike, model: PathLike, until: Stage, overrides: Mapping[str, Any]
) -> _Plan:
    """Merge the recipe with the overrides, open the model and the rig, and check all against the set so far."""
    written = read_recipe(source)
    given = {key: value for key, value in overrides.items() if value is not None}
    recipe = validated(Recipe, dict(written) | given)
    root = claim_folder(output, DATA_SET)
    if (folder := getattr(recipe.source, "path", None)) and folder in Inputs([root]):
        raise InputError(f"{output} is the source, and inputs are never overwritten. Choose another folder.")
    earlier = read_manifest(root) if os.path.exists(root / MANIFEST_FILE) else None
    rig = load_rig(recipe.rig, recipe.light) if until == "views" else None
    encoder = None
    if until in ("latents", "views"):
        if earlier and earlier.model:
            model = bundled.matching_set(model, earlier.model.digest)
        names_resolution = "resolution" in given or "resolution" in written.model_fields_set
        encoder = _open_model(model, recipe.resolution if names_resolution else None)
        recipe = recipe.model_copy(update={"resolution": encoder.resolution})
    manifest = Manifest(
        **recipe.model_dump(include={"resolution", "max_tokens", "test_share", "seed"}),
        model=_latent_space(encoder) if encoder else None,
        views=ViewSettings(count=recipe.views, size=recipe.view_size, rig=rig.digest) if rig else None,
    )
    return _Plan(recipe, Layout(root, earlier.continued_by(manifest, root) if earlier else manifest), encoder, rig)


def _process_pending(
    job: Job, items: Sequence[Item], pool: Workers, on_progress: Callable[[int, int], None] | None
) -> tuple[int, dict[str, float]]:
    """Work on the assets that need it. Returns how many did, and the seconds that each stage took."""
    needs = in_threads(lambda item: is_pending(job, item), items)
    pending = [item for item, is_needed in zip(items, needs, strict=True) if is_needed]
    seconds: Counter[str] = Counter()
    worked = 0
    for done, ((_, item), outcome) in enumerate(pool.map(process, ((job, item) for item in pending)), 1):
        if isinstance(outcome, TaskError):
            _record_failure(job.layout, item, outcome)
        else:
            seconds.update(outcome)
        worked += bool(outcome)
        if on_progress:
            on_progress(done, len(pending))
    return worked, dict(seconds)


def _record_failure(layout: Layout, item: Item, error: TaskError) -> None:
    record = Record.read(layout.record(item.key))
    cause = " ".join(str(error).replace(str(layout.root), ".").split())[:_LONGEST_CAUSE]
    changes: dict[str, Any] = {"failure": cause, "stages_done": min(record.stages_done, len(STAGES) - 1)}
    if item.path and record.has("fetch") and record.made_from is None:  # opening it brought the worker down
        changes["made_from"] = MadeFrom.of(item, [], is_complete=True)
    record.model_copy(update=changes).write(layout.record(item.key))


def _open_model(model: PathLike, resolution: int | None) -> TextureModel:
    if model == "auto" and hub.missing_files([FULL_RESOLUTION]):
        raise InputError(
            "Latents and views need a model: give --model mini, trellis2 or a folder, or stop with --until voxels."
        )
    folder = hub.fetch_autoencoders() if model in ("auto", "trellis2") else model
    return load_model(folder, resolution=resolution, device=torch.device("cpu"))


def _latent_space(model: TextureModel) -> LatentSpace:
    return LatentSpace(
        digest=model.latent_digest,
        shape_encoder=model.stems[Encoder].name,
        texture_encoder=Path(TEXTURE_ENCODER).name,
    )
