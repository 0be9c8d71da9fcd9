"""Retrain the scorer that colours the unseen side, and write its weights into the package.

    python scripts/train_affinity.py ../shared/assets/corpus

The folder holds GLB files and metadata.csv.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from texbender.assets.loading import load_asset
from texbender.completion.affinity import WEIGHTS_FILE
from texbender.geometry.surface import Surface
from texbender.training.affinity import SETTINGS, AffinityTask, TrainingMesh
from texbender.training.delighter.corpus import subjects_of
from texbender.training.loop import run_and_print

MESHES = 500


def main() -> None:
    """Train as the command line says, and write the weights."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--meshes", type=int, default=MESHES)
    parser.add_argument("--steps", type=int, default=SETTINGS.steps)
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    args = parser.parse_args()
    random = np.random.default_rng(0)
    subjects = subjects_of(args.corpus, held_out=False)[: args.meshes]
    meshes = [TrainingMesh.of(Surface(load_asset(subject.path).mesh), random) for subject in subjects]
    task = AffinityTask(meshes)
    with TemporaryDirectory() as folder:
        run_and_print(task, SETTINGS.model_copy(update={"steps": args.steps}), Path(folder))
    task.ops.save(args.output)


if __name__ == "__main__":
    main()
