"""How large an input may be. Each limit is checked before the memory that it guards is allocated."""

from texbender.errors import InputError

LIMITS = {
    "faces": 20_000_000,  # instances included
    "vertices": 60_000_000,
    "instances": 200_000,
    "pixels": 256_000_000,
    "levels of nesting": 1000,
    "bytes unpacked": 4_000_000_000,
    "files": 20_000,
}


def check_limit(count: float, what: str) -> None:
    """Refuse a `count` of `what`, a key of `LIMITS`, that is over its limit."""
    if count > LIMITS[what]:
        raise InputError(f"it has over {LIMITS[what]:,} {what}, which is the limit")
