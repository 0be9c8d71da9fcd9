"""Texture many meshes: each in isolation, and each only once."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from texbender.apps.jobs import Job, jobs_in_folder, jobs_in_table
from texbender.assets.export import OUTPUT_SUFFIXES
from texbender.assets.loading import load_asset
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.evaluation.settings import contents_of
from texbender.files import PathLike, claim_folder, held, remove_scratch_files, write_bytes
from texbender.jobs.isolation import TaskError
from texbender.jobs.tables import write_table
from texbender.jobs.workers import Workers, default_count
from texbender.models.trellis import TextureModel
from texbender.progress import Progress
from texbender.texturing.api import texture
from texbender.texturing.planning import Request, model_for

_RECORDS, _TABLE = ".records", "results.csv"
_MODEL_OPTIONS = ("model", "adapter", "resolution", "dinov3")
_SECONDS = 6 * 3600


@dataclass(frozen=True)
class _Batch:
    folder: Path
    suffix: str
    options: tuple[tuple[str, Any], ...]

    def target(self, job: Job) -> Path:
        has_suffix = job.name.lower().endswith(OUTPUT_SUFFIXES)
        return self.folder / (job.name if has_suffix else job.name.removesuffix(".") + self.suffix)

    def record_path(self, job: Job) -> Path:
        name = self.target(job).relative_to(self.folder).as_posix()
        return self.folder / _RECORDS / f"{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:24]}.json"

    def fingerprint(self, job: Job, side_files: list[str]) -> str:
        named = [Path(value) for key, value in self.options if key in ("model", "adapter") and value]
        files = [job.mesh, *job.images, *job.masks, *job.cameras, *map(Path, side_files), *named]
        options = [pair for pair in self.options if pair[0] != "device"]
        return hashlib.sha256(repr((options, job.seed, contents_of(*files))).encode()).hexdigest()

    def record(self, job: Job) -> dict[str, Any] | None:
        """Of its finished result, if that is still there and its inputs are the same."""
        if not (self.record_path(job).exists() and self.target(job).exists()):
            return None
        record = json.loads(self.record_path(job).read_bytes())
        return record if record["fingerprint"] == self.fingerprint(job, record["side_files"]) else None


@lru_cache(1)
def _model(options: tuple[tuple[str, Any], ...]) -> TextureModel | None:
    given = dict(options)
    name, method, device = given.get("model", "auto"), given.get("method", "auto"), resolve_device(given["device"])
    adapter, resolution, dinov3 = map(given.get, _MODEL_OPTIONS[1:])
    request = Request(name, method, adapter, resolution, dinov3, device, given.get("alpha") == "generate")
    return None if method == "project" else model_for(request, Progress())


def _run(batch: _Batch, job: Job) -> None:
    asset, options = load_asset(job.mesh), dict(batch.options)
    own = {path.resolve() for path in asset.side_files} if job.guessed else set()
    if not (
        views := [view for view in zip(job.images, job.masks, job.cameras, strict=True) if view[0].resolve() not in own]
    ):
        raise InputError(f"It has no picture. Put one beside it, named like {job.mesh.stem}_front.png.")
    if model := _model(batch.options):
        options = {key: value for key, value in options.items() if key not in _MODEL_OPTIONS} | {"model": model}
    images, masks, cameras = zip(*views, strict=True)
    options["seed"] = options.get("seed", 0) if job.seed is None else job.seed
    result = texture(asset, images, masks=masks, cameras=cameras, **options)
    target, side_files = batch.target(job), [str(path.absolute()) for path in asset.side_files]
    result.save(target, report=target.with_name(f"{target.name}.json"))
    record = {"fingerprint": batch.fingerprint(job, side_files), "side_files": side_files}
    write_bytes(
        batch.record_path(job), json.dumps(record | {"warnings": result.warnings + result.losses_in(target)}).encode()
    )


def texture_many(
    jobs: PathLike,
    output: PathLike,
    *,
    file_format: str = "glb",
    device: str = "auto",
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> list[dict[str, str]]:
    """`jobs` is a CSV file or a folder, and `options` are those of `texture`. Returns the rows of results.csv."""
    source, folder = Path(jobs).absolute(), Path(output).absolute()
    batch = _Batch(folder, f".{file_format}", tuple(sorted((options | {"device": device}).items())))
    listed = jobs_in_folder(source, folder) if source.is_dir() else jobs_in_table(source)
    if not listed:
        raise InputError(f"{jobs} has no meshes.")
    targets = Counter(str(batch.target(job)).casefold() for job in listed)
    if repeated := [job for job in listed if targets[str(batch.target(job)).casefold()] > 1]:
        raise InputError(
            f"Several jobs would write {batch.target(repeated[0]).name}. Name each in the column `output`."
        )
    if inputs := [job.mesh for job in listed if targets[str(job.mesh).casefold()]]:
        raise InputError(f"{inputs[0]} is one of the inputs, and inputs are never overwritten. Choose another folder.")
    claim_folder(folder, _RECORDS, "batch")
    model = _model(batch.options)  # its weights are read by the workers, but a bad name shows now
    count = workers or default_count(max(model.resolution if model else 0, 256), device, None)
    failures = {}
    with held(folder, "batch"):
        (folder / _RECORDS).mkdir(exist_ok=True)
        calls = [(batch, job) for job in listed if not batch.record(job)]
        for done, ((_, job), outcome) in enumerate(Workers(count, None, _SECONDS, None).map(_run, calls), 1):
            failures[job] = str(outcome) if isinstance(outcome, TaskError) else ""
            if on_progress:
                on_progress(done, len(calls))
        remove_scratch_files(folder)
        rows = [
            {
                "mesh": str(job.mesh),
                "output": "" if failures.get(job) else batch.target(job).relative_to(folder).as_posix(),
                "failure": failures.get(job, ""),
                "warnings": " ".join((batch.record(job) or {}).get("warnings", [])),
            }
            for job in listed
        ]
        write_table(folder / _TABLE, list(rows[0]), rows)
    return rows
