"""Tangent frames as MikkTSpace makes them, which is what glTF prescribes and what Blender, Godot and Unity use."""

import numpy as np

from texbender.arrays import Array, dot, label_rows, length, sum_by, tangent_frame, unit


def corner_tangents(positions: Array, normals: Array, uv: Array) -> Array:
    """Compute the tangents that a viewer would, for a mesh that stores none.

    Args:
        positions: Each face's corners [F, 3, 3].
        normals: Their unit normals [F, 3, 3].
        uv: Their UVs [F, 3, 2], with v pointing down.

    Returns:
        [F, 3, 4]: glTF's unit tangent, and the sign of its bitangent.
    """
    edges = positions[:, 1:] - positions[:, :1]
    (du1, dv1), (du2, dv2) = (uv[:, 1:] - uv[:, :1]).astype(np.float64).transpose(1, 2, 0)
    winding = np.sign(du1 * dv2 - du2 * dv1)
    along_u = winding[:, None] * (dv2[:, None] * edges[:, 0] - dv1[:, None] * edges[:, 1])
    sign = np.repeat(np.where(winding > 0, -1.0, 1.0), 3)  # glTF's v points down, and its bitangent up

    def in_plane(vectors: Array) -> Array:
        return unit(vectors - dot(vectors, normals)[..., None] * normals)

    sides = [in_plane(np.roll(positions, shift, 1) - positions) for shift in (1, -1)]
    angle = np.arccos(dot(*sides).clip(-1, 1))
    weighted = (in_plane(along_u[:, None]) * angle[..., None]).reshape(-1, 3)
    first, vertex = label_rows(np.c_[np.concatenate([positions, normals, uv], 2).reshape(-1, 8), sign])
    tangents = unit(sum_by(vertex, weighted, len(first)))[vertex]
    fallback = tangent_frame(normals.reshape(-1, 3))[0]
    tangents = np.where(length(tangents)[:, None] > 0.5, tangents, fallback)
    tangents[length(tangents) < 0.5] = 1, 0, 0  # a face with no area has no normal either
    return np.c_[tangents, sign].reshape(-1, 3, 4)


def reframed(vectors: Array, normals: Array, old: Array, new: Array) -> Array:
    """Express tangent-space vectors in another tangent frame.

    Shaders use interpolated frames as they come, neither unit nor square, so this solves rather than projects.

    Args:
        vectors: [P, 3], in the old frame.
        normals: [P, 3], which both frames share.
        old: The old tangents with their signs [P, 4].
        new: The new ones.

    Returns:
        Unit vectors [P, 3] that point the same way in space. Where the new frame is degenerate, `vectors` as they were.
    """
    old_bitangent, new_bitangent = (np.cross(normals, frame[:, :3]) * np.sign(frame[:, 3:]) for frame in (old, new))
    direction = vectors[:, :1] * old[:, :3] + vectors[:, 1:2] * old_bitangent + vectors[:, 2:] * normals
    tangent = new[:, :3]
    inverse = np.cross(new_bitangent, normals), np.cross(normals, tangent), np.cross(tangent, new_bitangent)
    determinant = dot(tangent, inverse[0])
    solved = np.stack([dot(row, direction) for row in inverse], 1) * np.sign(determinant)[:, None]
    return np.where(np.abs(determinant[:, None]) > 1e-6, unit(solved), vectors)
