"""Decode buffer views under EXT_meshopt_compression and KHR_meshopt_compression. Its library has no Python wheel."""

from collections.abc import Callable

import numpy as np

from texbender.arrays import Array, compiled, unit
from texbender.assets.limits import check_limit
from texbender.errors import InputError

_DAMAGED = "its meshopt data is damaged"
# Bits per delta, by control mode (the last row is version 0) and a group's two header bits.
_WIDTHS = np.array([[0, 1, 2, 4], [1, 2, 4, 8], [0, 2, 4, 8]])
_OVERRUN = 64  # zeros after a stream: no single step reads further, so bounds are checked once a step


def decode(data: bytes, count: int, stride: int, mode: str, filter_name: str = "NONE") -> bytes:
    """The plain bytes of a compressed buffer view. The other arguments are the extension's fields."""
    check_limit(count * stride, "bytes unpacked")
    if not data or not 0 < count <= 4096 * len(data):
        raise InputError(_DAMAGED)
    stream = np.frombuffer(data + bytes(_OVERRUN), np.uint8)
    if mode == "ATTRIBUTES" and data[0] in (0xA0, 0xA1) and 0 < stride <= 256 and stride % 4 == 0:
        return _FILTERS[filter_name](_attributes(stream, count, stride, data[0] & 1)).tobytes()
    if mode == "TRIANGLES" and data[0] == 0xE1 and count % 3 == 0 and len(data) >= 17 + count // 3:
        indices, end = _triangles(stream, len(data) - 16, count // 3)
        end += 16
    elif mode == "INDICES" and data[0] == 0xD1 and len(data) >= 5 + count:
        indices, end = _sequence(stream, len(data) - 4, count)
        end += 4
    else:
        raise InputError(_DAMAGED)
    if end != len(data) or stride not in (2, 4):
        raise InputError(_DAMAGED)
    return indices.astype(f"<u{stride}").tobytes()


def _attributes(stream: Array, count: int, stride: int, version: int) -> Array:
    """Bytes [count, stride]."""
    size = len(stream) - _OVERRUN
    tail_size = stride + version * stride // 4
    end = size - max(tail_size, 24 if version else 32)
    deltas, reached = _deltas(stream, end, count, stride, version)
    if reached != end or end < 1:
        raise InputError(_DAMAGED)
    tail = stream[size - tail_size : size]
    for channel, mode in enumerate(tail[stride:].tolist() if version else [0] * (stride // 4)):
        if mode & 15 > 2:
            raise InputError(_DAMAGED)
        columns = slice(4 * channel, 4 * channel + 4)
        kind = f"<u{1 << (mode & 15)}"
        steps = deltas[:, columns].copy().view(kind)
        first = tail[columns].copy().view(kind)
        if mode & 15 == 2:
            turn = mode >> 4
            values = first ^ np.bitwise_xor.accumulate(steps >> turn | steps << (32 - turn) % 32)
        else:
            values = first + np.cumsum(steps >> 1 ^ -(steps & 1), 0, kind)
        deltas[:, columns] = values.view(np.uint8)
    return deltas


@compiled
def _deltas(stream: Array, end: int, count: int, stride: int, version: int) -> tuple[Array, int]:
    deltas = np.zeros((count + 16, stride), np.uint8)
    at = 1
    most = min(8192 // stride // 16 * 16, 256)
    for first in range(0, count, most):
        size = min(most, count - first)
        controls = at
        at += version * stride // 4
        for byte in range(stride):
            if at > end:
                return deltas, -1
            control = stream[controls + byte // 4] >> 2 * (byte % 4) & 3 if version else 0
            if control == 3:
                if at + size > end:
                    return deltas, -1
                for row in range(size):
                    deltas[first + row, byte] = stream[at + row]
                at += size
            if control >= 2:
                continue
            groups = (size + 15) // 16
            headers = at
            at += (groups + 3) // 4
            for group in range(groups):
                if at > end:
                    return deltas, -1
                width = _WIDTHS[control if version else 2, stream[headers + group // 4] >> 2 * (group % 4) & 3]
                packed = at
                full = (1 << width) - 1
                at += 2 * width
                for k in range(16 if width else 0):
                    shift = k % 8 if width == 1 else 8 - width - k * width % 8
                    value = stream[packed + k * width // 8] >> shift & full
                    if value == full and width < 8:
                        value = stream[at]
                        at = at + 1
                    deltas[first + 16 * group + k, byte] = value
    return deltas[:count], at


@compiled
def _varint(stream: Array, at: int) -> tuple[int, int]:
    value = 0
    for k in range(5):
        value |= (stream[at + k] & 127) << 7 * k
        if stream[at + k] < 128:
            break
    return value & 0xFFFFFFFF, at + k + 1


@compiled
def _sequence(stream: Array, end: int, count: int) -> tuple[Array, int]:
    indices = np.zeros(count, np.int64)
    last = np.zeros(2, np.int64)
    at = 1
    for i in range(count):
        if at > end:
            break
        value, at = _varint(stream, at)
        last[value & 1] += value >> 2 ^ -(value >> 1 & 1)
        indices[i] = last[value & 1]
    return indices, at


@compiled
def _triangles(stream: Array, end: int, count: int) -> tuple[Array, int]:
    faces = np.zeros((count, 3), np.int64)
    edges = np.zeros((16, 2), np.int64)
    vertices = np.zeros(16, np.int64)
    at = 1 + count
    fresh = 0
    last = 0
    edge_count = 0
    vertex_count = 0
    origin = np.zeros(3, np.int64)  # of each corner: 0 the next unused vertex, 15 a coded one, else a recent one
    for i in range(count):
        if at > end:
            break
        code = int(stream[1 + i])
        face = faces[i]
        newest = vertex_count
        on_edge = code < 0xF0
        if on_edge:
            edge = (edge_count - 1 - (code >> 4)) & 15
            face[0] = edges[edge, 0]
            face[1] = edges[edge, 1]
            origin[2] = code & 15
            newest = newest - 1
        else:
            pair = int(stream[end + (code & 15)] if code < 0xFE else stream[at])
            at = at + (code >= 0xFE)
            fresh = 0 if code >= 0xFE and pair == 0 else fresh
            origin[0] = 15 * (code == 0xFF)
            origin[1] = pair >> 4
            origin[2] = pair & 15
        for corner in range(2 * on_edge, 3):
            if origin[corner] == 0:
                face[corner] = fresh
                fresh = fresh + 1
            elif origin[corner] == 15:
                value, at = _varint(stream, at)
                face[corner] = last = last + (value >> 1 ^ -(value & 1))
            elif on_edge and origin[corner] >= 13:
                face[corner] = last = last + 2 * origin[corner] - 27
            else:
                face[corner] = vertices[(newest - origin[corner]) & 15]
        for corner in range(2 * on_edge, 3):
            if origin[corner] == 0 or origin[corner] >= (13 if on_edge else 15):
                vertices[vertex_count & 15] = face[corner]
                vertex_count = vertex_count + 1
        for side in range(1 * on_edge, 3):
            edges[edge_count & 15, 0] = face[(side + 1) % 3]
            edges[edge_count & 15, 1] = face[side]
            edge_count += 1
    return faces, at


def _octahedral(rows: Array) -> Array:
    stored = rows.view(f"<i{rows.shape[1] // 4}")
    flat = stored[:, :2] / np.maximum(stored[:, 2:3], 1)
    z = 1 - np.abs(flat).sum(1, keepdims=True)
    stored[:, :3] = np.round(unit(np.c_[flat - np.copysign(z.clip(None, 0), flat), z]) * np.iinfo(stored.dtype).max)
    return stored


def _quaternion(rows: Array) -> Array:
    stored = rows.view("<i2")
    small = (stored[:, :3] / (stored[:, 3:] | 3) / 2**0.5).clip(-1, 1)
    values = np.c_[np.sqrt((1 - (small**2).sum(1)).clip(0)), small]
    return np.take_along_axis(np.round(32767 * values).astype("<i2"), (np.arange(4) - stored[:, 3:]) % 4, 1)


def _exponential(rows: Array) -> Array:
    stored = rows.view("<i4")
    return np.ldexp((stored << 8 >> 8).astype("<f4"), (stored >> 24).clip(-100, 100))


def _colour(rows: Array) -> Array:
    size = rows.shape[1] // 4
    y, alpha = rows.view(f"<u{size}")[:, [0, 3]].T.astype(np.int64)
    orange, green = rows.view(f"<i{size}")[:, 1:3].T.astype(np.int64)
    top = (1 << np.frexp(np.maximum(alpha, 1))[1].astype(np.int64)) - 1  # alpha's highest bit marks the precision
    values = np.stack([y + orange - green, y + green, y - orange - green, alpha << 1 & top | alpha & 1], 1)
    return np.round((values / top[:, None]).clip(0, 1) * (256**size - 1)).astype(f"<u{size}")


_FILTERS: dict[str, Callable[[Array], Array]] = {
    "NONE": np.asarray,
    "OCTAHEDRAL": _octahedral,
    "QUATERNION": _quaternion,
    "EXPONENTIAL": _exponential,
    "COLOR": _colour,
}
