"""Make the network's examples from a folder of meshes, pictures and panoramas, and read them back."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texbender.arrays import Array
from texbender.assets.loading import load_asset
from texbender.assets.pictures import load_picture
from texbender.geometry.surface import Surface
from texbender.renderers.lighting import Environment
from texbender.training.delighter.examples import Props, photographs
from texbender.training.delighter.rooms import Room

_INVENTED_ROOMS = 24  # in each shard
_VIEWS_IN_A_SHARD = 200
_PICTURES_OF_A_VIEW = 4
_TEXTURED_SHARE = 0.38  # of the views; such meshes are few, and most like real things
_HELD_OUT = 60, 20  # the first so many meshes by digest, of all kinds and of the textured kinds, with their groups


@dataclass(frozen=True)
class Subject:
    """A mesh of the corpus."""

    path: Path
    is_textured: bool


def subjects_of(corpus: Path, held_out: bool) -> list[Subject]:
    """The train split of `corpus`'s metadata.csv: the meshes to learn from or, if `held_out`, to validate on."""
    with (corpus / "metadata.csv").open(encoding="utf-8") as table:
        rows = sorted((row for row in csv.DictReader(table) if row["split"] == "train"), key=lambda row: row["sha256"])
    textured = [row for row in rows if row["kind"] != "stylised"]
    groups = {row["group"] for row in rows[: _HELD_OUT[0]] + textured[: _HELD_OUT[1]]}
    chosen = [row for row in rows if (row["group"] in groups) == held_out]
    return [Subject(corpus / row["file"], row["kind"] != "stylised") for row in chosen]


def make_shards(assets: Path, folder: Path, count: int) -> Iterator[Path]:
    """Write those of `count` shards that `folder` lacks, and yield each. The first is for validation.

    `assets` holds corpus/, images/ and hdri/.
    """
    pictures = [load_picture(path).rgb for path in sorted(assets.glob("images/**/*.jpg"))]
    real_rooms = [Room.of(Environment.load(path).radiance) for path in sorted(assets.glob("hdri/*.exr"))]
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        path = folder / f"{number:03d}.npz"
        if path.exists():
            continue
        random = np.random.default_rng(number)
        props = Props(pictures, real_rooms, [Room.invented(pictures, random) for _ in range(_INVENTED_ROOMS)])
        subjects = subjects_of(assets / "corpus", held_out=number == 0)
        textured = np.array([subject.is_textured for subject in subjects])
        chance = np.where(textured, _TEXTURED_SHARE / textured.sum(), (1 - _TEXTURED_SHARE) / (~textured).sum())
        examples: list[dict[str, Array]] = []
        for index in random.choice(len(subjects), _VIEWS_IN_A_SHARD // (1 if number else 3), p=chance):
            surface = Surface(load_asset(subjects[index].path).mesh)
            examples += photographs(surface, subjects[index].is_textured, props, _PICTURES_OF_A_VIEW, random)
        unfinished = path.with_suffix(".part")
        with unfinished.open("wb") as file:
            np.savez(file, allow_pickle=False, **stacked(examples))
        yield unfinished.replace(path)


def read_shards(paths: list[Path]) -> dict[str, Array]:
    """All examples in the shards at `paths`, stacked by field."""
    shards = [np.load(path) for path in paths]
    return {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]}


def stacked(examples: list[dict[str, Array]]) -> dict[str, Array]:
    """The `examples` by field, at half precision."""
    return {name: np.stack([_small(example[name]) for example in examples]) for name in examples[0]}


def _small(values: Array) -> Array:
    return values.astype(np.float16 if values.dtype.kind == "f" else np.int16)
