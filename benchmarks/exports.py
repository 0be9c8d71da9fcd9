"""Export each GLB in a folder for every target, and compare its size and its rendered base colour with the GLB's.

python benchmarks/exports.py FOLDER [NAME ...]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import texbender
from texbender.arrays import Array
from texbender.assets.loading import Asset, load_asset
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster

EXPORTS: dict[str, dict[str, Any]] = {
    "web.glb": {"target": "web"},
    "webp.glb": {"target": "web", "image_format": "webp"},
    "plain.obj": {},
    "ar.usdz": {"target": "ar"},
    "print.3mf": {"target": "print"},
    "unreal.fbx": {"target": "unreal"},
}
CAMERAS = [Camera.orbit(np.zeros(3), 4, *angles, 30, 512) for angles in ((30, 20), (210, -20))]
Z_TO_Y = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # for points as rows


def base_colours(asset: Asset) -> Array:
    """[P, 3]: sRGB base colour through `CAMERAS`, one ray to a pixel. The background is NaN."""
    mesh = asset.mesh
    caster = ray_caster(mesh.unit_vertices @ (Z_TO_Y if asset.path.suffix == ".3mf" else np.eye(3)), mesh.faces)
    pictures = []
    for camera in CAMERAS:
        hits = caster.cast(camera.position, camera.rays(np.arange(camera.width * camera.height)))
        is_hit = hits.face >= 0
        pictures.append(np.full((len(is_hit), 3), np.nan))
        pictures[-1][is_hit] = mesh.attributes(hits.face[is_hit], hits.weights[is_hit])[:, :3]
    return np.concatenate(pictures)


def measure(source: Asset, wanted: Array, name: str) -> tuple[float, float, float]:
    """The export `name` of `source`: its share of the size, its PSNR against `wanted`, and our own CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        texbender.export(source, Path(folder, name), **EXPORTS[name])
        seconds = time.process_time() - start
        size = sum(path.stat().st_size for path in Path(folder).iterdir() if path.is_file())
        error = np.nanmean((base_colours(load_asset(Path(folder, name))) - wanted) ** 2)
    return size / source.path.stat().st_size, -10 * np.log10(error + 1e-10), seconds


def main(folder: Path, names: list[str]) -> None:
    """Print each file's figures, and then for each of the exports `names`, their median and their worst."""
    figures: dict[str, list[tuple[float, float, float]]] = {name: [] for name in names}
    for path in sorted(folder.glob("*.glb")):
        source = load_asset(path)
        wanted = base_colours(source)
        for name, rows in figures.items():
            rows.append(measure(source, wanted, name))
        cells = [f"{name} {rows[-1][0]:.0%} {rows[-1][1]:.1f} dB" for name, rows in figures.items()]
        print(f"{path.stem:24}", ", ".join(cells), flush=True)
    for name, rows in figures.items():
        size, decibels, seconds = np.transpose(rows)
        print(
            f"{name:12} size {np.median(size):.1%}, at most {size.max():.1%}; "
            f"{np.median(decibels):.1f} dB, at least {decibels.min():.1f}; {np.median(seconds):.1f} CPU s"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(EXPORTS))
