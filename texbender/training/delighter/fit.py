"""Train the de-lighting network on examples, and score it."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.appearance.features import RegionFeatures, mirror
from texbender.appearance.metallic_roughness import roughness_of
from texbender.appearance.network import ROUGHNESS_STEPS, WEIGHTS_FILE, Loop, predict
from texbender.appearance.operations import Operations
from texbender.appearance.regions import DARK, Neighbourhood
from texbender.appearance.upsampling import predict_pixels
from texbender.arrays import Array, to_bytes, to_srgb
from texbender.parallel import slices
from texbender.training.operations import TorchOperations
from texbender.training.settings import LoopSettings
from texbender.training.task import Outcome, Sample

Example = dict[str, Array]
Batch = dict[str, Any]  # tensors, which stand in for the arrays of `RegionFeatures` and `Neighbourhood`

SETTINGS = LoopSettings(
    steps=12_000,
    batch=8,
    optimiser="muon",
    learning_rate=3e-3,
    warmup_steps=100,
    decay_share=0.75,
    betas=(0.9, 0.98),
    weight_decay=0.04,
    ema=0.995,
    clip=2,
    save_every=500,
    log_every=500,
    sheet_items=0,
)

_SWAPPED_SHARE = 0.3  # of the examples have their channels permuted
_GIVEN_SHARE = 0.15  # are given their metallic, and as many their roughness
_GOOD_ENOUGH = 4e-4  # a squared error of 34 dB; without it, the easiest pictures would get all the attention
_SAME_TONE = 0.025  # between the true colours of a link's ends, for them to be one paint
_FAINTEST = 20  # an exponent
_STEP_SOFTNESS = 0.02  # in roughness
# sRGB is approximated as a power of linear colour plus an offset, which has a gradient a little below zero too.
_GAMMA = 0.42
_SRGB_OFFSET = 0.003
_LEAST_LINEAR = -0.002
_DECIBELS_PER_DECADE = 10
_LOSS_WEIGHTS = {"pixels": 1, "regions": 0.15, "links": 0.2, "exposure": 0.4, "metal": 1.2, "rough": 1.8, "drawn": 0.4}


class DelighterTask:
    """For the training loop."""

    def __init__(self, examples: Sequence[Example], loop: Loop = "feedback") -> None:
        self.examples = examples
        self.loop = loop
        self.costs = [1] * len(examples)
        self.ops = TorchOperations()
        self.loss(batch_of(examples[:1]))  # this makes the layers
        self.network = self.ops.as_module()

    def prepare(self, samples: list[Sample]) -> Batch:
        """The `samples`, each varied at random."""
        return batch_of([_varied(self.examples[sample.index], sample.random()) for sample in samples])

    def loss(self, batch: Batch) -> Outcome:
        """The weighted loss of a `batch`, with its terms as curves."""
        losses = losses_of(self.ops, batch, self.loop)
        total = torch.stack([weight * losses[name] for name, weight in _LOSS_WEIGHTS.items()]).sum()
        return Outcome(total, {name: own.detach() for name, own in losses.items()})

    def sheet(self, shown: int) -> Array:
        """For each of the first examples that are `shown`, three rows: its regions' colours, the result, the truth."""
        batch = batch_of(self.examples[:shown])
        result = predict(self.ops, _inputs(batch), batch["given"], self.loop).splits[-1].log_base.exp() - DARK
        rows = torch.stack([batch["colours"][:, :, 0], result, batch["true_colour"]], 1)
        return to_bytes(to_srgb(rows.flatten(0, 1).numpy()))

    def export(self, folder: Path) -> None:
        """Write the weights into `folder`."""
        self.ops.save(folder / WEIGHTS_FILE.name)


def validate(ops: Operations, examples: Sequence[Example], loop: Loop = "feedback") -> dict[str, float]:
    """The mean losses and scores of `ops` in that `loop` on `examples`, with no metallic or roughness given."""
    parts = [examples[part] for part in slices(len(examples), SETTINGS.batch)]
    with torch.no_grad():
        losses = [losses_of(ops, batch_of(part), loop) for part in parts]
    sizes = [len(part) for part in parts]
    return {name: float(np.average([own[name] for own in losses], weights=sizes)) for name in losses[0]}


def batch_of(examples: Sequence[Example]) -> Batch:
    """The `examples` as tensors. Those that do not say what is given are given no metallic or roughness."""
    batch = {name: torch.as_tensor(np.stack([own[name] for own in examples])) for name in examples[0]}
    batch = {name: values.float() if values.is_floating_point() else values.long() for name, values in batch.items()}
    return {"given": torch.zeros(*batch["area"].shape, 4)} | batch


