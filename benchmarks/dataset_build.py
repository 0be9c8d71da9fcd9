"""Data set throughput by stage, the gain from a second worker, and memory as the set grows. 64³, four 128² views."""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import texbender
from texbender.datasets.summary import Summary

COMPARED = 150  # assets in the runs with one and two workers
SIZE = {"resolution": 64, "views": 4, "view_size": 128}


def build(
    meshes: Path, model: Path, output: Path, workers: int, limit: int | None
) -> tuple[Summary, float, list[float]]:
    """Build a set, and time it.

    Args:
        meshes: The source folder.
        model: The checkpoint to encode with.
        output: The set's folder.
        workers: How many processes.
        limit: How many assets; None for all.

    Returns:
        The summary, the seconds taken, and the GB resident in all processes after each asset.
    """
    resident = []

    def note_memory(*_: int) -> None:
        with suppress(psutil.Error):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            resident.append(sum(process.memory_info().rss for process in family) / 1e9)

    start = time.perf_counter()

    summary = texbender.build_dataset(
        meshes, output, model=model, workers=workers, device="cpu", limit=limit, on_progress=note_memory, **SIZE
    )
    return summary, time.perf_counter() - start, resident


def main() -> None:
    """Print the three measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="a folder of at least 1,000")
    parser.add_argument("model", type=Path)
    parser.add_argument("--keep", type=Path, help="build the whole set in this new folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        alone, one, _ = build(args.meshes, args.model, Path(scratch, "1"), 1, COMPARED)
        _, two, _ = build(args.meshes, args.model, Path(scratch, "2"), 2, COMPARED)
        for stage in ("voxels", "latents", "views"):
            print(f"{stage}: {60 * alone.worked / alone.seconds[stage]:.0f} assets a minute on one worker")
        print(
            f"Whole job: {60 * alone.worked / one:.0f} a minute; two workers give {one / two:.2f} times that",
            flush=True,
        )
        whole, seconds, resident = build(args.meshes, args.model, args.keep or Path(scratch, "all"), 2, None)
    print(f"{whole.worked} assets in {seconds:.0f} s: {whole.splits}, {whole.failed} failed, {whole.skipped} left out")
    early = max(resident[:100])
    late = max(resident[900:1000])
    print(f"Memory: {early:.2f} GB in the first 100 assets, {late:.2f} GB at 1,000: {late / early:.2f} times")


if __name__ == "__main__":
    main()
