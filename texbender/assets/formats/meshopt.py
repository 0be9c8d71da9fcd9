"""Decode buffer views under EXT_meshopt_compression and KHR_meshopt_compression. Its library has no Python wheel.

The shifts, masks and sizes here are those of the bitstream in the extensions' specifications. None is tuned.
"""

from collections.abc import Callable

import numpy as np

from texbender.arrays import Array, compiled, unit
from texbender.assets.limits import check_limit
from texbender.errors import InputError

_DAMAGED = "its meshopt data is damaged"
# A stream's first byte holds its kind and its version.
_ATTRIBUTE_HEADERS = (0xA0, 0xA1)
_TRIANGLE_HEADER = 0xE1
_INDEX_HEADER = 0xD1
_TRIANGLE_TAIL = 16  # bytes at a stream's end: its table of common codes
_INDEX_TAIL = 4  # bytes of padding
_SHORTEST_ATTRIBUTE_TAIL = (32, 24)  # bytes, by version: the first element and the channels' modes, padded
_BLOCK_BYTES = 8192  # at most, of the elements that are coded together
_GROUP = 16  # deltas that share a bit width
_MOST_ELEMENTS_PER_BYTE = 4096  # beyond what any stream can hold, so a larger count is damage
# A triangle's code byte.
_NO_SHARED_EDGE = 0xF0  # from this on, it shares no recent edge, and the low bits pick a pair of corners from the table
_PAIR_FOLLOWS = 0xFE  # from this on, the pair is in the stream instead
# Where a corner comes from. 0 is the next unused vertex, and other small numbers count back among the recent ones.
_ADJACENT = 13  # on a shared edge: 13 is one before the last explicit index, and 14 one after it
_EXPLICIT = 15  # its difference from the last explicit index follows in the stream
_QUEUE = 16  # recent edges and vertices that are remembered
# Bits per delta, by control mode (the last row is version 0) and a group's two header bits.
_WIDTHS = np.array([[0, 1, 2, 4], [1, 2, 4, 8], [0, 2, 4, 8]])
_OVERRUN = 64  # zeros after a stream: no single step reads further, so bounds are checked once a step


