"""Run xatlas on a mesh's pieces. It is a child process because it cannot be interrupted, and may crash.

It is run as a script, and imports nothing of TexBender's.
"""

import sys
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OUT_OF_MEMORY = 12  # an exit status

_MOST_STRETCH = 1.01  # L², of a piece that is flattened whole; xatlas's own charts have about as much
_LEAST_DENSITY = 0.5  # of the mean texels per area, on any face of such a piece
_LONGEST_RIM = 1500  # edges; a longer one is ragged, and slow to test


def main(source: BinaryIO, target: BinaryIO) -> None:
    """Unwrap the mesh in the .npz file `source`, and write its UVs [F, 3, 2] to the .npy file `target`."""
    import xatlas

    job = np.load(source)
    vertices = job["vertices"]
    faces = job["faces"]
    piece = job["piece"]
    is_smooth = bool(job["is_smooth"])
    members = [np.flatnonzero(piece == number) for number in np.unique(piece)]
    atlas = xatlas.Atlas()
    for own in members:
        used, local = np.unique(faces[own], return_inverse=True)
        local = local.reshape(-1, 3)
        # xatlas makes a chart of the faces that come with UVs, and grows charts over those whose UVs are all zero.
        uv = flattened(vertices[used], local).astype(np.float32) if is_smooth else None
        atlas.add_mesh(vertices[used].astype(np.float32), local.astype(np.uint32), None, uv)
    charting = xatlas.ChartOptions()
    charting.use_input_mesh_uvs = is_smooth
    # Growing charts again from their middles doubles the time on a smooth mesh, and shortens its seams by a few per
    # cent. On a creased or noisy one it costs little, and shortens them by up to a third.
    charting.max_iterations = 0 if is_smooth else 1
    packing = xatlas.PackOptions()
    packing.padding = int(job["padding"])
    # Without a fixed resolution xatlas makes one page, of about 1024 texels, whatever the number of charts.
    atlas.generate(charting, packing)
    corner_uv = np.zeros((len(faces), 3, 2), np.float32)
    for number, own in enumerate(members):
        _, triangles, uv = atlas[number]
        corner_uv[own] = uv[triangles]
    sys.stdout.flush()
    target.seek(0)  # over whatever a library has printed
    np.save(target, corner_uv)


def flattened(vertices: Array, faces: Array) -> Array:
    """Flatten a gently curved disc whole. Growing one chart over it, face by face, takes xatlas ten times as long.

    Args:
        vertices: [V, 3], each of which is used.
        faces: [F, 3].

    Returns:
        UVs [V, 2]. They are all zero if the piece is no disc, or would stretch, fold or overlap.
    """
    refused = np.zeros((len(vertices), 2))
    first, second = (vertices[faces[:, corner]] - vertices[faces[:, 0]] for corner in (1, 2))
    area = np.linalg.norm(np.cross(first, second), axis=1) / 2
    rim = _rim_of_disc(faces, len(vertices))
    if rim is None or len(rim) > _LONGEST_RIM or not area.all():
        return refused
    # Each face's corners in its own plane, as complex numbers.
    base = np.linalg.norm(first, axis=1)
    corners = np.stack([0 * base, base, ((first * second).sum(1) + 2j * area) / base], 1)
    ends = vertices[rim[:, 0]]
    pinned = rim[[0, np.linalg.norm(ends - ends[0], axis=1).argmax()], 0]
    uv = _conformal(corners, area, faces, pinned)
    along_first, along_second = (uv[faces[:, corner]] - uv[faces[:, 0]] for corner in (1, 2))
    flat_area = (along_first.conj() * along_second).imag / 2
    density = flat_area / area * area.sum() / flat_area.sum()
    if not density.min() > _LEAST_DENSITY or np.average(1 / density, weights=area) > _MOST_STRETCH**2:
        return refused
    uv *= np.sqrt(area.sum() / abs(flat_area.sum()))
    return refused if _crosses_itself(uv[rim]) else np.stack([uv.real, uv.imag], 1)


def _rim_of_disc(faces: Array, count: int) -> Array | None:
    """The border's edges [B, 2], if the faces over `count` vertices are one consistently wound disc."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    start = faces.ravel()
    end = np.roll(faces, -1, 1).ravel()
    edges = start * count + end
    is_rim = ~np.isin(end * count + start, edges)
    euler = count - (len(edges) + is_rim.sum()) // 2 + len(faces)
    is_manifold = len(np.unique(edges)) == len(edges) and len(np.unique(start[is_rim])) == is_rim.sum()
    parts = connected_components(coo_matrix((np.ones(len(edges)), (start, end)), (count, count)), directed=False)[0]
    return np.c_[start, end][is_rim] if is_manifold and parts == 1 and euler == 1 and is_rim.any() else None


def _conformal(corners: Array, area: Array, faces: Array, pinned: Array) -> Array:
    """The least-squares conformal map [V], complex, that takes the two `pinned` vertices to 0 and 1."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.linalg import spsolve

    opposite = (np.roll(corners, -2, 1) - np.roll(corners, -1, 1)) / np.sqrt(area)[:, None]
    misfit = csr_matrix((opposite.ravel(), faces.ravel(), 3 * np.arange(len(faces) + 1)))
    uv = np.zeros(misfit.shape[1], complex)
    uv[pinned[1]] = 1
    free = np.setdiff1d(np.arange(len(uv)), pinned)
    adjoint = misfit[:, free].conj().T
    uv[free] = spsolve((adjoint @ misfit[:, free]).tocsc(), -adjoint @ (misfit @ uv), "MMD_AT_PLUS_A")
    return uv


def _crosses_itself(edges: Array) -> bool:
    """Whether any two of the `edges` [B, 2], whose ends are complex numbers, cross."""
    start = edges[:, :1]
    direction = (edges[:, 1:] - start).conj()
    # Not a complex product, which may be fused: these are exactly zero at an end that two edges share.
    sides = [direction.real * (ends - start).imag + direction.imag * (ends - start).real for ends in edges.T]
    straddles = sides[0] * sides[1] < 0
    return bool((straddles & straddles.T).any())


if __name__ == "__main__":
    try:
        main(sys.stdin.buffer, sys.stdout.buffer)
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
