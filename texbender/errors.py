"""The error that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause; the command line exits 2."""


class OutputError(InputError):
    """An output cannot be written, as on a full disk."""
