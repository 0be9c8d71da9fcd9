"""How the process takes memory from the system, and hands it back."""

import ctypes
import gc
import os
import sys

_GARBAGE_THRESHOLD = 50_000  # new objects between collections
_HUGE_PAGES = "/sys/kernel/mm/transparent_hugepage"


def tune_allocation() -> None:
    """For a process of our own, before it imports torch."""
    gc.set_threshold(_GARBAGE_THRESHOLD)  # collecting among torch's modules costs a second while they are imported
    if os.path.exists(_HUGE_PAGES):  # NumPy asks for them by itself. Without them, page faults are a tenth of SAM.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def release_freed_memory() -> None:
    """Trim glibc's heaps. Threads that decode large frames leave holes there, of a fifth of a job's memory."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
