"""The decoded pixels that were used last, within a bound in bytes that holds for the whole process."""

import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Pixels = TypeVar("Pixels")

MOST_BYTES = 300_000_000
_SMALL = 8_000_000  # bytes: a picture of 1,600 pixels across
_SMALL_SHARE = 0.4  # of the cache, which large entries cannot take from small ones

_lock = threading.Lock()
_entries: OrderedDict[tuple[int, Hashable], Any] = OrderedDict()  # the least recently used comes first
_owners: set[int] = set()
_gone: deque[int] = deque()  # owners that were collected, whose entries are yet to be dropped


def remembered(owner: object, what: Hashable, make: Callable[[], Pixels]) -> Pixels:
    """The result of `make`, which has `nbytes`. It is kept under `what` while `owner` lives and there is room."""
    key = id(owner), what
    with _lock:
        _drop_the_gone()
        if key in _entries:
            _entries.move_to_end(key)
            return _entries[key]
    pixels = make()
    with _lock:
        if id(owner) not in _owners:
            _owners.add(id(owner))
            weakref.finalize(owner, _forget, id(owner))
        _entries[key] = pixels
        _make_room(key)
    return pixels


def cached_bytes() -> int:
    """How much the cache holds now."""
    with _lock:
        _drop_the_gone()
        return sum(pixels.nbytes for pixels in _entries.values())


def _forget(owner: int) -> None:
    _gone.append(owner)
    # The collector may call this from a thread that holds the lock, so it must not wait.
    if _lock.acquire(blocking=False):
        try:
            _drop_the_gone()
        finally:
            _lock.release()


def _drop_the_gone() -> None:
    while _gone:
        owner = _gone.popleft()
        _owners.discard(owner)
        for key in [key for key in _entries if key[0] == owner]:
            del _entries[key]


def _make_room(newest: tuple[int, Hashable]) -> None:
    """Drop the oldest entries. One pass over the frames at full size does not push out all their small copies."""
    small = deque(key for key, pixels in _entries.items() if pixels.nbytes <= _SMALL and key != newest)
    large = deque(key for key, pixels in _entries.items() if pixels.nbytes > _SMALL and key != newest)
    total = sum(pixels.nbytes for pixels in _entries.values())
    small_total = sum(_entries[key].nbytes for key in small)
    while total > MOST_BYTES and (small or large):
        is_small = small_total > _SMALL_SHARE * MOST_BYTES or not large
        freed = _entries.pop((small if is_small else large).popleft()).nbytes
        total -= freed
        small_total -= freed * is_small
