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
_FRAMES_PER_LEVEL = 4  # of Python's stack, which holds 1,000, that a recursive reader may use


def check_recursion(depth: int) -> None:
    """Refuse a hierarchy that a recursive reader has followed to this `depth`, before Python's stack runs out."""
    check_limit(_FRAMES_PER_LEVEL * depth, "levels of nesting")


def check_limit(count: float, what: str) -> None:
    """Refuse a `count` of `what`, a key of `LIMITS`, that is over its limit."""
    if count > LIMITS[what]:
        raise InputError(f"it has over {LIMITS[what]:,} {what}, which is the limit")
