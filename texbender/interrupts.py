"""Ctrl-C and SIGTERM: a job stops, replaces no output, and leaves no process behind.

Python raises KeyboardInterrupt in whatever code is running. In a destructor or a callback from C, that is printed and
forgotten, and the job goes on. So a signal is also remembered here, and raised again until the job has ended.
"""

import _thread
import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))

_SIGNAL_STATUS = 128  # shells report an end by signal n as this plus n
_RETRY_SECONDS = 0.01  # after which the destructor that swallowed an interrupt has returned

_received: list[int] = []  # within `interruptible`
_children: set["subprocess.Popen[bytes]"] = set()
_starting = threading.Lock()  # so that the exit cannot miss a child that another thread is starting
_is_exiting = threading.Event()


class Terminated(SystemExit):
    """SIGTERM or SIGHUP, as an exception that lets the job clean up."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Within this block, a signal to stop always ends it, by KeyboardInterrupt or `Terminated`.

    Signals that the host program handles or ignores are left to it, as are all signals outside the main thread.
    """
    defaults = signal.SIG_DFL, signal.default_int_handler
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS if signal.getsignal(number) in defaults}
    if not before or threading.current_thread() is not threading.main_thread():
        yield
        return
    report = sys.unraisablehook
    retries: list[threading.Timer] = []

    def on_swallowed(unraisable: Any) -> None:
        if _received and isinstance(unraisable.exc_value, KeyboardInterrupt | Terminated):
            retries.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, _received[:1]))
            retries[-1].start()
        else:
            report(unraisable)

    try:
        sys.unraisablehook = on_swallowed
        for number in before:
            signal.signal(number, _on_signal)
        yield
    except Exception:
        check_interrupt()  # libraries turn an interrupt into errors of their own, such as ImportError
        raise
    else:
        check_interrupt()
    finally:
        for retry in retries:
            retry.cancel()
        sys.unraisablehook = report
        for number, handler in before.items():
            signal.signal(number, handler)
        _received.clear()


def check_interrupt() -> None:
    """Raise the interrupt that has come within `interruptible`, if any has, even though something caught it.

    Code that is cleaning up after it is let through, so that a run can still record how far it came.
    """
    if _received and not isinstance(sys.exception(), KeyboardInterrupt | SystemExit | GeneratorExit):
        raise _exception_for(_received[0])


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal to stop that comes within this short block takes effect at its end."""
    if threading.current_thread() is not threading.main_thread():  # Python runs handlers in that thread alone
        yield
        return
    waiting: list[int] = []
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    before = {number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)}
    try:
        for number in before:
            signal.signal(number, lambda number, _: waiting.append(number))
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in waiting:
            signal.raise_signal(number)


def start_python(arguments: Sequence[str], variables: dict[str, str], **streams: Any) -> "subprocess.Popen[bytes]":
    """Start a Python that imports what this one would. End it with `end_child`, or it ends when this process exits.

    Args:
        arguments: For Python: a script or `-m` and a module, and then its own.
        variables: To add to its environment.
        streams: Its `stdin`, `stdout` and `stderr`.

    Returns:
        The process.
    """
    # A host such as Blender or ComfyUI adds its packages to sys.path as it runs.
    paths = [str(path) for path in sys.path if path]
    if (root := str(Path(__file__).parents[1])) not in paths:
        paths.insert(0, root)
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(paths)}
    with uninterrupted(), _starting:
        if _is_exiting.is_set():
            raise SystemExit  # ends the thread that came too late
        child = subprocess.Popen([sys.executable, "-P", *arguments], env=environment, **streams)
        _children.add(child)
    return child


def end_child(child: "subprocess.Popen[bytes]") -> None:
    """Kill `child` if it is still running, and wait for it."""
    with uninterrupted():
        child.kill()
        child.wait()
        _children.discard(child)


@atexit.register
def _end_children() -> None:
    """An interrupt can come between the start of a child and the block that would end it."""
    with _starting:
        _is_exiting.set()
    for child in list(_children):
        end_child(child)


def _on_signal(number: int, _: FrameType | None) -> None:
    _received.append(number)
    raise _exception_for(number)


def _exception_for(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else Terminated(_SIGNAL_STATUS + number)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_children.clear)  # they are not the fork's to end
