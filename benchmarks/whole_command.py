"""The commands as a user runs them, each in a fresh process."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import trimesh
import xatlas
from measuring import TEXBENDER, Figure, bumpy, run_command, seconds_of, write_subject

from texbender.arrays import Array, label_rows, length
from texbender.assets.loading import load_asset
from texbender.assets.topology import area_vectors, weld
from texbender.assets.uv_check import signed_areas


def atlas_quality(corners: Array, uv: Array) -> tuple[float, float, float]:
    """The seams' length, Sander's L² stretch, and the share of the map that is used."""
    points, faces = weld(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
    wedge = label_rows(np.c_[faces.ravel(), uv.reshape(-1, 2)])[1].reshape(-1, 3)
    ends = [np.stack([own, np.roll(own, -1, 1)], 2).reshape(-1, 2) for own in (faces, wedge)]
    side = label_rows(np.sort(ends[1], 1))[1]
    seams = length(np.diff(points[ends[0]], axis=1))[np.bincount(side)[side] == 1].sum() / 2
    area, used = length(area_vectors(corners)), np.abs(signed_areas(uv))
    kept = used > 1e-14
    jacobian = np.linalg.solve((uv[:, 1:] - uv[:, :1])[kept], (corners[:, 1:] - corners[:, :1])[kept])
    stretch = np.sqrt(np.average((jacobian**2).sum((1, 2)) / 2, weights=area[kept]) * used.sum() / area.sum())
    return float(seams), float(stretch), float(used.sum())


def against_xatlas(folder: Path) -> Iterator[Figure]:
    shape = bumpy(trimesh.creation.icosphere(6))
    mesh, picture = write_subject(shape, folder)
    start = time.perf_counter()
    _, index, uv = xatlas.parametrize(shape.vertices, shape.faces)
    baseline = time.perf_counter() - start
    run_command(*TEXBENDER, "texture", mesh, picture, "-o", folder / "new.glb", "--texture-size", 64)  # compiles
    seconds, peak = run_command(*TEXBENDER, "texture", mesh, picture, "-o", folder / "new.glb")
    yield Figure(
        "Default command without UVs, to xatlas alone",
        seconds / baseline,
        "×",
        most=1,
        detail=f"{seconds:.1f} s, {baseline:.1f} s",
    )
    yield Figure("Its memory", peak, " GB", most=3)
    made = load_asset(folder / "new.glb").mesh
    ours = atlas_quality(made.vertices[made.faces], made.uvs[0][made.faces].astype(float))
    ratios = np.divide(ours, atlas_quality(shape.triangles, uv[index].astype(float)))
    yield Figure("Its seams, to xatlas's", ratios[0], "×", most=2)
    yield Figure("Its stretch", ratios[1], "×", most=1.15)
    yield Figure("Its packing", ratios[2], "×", least=0.85)
    seconds, _ = run_command(*TEXBENDER, "texture", folder / "new.glb", picture, "-o", folder / "kept.glb")
    yield Figure(
        "Default command with UVs, to xatlas alone", seconds / baseline, "×", most=0.5, detail=f"{seconds:.1f} s"
    )


def startup(folder: Path) -> Iterator[Figure]:
    ours, torch = (
        seconds_of(lambda words=words: run_command(*words), 3)
        for words in ([*TEXBENDER, "--help"], [sys.executable, "-c", "import torch"])
    )
    yield Figure("`--help`, to `import torch`", ours / torch, "×", most=0.3, detail=f"{ours:.2f} s, {torch:.2f} s")


def scaling(folder: Path) -> Iterator[Figure]:
    """The larger mesh is noisy, and has doubled and non-manifold faces."""
    measured = []
    for rows, size in ((160, 1024), (506, 3238)):
        shape, random = bumpy(trimesh.creation.uv_sphere(count=[rows, rows])), np.random.default_rng(0)
        shape.vertices = shape.vertices + random.normal(0, 0.3 / rows, shape.vertices.shape)
        shape.faces = np.r_[shape.faces, shape.faces[::200], np.c_[shape.faces[:-9:200, :2], shape.faces[9::200, 2]]]
        mesh, picture = write_subject(shape, folder, size)
        measured.append((len(shape.faces), *run_command(*TEXBENDER, "texture", mesh, picture, "-o", folder / "a.glb")))
    (faces, seconds, peak), (more, longer, higher) = measured
    detail = f"{faces:,} faces and 1 megapixel: {seconds:.0f} s; {more:,} and 10: {longer:.0f} s"
    yield Figure("Time at ten times the faces and pixels", longer / seconds, "×", most=10, detail=detail)
    yield Figure("Memory at the same", higher / peak, "×", most=10, detail=f"{peak:.1f} GB, {higher:.1f} GB")


def viewer_memory(folder: Path) -> Iterator[Figure]:
    from gradio_client import Client, handle_file

    files = write_subject(trimesh.creation.box((1, 2, 3)), folder, 96)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [*TEXBENDER, "ui", "--port", str(port), "--no-browser"], stderr=subprocess.PIPE, text=True
    )
    try:
        next(line for line in server.stderr or () if "TexBender is at" in line)
        client, sizes = Client(f"http://127.0.0.1:{port}", verbose=False, download_files=folder), []
        for _ in range(30):
            client.predict(*map(handle_file, files), api_name="/texture")
            sizes.append(psutil.Process(server.pid).memory_info().rss / 1e9)
    finally:
        server.terminate()
    early, late = np.median(sizes[2:7]), np.median(sizes[-5:])
    yield Figure(
        "Viewer's memory after 30 jobs, to after 5",
        late / early,
        "×",
        most=1.1,
        detail=f"{early:.2f} GB, {late:.2f} GB",
    )
