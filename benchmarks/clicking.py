"""How well and how fast one click cuts an object out: `python benchmarks/clicking.py PHOTOS`.

Each folder in PHOTOS holds mesh.glb, image.png or image.jpg, and the true mask.png. The click is on the point that lies
deepest in that mask. Where the cut-out then overlaps it by under 0.9, a second click adds the deepest missing point.
"""

import sys
import time
from pathlib import Path

import numpy as np

from texbender.alignment.aligner import Aligner
from texbender.alignment.clicking import Selector, searched
from texbender.alignment.outlines import distance_inside, overlap_of
from texbender.alignment.view import View
from texbender.arrays import Array
from texbender.assets.loading import load_asset
from texbender.capture.frame import Point
from texbender.capture.inputs import frames_in
from texbender.progress import Progress
from texbender.renderers.camera import Camera

GOOD_OVERLAP = 0.9  # intersection over union
# The camera that the viewer gives a picture in which nothing was found.
START_DISTANCE = 4  # mesh radii
START_FOV = 35  # degrees


def deepest(mask: Array) -> Point:
    """The pixel (x, y) that lies farthest inside `mask`."""
    row, column = np.unravel_index(distance_inside(mask).argmax(), mask.shape)
    return float(column), float(row)


def measured(folder: Path) -> list[float]:
    """The overlap after one click and two, and the CPU seconds to encode, click and search, on `folder`'s picture."""
    (frame,) = frames_in(next(folder.glob("image.*")), mask=folder / "mask.png")
    assert frame.mask is not None
    truth = frame.mask > 0.5
    aligner = Aligner(load_asset(folder / "mesh.glb").mesh, "cpu")
    assert aligner.finder.templates  # in the viewer, the first alignment has made them
    camera = Camera.orbit(np.zeros(3), START_DISTANCE, 0, 0, START_FOV, frame.size[0]).cropped(0, 0, *frame.size)
    blank = View(frame, 0 * frame.mask, "automatic", camera, 0, False)
    times = [time.process_time()]
    selector = Selector(frame.rgb, aligner.segmenter(Progress()))
    times.append(time.process_time())
    first = selector.clicked(blank, deepest(truth), "select", aligner.finder)
    times.append(time.process_time())
    second = searched(first, aligner, [], Progress())
    times.append(time.process_time())
    if overlap_of(first.mask, truth) < GOOD_OVERLAP:
        second = selector.clicked(second, deepest(truth & (first.mask < 0.5)), "add", aligner.finder)
    return [overlap_of(first.mask, truth), overlap_of(second.mask, truth), *np.diff(times)]


def main() -> None:
    """Print each photograph's figures, and then the totals."""
    rows = []
    for mask in sorted(Path(sys.argv[1]).glob("*/mask.png")):
        rows.append(measured(mask.parent))
        print(mask.parent.name, np.round(rows[-1], 2), flush=True)
    one, two = (np.array(rows)[:, :2] >= GOOD_OVERLAP).sum(0)
    encode, click, search = np.median(rows, 0)[2:]
    print(f"Of {len(rows)} pictures, {one} overlap by {GOOD_OVERLAP} after one click, and {two} after two.")
    print(f"Median CPU seconds: {encode:.1f} to encode, {click:.1f} for a click, {search:.1f} for the full search.")


if __name__ == "__main__":
    main()
