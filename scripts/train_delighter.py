"""Retrain the network that takes a room's light out of photographs, and write its weights into the package.

    python scripts/train_delighter.py ../shared/assets runs/delighter

The first folder holds corpus/ (GLB files and metadata.csv), images/ (JPEG files) and hdri/ (EXR panoramas).
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save

from texbender.appearance.network import WEIGHTS_FILE
from texbender.files import write_bytes
from texbender.training.delighter.corpus import make_shards, read_shards
from texbender.training.delighter.fit import RATE, TorchOperations, fit, validate

SHARDS = 10  # 2 GB of examples
STEPS = 7000
STEPS_BETWEEN_REPORTS = 500


def main() -> None:
    """Train as the command line says, and write the weights."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("assets", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the examples, and the weights so far")
    parser.add_argument("--shards", type=int, default=SHARDS, help="of 800 examples each")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--rate", type=float, default=RATE)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    args = parser.parse_args()
    for path in make_shards(args.assets, args.folder, 1 + args.shards):
        print("Wrote", path, flush=True)
    held_out, *shards = sorted(args.folder.glob("*.npz"))[: 1 + args.shards]
    validation = read_shards([held_out])
    ops = TorchOperations(load_file(args.start) if args.start else None)
    # Faster, but set only now and only in this process: it makes SciPy's k-d trees crash on repeated points.
    torch.set_flush_denormal(True)
    recent = []
    for step, losses in enumerate(fit(ops, read_shards(shards), args.steps, args.rate), 1):
        recent.append(losses)
        if step % STEPS_BETWEEN_REPORTS == 0 or step == args.steps:
            write_bytes(args.folder / "latest.safetensors", save(ops.stored()))
            print(step, "training", *(f"{name} {np.mean([r[name] for r in recent]):.3f}" for name in losses))
            print(step, "validation", *(f"{n} {v:.3f}" for n, v in validate(ops, validation).items()), flush=True)
            recent = []
    write_bytes(args.output, save(ops.stored()))


if __name__ == "__main__":
    main()
