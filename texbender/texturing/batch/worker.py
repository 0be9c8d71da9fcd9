"""Run one job of a batch, in a worker that keeps the model loaded."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from texbender.assets.loading import Asset, load_asset
from texbender.errors import InputError
from texbender.exports.saving import add_export
from texbender.files import PathLike, writing
from texbender.jobs.outputs import Delivery, Inputs, numbered
from texbender.texturing.batch.job import Job
from texbender.texturing.batch.previews import preview_of
from texbender.texturing.batch.records import Batch, Record, Written
from texbender.texturing.batch.status import unproven_files
from texbender.texturing.completers import choose_model
from texbender.texturing.inputs import Input
from texbender.texturing.options import TextureOptions
from texbender.texturing.result import Result
from texbender.texturing.saving import add_views
from texbender.texturing.session.session import Session

_ATTEMPTS = 3  # at a job whose inputs change while it runs
_loaded: dict[tuple[object, ...], Any] = {}  # at most one model, by what it was loaded from


def _with_model(options: TextureOptions) -> TextureOptions:
    """`options` with their model loaded. The last job's serves again, unless this one names another."""
    if (model := choose_model(options)) is None:
        return options
    key = model.folder, model.resolution, options.adapter, options.dinov3, options.device
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = model
    return replace(options, model=_loaded[key], adapter=None, resolution=None, dinov3=None)


def run_job(asset: Asset, inputs: Sequence[Input], options: TextureOptions, poses: PathLike | None = None) -> Result:
    """`asset`, textured from `inputs` with `options`, and from the `poses` in that file or folder."""
    session = Session(asset, **vars(options))
    session.extend(inputs)
    if poses is not None:
        session.set_poses(poses)
    return session.texture()


def run_one(batch: Batch, job: Job, side_files: Sequence[PathLike], protected: Sequence[PathLike]) -> Record:
    """Texture a mesh, and write the result with its record.

    Args:
        batch: Where it is written.
        job: What to texture.
        side_files: Those that the mesh was last seen to have.
        protected: Inputs of other jobs that lie where this one writes.

    Returns:
        The record.
    """
    options = _with_model(job.settings.options)
    for _ in range(_ATTEMPTS):
        before = batch.fingerprint(job, side_files)
        asset = load_asset(job.mesh)
        result = run_job(asset, job.pictures, options, job.poses)
        side_files = asset.side_files
        if batch.fingerprint(job, side_files) == before:
            return _save(batch, job, asset, result, before, protected)
    raise InputError("Its inputs kept changing while it ran.")


def _save(batch: Batch, job: Job, asset: Asset, result: Result, made_from: str, others: Sequence[PathLike]) -> Record:
    delivery = Delivery(Inputs([*result.inputs, *asset.missing_files, *others]))
    target = batch.target(job)
    warnings = result.warnings + _set_aside(batch, job, delivery.inputs)
    kept = {}
    if folder := batch.keep_folder(job):
        views = add_views(delivery, folder, result.kept_views.files())
        kept = {name: Written.of(delivery.data(folder / name)) for name in views.names}
        warnings += views.warnings
    beside = {batch.report(job).name: result.report_file()}
    added = add_export(delivery, target, result.document, job.settings.export, beside)
    delivery.add(batch.preview_path(job.name), preview_of(result))
    record = batch.new_record(
        job,
        made_from,
        warnings=warnings + added.warnings,
        verdicts=[view["verdict"] for view in result.report["views"] if view.get("verdict")],
        faces=len(asset.mesh.faces),
        files={path.name: Written.of(delivery.data(path)) for path in added.paths},
        kept=kept,
    )
    delivery.add(batch.record_path(job), record.to_bytes())
    delivery.write()
    return record


def _set_aside(batch: Batch, job: Job, inputs: Inputs) -> list[str]:
    """Rename what is in the result's place, unless we can show that we wrote it. Returns warnings of that."""
    warnings = []
    for path in unproven_files(batch, job):
        names = numbered(path, "old")
        aside = next(name for name in names if not os.path.lexists(name) and not inputs.could_mean(name))
        with writing(aside):
            path.rename(aside)
        warnings.append(f"The earlier {path.name} was damaged or out of date, and is now {aside.name}.")
    return warnings
