"""Refit the weights that decide which way is up, and write them into the package.

    python scripts/train_up.py ../shared/assets/corpus

The folder holds GLB files with +Y up, and metadata.csv.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp

from texbender.arrays import Array
from texbender.assets.loading import load_asset
from texbender.files import write_bytes
from texbender.geometry.surface import Samples, Surface
from texbender.geometry.up import FILE_AXES, WEIGHTS_FILE, up_cues, upright_rotation
from texbender.renderers.camera import Camera
from texbender.training.delighter.corpus import Subject, subjects_of

MESHES = 150
EXAMPLES_OF_A_MESH = 8
SAMPLES = 2000
FRAMES = {"y": 0.55, "z": 0.17, "x": 0.02, "-y": 0.02, "-z": 0.02, "-x": 0.02, "askew": 0.2}  # how files come
CAMERAS = {"upright": 0.65, "any way up": 0.1, "none": 0.25}
RIGHT = np.cos(np.radians(12))
WEIGHT_DECAY = 1e-4

Example = tuple[str, dict[str, Array], Array]  # the file's frame, the cues, and which candidates are right


def examples_of(subjects: list[Subject], random: np.random.Generator) -> list[Example]:
    """Each of the `subjects` in several frames and with several cameras, chosen at `random`."""
    examples = []
    for subject in subjects:
        samples = Surface(load_asset(subject.path).mesh).sample(SAMPLES)
        for _ in range(EXAMPLES_OF_A_MESH):
            frame, held = (random.choice(list(odds), p=list(odds.values())) for odds in (FRAMES, CAMERAS))
            askew, tumbled = Rotation.random(2, random).as_matrix()
            turn = askew if frame == "askew" else upright_rotation(FILE_AXES[frame])
            upright = Camera.orbit(np.zeros(3), 3, random.uniform(0, 360), random.uniform(-10, 60), 40, 1)
            rolled = Rotation.from_euler("z", random.normal(0, 7), degrees=True).as_matrix() @ upright.rotation
            camera = Camera.from_pose(1, 1, upright.K, rolled @ turn if held == "upright" else tumbled, np.zeros(3))
            turned = Samples(samples.face, samples.points @ turn, samples.normals @ turn)
            candidates, cues = up_cues(turned, [] if held == "none" else [camera])
            examples.append((f"{frame}, camera {held}", cues, candidates @ turn[1] > RIGHT))
    return examples


def main() -> None:
    """Fit as the command line says, write the weights, and print how often they are right on other meshes."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus
    random = np.random.default_rng(0)
    examples = [own for own in examples_of(subjects_of(corpus, held_out=False)[:MESHES], random) if own[2].any()]
    names = list(examples[0][1])
    most = max(len(is_right) for *_, is_right in examples)
    cues = np.zeros((len(examples), most, len(names)))
    exists, right = np.zeros((2, len(examples), most))
    for row, (_, own, is_right) in enumerate(examples):
        cues[row, : len(is_right)] = np.column_stack(list(own.values()))
        exists[row, : len(is_right)] = 1
        right[row, : len(is_right)] = is_right

    def loss(weights: Array) -> float:
        scores = cues @ weights
        return np.mean(logsumexp(scores, 1, exists) - logsumexp(scores, 1, right)) + WEIGHT_DECAY * weights @ weights

    weights = minimize(loss, np.zeros(len(names)), tol=1e-4).x.round(2)
    write_bytes(WEIGHTS_FILE, (json.dumps(dict(zip(names, weights.tolist(), strict=True)), indent=2) + "\n").encode())
    outcomes: dict[str, list[bool]] = {}
    for kind, own, is_right in examples_of(subjects_of(corpus, held_out=True)[:MESHES], random):
        outcomes.setdefault(kind, []).append(is_right[(np.column_stack(list(own.values())) @ weights).argmax()])
    for kind, own_outcomes in sorted(outcomes.items()):
        print(f"{kind}: {sum(own_outcomes)} of {len(own_outcomes)}")


if __name__ == "__main__":
    main()
