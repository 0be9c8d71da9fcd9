"""Fit the weights by which a mesh chooses among a picture's regions, into texbender/alignment/odds.json.

    python scripts/fit_region_choice.py ../shared/assets runs/regions

The model is a conditional logit (McFadden 1974). Each example is a photograph with a mesh of the train split pasted on
it, among other meshes. Examples are kept in the folder, so a run resumes.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from verdict_examples import SIZE, Thing, in_any_frame, random_camera

from texbender.alignment.aligner import Aligner
from texbender.alignment.odds import WEIGHTS_FILE
from texbender.alignment.outlines import overlap_of
from texbender.alignment.segmentation.choice import Chooser
from texbender.alignment.segmentation.detection import Segmentation
from texbender.arrays import Array, to_bytes
from texbender.assets.loading import load_asset
from texbender.assets.pictures import load_picture
from texbender.capture.frame import Frame
from texbender.files import write_bytes
from texbender.progress import Progress
from texbender.training.delighter.corpus import subjects_of

Choice = list[dict[str, Any]]
"""One picture's regions: the evidence of each, and its overlap with the object's true mask."""

PICTURES = 200
SIDE = 448  # pixels
MOST_OTHERS = 5  # meshes beside the object
SIZES = (0.25, 1.0)  # of a thing's own picture, as shares of the side
MOST_LUMPS = 0.12  # mesh radii by which the object differs from its mesh
RIGHT_OVERLAP = 0.8  # with the true mask, for a region to be the object
AS_RIGHT = 0.05  # in overlap, behind the best region
RIDGE = 0.5  # on the weights of standardised features
FOLDS = 5


def pasted(thing: Thing, canvas: Array, spread: float) -> Array:
    """Draw `thing` on `canvas`, within `spread` sides of its middle. Return the share of each pixel that it covers."""
    random = thing.random
    camera = random_camera(random, random.uniform(0, 360), random.uniform(20, 55))
    if random.random() < 0.3:
        camera = in_any_frame(camera, random)
    rgb, mask = thing.photographed(camera, np.zeros((1, 1, 3), np.uint8))
    zoom = np.exp(random.uniform(*np.log(SIZES))) * SIDE / SIZE
    corner = SIDE * random.uniform(0.5 - spread, 0.5 + spread, 2) - zoom * SIZE / 2
    layer = cv2.warpAffine(np.dstack([rgb / 255, mask]), np.c_[zoom * np.eye(2), corner], (SIDE, SIDE))
    canvas[:] = canvas * (1 - layer[..., 3:]) + layer[..., :3]
    return layer[..., 3]


def in_clutter(path: Path, others: list[Path], photographs: list[Path], seed: int) -> tuple[Array, Array]:
    """A picture of the mesh at `path` among some `others`, on one of the `photographs`, by `seed`; and its mask."""
    random = np.random.default_rng(seed)

    def photograph() -> Array:
        return load_picture(photographs[random.integers(len(photographs))]).rgb

    def thing(path: Path, lumps: float) -> Thing:
        return Thing.like(load_asset(path).mesh, lumps, random, photograph() if random.random() < 0.3 else None)

    canvas = cv2.resize(photograph(), (SIDE, SIDE)) / 255
    for number in random.integers(len(others), size=random.integers(MOST_OTHERS + 1)):
        pasted(thing(others[number], 0), canvas, spread=0.45)
    subject = thing(path, MOST_LUMPS * random.random() ** 2)
    truth = pasted(subject, canvas, spread=0.3 * random.random()) > 0.5
    return to_bytes(cv2.GaussianBlur(canvas, (0, 0), random.uniform(0.4, 1.2))), truth


def choice_in(rgb: Array, truth: Array, path: Path) -> Choice:
    """The regions of `rgb` to which the mesh at `path` is fitted. `truth` is its mask."""
    aligner = Aligner(load_asset(path).mesh, "cpu")
    seen = Segmentation.of(Frame.of(rgb), None, aligner.segmenter(Progress()), lambda _: None)
    readings = Chooser(seen.edges, seen.regions, seen.proposals, aligner.finder, lambda _: 0.0).readings(lambda _: None)
    return [{"evidence": each.evidence, "overlap": overlap_of(each.region.mask, truth)} for each in readings]


def choices_of(assets: Path, folder: Path, count: int) -> list[Choice]:
    """So many examples as `count` from `assets`, made unless `folder` has them."""
    subjects = subjects_of(assets / "corpus", held_out=False)
    kinds = [[subject.path for subject in subjects if subject.is_textured == kind] for kind in (True, False)]
    photographs = sorted(assets.glob("images/**/*.jpg"))
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        if not (file := folder / f"{number:03d}.json").exists():
            paths = kinds[number % 2]
            path = paths[number // 2 % len(paths)]
            picture = in_clutter(path, [other for other in paths if other != path], photographs, number)
            write_bytes(file, json.dumps(choice_in(*picture, path), default=float).encode())
    return [json.loads((folder / f"{number:03d}.json").read_bytes()) for number in range(count)]


def fitted(features: list[Array], answers: list[Array]) -> Array:
    """The weights [F] under which the right regions, `answers` [N] among each `features` [N, F], are likeliest."""
    spread = np.concatenate(features).std(0) + 1e-9

    def loss(weights: Array) -> float:
        scores = [each @ (weights / spread) for each in features]
        surprise = sum(logsumexp(score) - logsumexp(score[right]) for score, right in zip(scores, answers, strict=True))
        return surprise + RIDGE * weights @ weights

    return minimize(loss, np.zeros(len(spread))).x / spread


def main() -> None:
    """Make the examples, fit the model, and report on pictures that its fit did not see."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("assets", type=Path, help="with corpus/ and images/")
    parser.add_argument("folder", type=Path, help="for the examples")
    parser.add_argument("--pictures", type=int, default=PICTURES)
    args = parser.parse_args()
    choices = choices_of(args.assets, args.folder, args.pictures)
    choices = [choice for choice in choices if any(region["overlap"] > RIGHT_OVERLAP for region in choice)]
    names = list(choices[0][0]["evidence"])
    features = [np.array([[region["evidence"][name] for name in names] for region in choice]) for choice in choices]
    overlaps = [np.array([region["overlap"] for region in choice]) for choice in choices]
    answers = [overlap > overlap.max() - AS_RIGHT for overlap in overlaps]
    found = 0
    for fold in range(FOLDS):
        kept = [number for number in range(len(choices)) if number % FOLDS != fold]
        weights = fitted([features[number] for number in kept], [answers[number] for number in kept])
        for number in range(fold, len(choices), FOLDS):
            found += overlaps[number][(features[number] @ weights).argmax()] > RIGHT_OVERLAP
    print(f"The object is among the regions in {len(choices)} of {args.pictures} pictures, and is chosen in {found}.")
    models = json.loads(WEIGHTS_FILE.read_bytes())
    models["region"] = {"bias": 0} | dict(zip(names, fitted(features, answers).round(2).tolist(), strict=True))
    write_bytes(WEIGHTS_FILE, (json.dumps(models, indent=2) + "\n").encode())


if __name__ == "__main__":
    main()
