"""A job that is stopped, or runs out of something, ends plainly and harms nothing."""

import errno
import os
import signal
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import trimesh
from threadpoolctl import ThreadpoolController

from texbender.assets.unwrap import Unwrapping
from texbender.errors import InputError, OutOfMemoryError, plain_errors
from texbender.files import write_bytes, write_files
from texbender.interrupts import Terminated, interruptible
from texbender.parallel import single_threaded_blas
from texbender.progress import Progress

STOPS = [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, Terminated)]


@pytest.fixture(autouse=True)
def default_handlers():
    """A shell's background jobs ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler), signal.signal(signal.SIGTERM, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGINT, before[0])
    signal.signal(signal.SIGTERM, before[1])


def unwrapping():
    ball = trimesh.creation.icosphere(2)
    return Unwrapping(ball.vertices, ball.faces, np.zeros(len(ball.faces), int), 256)


@pytest.mark.parametrize(("number", "error"), STOPS)
def test_an_interrupt_that_a_destructor_swallows_still_stops_the_job(number, error):
    class Swallowing:
        def __del__(self):
            signal.raise_signal(number)

    naps = 0
    with pytest.raises(error), interruptible():
        Swallowing()
        while naps < 3000:
            time.sleep(0.01)
            naps += 1
    assert naps < 3000
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(("number", "error"), STOPS)
def test_an_interrupt_that_a_library_catches_replaces_no_output(tmp_path, number, error):
    write_bytes(tmp_path / "out.glb", b"good")
    with pytest.raises(error), interruptible():
        with pytest.raises(error):
            signal.raise_signal(number)
        write_bytes(tmp_path / "out.glb", b"bad")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"out.glb": b"good"}


def test_an_interrupted_run_can_still_write_its_records(tmp_path):
    with pytest.raises(Terminated), interruptible():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            write_bytes(tmp_path / "records.csv", b"so far")
    assert (tmp_path / "records.csv").read_bytes() == b"so far"


def test_an_interrupt_between_two_renames_waits_for_the_second(tmp_path, monkeypatch):
    rename = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (rename(*paths), signal.raise_signal(signal.SIGTERM)))
    with pytest.raises(Terminated), interruptible():
        write_files({tmp_path / "a": b"new", tmp_path / "b": b"new"})
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_a_hosts_own_handler_is_left_alone():
    seen = []
    signal.signal(signal.SIGTERM, lambda number, _: seen.append(number))
    with interruptible():
        signal.raise_signal(signal.SIGTERM)
    assert seen == [signal.SIGTERM]


def test_an_interrupted_xatlas_is_not_replaced_by_box_projection():
    with unwrapping() as work, pytest.raises(InputError, match="interrupted"):
        work.child.terminate()
        work.result(Progress())


def test_xatlas_is_imported_from_where_the_host_finds_it(tmp_path, monkeypatch):
    (tmp_path / "xatlas.py").write_text("raise MemoryError")
    monkeypatch.syspath_prepend(tmp_path)
    with unwrapping() as work, pytest.raises(OutOfMemoryError), plain_errors():
        work.result(Progress())


def fail_with(error):
    raise error


@pytest.mark.parametrize(
    "greedy",
    [
        lambda: np.empty(1 << 60, np.uint8),
        lambda: torch.empty(1 << 60, dtype=torch.uint8),
        lambda: cv2.resize(np.zeros((2, 2), np.uint8), (1 << 29, 1 << 29)),
        lambda: fail_with(OSError(errno.ENOMEM, "no")),
        lambda: fail_with(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")),
    ],
)
def test_running_out_of_memory_is_a_plain_error(greedy):
    with pytest.raises(InputError, match=r"^Out of (GPU )?memory\. Close") as caught, plain_errors(), plain_errors():
        greedy()
    assert isinstance(caught.value, MemoryError)


def test_a_file_that_is_named_like_an_error_is_not_taken_for_one():
    for error in (InputError("Cannot read out of memory.png."), FileNotFoundError(2, "No file", "out of memory.png")):
        with pytest.raises(type(error)) as caught, plain_errors():
            raise error
        assert caught.value is error


def test_overlapping_jobs_give_the_host_its_blas_threads_back():
    with single_threaded_blas():
        blas = ThreadpoolController().select(prefix=["libscipy_openblas"])
    first, second = single_threaded_blas(), single_threaded_blas()
    with blas.limit(limits=3):
        first.__enter__()
        other = threading.Thread(target=second.__enter__)
        other.start()
        other.join()
        first.__exit__(None, None, None)
        assert {library["num_threads"] for library in blas.info()} == {1}
        second.__exit__(None, None, None)
        assert {library["num_threads"] for library in blas.info()} == {3}


def test_a_damaged_kernel_cache_is_compiled_again(tmp_path, monkeypatch):
    from texbender.arrays import compiled

    def doubled(x):
        return 2 * x

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert compiled(doubled)(1) == 2
    for pattern in ("*.nbi", "*.nbc"):
        for share in (0, 0.5):
            (file,) = tmp_path.rglob(pattern)
            file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
            assert compiled(doubled)(2) == 4
            mended = compiled(doubled)
            assert mended(3) == 6 and mended.stats.cache_hits
