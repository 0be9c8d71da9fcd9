"""numba's cache of compiled loops, made safe against damaged files, full disks and Ctrl-C."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from texbender.interrupts import uninterrupted


class _ForgivingCache(FunctionCache):
    """What cannot be loaded is compiled again, and what cannot be saved is compiled next time too."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except MemoryError:
            raise
        except Exception:  # unpickling a damaged file may raise anything
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


def cached_kernel(function: Callable[..., Any]) -> Any:
    """numba's dispatcher for `function`, with a cache on disk wherever one can be written."""
    kernel = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, forceinline=True)
    if kernel is function:  # NUMBA_DISABLE_JIT is set
        return kernel
    try:
        kernel._cache = _ForgivingCache(function)
    except RuntimeError:  # neither the package nor the home folder can be written, as in a container
        numba.config.CACHE_DIR = _private_folder()
        if numba.config.CACHE_DIR:
            kernel._cache = _ForgivingCache(function)
    # LLVM calls back into Python, where an interrupt would be lost, and leave it without the code that it asked for.
    kernel.compile = uninterrupted()(kernel.compile)
    return kernel


def _private_folder() -> str:
    """A temporary folder that only this user can write, or "". numba runs what it finds there."""
    try:
        folder = Path(tempfile.gettempdir(), f"texbender-cache-{os.getuid()}")
        folder.mkdir(stat.S_IRWXU, exist_ok=True)
        found = folder.lstat()
    except (OSError, AttributeError):  # Windows has no user ids, and always has a cache folder
        return ""
    is_private = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | stat.S_IRWXU
    return str(folder) if is_private and os.access(folder, os.W_OK) else ""
