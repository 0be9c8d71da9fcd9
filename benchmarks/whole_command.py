"""The commands as a user runs them, each in a fresh process."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import trimesh
import xatlas
from measuring import TEXBENDER, Figure, bumpy, run_command, seconds_of, write_subject

import texbender
from texbender.arrays import Array, label_rows, length
from texbender.assets.loading import load_asset
from texbender.assets.topology import area_vectors, weld
from texbender.assets.uv_check import signed_areas

_SIX_SIDES = ((30, 15), (90, -10), (150, 25), (210, -15), (270, 20), (330, 55))  # azimuth and elevation, in degrees
_EXAMPLE = Path(texbender.__file__).parent / "example"
_SUBDIVISIONS = 6  # of an icosahedron: 81,920 faces
_SCALING = ((160, 1024), (506, 3238))  # rows of a sphere, and pixels across its picture
_VIEWER_JOBS = 30
_ROUNDS = 3  # of a baseline and the commands in turn, since a shared machine's speed drifts; the median counts


def atlas_quality(corners: Array, uv: Array) -> tuple[float, float, float]:
    """The seams' length, L² stretch and used share of the map, for triangles `corners` [F, 3, 3] with `uv`."""
    points, faces = weld(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))
    wedge = label_rows(np.c_[faces.ravel(), uv.reshape(-1, 2)])[1].reshape(-1, 3)
    ends = [np.stack([own, np.roll(own, -1, 1)], 2).reshape(-1, 2) for own in (faces, wedge)]
    side = label_rows(np.sort(ends[1], 1))[1]
    seams = length(np.diff(points[ends[0]], axis=1))[np.bincount(side)[side] == 1].sum() / 2
    area = length(area_vectors(corners))
    used = np.abs(signed_areas(uv))
    kept = used > 1e-14
    jacobian = np.linalg.solve((uv[:, 1:] - uv[:, :1])[kept], (corners[:, 1:] - corners[:, :1])[kept])
    stretch = np.sqrt(np.average((jacobian**2).sum((1, 2)) / 2, weights=area[kept]) * used.sum() / area.sum())
    return float(seams), float(stretch), float(used.sum())


def _ratio(what: str, seconds: float, baseline: float, most: float) -> Figure:
    return Figure(what, seconds / baseline, "×", most=most, detail=f"{seconds:.1f} s, {baseline:.1f} s")


def _texture(folder: Path, *arguments: object, **variables: str) -> float:
    """The seconds that `texbender texture` takes, with any more environment `variables`."""
    return run_command(*TEXBENDER, "texture", *arguments, "-o", folder / "out.glb", variables=variables)[0]


def _dense_subject(folder: Path) -> tuple[Path, Path]:
    """The mesh of 81,920 faces, without UVs, and its picture. The kernels are compiled, and new.glb has UVs."""
    if not (folder / "new.glb").exists():
        mesh, picture = write_subject(bumpy(trimesh.creation.icosphere(_SUBDIVISIONS)), folder)
        run_command(*TEXBENDER, "texture", mesh, picture, "-o", folder / "new.glb")
    return folder / "bare.glb", folder / "picture.png"


def against_xatlas(folder: Path) -> Iterator[Figure]:
    """The default job, against xatlas unwrapping the same mesh. Files go in `folder`."""
    shape = bumpy(trimesh.creation.icosphere(_SUBDIVISIONS))
    mesh, picture = _dense_subject(folder)
    rounds = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        _, index, uv = xatlas.parametrize(shape.vertices, shape.faces)
        alone = time.perf_counter() - start
        bare, peak = run_command(*TEXBENDER, "texture", mesh, picture, "-o", folder / "new.glb")
        rounds.append((alone, bare, _texture(folder, folder / "new.glb", picture)))
    baseline, without_uvs, with_uvs = np.median(rounds, axis=0)
    yield _ratio("Default command without UVs, to xatlas alone", without_uvs, baseline, most=0.5)
    yield _ratio("Default command with UVs, to xatlas alone", with_uvs, baseline, most=0.5)
    yield Figure("Its memory", peak, " GB", most=3)
    made = load_asset(folder / "new.glb").mesh
    ours = atlas_quality(made.vertices[made.faces], made.uvs[0][made.faces].astype(float))
    ratios = np.divide(ours, atlas_quality(shape.triangles, uv[index].astype(float)))
    yield Figure("Its seams, to xatlas's", ratios[0], "×", most=2)
    yield Figure("Its stretch", ratios[1], "×", most=1.15)
    yield Figure("Its packing", ratios[2], "×", least=0.85)


