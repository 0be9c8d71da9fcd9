"""The training loop. It runs on one device, or on many under `accelerate launch`."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn

from texbender.errors import InputError
from texbender.files import atomic_folder
from texbender.training.journal import Journal
from texbender.training.loader import StepPart, parts_from
from texbender.training.settings import LoopSettings
from texbender.training.state import TrainingState
from texbender.training.task import Outcome, Task

CHECKPOINT_FILE = "checkpoint.safetensors"
EXPORT_FOLDER = "export"
_MOST_SKIPPED_IN_A_ROW = 50  # steps; a run that skips more has diverged
_LONGEST_WAIT = timedelta(days=7)


@dataclass(frozen=True)
class Status:
    """What a run reports each time that it logs."""

    step: int
    steps: int
    curves: dict[str, float]  # means since the last status
    failures: list[str]  # the renders that failed since then


def accelerator_for(device: torch.device) -> Accelerator:
    """Join any other processes, with `device` as this one's, and return the accelerator."""
    if device.type == "cuda" and device.index is not None:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and device.index != int(os.environ["LOCAL_RANK"]):
            raise InputError(f"Each process takes its own GPU, not {device}. Choose GPUs with CUDA_VISIBLE_DEVICES.")
        torch.cuda.set_device(device)  # or the first call that names no GPU would open a context on GPU 0
    return Accelerator(cpu=device.type == "cpu", mixed_precision="no")  # the loop sets its own precision


@contextmanager
def main_process_first(accelerator: Accelerator) -> Iterator[None]:
    """The `accelerator`'s other processes enter once its main one has left, as when that fills a shared cache."""
    _wait_for_all(accelerator)  # all must be there when the group is made
    if not accelerator.is_main_process:
        _wait_for_all(accelerator)
    yield
    if accelerator.is_main_process:
        _wait_for_all(accelerator)


def _wait_for_all(accelerator: Accelerator) -> None:
    """On the host. NCCL would end the run after ten minutes, and embedding captions can take hours."""
    if accelerator.num_processes > 1:
        torch.distributed.barrier(_patient_group(torch.distributed.group.WORLD))


@cache
def _patient_group(world: object) -> Any:
    return torch.distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)


def run(
    task: Task,
    settings: LoopSettings,
    folder: Path,
    accelerator: Accelerator,
    on_status: Callable[[Status], None],
    on_note: Callable[[str], None],
) -> TrainingState:
    """Train to the last step, from the folder's checkpoint if it has one.

    Args:
        task: What to train.
        settings: How.
        folder: The run's.
        accelerator: This process's.
        on_status: Shown the curves as they are logged.
        on_note: Told of slow work between steps.

    Returns:
        The final state.
    """
    state = TrainingState(task.network, settings)
    if (folder / CHECKPOINT_FILE).exists():
        state.load(folder / CHECKPOINT_FILE)
    failures: list[str] = []
    skipped_in_a_row = 0
    checked_step = state.step + settings.visits - 1  # a first visit may have no feedback to train its weights on
    with (
        closing(Journal(folder, state.step)) if accelerator.is_main_process else nullcontext() as journal,
        closing(
            parts_from(state.step, task, settings, accelerator.process_index, accelerator.num_processes, state.device)
        ) as parts,
    ):
        if journal and state.step >= settings.steps:  # it may have been killed between checkpoint and export
            _export(task, state, folder)
            _draw_sheet(task, state, journal, on_note)
        while state.step < settings.steps:
            started = time.perf_counter()
            curves, failed = _accumulate(task, parts, state, accelerator, checks=state.step == checked_step)
            skipped_before = state.skipped_steps
            norm = state.advance()
            state.seconds += time.perf_counter() - started
            skipped_in_a_row = skipped_in_a_row + 1 if state.skipped_steps > skipped_before else 0
            if skipped_in_a_row >= min(_MOST_SKIPPED_IN_A_ROW, settings.steps):
                raise InputError(f"The gradients were not finite for {skipped_in_a_row} steps. Lower learning_rate.")
            state.failed_renders += len(failed)
            is_last = state.step == settings.steps
            if journal:
                failures += failed
                journal.add({} if skipped_in_a_row else curves | {"gradient_norm": norm})
                if is_last or state.step % settings.log_every == 0:
                    levels = {"failed_renders": state.failed_renders, "skipped_steps": state.skipped_steps}
                    means = journal.flush(state.step, levels | {"learning_rate": settings.rate_at(state.step - 1)})
                    on_status(Status(state.step, settings.steps, means, failures))
                    failures = []
            saves = is_last or state.step % settings.save_every == 0
            draws = is_last or state.step % settings.sheet_every == 0
            if journal and saves:
                state.save(folder / CHECKPOINT_FILE)
                _export(task, state, folder)
            if journal and draws:
                _draw_sheet(task, state, journal, on_note)
            if saves or draws:
                _wait_for_all(accelerator)
    _wait_for_all(accelerator)
    return state


