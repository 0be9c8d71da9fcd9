"""The whole job on a capture, against pycolmap's sparse reconstruction alone plus one job on a single photograph.

    python benchmarks/capture_job.py MESH PICTURES [--large INPUT ...]

PICTURES is a folder, of which 27 are taken. pycolmap is not a dependency: install it first. Each `--large` input,
such as those that `reading.py` makes, is textured too, for its memory.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import TEXBENDER, Figure, print_table, run_command

FRAMES = 27
MOST_GIGABYTES = 3

# One shared camera and exhaustive matching, as COLMAP's tutorial advises for so few pictures from one lens.
PYCOLMAP = """
import sys, pycolmap
database, pictures, output = sys.argv[1:]
pycolmap.extract_features(database, pictures, camera_mode=pycolmap.CameraMode.SINGLE)
pycolmap.match_exhaustive(database)
assert pycolmap.incremental_mapping(database, pictures, output)
"""


def linked(pictures: list[Path], count: int, folder: Path) -> Path:
    """`folder`, made to hold `count` of the `pictures`, evenly spread."""
    folder.mkdir()
    for number in range(count):
        picture = pictures[number * len(pictures) // count]
        (folder / picture.name).symlink_to(picture.resolve())
    return folder


def figures(mesh: Path, pictures: list[Path], large: list[Path], scratch: Path) -> Iterator[Figure]:
    """The figures for `mesh`, its `pictures` and the `large` inputs, using the folder `scratch`."""

    def job(source: Path) -> tuple[float, float]:
        return run_command(*TEXBENDER, "texture", mesh, source, "-o", scratch / "out.glb")

    whole = linked(pictures, FRAMES, scratch / "whole")
    half = linked(pictures, FRAMES // 2, scratch / "half")
    job(half)  # compiles the kernels
    ours = job(whole)[0]
    single = job(pictures[0])[0]
    peer = run_command(sys.executable, "-c", PYCOLMAP, scratch / "database.db", whole, scratch / "sparse")[0]
    detail = f"{ours:.1f} s against {peer:.1f} + {single:.1f}"
    yield Figure(f"{FRAMES} frames, to pycolmap and one photograph", ours / (peer + single), "×", most=1, detail=detail)
    yield Figure(f"{FRAMES} frames, to {FRAMES // 2}", ours / job(half)[0], "×", most=FRAMES / (FRAMES // 2))
    for source in large:
        seconds, gigabytes = job(source)
        detail = f"{seconds / ours:.1f}× the time of {FRAMES} frames"
        yield Figure(f"Memory for {source.name}", gigabytes, " GB", most=MOST_GIGABYTES, detail=detail)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mesh", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--large", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    pictures = sorted(arguments.pictures.iterdir())
    if len(pictures) < FRAMES:
        parser.error(f"{arguments.pictures} has fewer than {FRAMES} pictures")
    with tempfile.TemporaryDirectory() as scratch:
        print_table(figures(arguments.mesh, pictures, arguments.large, Path(scratch)))


if __name__ == "__main__":
    main()
