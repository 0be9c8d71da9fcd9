"""`texbender batch`: texture many meshes, each in isolation and each only once."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from texbender.errors import InputError
from texbender.files import PathLike, located, write_bytes
from texbender.jobs.folders import BATCH, claim_folder, input_files, working_in
from texbender.jobs.isolation import TaskError
from texbender.jobs.outputs import Inputs, check_output, check_writable
from texbender.jobs.tables import as_cell, read_table, write_table
from texbender.jobs.workers import Workers, default_count
from texbender.texturing.batch.folder import jobs_in_folder
from texbender.texturing.batch.job import Job
from texbender.texturing.batch.mesh_facts import MeshFacts, open_meshes, store_facts
from texbender.texturing.batch.page import write_page
from texbender.texturing.batch.previews import preview_from_files
from texbender.texturing.batch.records import RECORD_FOLDER, Batch
from texbender.texturing.batch.settings import FILE_OPTIONS, Settings, default_suffix
from texbender.texturing.batch.status import JobStatus, job_statuses
from texbender.texturing.batch.table import jobs_in_table
from texbender.texturing.batch.worker import run_one
from texbender.texturing.saving import option_files

RESULTS_FILE = "results.csv"
_COLUMNS = ("mesh", "output", "failure", "warnings", "verdict")
_FACTS_FILE = "meshes.json"
_JOB_SECONDS = 6 * 3600  # enough for trellis2 on a CPU
_PROJECTION_MEMORY_AS_RESOLUTION = 256  # a job without a model needs about what one at this voxel resolution does


def texture_many(
    jobs: PathLike,
    output: PathLike,
    *,
    file_format: str | None = None,
    keep: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    on_note: Callable[[str], None] | None = None,
    **options: Any,
) -> list[dict[str, str]]:
    """Texture many meshes. One that fails stops no other, and a rerun does only what is not done.

    Args:
        jobs: A CSV table of jobs, or a folder of meshes with their pictures. docs/batches.md describes both.
        output: The folder for the results, their reports, results.csv and results.html.
        file_format: glb, gltf, vrm, obj, usdz, 3mf or fbx, for each result whose name does not say. By default it
            is glb, or the usual one for `target`.
        keep: A folder that gets a subfolder for each job, with each view's mask, camera and overlay.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: How many processes run jobs. By default one for each core, as memory allows, or one on a GPU.
        on_progress: Called with how many jobs have ended, and how many there are to do.
        on_note: Called with anything worth reading before the jobs start.
        **options: Any of `texture`'s that do not belong to one picture, and `export`'s. A row may overrule them.

    Returns:
        These jobs' rows of results.csv: mesh, output, failure, warnings and verdict.

    Raises:
        InputError: Before any job runs, for a bad table or option, or a result that would destroy a file.
    """
    suffix = default_suffix(file_format, options.get("target"))
    if workers is not None and workers < 1:
        raise InputError("workers must be 1 or more.")
    settle = _Settler(options | {"device": device})
    source = located(jobs)
    files = input_files(source) if source.is_dir() else None
    if files is None:
        listed = settle(jobs_in_table(source, suffix, on_note))
    else:
        listed = settle(jobs_in_folder(source, files, suffix))
    if not listed:
        raise InputError(f"{jobs} has no meshes.")
    batch = Batch(source, Path(os.path.realpath(output)), Path(os.path.realpath(keep)) if keep else None)
    _check_outputs(batch, listed, Inputs(_input_paths(batch, listed, {})))
    claim_folder(output, BATCH)
    resolution = max(_PROJECTION_MEMORY_AS_RESOLUTION, *(job.settings.resolution for job in listed))
    devices = {job.settings.options.device for job in listed}
    pool = Workers(workers or min(default_count(resolution, own, None) for own in devices), None, _JOB_SECONDS, None)
    with working_in(output, BATCH) as folder:
        (folder / RECORD_FOLDER).mkdir(exist_ok=True)
        mesh_facts = open_meshes([job.mesh for job in listed], pool, folder / RECORD_FOLDER / _FACTS_FILE)
        if files is not None:  # only now is it known which pictures are textures
            side_files = Inputs(path for facts in mesh_facts.values() for path in facts.side_files)
            listed = settle(jobs_in_folder(source, files, suffix, side_files))
        inputs = Inputs(_input_paths(batch, listed, mesh_facts))
        _check_outputs(batch, listed, inputs)
        statuses = job_statuses(batch, listed, mesh_facts, pool, options)
        _store(batch, mesh_facts, statuses)
        statuses |= _run(batch, statuses, mesh_facts, pool, on_progress)
        _add_missing_previews(batch, statuses, pool)
        return _write_results(batch, statuses, inputs)


class _Settler:
    """Gives jobs their settings. Those of equal rows are worked out once, since that reads any weights."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given
        self.known: dict[tuple[Any, ...], Settings] = {(): Settings.of(given)}

    def __call__(self, jobs: Sequence[Job]) -> list[Job]:
        return [replace(job, settings=self._settings(job)) for job in jobs]

    def _settings(self, job: Job) -> Settings:
        own = dict(job.own_options)
        seed = own.pop("seed", None)
        if (key := tuple(own.items())) not in self.known:
            try:
                self.known[key] = Settings.of(self.given | own)
            except InputError as error:
                raise InputError(f"The row for {job.name} cannot run. {error}") from error
        settings = self.known[key]
        return settings if seed is None else replace(settings, options=replace(settings.options, seed=seed))


