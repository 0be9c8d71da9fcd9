"""Map a function over many inputs, each call isolated: in local processes, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import psutil

from texbender.errors import InputError
from texbender.extras import optional_library
from texbender.jobs.isolation import Sandbox, TaskError
from texbender.parallel import available_cores

_FULL_RESOLUTION = 512  # voxels along a side
_FULL_SIZE_BYTES = 6e9  # a worker's rough need at that resolution, which bounds the default number of them
_IDLE_BYTES = 1e9  # for Python and torch
_MEMORY_SHARE = 0.85  # of the machine's, for all local workers together
_CALLS_AHEAD = 2  # submitted for each worker, so that none waits and a long list is never held as futures
_RECOUNT_SECONDS = 5  # between looks at how many workers a cluster has
_CONNECT_SECONDS = 20  # to wait for a scheduler, after which its address is taken to be wrong
_sandboxes: dict[int, Sandbox] = {}  # by thread


@dataclass(frozen=True)
class Workers:
    """Where calls run, and the limits on each."""

    count: int  # of local processes
    scheduler: str | None  # a Dask scheduler's address, in place of those
    seconds: float  # that one call may take
    most_bytes: float | None  # for each; by default a share of the machine, or a Dask worker's own limit

    def map(
        self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]
    ) -> Iterator[tuple[tuple[Any, ...], Any]]:
        """Call a function many times, each in a child process.

        Args:
            function: What to call. It and its arguments must pickle.
            calls: Each call's arguments. They are taken only as workers come free.

        Yields:
            Each call's arguments with its result, or with a TaskError, in the order in which they finish.
        """
        calls = iter(calls)
        running: dict[Future[Any], tuple[Any, ...]] = {}
        with _cluster(self.scheduler) if self.scheduler else _local(self.count) as (executor, most_submitted):
            while True:
                for arguments in islice(calls, max(most_submitted() - len(running), 0)):
                    running[executor.submit(_isolated, self, function, arguments)] = arguments
                if not running:
                    return
                for future in wait(running, _RECOUNT_SECONDS, FIRST_COMPLETED).done:
                    yield running.pop(future), _outcome(future)


def _outcome(future: Future[Any]) -> Any:
    error = future.exception()
    if type(error).__name__ == "KilledWorker":
        return TaskError("Every Dask worker that took it up died.")
    return future.result()


def _isolated(workers: Workers, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    most_bytes = workers.most_bytes or _MEMORY_SHARE * psutil.virtual_memory().total / workers.count
    if workers.scheduler and not workers.most_bytes:
        from distributed import get_worker

        most_bytes = (get_worker().memory_manager.memory_limit or float("inf")) / get_worker().state.nthreads
    sandbox = _sandboxes.setdefault(threading.get_ident(), Sandbox())
    try:
        return sandbox.call(function, arguments, workers.seconds, most_bytes)
    except TaskError as error:
        return error


@contextmanager
def _local(count: int) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """Yields an executor, and a function for how many calls to keep submitted. Each thread waits on its own child."""
    threads: list[int] = []
    executor = ThreadPoolExecutor(count, initializer=lambda: threads.append(threading.get_ident()))
    try:
        yield executor, lambda: _CALLS_AHEAD * count
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for thread in threads:
            _sandboxes.pop(thread, Sandbox()).close()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """Yields the same as `_local`, for a Dask cluster, whose workers may come and go."""
    distributed = optional_library("distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False), lambda: _CALLS_AHEAD * (sum(client.nthreads().values()) + 1)


def default_count(resolution: int, device: str, scheduler: str | None) -> int:
    """How many local workers to start: one on a GPU, or else one for each core, as memory allows.

    Args:
        resolution: Of the voxel grid, which decides a worker's need of memory.
        device: The workers' device, as the user named it.
        scheduler: A Dask scheduler's address. With one, the device is not looked for on this machine.
    """
    if scheduler is None and device != "cpu":
        from texbender.devices import resolve_device  # it loads torch, which many workers never need

        if resolve_device(device).type != "cpu":
            return 1
    worker_bytes = _IDLE_BYTES + _FULL_SIZE_BYTES * (resolution / _FULL_RESOLUTION) ** 2  # voxels lie on a surface
    fitting = int(psutil.virtual_memory().total / worker_bytes)
    return max(min(available_cores(), fitting), 1)
