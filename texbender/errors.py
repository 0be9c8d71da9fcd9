"""The errors that users are meant to read."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause; the command line exits 2."""


class OutputError(InputError):
    """An output cannot be written, as on a full disk."""


def lack_of_room(error: BaseException) -> str | None:
    """The system's message, if `error` or its cause is a full disk, a quota or a file size limit; otherwise None."""
    # Libraries written in Rust, such as safetensors, give the system's error number only in their message.
    in_message = re.search(r"\(os error (\d+)\)", str(error))
    number = int(in_message[1]) if in_message else getattr(error, "errno", None)
    if number in _NO_ROOM:
        return os.strerror(number)
    return lack_of_room(error.__cause__) if error.__cause__ else None


@contextmanager
def plain_disk_errors() -> Iterator[None]:
    """Turn a lack of room into an OutputError, whichever library met it, and in whichever file."""
    try:
        yield
    except OutputError:
        raise
    except Exception as error:
        if (cause := lack_of_room(error)) is None:
            raise
        file = getattr(error, "filename", None) or "a working file, in the output's folder or the temporary one"
        raise OutputError(f"Cannot write {file}: {cause}.") from error