def decode(data: bytes, count: int, stride: int, mode: str, filter_name: str = "NONE") -> bytes:
    """Decompress a buffer view.

    Args:
        data: The compressed bytes.
        count: How many elements they hold.
        stride: Bytes in each element.
        mode: ATTRIBUTES, TRIANGLES or INDICES.
        filter_name: The extension's `filter`, for attributes.

    Returns:
        The plain bytes.

    Raises:
        InputError: If the stream is damaged.
    """
    check_limit(count * stride, "bytes unpacked")
    if not data or not 0 < count <= _MOST_ELEMENTS_PER_BYTE * len(data):
        raise InputError(_DAMAGED)
    stream = np.frombuffer(data + bytes(_OVERRUN), np.uint8)
    if mode == "ATTRIBUTES" and data[0] in _ATTRIBUTE_HEADERS and 0 < stride <= 256 and stride % 4 == 0:
        return _FILTERS[filter_name](_attributes(stream, count, stride, data[0] & 1)).tobytes()
    is_triangles = mode == "TRIANGLES" and data[0] == _TRIANGLE_HEADER and count % 3 == 0
    if is_triangles and len(data) > count // 3 + _TRIANGLE_TAIL:
        indices, end = _triangles(stream, len(data) - _TRIANGLE_TAIL, count // 3)
        end += _TRIANGLE_TAIL
    elif mode == "INDICES" and data[0] == _INDEX_HEADER and len(data) > count + _INDEX_TAIL:
        indices, end = _sequence(stream, len(data) - _INDEX_TAIL, count)
        end += _INDEX_TAIL
    else:
        raise InputError(_DAMAGED)
    if end != len(data) or stride not in (2, 4):
        raise InputError(_DAMAGED)
    return indices.astype(f"<u{stride}").tobytes()


def _attributes(stream: Array, count: int, stride: int, version: int) -> Array:
    """Bytes [count, stride]: each four-byte channel's deltas, summed up from the first element."""
    size = len(stream) - _OVERRUN
    tail_size = stride + version * stride // 4
    end = size - max(tail_size, _SHORTEST_ATTRIBUTE_TAIL[version])
    deltas, reached = _deltas(stream, end, count, stride, version)
    if reached != end or end < 1:
        raise InputError(_DAMAGED)
    tail = stream[size - tail_size : size]
    for channel, mode in enumerate(tail[stride:].tolist() if version else [0] * (stride // 4)):
        coding = mode & 0xF  # 0 and 1: zigzag differences of one or two bytes; 2: rotated XORs of four
        if coding > 2:
            raise InputError(_DAMAGED)
        columns = slice(4 * channel, 4 * channel + 4)
        kind = f"<u{1 << coding}"
        steps = deltas[:, columns].copy().view(kind)
        first = tail[columns].copy().view(kind)
        if coding == 2:
            rotation = mode >> 4
            values = first ^ np.bitwise_xor.accumulate(steps >> rotation | steps << (32 - rotation) % 32)
        else:
            values = first + np.cumsum(steps >> 1 ^ -(steps & 1), 0, kind)
        deltas[:, columns] = values.view(np.uint8)
    return deltas


@compiled
def _deltas(stream: Array, end: int, count: int, stride: int, version: int) -> tuple[Array, int]:
    """The unpacked deltas [count, stride], and the position reached in the stream; -1 if it overran `end`."""
    deltas = np.zeros((count + _GROUP, stride), np.uint8)
    at = 1
    most = min(_BLOCK_BYTES // stride // _GROUP * _GROUP, 256)
    for first in range(0, count, most):
        size = min(most, count - first)
        controls = at
        at += version * stride // 4
        for byte in range(stride):
            if at > end:
                return deltas, -1
            control = stream[controls + byte // 4] >> 2 * (byte % 4) & 3 if version else 0
            if control == 3:  # the bytes are stored as they are
                if at + size > end:
                    return deltas, -1
                for row in range(size):
                    deltas[first + row, byte] = stream[at + row]
                at += size
            if control >= 2:  # 2: they are all zero
                continue
            groups = (size + _GROUP - 1) // _GROUP
            headers = at
            at += (groups + 3) // 4
            for group in range(groups):
                if at > end:
                    return deltas, -1
                width = _WIDTHS[control if version else 2, stream[headers + group // 4] >> 2 * (group % 4) & 3]
                packed = at
                full = (1 << width) - 1
                at += 2 * width
                for k in range(_GROUP if width else 0):
                    shift = k % 8 if width == 1 else 8 - width - k * width % 8
                    value = stream[packed + k * width // 8] >> shift & full
                    if value == full and width < 8:  # it did not fit, and follows in a byte of its own
                        value = stream[at]
                        at = at + 1
                    deltas[first + _GROUP * group + k, byte] = value
    return deltas[:count], at


@compiled
def _varint(stream: Array, at: int) -> tuple[int, int]:
    """A number stored seven bits to a byte, and the position after it."""
    value = 0
    for k in range(5):
        value |= (stream[at + k] & 127) << 7 * k
        if stream[at + k] < 128:
            break
    return value & 0xFFFFFFFF, at + k + 1


@compiled
def _sequence(stream: Array, end: int, count: int) -> tuple[Array, int]:
    """Indices [count], each a zigzag difference from one of two earlier ones, and the position reached."""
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
    """Faces [count, 3], coded against queues of the 16 latest edges and vertices, and the position reached."""
    faces = np.zeros((count, 3), np.int64)
    edges = np.zeros((_QUEUE, 2), np.int64)
    vertices = np.zeros(_QUEUE, np.int64)
    at = 1 + count
    next_vertex = 0
    last = 0
    edge_count = 0
    vertex_count = 0
    origin = np.zeros(3, np.int64)  # of each corner
    for i in range(count):
        if at > end:
            break
        code = int(stream[1 + i])
        face = faces[i]
        newest = vertex_count
        on_edge = code < _NO_SHARED_EDGE
        if on_edge:
            edge = (edge_count - 1 - (code >> 4)) % _QUEUE
            face[0] = edges[edge, 0]
            face[1] = edges[edge, 1]
            origin[2] = code & 0xF
            newest = newest - 1
        else:
            pair = int(stream[end + (code & 0xF)] if code < _PAIR_FOLLOWS else stream[at])
            at = at + (code >= _PAIR_FOLLOWS)
            next_vertex = 0 if code >= _PAIR_FOLLOWS and pair == 0 else next_vertex
            origin[0] = _EXPLICIT if code == 0xFF else 0
            origin[1] = pair >> 4
            origin[2] = pair & 0xF
        for corner in range(2 * on_edge, 3):
            if origin[corner] == 0:
                face[corner] = next_vertex
                next_vertex = next_vertex + 1
            elif origin[corner] == _EXPLICIT:
                value, at = _varint(stream, at)
                face[corner] = last = last + (value >> 1 ^ -(value & 1))
            elif on_edge and origin[corner] >= _ADJACENT:
                face[corner] = last = last + (-1 if origin[corner] == _ADJACENT else 1)
            else:
                face[corner] = vertices[(newest - origin[corner]) % _QUEUE]
        for corner in range(2 * on_edge, 3):
            if origin[corner] == 0 or origin[corner] >= (_ADJACENT if on_edge else _EXPLICIT):
                vertices[vertex_count % _QUEUE] = face[corner]
                vertex_count = vertex_count + 1
        for side in range(1 * on_edge, 3):
            edges[edge_count % _QUEUE, 0] = face[(side + 1) % 3]
            edges[edge_count % _QUEUE, 1] = face[side]
            edge_count += 1
    return faces, at


def _octahedral(rows: Array) -> Array:
    """Unit vectors, from their places on an unfolded octahedron."""
    stored = rows.view(f"<i{rows.shape[1] // 4}")
    flat = stored[:, :2] / np.maximum(stored[:, 2:3], 1)
    z = 1 - np.abs(flat).sum(1, keepdims=True)
    stored[:, :3] = np.round(unit(np.c_[flat - np.copysign(z.clip(None, 0), flat), z]) * np.iinfo(stored.dtype).max)
    return stored


def _quaternion(rows: Array) -> Array:
    """Quaternions, from their three smallest components and the place of the fourth."""
    stored = rows.view("<i2")
    small = (stored[:, :3] / (stored[:, 3:] | 3) / 2**0.5).clip(-1, 1)
    values = np.c_[np.sqrt((1 - (small**2).sum(1)).clip(0)), small]
    return np.take_along_axis(np.round(32767 * values).astype("<i2"), (np.arange(4) - stored[:, 3:]) % 4, 1)


def _exponential(rows: Array) -> Array:
    """Floats, from 24 bits of mantissa and 8 of exponent."""
    stored = rows.view("<i4")
    return np.ldexp((stored << 8 >> 8).astype("<f4"), (stored >> 24).clip(-100, 100))


def _colour(rows: Array) -> Array:
    """RGBA, from YCoCg and alpha."""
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
