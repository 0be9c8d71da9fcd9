"""Make the network's examples from a folder of meshes, pictures and panoramas, and read them back."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texbender.arrays import Array
from texbender.assets.loading import load_asset
from texbender.assets.pictures import load_picture
from texbender.geometry.surface import Surface
from texbender.renderers.lighting import Environment
from texbender.training.delighter.examples import photographs
from texbender.training.delighter.rooms import Room
from texbender.training.delighter.shots import Props

VALIDATION = 0  # the number of the shard of held-out meshes
OTHER_LIGHT = 1  # and of the one in which those stand under a kind of light that no training picture has

_INVENTED_ROOMS = 16  # in each shard
_SKIES = 4
_VIEWS_IN_A_SHARD = 160
_HELD_OUT_VIEWS = 60
_PICTURES_OF_A_VIEW = 5
_TEXTURED_SHARE = 0.4  # of the views; such meshes are few, and most like real things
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


def make_shard(assets: Path, folder: Path, number: int) -> Path:
    """Write shard `number` into `folder`, unless it is there, and return it. `assets` holds corpus/, images/, hdri/."""
    path = folder / f"{number:03d}.npz"
    if path.exists():
        return path
    random = np.random.default_rng(number)
    props = _props(assets, number, random)
    is_held_out = number in (VALIDATION, OTHER_LIGHT)
    subjects = subjects_of(assets / "corpus", is_held_out)
    textured = np.array([subject.is_textured for subject in subjects])
    chance = np.where(textured, _TEXTURED_SHARE / textured.sum(), (1 - _TEXTURED_SHARE) / (~textured).sum())
    examples: list[dict[str, Array]] = []
    for index in random.choice(len(subjects), _HELD_OUT_VIEWS if is_held_out else _VIEWS_IN_A_SHARD, p=chance):
        surface = Surface(load_asset(subjects[index].path).mesh)
        examples += photographs(surface, subjects[index].is_textured, props, _PICTURES_OF_A_VIEW, random)
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with unfinished.open("wb") as file:
        np.savez(file, allow_pickle=False, **stacked(examples))
    return unfinished.replace(path)


def _props(assets: Path, number: int, random: np.random.Generator) -> Props:
    pictures = [load_picture(path).rgb for path in sorted(assets.glob("images/**/*.jpg"))]
    if number == OTHER_LIGHT:
        rooms = [Room.strip_lit(random) for _ in range(_INVENTED_ROOMS)]
        return Props(pictures, rooms, rooms)
    real = [Room.of(Environment.load(path).radiance) for path in sorted(assets.glob("hdri/*.exr"))]
    invented = [Room.invented(pictures, random) for _ in range(_INVENTED_ROOMS)]
    return Props(pictures, real, invented + [Room.outdoors(random) for _ in range(_SKIES)])


def read_shards(paths: Sequence[Path]) -> list[dict[str, Array]]:
    """All examples in the shards at `paths`."""
    examples = []
    for path in paths:
        with np.load(path) as shard:
            columns = dict(shard)
        examples += [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return examples


def stacked(examples: list[dict[str, Array]]) -> dict[str, Array]:
    """The `examples` by field, at half precision."""
    return {name: np.stack([_small(example[name]) for example in examples]) for name in examples[0]}


def _small(values: Array) -> Array:
    return values.astype(np.float16 if values.dtype.kind == "f" else np.int16)
