"""Retrain the network that takes the light out of photographs, and write its weights into the package.

    python scripts/train_delighter.py ../shared/assets runs/delighter

The first folder holds corpus/ (GLB files and metadata.csv), images/ (JPEG files) and hdri/ (EXR panoramas). The same
command resumes a run.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import get_args

import torch

from texbender.appearance.network import WEIGHTS_FILE, Loop
from texbender.parallel import single_threaded_blas, thread_count
from texbender.training.delighter.corpus import OTHER_LIGHT, VALIDATION, make_shard, read_shards
from texbender.training.delighter.fit import SETTINGS, DelighterTask, validate
from texbender.training.loop import run_and_print

SHARDS = 22  # 7 GB of examples
HELD_OUT = {"Held-out meshes": VALIDATION, "The same, under strip lights": OTHER_LIGHT}


def main() -> None:
    """Train as the command line says, and write the weights."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("assets", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the examples and the checkpoints")
    parser.add_argument("--shards", type=int, default=SHARDS, help="of 800 examples each")
    parser.add_argument("--steps", type=int, default=SETTINGS.steps)
    parser.add_argument("--loop", choices=get_args(Loop), default="feedback", help="the others are for the ablation")
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    args = parser.parse_args()
    with single_threaded_blas():
        with ProcessPoolExecutor(thread_count()) as pool:
            shards = list(pool.map(partial(make_shard, args.assets, args.folder), range(len(HELD_OUT) + args.shards)))
        # Faster, but set only now and only in this process: it makes SciPy's k-d trees crash on repeated points.
        torch.set_flush_denormal(True)
        task = DelighterTask(read_shards(shards[len(HELD_OUT) :]), args.loop)
        settings = SETTINGS.model_copy(update={"steps": args.steps})
        with run_and_print(task, settings, args.folder / f"{args.loop}-{args.steps}").averaged():
            task.ops.save(args.output)
            for name, number in HELD_OUT.items():
                scores = validate(task.ops, read_shards([shards[number]]), args.loop)
                print(f"{name}:", ", ".join(f"{key} {value:.3f}" for key, value in scores.items()))


if __name__ == "__main__":
    main()
