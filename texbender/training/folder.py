"""A run's folder: claimed by one run, and resumed only with the same settings, data and weights."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol, cast

import torch
from accelerate.utils import gather_object
from pydantic import BaseModel

from texbender.devices import resolve_device
from texbender.errors import InputError, plain_errors
from texbender.extras import require_extra
from texbender.files import read_bytes, write_bytes
from texbender.jobs.folders import TRAINING_RUN, claim_folder, working_in
from texbender.training import loop
from texbender.training.provenance import input_fingerprints
from texbender.training.settings import LoopSettings
from texbender.training.task import Task

RUN_FILE = "run.json"
_MAY_CHANGE = {
    f"loop.{key}"
    for key in (
        "steps",
        "micro_batches",
        "activation_checkpointing",
        "save_every",
        "log_every",
        "loader_threads",
        "sheet_every",
        "sheet_items",
    )
}


class TaskSettings(Protocol):
    """A Config that makes its task."""

    def task(self, loop: LoopSettings, device: torch.device) -> Task:
        """Return the task, for a `loop` on `device`."""


def train_task(
    settings: TaskSettings,
    loop_settings: LoopSettings,
    folder: Path,
    device: str,
    on_status: Callable[[loop.Status], None] | None = None,
    on_note: Callable[[str], None] | None = None,
) -> Path:
    """Train, or resume.

    Args:
        settings: What to train.
        loop_settings: How.
        folder: The run's.
        device: auto, cpu, cuda, cuda:N or mps.
        on_status: Shown the curves as they are logged.
        on_note: Told of slow work between steps.

    Returns:
        The folder of the trained model or adapter.
    """
    require_extra("train", "Training")
    where = resolve_device(device)
    accelerator = loop.accelerator_for(where)
    if loop_settings.batch < accelerator.num_processes:
        raise InputError(f"A batch of {loop_settings.batch} is too small for {accelerator.num_processes} processes.")
    real_folder = claim_folder(folder, TRAINING_RUN)
    config = cast(BaseModel, settings)
    with plain_errors(), ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(working_in(folder, TRAINING_RUN))
        inputs = dict(input_fingerprints(config))
        _check_same_run(real_folder, config, loop_settings, inputs)
        torch.manual_seed(loop_settings.seed)  # every process starts from the same weights
        with loop.main_process_first(accelerator):
            task = settings.task(loop_settings, where)
        if len(set(gather_object([(tuple(task.costs), tuple(inputs.items()))]))) > 1:
            raise InputError("The processes see different data. Give them all the same data set.")
        if accelerator.is_main_process:
            described = _described(config, loop_settings) | {"inputs": inputs}
            write_bytes(real_folder / RUN_FILE, json.dumps(described, indent=2).encode())
        loop.run(task, loop_settings, real_folder, accelerator, on_status or _ignore, on_note or _ignore)
    return (folder if folder.is_dir() else real_folder) / loop.EXPORT_FOLDER


def _ignore(news: object) -> None:
    pass


def _described(task: BaseModel, loop_settings: BaseModel) -> dict[str, Any]:
    return {"task": task.model_dump(mode="json"), "loop": loop_settings.model_dump(mode="json")}


def _check_same_run(folder: Path, task: BaseModel, loop_settings: LoopSettings, inputs: dict[str, str]) -> None:
    """A run that has saved nothing yet may start again in any way."""
    export = folder / loop.EXPORT_FOLDER
    if not (folder / loop.CHECKPOINT_FILE).exists():
        if export.is_dir() and any(export.iterdir()):
            raise InputError(
                f"The run in {folder} has no {loop.CHECKPOINT_FILE} to resume from, and starting again would replace "
                f"its {loop.EXPORT_FOLDER}/. Choose another folder, or move that away."
            )
        return
    stored = json.loads(read_bytes(folder / RUN_FILE))
    before = {"task": stored["task"], "loop": stored["loop"]}
    with suppress(ValueError):  # keys that are newer than the run take their defaults; another kind of task fails
        before = _described(task.model_validate(stored["task"]), loop_settings.model_validate(stored["loop"]))
    now = dict(_flat(_described(task, loop_settings)))
    for key, value in _flat(before):
        if key not in _MAY_CHANGE and now.get(key) != value:
            raise InputError(
                f"The run in {folder} has {key} = {value}, not {now.get(key, 'this')}. "
                "Use the same to resume it, or choose another folder."
            )
    for key, value in stored.get("inputs", {}).items():  # TexBender 0.2 recorded none
        if inputs.get(key) != value:
            raise InputError(
                f"The files of {key} have changed since the run in {folder} began. "
                "Restore them to resume that run, or choose another folder."
            )


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield prefix + key, "a table"
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
