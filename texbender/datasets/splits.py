"""The names of splits, however a table or a user spells them."""

from texbender.errors import InputError

SPLITS = ("train", "fit", "validation", "test")
_OTHER_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


def spelled_out(name: str) -> str:
    """`name` as SPLITS has it, if it is a split at all."""
    plain = name.strip().lower()
    return _OTHER_SPELLINGS.get(plain, plain)


def split_named(name: str) -> str:
    """The one of SPLITS that a user means by `name`, or an error that lists them."""
    if spelled_out(name) not in SPLITS:
        raise InputError(f"The split must be one of {', '.join(SPLITS)}, not {name}.")
    return spelled_out(name)
