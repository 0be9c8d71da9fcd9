"""Retrain the scorer that colours the unseen side, and write its weights into the package.

    python scripts/train_affinity.py ../shared/assets/corpus

The folder holds GLB files and metadata.csv.
"""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from texbender.assets.loading import load_asset
from texbender.completion.affinity import WEIGHTS_FILE
from texbender.files import write_bytes
from texbender.geometry.surface import Surface
from texbender.training.affinity import TrainingMesh, fit_affinity
from texbender.training.delighter.corpus import subjects_of
from texbender.training.delighter.fit import TorchOperations

MESHES = 500
STEPS = 1500
STEPS_BETWEEN_REPORTS = 250


def main() -> None:
    """Train as the command line says, and write the weights."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--meshes", type=int, default=MESHES)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    subjects = subjects_of(args.corpus, held_out=False)[: args.meshes]
    meshes = [TrainingMesh.of(Surface(load_asset(subject.path).mesh), random) for subject in subjects]
    ops = TorchOperations()
    losses = []
    for step, loss in enumerate(fit_affinity(ops, meshes, args.steps), 1):
        losses.append(loss)
        if step % STEPS_BETWEEN_REPORTS == 0:
            print(step, f"{np.mean(losses[-STEPS_BETWEEN_REPORTS:]):.3f}", flush=True)
    write_bytes(args.output, save(ops.stored()))


if __name__ == "__main__":
    main()
