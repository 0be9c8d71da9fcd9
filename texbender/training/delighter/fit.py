"""Fit the de-lighting network to examples."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.linalg import lu_solve
from torch import Tensor

from texbender.appearance.features import RegionFeatures, mirror
from texbender.appearance.network import (
    LEAST_EXPONENT,
    ROUGHNESS_STEPS,
    Operations,
    factorised,
    predict,
    predict_pixels,
)
from texbender.appearance.regions import DARK, Neighbourhood
from texbender.arrays import Array

Examples = dict[str, Array]
Batch = dict[str, Any]  # tensors, which stand in for the arrays of `RegionFeatures` and `Neighbourhood`

_BATCH = 6  # pictures
RATE = 4e-3
_DECAY = 0.03
_WARM_UP_STEPS = 60
_DECAY_SLOPE = 1.3  # the rate holds for about the first quarter of the steps, then falls to zero
_MOMENTUM = 0.9
_ADAM_BETAS = 0.9, 0.98
_LEAST_MUON_WIDTH = 16  # narrower matrices, and vectors, go to AdamW
_USUAL_SPREAD = 0.8  # of a new layer's outputs
_NEAR_ZERO_SPREAD = 0.05
_SWAPPED_SHARE = 0.6  # of the batches have their channels permuted
_GIVEN_SHARE = 0.2  # of the examples are given their metallic, and as many their roughness
_GOOD_ENOUGH = 4e-4  # a squared error of 34 dB; without it, the easiest pictures would get all the attention
_SAME_TONE = 0.025  # between the true colours of a link's ends, for them to be one paint
_FAINTEST = 20  # an exponent
_STEP_SOFTNESS = 0.02  # in roughness
# sRGB is approximated as a power of linear colour plus an offset, which has a gradient a little below zero too.
_GAMMA = 0.42
_SRGB_OFFSET = 0.003
_LEAST_LINEAR = -0.002
_DECIBELS_PER_DECADE = 10
_LOSS_WEIGHTS = {"pixels": 1, "regions": 0.2, "links": 0.3, "exposure": 0.3, "metal": 1.2, "rough": 1.2, "drawn": 0.4}


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, right: Tensor, factors: list[tuple[Array, Array]]) -> Tensor:
        context.factors = factors
        return _solved(factors, right, transposed=True)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _solved(context.factors, gradient, transposed=False), None


def _solved(factors: list[tuple[Array, Array]], right: Tensor, transposed: bool) -> Tensor:
    pairs = zip(factors, right.detach().numpy(), strict=True)
    return torch.as_tensor(np.stack([lu_solve(*pair, trans=int(transposed), check_finite=False) for pair in pairs]))


class TorchOperations(Operations):
    """The network's operations in torch. Layers are made when they are first used."""

    xp = torch

    def __init__(self, weights: dict[str, Array] | None = None) -> None:
        self.weights: dict[str, Tensor] = {
            name: torch.tensor(values, dtype=torch.float32, requires_grad=True)
            for name, values in (weights or {}).items()
        }

    def layer(self, name: str, values: Tensor, width: int, starts_near_zero: bool = False) -> Tensor:
        """The `width` outputs of the linear layer `name` for `values`. A new one `starts_near_zero` or not."""
        if f"{name}.weight" not in self.weights:
            spread = (_NEAR_ZERO_SPREAD if starts_near_zero else _USUAL_SPREAD) / values.shape[-1] ** 0.5
            self.weights[f"{name}.weight"] = (spread * torch.randn(width, values.shape[-1])).requires_grad_()
            self.weights[f"{name}.bias"] = torch.zeros(width, requires_grad=True)
        return F.linear(values, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def relu(self, values: Tensor) -> Tensor:
        """The `values`, with negative ones at zero."""
        return values.relu()

    def sigmoid(self, values: Tensor) -> Tensor:
        """The logistic function of `values`."""
        return values.sigmoid()

    def normed(self, values: Tensor) -> Tensor:
        """The layer norm of `values`."""
        return F.layer_norm(values, values.shape[-1:])

    def rows(self, values: Tensor, index: Tensor) -> Tensor:
        """[B, P, K, C]: from `values` [B, N, C], by `index` [B, P, K]."""
        flat = index + values.shape[1] * torch.arange(len(values))[:, None, None]
        return values.flatten(0, 1).index_select(0, flat.flatten()).reshape(*index.shape, -1)

    def gathered(self, values: Tensor, index: Tensor) -> Tensor:
        """[B, N, C]: the sum of the `values` [B, N, K, C] whose `index` [B, N, K] names each row."""
        rows = index.flatten(1)[..., None].expand(-1, -1, values.shape[-1])
        return values.new_zeros(*values.shape[:2], values.shape[-1]).scatter_add(1, rows, values.flatten(1, 2))

    def clamped_exp(self, exponent: Tensor) -> Tensor:
        """The exponential of `exponent`, bounded below, in place."""
        return exponent.clamp_(LEAST_EXPONENT, 0).exp_()

    def constant(self, values: Tensor) -> Tensor:
        """The `values`, detached."""
        return values.detach()

    def solver(self, *system: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that solves the `system`, with a gradient by its right-hand side alone."""
        factors = [factorised(*own) for own in zip(*(part.detach().numpy() for part in system), strict=True)]
        return lambda right: _Solve.apply(right, factors)

    def stored(self) -> dict[str, Array]:
        """The weights, as they ship."""
        return {name: values.detach().numpy().astype(np.float16) for name, values in self.weights.items()}


def fit(ops: TorchOperations, examples: Examples, steps: int, rate: float = RATE) -> Iterator[dict[str, float]]:
    """Train `ops` in place on `examples`, for so many `steps` at a peak learning `rate`. Yields each step's losses."""
    random = np.random.default_rng(steps)
    torch.manual_seed(0)
    losses_of(ops, batch_of(examples, np.arange(1)))
    wide = {name for name, values in ops.weights.items() if values.ndim == 2 and min(values.shape) >= _LEAST_MUON_WIDTH}
    matrices, others = ([v for name, v in ops.weights.items() if (name in wide) == kind] for kind in (True, False))
    optimisers = [
        torch.optim.Muon(matrices, rate, weight_decay=_DECAY, momentum=_MOMENTUM, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, betas=_ADAM_BETAS, weight_decay=0, fused=True),
    ]
    order = np.zeros(0, np.int64)
    for step in range(steps):
        if len(order) < _BATCH:
            order = random.permutation(len(examples["area"]))
        batch = _varied(batch_of(examples, order[:_BATCH]), random)
        order = order[_BATCH:]
        losses = losses_of(ops, batch)
        torch.stack([weight * losses[name] for name, weight in _LOSS_WEIGHTS.items()]).sum().backward()
        is_sound = torch.nn.utils.clip_grad_norm_(ops.weights.values(), 2.0).isfinite()
        schedule = min((step + 1) / _WARM_UP_STEPS, 1, _DECAY_SLOPE * (1 - step / steps))
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * schedule
            if is_sound:
                optimiser.step()
            optimiser.zero_grad()
        yield {name: loss.item() for name, loss in losses.items()}


def validate(ops: TorchOperations, examples: Examples) -> dict[str, float]:
    """The mean losses of `ops` on `examples`, with no finish given."""
    with torch.no_grad():
        parts = np.array_split(np.arange(len(examples["area"])), max(len(examples["area"]) // _BATCH, 1))
        losses = [losses_of(ops, batch_of(examples, part)) for part in parts]
    return {name: float(np.mean([own[name] for own in losses])) for name in losses[0]}


def batch_of(examples: Examples, index: Array) -> Batch:
    """The `examples` that `index` numbers, with no finish given."""
    batch = {name: torch.as_tensor(values[index]) for name, values in examples.items()}
    batch = {name: values.float() if values.is_floating_point() else values.long() for name, values in batch.items()}
    return batch | {"given": torch.zeros(*batch["area"].shape, 4)}


def _varied(batch: Batch, random: np.random.Generator) -> Batch:
    """Perhaps mirrored, perhaps with the channels swapped, and some given their finish."""
    if random.random() < _SWAPPED_SHARE:
        channels = torch.as_tensor(random.permutation(3))
        batch |= {
            name: batch[name][..., channels] for name in ("colours", "pixel_colour", "pixel_truth", "true_colour")
        }
    if random.random() < 0.5:
        mirror(batch["features"])
        mirror(batch["basis"])
    finish = torch.stack([batch["true_metallic"], batch["true_roughness"]], 2)
    is_given = torch.as_tensor(random.random((len(finish), 1, 2)) < _GIVEN_SHARE).expand_as(finish).float()
    return batch | {"given": torch.cat([is_given, is_given * (finish - 0.5)], 2)}


def losses_of(ops: Operations, batch: Batch) -> dict[str, Tensor]:
    """The terms of the loss of `ops` on a `batch`, and `decibels`, the gain over the picture as it is."""
    inputs = RegionFeatures(**{field.name: batch[field.name] for field in fields(RegionFeatures)})
    pixels = Neighbourhood(**{field.name: batch[f"pixel_{field.name}"] for field in fields(Neighbourhood)})
    prediction = predict(ops, inputs, batch["given"])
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
    return {
        "pixels": (error + _GOOD_ENOUGH).log().mean(),
        "regions": (torch.stack(by_round) + _GOOD_ENOUGH).log().mean(1).sum(),
        "links": torch.stack([entropy(split.same, same) for split in prediction.splits]).sum(),
        "exposure": (gain.log() ** 2).mean(),
        "metal": (entropy(prediction.metallic, batch["true_metallic"], reduction="none") * area).sum(1).mean(),
        "rough": (entropy(prediction.rougher, rougher, reduction="none").mean(2) * area).sum(1).mean(),
        "drawn": entropy(prediction.artwork, batch["drawn"]),
        "decibels": _DECIBELS_PER_DECADE * ((pasted + _GOOD_ENOUGH) / (error.detach() + _GOOD_ENOUGH)).log10().mean(),
    }


def _error(colour: Tensor, truth: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """For each example: about the squared sRGB error after the best single gain, and that gain."""

    def shown(linear: Tensor) -> Tensor:
        return (linear.clamp_min(_LEAST_LINEAR) + _SRGB_OFFSET) ** _GAMMA

    wanted = shown(truth)
    found = shown(colour)
    gain = ((weight * (found * wanted).sum(2)).sum(1) / (weight * (found * found).sum(2)).sum(1)) ** (1 / _GAMMA)
    return (weight * ((shown(gain.detach()[:, None, None] * colour) - wanted) ** 2).mean(2)).sum(1), gain
