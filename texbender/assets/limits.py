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
_DEEPEST_RECURSION = 250  # Python's stack holds 1,000 frames, and a recursive reader may use four for each level


def check_recursion(depth: int) -> None:
    """Refuse a hierarchy that a recursive reader has followed to this `depth`, before Python's stack runs out."""
    if depth > _DEEPEST_RECURSION:
        raise InputError(f"it has over {_DEEPEST_RECURSION} levels of nesting, which is the limit for this format")


def check_limit(count: float, what: str) -> None:
    """Refuse a `count` of `what`, a key of `LIMITS`, that is over its limit."""
    if count > LIMITS[what]:
        raise InputError(f"it has over {LIMITS[what]:,} {what}, which is the limit")
