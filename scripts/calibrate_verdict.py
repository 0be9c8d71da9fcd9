"""Fit the verdict's logistic models, and write texbender/alignment/odds.json.

    python scripts/calibrate_verdict.py ../shared/assets runs/verdict

Examples come from the corpus's train split, and are kept in the folder, so a run resumes. It prints each model's
accuracy and calibration on examples that its fit did not see, by five-fold cross-validation over the meshes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from verdict_examples import Example, single_pictures, tracked_frames

from texbender.alignment.aligner import Aligner
from texbender.alignment.odds import WEIGHTS_FILE
from texbender.alignment.verdict import SURE_POSE
from texbender.arrays import Array
from texbender.assets.loading import load_asset
from texbender.assets.pictures import load_picture
from texbender.files import write_bytes
from texbender.training.delighter.corpus import subjects_of

MESHES = 125
PLAIN = 80  # of them are upright and in their own colours, and are also tracked
OTHERS = 1  # pictures of other objects, for each mesh
RIDGE = 0.1  # on the weights of standardised features
FOLDS = 5
OWN_ODDS = 6  # that a user's picture is of the mesh. The examples have more of other objects, to learn from.


def examples_of(assets: Path, folder: Path, count: int) -> list[list[Example]]:
    """The examples of each of `count` meshes in `assets`, made unless `folder` has them."""
    subjects = subjects_of(assets / "corpus", held_out=False)
    kinds = [[subject.path for subject in subjects if subject.is_textured == kind] for kind in (True, False)]
    backdrops = sorted(assets.glob("images/**/*.jpg"))
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        if not (path := folder / f"{number:03d}.json").exists():
            paths = kinds[number % 2]
            aligner = Aligner(load_asset(paths[number // 2]).mesh, "cpu")
            others = [load_asset(paths[-1 - OTHERS * (number // 2) - extra]).mesh for extra in range(OTHERS)]
            backdrop = load_picture(backdrops[number]).rgb
            label = None if number < PLAIN else load_picture(backdrops[-number]).rgb
            made = list(single_pictures(aligner, others, backdrop, number, label))
            if number < PLAIN:
                made += tracked_frames(aligner, backdrop, number)
            write_bytes(path, json.dumps(made, default=float).encode())
    return [json.loads((folder / f"{number:03d}.json").read_bytes()) for number in range(count)]


def fitted(features: Array, answers: Array) -> Array:
    """The bias, then the weights, of a logistic regression of `answers` [N] on `features` [N, F]."""
    mean = features.mean(0)
    spread = features.std(0) + 1e-9
    standard = np.c_[np.ones(len(features)), (features - mean) / spread]

    def loss(weights: Array) -> float:
        return (
            np.logaddexp(0, np.where(answers, -1, 1) * (standard @ weights)).sum() + RIDGE * weights[1:] @ weights[1:]
        )

    bias, *weights = minimize(loss, np.zeros(standard.shape[1])).x
    return np.r_[bias - mean / spread @ weights, weights / spread]


def main() -> None:
    """Make the examples, fit each model, and report on it."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("assets", type=Path, help="with corpus/ and images/")
    parser.add_argument("folder", type=Path, help="for the examples")
    parser.add_argument("--meshes", type=int, default=MESHES)
    args = parser.parse_args()
    by_mesh = examples_of(args.assets, args.folder, args.meshes)
    models = json.loads(WEIGHTS_FILE.read_bytes())
    for model in ("likeness", "pose", "tracked"):
        own = [(mesh, one) for mesh, made in enumerate(by_mesh) for one in made if one["model"] == model]
        names = list(own[0][1]["evidence"])
        features = np.array([[one["evidence"][name] for name in names] for _, one in own])
        answers = np.array([bool(one["yes"]) for _, one in own])
        fold = np.array([mesh % FOLDS for mesh, _ in own])
        odds = np.zeros(len(own))
        for number in range(FOLDS):
            bias, *weights = fitted(features[fold != number], answers[fold != number])
            odds[fold == number] = bias + features[fold == number] @ weights
        sure = odds > SURE_POSE
        print(
            f"{model}: {answers.sum()} yes and {(~answers).sum()} no;",
            f"{np.mean((odds > 0) == answers):.0%} told rightly. Sure of {sure[answers].mean():.0%} of the yeses.",
            f"Of the sure, {1 - answers[sure].mean():.1%} are wrong,",
            f"and {expit(-odds[sure]).mean():.1%} were expected to be.",
        )
        final = fitted(features, answers)
        if model == "likeness":  # prior correction (King and Zeng 2001)
            final[0] += np.log(OWN_ODDS * (~answers).sum() / answers.sum())
        models[model] = dict(zip(["bias", *names], final.round(2).tolist(), strict=True))
    write_bytes(WEIGHTS_FILE, (json.dumps(models, indent=2) + "\n").encode())


if __name__ == "__main__":
    main()