def _input_paths(batch: Batch, jobs: Sequence[Job], mesh_facts: Mapping[Path, MeshFacts]) -> list[PathLike]:
    """Every path that the batch reads, or would if it were there."""
    named = [path for facts in mesh_facts.values() for path in (*facts.side_files, *facts.missing_files)]
    options = {tuple(map(job.own_options.get, FILE_OPTIONS)): job.settings.options for job in jobs}
    from_options = [file for own in options.values() for file in option_files(own)]
    return [batch.source, *from_options, *(file for job in jobs for file in job.files), *named]


def _check_outputs(batch: Batch, jobs: Sequence[Job], inputs: Inputs) -> None:
    """Raise an InputError if two jobs would write the same path, or any would write over an input."""
    writers: dict[str, Job] = {}  # by path, in one case, since many disks do not tell cases apart
    for job in jobs:
        for path in filter(None, (batch.target(job), batch.keep_folder(job))):
            if (other := writers.setdefault(str(located(path)).casefold(), job)) is not job:
                raise InputError(
                    f"The jobs for {other.mesh} and {job.mesh} would both write {path}. "
                    "Name each result in the column `output`."
                )
    targets = {str(located(batch.target(job))).casefold() for job in jobs}
    for job in jobs:
        if any(str(parent).casefold() in targets for parent in located(batch.target(job)).parents):
            raise InputError(f"{job.name} would lie inside another job's result. Name it otherwise in `output`.")
        job.settings.export.check(batch.target(job))
        check_output(batch.target(job), None, inputs)
        check_output(batch.report(job), None, inputs)
        if folder := batch.keep_folder(job):
            check_writable(folder)
    check_output(batch.folder / RESULTS_FILE, None, inputs)


def _store(batch: Batch, mesh_facts: Mapping[Path, MeshFacts], statuses: Mapping[Job, JobStatus]) -> None:
    """Store the meshes' facts, and each record that was migrated from format 1."""
    store_facts(batch.folder / RECORD_FOLDER / _FACTS_FILE, mesh_facts)
    for job, status in statuses.items():
        if status.record and status.record != batch.read_record(job):
            write_bytes(batch.record_path(job), status.record.to_bytes())


def _run(
    batch: Batch,
    statuses: Mapping[Job, JobStatus],
    mesh_facts: Mapping[Path, MeshFacts],
    pool: Workers,
    on_progress: Callable[[int, int], None] | None,
) -> dict[Job, JobStatus]:
    """Run the jobs that are to do, and return the new status of each."""
    inputs_in = defaultdict(list)  # by folder, so that each job is sent only those that it could harm
    for path in _input_paths(batch, list(statuses), mesh_facts):
        for place in {located(path), Path(os.path.realpath(path))}:
            inputs_in[place.parent].append(place)

    def call(job: Job) -> tuple[Any, ...]:
        folders = filter(None, (located(batch.target(job)).parent, batch.keep_folder(job)))
        protected = [path for folder in folders for path in inputs_in[Path(os.path.realpath(folder))]]
        return batch, job, mesh_facts[job.mesh].side_files, protected

    to_do = [job for job, status in statuses.items() if status.is_to_do]
    ended = {}
    for (_, job, *_), outcome in pool.map(run_one, map(call, to_do)):
        ended[job] = JobStatus(failure=str(outcome)) if isinstance(outcome, TaskError) else JobStatus(outcome)
        if on_progress:
            on_progress(len(ended), len(to_do))
    return ended


def _add_missing_previews(batch: Batch, statuses: Mapping[Job, JobStatus], pool: Workers) -> None:
    """Make those of the jobs that failed, and of results that an earlier release left."""
    calls = []
    for job, status in statuses.items():
        batch.preview_path(job.name, is_done=False).unlink(missing_ok=True)
        if job.pictures and not batch.preview_path(job.name, status.record is not None).exists():
            calls.append((batch, job, status.record is not None))
    for (_, job, is_done), preview in pool.map(preview_from_files, calls):
        if not isinstance(preview, TaskError):  # as when the picture itself is what failed
            write_bytes(batch.preview_path(job.name, is_done), preview)


def _write_results(batch: Batch, statuses: Mapping[Job, JobStatus], inputs: Inputs) -> list[dict[str, str]]:
    """Write results.csv and the page, and return these jobs' rows. Other tables' results stay, while they are there."""
    rows = []
    for job, status in statuses.items():
        record = status.record
        rows.append(
            {
                "mesh": str(job.mesh),
                "output": job.name if record else "",
                "failure": status.failure,
                "warnings": " ".join(filter(None, [*record.warnings, status.remark])) if record else "",
                "verdict": ", ".join(record.verdicts) if record else "",
            }
        )
    names = {as_cell(job.name) for job in statuses}
    earlier = {}
    with suppress(InputError):
        for row in read_table(batch.folder / RESULTS_FILE, ["output"]):
            name = row.get("output", "")
            found = [own for own in (name, name.removeprefix("'")) if os.path.isfile(batch.folder / own)]
            if found and name not in names:
                earlier[found[0]] = dict.fromkeys(_COLUMNS, "") | row | {"output": found[0]}
    write_table(batch.folder / RESULTS_FILE, _COLUMNS, [*earlier.values(), *rows])
    previews = [batch.preview_path(job.name, status.record is not None) for job, status in statuses.items()]
    write_page(batch.folder, [*earlier.values(), *rows], [*map(batch.preview_path, earlier), *previews], inputs)
    return rows
