"""Hand freed memory back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Trim glibc's heaps. Threads that decode large frames leave holes there, of a fifth of a job's memory."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
