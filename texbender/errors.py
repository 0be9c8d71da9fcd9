"""The errors that users are meant to read."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
# torch, OpenCV, Embree and the system's loader have no exception of their own for this, so their words are matched.
_NO_GPU_MEMORY = re.compile(r"(CUDA|HIP|XPU|MPS backend)( error:)? out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED")
_NO_MEMORY = re.compile(
    r"(can't|cannot) allocate memory|(not enough|insufficient|out of) memory|bad.alloc|can't start new thread"
    r"|failed to map segment|paging file is too small",
    re.IGNORECASE,
)
_REMEDIES = {
    "memory": "Close other programs, or ask for less: a smaller texture or resolution, fewer pictures or workers.",
    "GPU memory": "Close other programs on the GPU, ask for a lower resolution or batch size, or pass --device cpu.",
}


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause; the command line exits 2."""


class OutputError(InputError):
    """An output cannot be written, as on a full disk."""


class OutOfMemoryError(InputError, MemoryError):
    """The job needs more memory than it can get."""


def lack_of_room(error: BaseException) -> str | None:
    """The system's message, if `error` or its cause is a full disk, a quota or a file size limit; otherwise None."""
    # Libraries written in Rust, such as safetensors, give the system's error number only in their message.
    in_message = re.search(r"\(os error (\d+)\)", str(error))
    number = int(in_message[1]) if in_message else getattr(error, "errno", None)
    if number in _NO_ROOM:
        return os.strerror(number)
    return lack_of_room(error.__cause__) if error.__cause__ else None


def lack_of_memory(error: BaseException) -> str | None:
    """What ran out, "memory" or "GPU memory", if `error` or its cause is such a failure; otherwise None."""
    if isinstance(error, OutOfMemoryError):
        return None  # it is plain already
    message = "" if isinstance(error, InputError) or getattr(error, "filename", None) else str(error)  # users' words
    if _NO_GPU_MEMORY.search(message):
        return "GPU memory"
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM or _NO_MEMORY.search(message):
        return "memory"
    return lack_of_memory(error.__cause__) if error.__cause__ else None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a lack of memory or of room on a disk into an error for users, whichever library met it."""
    try:
        yield
    except OutputError:
        raise
    except Exception as error:
        if (kind := lack_of_memory(error)) is not None:
            raise OutOfMemoryError(f"Out of {kind}. {_REMEDIES[kind]}") from error
        if (cause := lack_of_room(error)) is None:
            raise
        file = getattr(error, "filename", None) or "a working file, in the output's folder or the temporary one"
        raise OutputError(f"Cannot write {file}: {cause}.") from error


plain_disk_errors = plain_errors