def _varied(example: Example, random: np.random.Generator) -> Example:
    """Perhaps mirrored, perhaps with the channels swapped, and perhaps given its metallic and roughness."""
    varied = example | {name: example[name].copy() for name in ("features", "basis")}
    if random.random() < _SWAPPED_SHARE:
        channels = random.permutation(3)
        for name in ("colours", "pixel_colour", "pixel_truth", "true_colour"):
            varied[name] = example[name][..., channels]
    if random.random() < 0.5:
        mirror(varied["features"])
        mirror(varied["basis"])
    metal_rough = np.c_[example["true_metallic"], example["true_roughness"]]
    is_given = np.broadcast_to(random.random(2) < _GIVEN_SHARE, metal_rough.shape)
    return varied | {"given": np.c_[is_given, is_given * (metal_rough - 0.5)]}


def _inputs(batch: Batch) -> RegionFeatures:
    return RegionFeatures(**{field.name: batch[field.name] for field in fields(RegionFeatures)})


def losses_of(ops: Operations, batch: Batch, loop: Loop) -> dict[str, Tensor]:
    """The terms of the loss of `ops` in that `loop` on a `batch`, and some scores to read."""
    pixels = Neighbourhood(**{field.name: batch[f"pixel_{field.name}"] for field in fields(Neighbourhood)})
    prediction = predict(ops, _inputs(batch), batch["given"], loop)
    area = batch["area"]
    even = torch.full(pixels.colour.shape[:2], 1 / pixels.colour.shape[1])
    error, gain = _error(predict_pixels(ops, prediction, pixels)[0], batch["pixel_truth"], even)
    by_round = [_error(split.log_base.exp() - DARK, batch["true_colour"], area)[0] for split in prediction.splits]
    tone = (batch["true_colour"] + DARK).sqrt()
    apart = ((ops.rows(tone, batch["link"]) - tone[:, :, None]) ** 2).mean(-1)
    same = torch.exp(-apart.div(_SAME_TONE**2).clamp_max(_FAINTEST))
    rougher = ((batch["true_roughness"][..., None] - torch.tensor(ROUGHNESS_STEPS)) / _STEP_SOFTNESS).sigmoid()
    entropy = F.binary_cross_entropy_with_logits
    pasted = _error(batch["pixel_colour"], batch["pixel_truth"], even)[0]
    metallic = (area * (prediction.metallic > 0)).sum(1) - (area * batch["true_metallic"]).sum(1)
    roughness = torch.as_tensor(roughness_of(prediction.rougher.detach().numpy())) - batch["true_roughness"]
    links = sum(entropy(split.same, same, reduction="none").mean((1, 2)) for split in prediction.splits)
    share = batch["has_colour"] / batch["has_colour"].sum().clamp_min(1)
    return {
        "pixels": share @ (error + _GOOD_ENOUGH).log(),
        "regions": share @ (torch.stack(by_round) + _GOOD_ENOUGH).log().sum(0),
        "links": share @ links,
        "exposure": share @ gain.log() ** 2,
        "metal": (entropy(prediction.metallic, batch["true_metallic"], reduction="none") * area).sum(1).mean(),
        "rough": (entropy(prediction.rougher, rougher, reduction="none").mean(2) * area).sum(1).mean(),
        "drawn": entropy(prediction.artwork, batch["drawn"]),
        "metallic_error": metallic.abs().mean(),
        "roughness_error": (area * roughness).sum(1).abs().mean(),
        "decibels": _DECIBELS_PER_DECADE * share @ ((pasted + _GOOD_ENOUGH) / (error.detach() + _GOOD_ENOUGH)).log10(),
    }


def _error(colour: Tensor, truth: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """For each example: about the squared sRGB error after the best single gain, and that gain."""

    def shown(linear: Tensor) -> Tensor:
        return (linear.clamp_min(_LEAST_LINEAR) + _SRGB_OFFSET) ** _GAMMA

    wanted = shown(truth)
    found = shown(colour)
    gain = ((weight * (found * wanted).sum(2)).sum(1) / (weight * (found * found).sum(2)).sum(1)) ** (1 / _GAMMA)
    return (weight * ((shown(gain.detach()[:, None, None] * colour) - wanted) ** 2).mean(2)).sum(1), gain
