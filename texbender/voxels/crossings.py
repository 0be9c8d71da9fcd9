"""Where triangles cross the grid's lines, and the voxels that those crossings activate."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, compiled

_WORD_BITS = 64
FIRST_CAPACITY = 256  # crossings of one triangle; the array grows when one has more


@dataclass(frozen=True)
class Occupancy:
    """One bit a voxel, in (x, y, z) order. It is small enough to make before knowing whether a job will fit."""

    resolution: int
    bits: Array  # [R³ / 64]
    before: Array  # [R³ / 64 + 1]: the active voxels in all earlier words

    @classmethod
    def of(cls, corners: Array, resolution: int) -> "Occupancy":
        """Return the voxels that triangles activate at this `resolution`, from `corners` [F, 3, 3] in grid units."""
        bits = _mark(np.ascontiguousarray(corners), resolution)
        return cls(resolution, bits, np.r_[0, np.cumsum(np.bitwise_count(bits), dtype=np.int64)])

    def __len__(self) -> int:
        return int(self.before[-1])

    def coords(self) -> Array:
        """[N, 3], sorted."""
        return _coords(self.bits, len(self), self.resolution)

    def level_sizes(self, halvings: int) -> list[int]:
        """Return the number of voxels, then of their parents, and so on, for so many `halvings`."""
        return [len(self), *(int(_count_parents(self.bits, self.resolution, h)) for h in range(1, halvings + 1))]


@compiled
def _mix(p: float, q: float, share: float) -> float:
    return (1 - share) * p + share * q


@compiled
def crossings_of(triangle: Array, resolution: int, found: Array) -> tuple[Array, int]:
    """Find where a triangle crosses the grid's lines.

    Args:
        triangle: [3, 3], in grid units.
        resolution: The grid's side.
        found: [n, 4], to write into.

    Returns:
        Rows (axis c, line A, line B, position along c), in `found` or a larger array; and how many there are.
    """
    count = 0
    for c in range(3):
        a = (c + 1) % 3
        b = (c + 2) % 3
        low = 0
        middle = 1
        high = 2
        if triangle[low, b] > triangle[middle, b]:
            low, middle = middle, low
        if triangle[middle, b] > triangle[high, b]:
            middle, high = high, middle
        if triangle[low, b] > triangle[middle, b]:
            low, middle = middle, low
        for line_b in range(
            max(int(np.floor(triangle[low, b])) + 1, 1), min(int(triangle[high, b]), resolution - 1) + 1
        ):
            start, end = (low, high) if line_b <= triangle[middle, b] else (high, low)
            p = triangle[start]
            q = triangle[middle]
            r = triangle[end]
            short = (line_b - p[b]) / (q[b] - p[b])
            long = (line_b - p[b]) / (r[b] - p[b])
            left_a = _mix(p[a], q[a], short)
            left_c = _mix(p[c], q[c], short)
            right_a = _mix(p[a], r[a], long)
            right_c = _mix(p[c], r[c], long)
            if left_a > right_a:
                left_a, left_c, right_a, right_c = right_a, right_c, left_a, left_c
            for line_a in range(max(int(np.floor(left_a)) + 1, 1), min(int(right_a), resolution - 1) + 1):
                along = _mix(left_c, right_c, (line_a - left_a) / (right_a - left_a))
                if 0 <= along < resolution:
                    if count == len(found):
                        found = np.concatenate((found, found))
                    found[count, 0] = c
                    found[count, 1] = line_a
                    found[count, 2] = line_b
                    found[count, 3] = along
                    count += 1
    return found, count


@compiled
def voxel_beside(crossing: Array, which: int) -> tuple[int, int, int]:
    """Return one of the four voxels around a `crossing`, by `which` from 0 to 3. The first holds its flag."""
    c = int(crossing[0])
    a = int(crossing[1]) - 1 + which % 2
    b = int(crossing[2]) - 1 + which // 2
    k = int(crossing[3])
    return (k, a, b) if c == 0 else (b, k, a) if c == 1 else (a, b, k)


@compiled
def voxel_number(bits: Array, before: Array, resolution: int, x: int, y: int, z: int) -> int:
    """Return the place of voxel (`x`, `y`, `z`) among the active ones, or -1.

    `bits`, `before` and `resolution` are an `Occupancy`'s fields.
    """
    if min(x, y, z) < 0 or max(x, y, z) >= resolution:
        return -1
    key = (x * resolution + y) * resolution + z
    word = bits[key // _WORD_BITS]
    bit = np.uint64(1) << np.uint64(key % _WORD_BITS)
    if not word & bit:
        return -1
    word &= bit - np.uint64(1)
    number = before[key // _WORD_BITS]
    while word:
        word = word & (word - np.uint64(1))
        number = number + 1
    return number


@compiled
def _mark(corners: Array, resolution: int) -> Array:
    bits = np.zeros((resolution**3 + _WORD_BITS - 1) // _WORD_BITS, np.uint64)
    found = np.empty((FIRST_CAPACITY, 4))
    for triangle in corners:
        found, count = crossings_of(triangle, resolution, found)
        for crossing in found[:count]:
            for which in range(4):
                x, y, z = voxel_beside(crossing, which)
                key = (x * resolution + y) * resolution + z
                bits[key // _WORD_BITS] |= np.uint64(1) << np.uint64(key % _WORD_BITS)
    return bits


@compiled
def _coords(bits: Array, count: int, resolution: int) -> Array:
    coords = np.empty((count, 3), np.int32)
    at = 0
    for index in np.flatnonzero(bits):
        for key in range(_WORD_BITS * index, _WORD_BITS * (index + 1)):
            if bits[index] >> np.uint64(key % _WORD_BITS) & np.uint64(1):
                coords[at, 0] = key // resolution**2
                coords[at, 1] = key // resolution % resolution
                coords[at, 2] = key % resolution
                at += 1
    return coords


@compiled
def _count_parents(bits: Array, resolution: int, halvings: int) -> int:
    side = (resolution >> halvings) + 1
    taken = np.zeros((side, side, side), np.bool_)
    for index in np.flatnonzero(bits):
        for key in range(_WORD_BITS * index, _WORD_BITS * (index + 1)):
            if bits[index] >> np.uint64(key % _WORD_BITS) & np.uint64(1):
                x = key // resolution**2
                y = key // resolution % resolution
                z = key % resolution
                taken[x >> halvings, y >> halvings, z >> halvings] = True
    return int(taken.sum())