def six_pictures(folder: Path) -> Iterator[Figure]:
    """The same mesh from six sides, against one. Files go in `folder`."""
    bare, _ = _dense_subject(folder)
    pictures = [folder / f"side{number}.png" for number in range(len(_SIX_SIDES))]
    for path, (azimuth, elevation) in zip(pictures, _SIX_SIDES, strict=True):
        texbender.render(folder / "coloured.glb", azimuth=azimuth, elevation=elevation, device="cpu").save(path)
    for what, mesh in (("without UVs", bare), ("with UVs", folder / "new.glb")):
        rounds = [[_texture(folder, mesh, *given) for given in (pictures, pictures[:1])] for _ in range(_ROUNDS)]
        yield _ratio(f"Six pictures, to one, {what}", *np.median(rounds, axis=0), most=3)


def first_job(folder: Path) -> Iterator[Figure]:
    """A job that must compile its kernels, against the same job again. Files go in `folder`."""
    example = (_EXAMPLE / "locomotive.glb", _EXAMPLE / "locomotive.jpg", "--mask", _EXAMPLE / "locomotive_mask.png")
    for what, arguments in (("81,920 faces", _dense_subject(folder)), ("the example", example)):
        with tempfile.TemporaryDirectory() as kernels:
            first, second = (_texture(folder, *arguments, NUMBA_CACHE_DIR=kernels) for _ in range(2))
        yield _ratio(f"First job after installing, to the second: {what}", first, second, most=2)


def startup(folder: Path) -> Iterator[Figure]:
    """`--help`, against importing torch. `folder` is not needed."""
    ours = seconds_of(lambda: run_command(*TEXBENDER, "--help"), 3)
    torch = seconds_of(lambda: run_command(sys.executable, "-c", "import torch"), 3)
    yield Figure("`--help`, to `import torch`", ours / torch, "×", most=0.3, detail=f"{ours:.2f} s, {torch:.2f} s")


def scaling(folder: Path) -> Iterator[Figure]:
    """A job with ten times the faces and pixels. Its meshes are noisy and non-manifold. Files go in `folder`."""
    measured = []
    for rows, size in _SCALING:
        shape = bumpy(trimesh.creation.uv_sphere(count=[rows, rows]))
        shape.vertices = shape.vertices + np.random.default_rng(0).normal(0, 0.3 / rows, shape.vertices.shape)
        shape.faces = np.r_[shape.faces, shape.faces[::200], np.c_[shape.faces[:-9:200, :2], shape.faces[9::200, 2]]]
        (own := folder / f"scaling{rows}").mkdir(exist_ok=True)
        mesh, picture = write_subject(shape, own, size)
        measured.append((len(shape.faces), *run_command(*TEXBENDER, "texture", mesh, picture, "-o", own / "a.glb")))
    (faces, seconds, peak), (more, longer, higher) = measured
    detail = f"{faces:,} faces and 1 megapixel: {seconds:.0f} s; {more:,} and 10: {longer:.0f} s"
    yield Figure("Time at ten times the faces and pixels", longer / seconds, "×", most=10, detail=detail)
    yield Figure("Memory at the same", higher / peak, "×", most=10, detail=f"{peak:.1f} GB, {higher:.1f} GB")


def viewer_memory(folder: Path) -> Iterator[Figure]:
    """The viewer's memory after 30 jobs, against that after 5. Files go in `folder`."""
    from gradio_client import Client, handle_file

    (own := folder / "viewer").mkdir(exist_ok=True)
    files = write_subject(trimesh.creation.box((1, 2, 3)), own, 96)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*TEXBENDER, "ui", "--port", str(port), "--no-browser"]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    sizes = []
    try:
        next(line for line in server.stderr or () if "TexBender is at" in line)
        client = Client(f"http://127.0.0.1:{port}", verbose=False, download_files=own)
        for _ in range(_VIEWER_JOBS):
            client.predict(*map(handle_file, files), api_name="/texture")
            sizes.append(psutil.Process(server.pid).memory_info().rss / 1e9)
    finally:
        server.terminate()
    early = np.median(sizes[2:7])
    late = np.median(sizes[-5:])
    detail = f"{early:.2f} GB, {late:.2f} GB"
    yield Figure("Viewer's memory after 30 jobs, to after 5", late / early, "×", most=1.1, detail=detail)
