"""Run a function in a child process that may crash, hang or eat memory without harming its caller.

The child stays alive between calls, so models load once. It ends when its parent does, however that ends.
"""

import os
import pickle
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import IO, Any

import psutil

from texbender.errors import InputError, OutputError, plain_errors
from texbender.interrupts import end_child, start_python
from texbender.memory import tune_allocation

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_WATCH_SECONDS = 0.1  # between looks at a child's clock and memory
_LOOKS_PER_LISTING = 10  # finding its own children reads the whole process table, which takes milliseconds


class TaskError(Exception):
    """The call failed, and the message says how."""


class Sandbox:
    """One child process, which is started again whenever it has died."""

    def __init__(self) -> None:
        self.child: subprocess.Popen[bytes] | None = None
        self.replies: queue.Queue[Any] = queue.Queue()

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float, most_bytes: float) -> Any:
        """Run a function in the child. Any failure is a TaskError, but for an OutputError: that stops all.

        Args:
            function: It must be importable by its name.
            arguments: What to call it with. They must pickle, as must its result.
            seconds: How long it may take.
            most_bytes: How much memory the child and its own children may hold.

        Returns:
            What `function` returned.
        """
        if self.child is None or self.child.poll() is not None:
            self._start()
        child = self.child
        deadline = time.monotonic() + seconds
        assert child is not None and child.stdin is not None
        with suppress(OSError):  # a child that has just died is noticed below
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
        for look in count():
            with suppress(queue.Empty):
                if (reply := self.replies.get(timeout=_WATCH_SECONDS)) is None:
                    raise TaskError(_cause_of_death(child.wait()))
                (answer,) = reply  # wrapped, since None marks the end of the replies
                if isinstance(answer, Exception):
                    raise answer
                return answer
            if time.monotonic() > deadline:
                self.close()
                raise TaskError(f"It took over {seconds:g} s, and was stopped.")
            if look % _LOOKS_PER_LISTING == 0:
                processes = _process_tree(child.pid)
            if sum(map(_resident_bytes, processes)) > most_bytes:
                self.close()
                raise TaskError(f"It needed over {most_bytes / 1e9:.1f} GB of memory, and was stopped.")

    def close(self) -> None:
        """End the child, and every process that it started."""
        if (child := self.child) is not None:
            self.child = None
            for process in _process_tree(child.pid):
                with suppress(psutil.Error):
                    process.kill()
            end_child(child)

    def _start(self) -> None:
        # One thread each, so that results do not depend on the number of workers.
        variables = _ONE_THREAD | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        self.child = start_python(["-m", __name__], variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.replies = queue.Queue()
        threading.Thread(target=_relay, args=(self.child.stdout, self.replies), daemon=True).start()


def _relay(stream: IO[bytes], messages: queue.Queue[Any]) -> None:
    """Each message, then None."""
    try:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(stream))
    finally:
        messages.put(None)


def _process_tree(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]
    return []


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def _cause_of_death(status: int) -> str:
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"exit status {status}"
    hint = ", as when memory runs out" if name == "SIGKILL" else ""
    return f"Its worker crashed ({name}{hint})."


def _take_standard_input() -> IO[bytes]:
    """Move standard input to a descriptor that no child inherits, and leave an empty one in its place.

    A thread is always waiting for the next request. On Windows, whatever else touches that pipe waits with it: a new
    process, or a library as it loads. Elsewhere a process could read a request that was meant for this one.
    """
    private = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as empty:
        os.dup2(empty.fileno(), 0)
    return private


def _serve() -> None:
    tune_allocation()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get into the replies
    incoming = _take_standard_input()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, and is no fault of the asset
    requests: queue.Queue[Any] = queue.Queue()

    def listen() -> None:
        try:
            _relay(incoming, requests)
        finally:
            for process in _process_tree(os.getpid()):
                process.kill()

    threading.Thread(target=listen, daemon=True).start()
    for function, arguments in iter(requests.get, None):
        try:
            with plain_errors():
                answer = function(*arguments)
        except OutputError as error:
            answer = OutputError(str(error))
        except Exception as error:
            answer = TaskError(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")
        pickle.dump((answer,), replies)
        replies.flush()


if __name__ == "__main__":
    from texbender.jobs import isolation  # under its own name, so that its exceptions unpickle in the parent

    isolation._serve()