def run_and_print(task: Task, settings: LoopSettings, folder: Path) -> TrainingState:
    """`run` a `task` with these `settings` in its `folder`, on the CPU, and print its curves."""

    def show(status: Status) -> None:
        curves = ", ".join(f"{name} {value:.3g}" for name, value in sorted(status.curves.items()))
        print(f"Step {status.step} of {status.steps}: {curves}", flush=True)

    return run(task, settings, folder, accelerator_for(torch.device("cpu")), show, print)


def _accumulate(
    task: Task, parts: Iterator[StepPart], state: TrainingState, accelerator: Accelerator, checks: bool
) -> tuple[dict[str, float], list[str]]:
    """Leaves the whole batch's gradient on every process. Returns the step's curves and failed renders.

    If it `checks`, a weight that the loss does not reach stops the run.
    """
    device = state.device
    weights = list(state.weights.values())
    gradient = weights[0].new_zeros(sum(weight.numel() for weight in weights))
    for weight, piece in zip(weights, gradient.split([weight.numel() for weight in weights]), strict=True):
        weight.grad = piece.view_as(weight)
    outcomes = []
    task.network.train()
    for part in parts:
        _seed_dropout(part.seed, device)
        with torch.autocast(device.type, torch.bfloat16) if state.settings.uses_bfloat16(device) else nullcontext():
            outcome = task.loss(part.batch)
        with _reaching_all(state.weights, outcome) if checks else nullcontext():
            (part.share * outcome.loss).backward()
        outcomes.append((part.share, replace(outcome, loss=outcome.loss.detach())))
        if part.is_last:
            break
    notes = [(share, *outcome.read()) for share, outcome in outcomes]
    if accelerator.num_processes > 1:
        # Summed here, not by DistributedDataParallel, which expects one forward pass for each backward one.
        gradient.copy_(accelerator.reduce(gradient, "sum"))
        notes = gather_object(notes)
    curves = {
        name: sum(share * own[name] for share, own, _ in notes if name in own)
        / sum(share for share, own, _ in notes if name in own)
        for name in {name for _, own, _ in notes for name in own}
    }
    return curves, [failure for *_, failures in notes for failure in failures]


@contextmanager
def _reaching_all(weights: Mapping[str, nn.Parameter], outcome: Outcome) -> Iterator[None]:
    """Raises an InputError unless the backward pass inside gives each of `weights` a gradient, though it be zero."""
    excused = {weight for module in outcome.left_out for weight in module.parameters()}
    reached: set[Tensor] = set()
    with ExitStack() as hooks:
        for weight in weights.values():
            hooks.enter_context(weight.register_post_accumulate_grad_hook(reached.add))
        yield
    if missed := [name for name, weight in weights.items() if weight not in reached and weight not in excused]:
        raise InputError(
            f"{len(missed)} of {len(weights)} trainable tensors got no gradient, such as {missed[0]}, so they would "
            f"learn nothing. Try --set loop.precision=float32, and report this with torch {torch.__version__}."
        )


def _seed_dropout(seed: int, device: torch.device) -> None:
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed + 1)  # torch.manual_seed would take longer than a small step
    else:
        torch.manual_seed(seed + 1)


def _export(task: Task, state: TrainingState, folder: Path) -> None:
    task.network.eval()
    with state.averaged(), torch.no_grad(), atomic_folder(folder / EXPORT_FOLDER, replace=True) as scratch:
        task.export(scratch)


def _draw_sheet(task: Task, state: TrainingState, journal: Journal, on_note: Callable[[str], None]) -> None:
    if not state.settings.sheet_items or journal.sheet_path(state.step).exists():
        return
    on_note(f"Drawing samples into {journal.sheet_path(state.step)}")
    task.network.eval()
    with state.averaged(), torch.no_grad():
        journal.sheet(state.step, task.sheet(state.settings.sheet_items))
