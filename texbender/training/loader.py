"""Prepare each micro-batch, in threads that run ahead of the device."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from texbender.parallel import available_cores
from texbender.training.batches import balanced, samples_at
from texbender.training.settings import LoopSettings
from texbender.training.task import Sample, Task

Item = TypeVar("Item")
Made = TypeVar("Made")
_MOST_THREADS = 8  # each holds a micro-batch's views and tables in the device's memory


@dataclass(frozen=True)
class StepPart:
    """One prepared micro-batch, and its place in the step."""

    batch: Any  # what the task prepared
    share: float  # of the whole batch's cost
    seed: int  # for dropout
    is_last: bool  # of this process's, in its step


def parts_from(
    first_step: int, task: Task, settings: LoopSettings, process: int, processes: int, device: torch.device
) -> Generator[StepPart, None, None]:
    """Prepare this process's micro-batches.

    Args:
        first_step: Where the run starts or resumes.
        task: Prepares each.
        settings: The loop's.
        process: This one's number.
        processes: How many share each step.
        device: Where they are needed.

    Returns:
        The micro-batches in order, to the end of the run. Close it to stop its threads.
    """

    def groups() -> Iterable[tuple[list[Sample], int, bool]]:
        for number in range(first_step // settings.visits, settings.steps // settings.visits):
            samples = samples_at(number, settings.batch, len(task.costs), settings.seed)
            total = sum(task.costs[sample.index] for sample in samples)
            own = balanced(samples, task.costs, max(settings.micro_batches, processes))[process::processes]
            yield from ((group, total, group is own[-1]) for group in own)

    def prepared(job: tuple[list[Sample], int, bool]) -> StepPart:
        group, total, is_last = job
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)  # each thread starts on GPU 0
        share = sum(task.costs[sample.index] for sample in group) / total
        return StepPart(task.prepare(group), share, group[0].generator().initial_seed(), is_last)

    threads = settings.loader_threads
    if threads is None:  # on a CPU they would only take cores from the step
        threads = 0 if device.type == "cpu" else min(available_cores(), _MOST_THREADS)
    return _revisited(_ahead(prepared, groups(), threads), settings.visits)


def _revisited(parts: Generator[StepPart, None, None], visits: int) -> Generator[StepPart, None, None]:
    """Each step's parts, so many times running. They are prepared only once."""
    with closing(parts):
        kept: list[StepPart] = []
        for part in parts:
            yield part
            kept += [part] * (visits > 1)
            if part.is_last:
                yield from (replace(own, seed=own.seed + visit) for visit in range(1, visits) for own in kept)
                kept = []


def _ahead(function: Callable[[Item], Made], items: Iterable[Item], threads: int) -> Generator[Made, None, None]:
    if not threads:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Made]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
