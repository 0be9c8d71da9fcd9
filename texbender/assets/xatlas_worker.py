"""Run xatlas on the pieces in one file. It is a child process because it cannot be interrupted, and may crash."""

import sys

import numpy as np


def main(source: str, target: str) -> None:
    """Unwrap the mesh in the .npz file `source`, and write its UVs [F, 3, 2] to the .npy file `target`."""
    import xatlas

    job = np.load(source)
    vertices = job["vertices"]
    faces = job["faces"]
    piece = job["piece"]
    members = [np.flatnonzero(piece == number) for number in np.unique(piece)]
    atlas = xatlas.Atlas()
    for own in members:
        used, local = np.unique(faces[own], return_inverse=True)
        atlas.add_mesh(vertices[used].astype(np.float32), local.reshape(-1, 3).astype(np.uint32))
    charting = xatlas.ChartOptions()
    charting.max_iterations = int(job["regrowths"])
    packing = xatlas.PackOptions()
    packing.padding = int(job["padding"])
    # Without a fixed resolution xatlas makes one page, of about 1024 texels, whatever the number of charts.
    atlas.generate(charting, packing)
    corner_uv = np.zeros((len(faces), 3, 2), np.float32)
    for number, own in enumerate(members):
        _, triangles, uv = atlas[number]
        corner_uv[own] = uv[triangles]
    np.save(target, corner_uv)


if __name__ == "__main__":
    main(*sys.argv[1:])
