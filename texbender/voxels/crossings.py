"""Where triangles cross the grid's lines, and the voxels that those crossings activate."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, compiled


@dataclass(frozen=True)
class Occupancy:
    """One bit a voxel, in (x, y, z) order. It is small enough to make before knowing whether a job will fit."""

    resolution: int
    bits: Array  # [R³ / 64]
    before: Array  # [R³ / 64 + 1]: the active voxels in all earlier words

    @classmethod
    def of(cls, corners: Array, resolution: int) -> "Occupancy":
        """From triangles [F, 3, 3] in grid units."""
        bits = _mark(np.ascontiguousarray(corners), resolution)
        return cls(resolution, bits, np.r_[0, np.cumsum(np.bitwise_count(bits), dtype=np.int64)])

    def __len__(self) -> int:
        return int(self.before[-1])

    def coords(self) -> Array:
        """[N, 3], sorted."""
        return _coords(self.bits, len(self), self.resolution)

    def level_sizes(self, halvings: int) -> list[int]:
        """The number of voxels, then of their parents, and so on."""
        return [len(self), *(int(_count_parents(self.bits, self.resolution, h)) for h in range(1, halvings + 1))]


@compiled
def _mix(p: float, q: float, share: float) -> float:
    return (1 - share) * p + share * q


@compiled
def crossings_of(triangle: Array, resolution: int, found: Array) -> tuple[Array, int]:
    """Rows (axis c, line A, line B, position along c), in `found` or a larger array; and how many."""
    count = 0
    for c in range(3):
        a, b = (c + 1) % 3, (c + 2) % 3
        low, middle, high = 0, 1, 2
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
            p, q, r = triangle[start], triangle[middle], triangle[end]
            short, long = (line_b - p[b]) / (q[b] - p[b]), (line_b - p[b]) / (r[b] - p[b])
            left_a, left_c = _mix(p[a], q[a], short), _mix(p[c], q[c], short)
            right_a, right_c = _mix(p[a], r[a], long), _mix(p[c], r[c], long)
            if left_a > right_a:
                left_a, left_c, right_a, right_c = right_a, right_c, left_a, left_c
            for line_a in range(max(int(np.floor(left_a)) + 1, 1), min(int(right_a), resolution - 1) + 1):
                along = _mix(left_c, right_c, (line_a - left_a) / (right_a - left_a))
                if 0 <= along < resolution:
                    if count == len(found):
                        found = np.concatenate((found, found))
                    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = c, line_a, line_b, along
                    count += 1
    return found, count


@compiled
def voxel_beside(crossing: Array, which: int) -> tuple[int, int, int]:
    """One of the four voxels around a crossing. The first is the one that holds its flag."""
    c, a, b, k = int(crossing[0]), int(crossing[1]) - 1 + which % 2, int(crossing[2]) - 1 + which // 2, int(crossing[3])
    return (k, a, b) if c == 0 else (b, k, a) if c == 1 else (a, b, k)


@compiled
def voxel_number(bits: Array, before: Array, resolution: int, x: int, y: int, z: int) -> int:
    """Its place among the active voxels, or -1."""
    if min(x, y, z) < 0 or max(x, y, z) >= resolution:
        return -1
    key = (x * resolution + y) * resolution + z
    word, bit = bits[key >> 6], np.uint64(1) << np.uint64(key & 63)
    if not word & bit:
        return -1
    word &= bit - np.uint64(1)
    number = before[key >> 6]
    while word:
        word, number = word & (word - np.uint64(1)), number + 1
    return number


@compiled
def _mark(corners: Array, resolution: int) -> Array:
    bits, found = np.zeros((resolution**3 + 63) // 64, np.uint64), np.empty((256, 4))
    for triangle in corners:
        found, count = crossings_of(triangle, resolution, found)
        for crossing in found[:count]:
            for which in range(4):
                x, y, z = voxel_beside(crossing, which)
                key = (x * resolution + y) * resolution + z
                bits[key >> 6] |= np.uint64(1) << np.uint64(key & 63)
    return bits


@compiled
def _coords(bits: Array, count: int, resolution: int) -> Array:
    coords, at = np.empty((count, 3), np.int32), 0
    for index in np.flatnonzero(bits):
        for key in range(64 * index, 64 * index + 64):
            if bits[index] >> np.uint64(key & 63) & np.uint64(1):
                coords[at, 0], coords[at, 1], coords[at, 2] = (
                    key // resolution**2,
                    key // resolution % resolution,
                    key % resolution,
                )
                at += 1
    return coords


@compiled
def _count_parents(bits: Array, resolution: int, halvings: int) -> int:
    side = (resolution >> halvings) + 1
    taken = np.zeros((side, side, side), np.bool_)
    for index in np.flatnonzero(bits):
        for key in range(64 * index, 64 * index + 64):
            if bits[index] >> np.uint64(key & 63) & np.uint64(1):
                x, y, z = key // resolution**2, key // resolution % resolution, key % resolution
                taken[x >> halvings, y >> halvings, z >> halvings] = True
    return int(taken.sum())
