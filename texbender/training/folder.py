"""A run's folder: claimed by one run, and resumed only with the same settings."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate.utils import gather_object

from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import claim_folder, held, read_bytes, remove_scratch_files, write_bytes
from texbender.training import loop
from texbender.training.settings import LoopSettings
from texbender.training.task import Task

RUN_FILE = "run.json"
_MAY_CHANGE = {
    f"loop.{key}" for key in ("steps", "micro_batches", "activation_checkpointing", "save_every", "log_every")
}


class TaskSettings(Protocol):
    def task(self, loop: LoopSettings, device: torch.device) -> Task: ...

    def model_dump_json(self) -> str: ...


def train_task(
    settings: TaskSettings,
    loop_settings: LoopSettings,
    folder: Path,
    device: str,
    on_status: Callable[[loop.Status], None] | None = None,
) -> Path:
    """Train, or resume. Returns the folder of the trained model or adapter."""
    accelerator = loop.accelerator_for(loop_settings, resolve_device(device))
    if loop_settings.batch < accelerator.num_processes:
        raise InputError(f"A batch of {loop_settings.batch} is too small for {accelerator.num_processes} processes.")
    described = {"task": json.loads(settings.model_dump_json()), "loop": loop_settings.model_dump(mode="json")}
    claim_folder(folder, RUN_FILE, "training run")
    _check_same_run(folder, described)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(held(folder, "training run"))
        torch.manual_seed(loop_settings.seed)  # every process starts from the same weights
        with accelerator.main_process_first():
            task = settings.task(
                loop_settings, torch.device("cpu") if accelerator.device.type == "cpu" else accelerator.device
            )
        if len(set(gather_object([tuple(task.costs)]))) > 1:
            raise InputError("The processes see different data. Give them all the same data set.")
        if accelerator.is_main_process:
            remove_scratch_files(folder)
            write_bytes(folder / RUN_FILE, json.dumps(described, indent=2).encode())
        loop.run(task, loop_settings, folder, accelerator, on_status or (lambda status: None))
    return folder / loop.EXPORT_FOLDER


def _check_same_run(folder: Path, described: dict[str, Any]) -> None:
    if not (folder / loop.CHECKPOINT_FILE).exists():
        return
    now = dict(_flat(described))
    for key, before in _flat(json.loads(read_bytes(folder / RUN_FILE))):
        if key not in _MAY_CHANGE and now.get(key) != before:
            raise InputError(
                f"The run in {folder} has {key} = {before}, not {now.get(key, 'this')}. "
                "Use the same to resume it, or choose another folder."
            )


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield (prefix + key, "a table" if isinstance(value, dict) else value)
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else ()
