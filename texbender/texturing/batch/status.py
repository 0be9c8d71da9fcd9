"""Which of a batch's jobs are done, which are to do, and which would destroy something."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from texbender.errors import InputError
from texbender.jobs.done import digest_of, is_whole
from texbender.jobs.outputs import Ledger
from texbender.jobs.workers import Workers
from texbender.texturing.batch.job import Job
from texbender.texturing.batch.mesh_facts import MeshFacts, open_meshes
from texbender.texturing.batch.records import Batch, Record, Written, format_1_fingerprints, images_fingerprint


@dataclass(frozen=True)
class JobStatus:
    """A job is done if it has a record, and cannot be done if it has a failure. With neither, it is to do."""

    record: Record | None = None
    failure: str = ""
    remark: str = ""  # a warning about the result's files as they are now

    @property
    def is_to_do(self) -> bool:
        """Whether it must be run."""
        return self.record is None and not self.failure


def unproven_files(batch: Batch, job: Job) -> list[Path]:
    """The result and the report of `job` in `batch`, where they hold something that we cannot show we wrote."""
    target = batch.target(job)
    ledger = Ledger.read(target.parent, target.name)
    present = [path for path in (target, batch.report(job)) if _is_not_empty(path)]
    return [path for path in present if not ledger.wrote(path.name)]


def _is_not_empty(path: Path) -> bool:
    return os.path.lexists(path) and os.lstat(path).st_size > 0


def job_statuses(
    batch: Batch, jobs: Sequence[Job], mesh_facts: Mapping[Path, MeshFacts], workers: Workers, given: Mapping[str, Any]
) -> dict[Job, JobStatus]:
    """Work out which jobs are done. Nothing is written.

    Args:
        batch: Their settings and folder.
        jobs: The jobs.
        mesh_facts: What is known of their meshes.
        workers: To open results that are not as they were recorded.
        given: The options as the caller spelled them, by which records of format 1 are checked.

    Returns:
        Each job's status.

    Raises:
        InputError: If a job would take the place of another job's result, or of a file of the user's.
    """
    records = {job: batch.read_record(job) for job in jobs}
    changed = {job: _changed_files(batch, job, record) for job, record in records.items()}
    to_open = [batch.target(job) for job in jobs if changed[job] and _is_not_empty(batch.target(job))]
    results = open_meshes(to_open, workers)
    statuses = {}
    for job, record in records.items():
        facts = mesh_facts[job.mesh]
        result = results.get(batch.target(job), MeshFacts(failure="not opened"))
        if failure := facts.failure or job.failure:
            statuses[job] = JobStatus(failure=failure)
        elif record is None:
            _refuse_users_files(batch, job)
            statuses[job] = JobStatus()
        elif record.format_version == 1:
            is_same = record.fingerprint in format_1_fingerprints(job, facts.side_files, given)
            statuses[job] = _migrated(batch, job, record, facts, result) if is_same else JobStatus()
        else:
            statuses[job] = _status(batch, job, record, facts, changed[job], result)
    return statuses


def _changed_files(batch: Batch, job: Job, record: Record | None) -> list[Path]:
    """The job's files that are not as its record has them. One of format 1 does not say, so its result is in doubt."""
    target = batch.target(job)
    if record is None or record.format_version == 1:
        return [target] if record else []
    paths = {target.with_name(name): written for name, written in record.files.items()}
    return [path for path, written in paths.items() if digest_of(path) != written.digest]


def _status(
    batch: Batch, job: Job, record: Record, facts: MeshFacts, changed: list[Path], result: MeshFacts
) -> JobStatus:
    """The status of a job that has a record. `facts` are its mesh's, and `result` those of its output, if `changed`."""
    is_current = record.fingerprint == batch.fingerprint(job, facts.side_files)
    if not is_current and _is_not_empty(batch.target(job)) and _is_of_another_job(batch, job, record):
        raise InputError(
            f"{batch.target(job)} is the result of another job, for {record.mesh[0]} in {record.source[0]}. "
            f"For {job.mesh}, name another in the column `output`, choose another folder, or delete that file."
        )
    is_finished = is_current and _has_its_views(batch, job, record)
    if not changed:
        return JobStatus(record if is_finished else None)
    if not _was_edited(batch, job, record, changed, result):
        return JobStatus()
    remark = f"{changed[0].name} has been edited since it was made, and was left as it is."
    if is_finished:
        return JobStatus(record, remark=remark)
    return JobStatus(failure=f"{remark} Move or delete {job.name}, to have it made anew.")


def _is_of_another_job(batch: Batch, job: Job, record: Record) -> bool:
    """Whether the record under this job's name was made by a different job, and not by an earlier run of this one."""
    same_source = bool(set(record.source) & set(batch.places(batch.source)))
    same_images = record.images == images_fingerprint(job)
    if set(record.mesh) & set(batch.places(job.mesh)):
        return not (same_source or same_images)
    was_moved = not os.path.exists(record.mesh[0]) and record.mesh_digest == digest_of(job.mesh)
    return not (was_moved or (same_source and job.is_named))


def _has_its_views(batch: Batch, job: Job, record: Record) -> bool:
    """Whether each file that --keep asks for is as it was written, or else has been edited by the user."""
    if (folder := batch.keep_folder(job)) is None:
        return True
    ledger = Ledger.read(folder, "views")
    return bool(record.kept) and all(
        digest_of(folder / name) == written.digest or (_is_not_empty(folder / name) and not ledger.wrote(name))
        for name, written in record.kept.items()
    )


def _was_edited(batch: Batch, job: Job, record: Record, changed: list[Path], result: MeshFacts) -> bool:
    """Whether the user edited the `changed` files.

    Damage cuts a file short or keeps its size; an edit leaves it whole.
    """
    ledger = Ledger.read(batch.target(job).parent, batch.target(job).name)
    if result.failure or result.lacks_textures or result.faces < record.faces:
        return False
    return all(
        is_whole(path) and path.stat().st_size != record.files[path.name].size and not ledger.wrote(path.name)
        for path in changed
    )


def _migrated(batch: Batch, job: Job, record: Record, facts: MeshFacts, result: MeshFacts) -> JobStatus:
    """The status of a result of format 1, which stays if it is whole.

    No ledger lists it, so it is never written over.
    """
    if result.failure or result.lacks_textures or result.missing_files or not is_whole(batch.report(job)):
        return JobStatus()
    paths = [batch.target(job), batch.report(job), *map(Path, result.side_files)]
    files = {path.name: Written.of(path.read_bytes()) for path in paths}
    made_from = batch.fingerprint(job, facts.side_files)
    migrated = batch.new_record(job, made_from, warnings=record.warnings, faces=result.faces, files=files)
    return JobStatus() if batch.keep else JobStatus(migrated)


def _refuse_users_files(batch: Batch, job: Job) -> None:
    """Raise an InputError if the job, which has no record, would write over a file that is not ours.

    Format 1 wrote the record last, so a result with our report beside it is ours, and is only set aside.
    """
    if not (unproven := unproven_files(batch, job)):
        return
    with suppress(OSError, ValueError, AttributeError):
        if {"views", "seconds", "warnings"} <= json.loads(batch.report(job).read_bytes()).keys():
            return
    raise InputError(
        f"{unproven[0]} was not written by this batch, so it is never overwritten. "
        f"Move it, or name another result for {job.mesh} in the column `output`."
    )
