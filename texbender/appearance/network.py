"""A small network that splits a photograph's regions into base colour, shading and glare, and tells their finish.

It does not paint. Each round, it says which linked regions share a base colour and what shading is plausible; a
linear solve then finds the base colours that suit both. The same code runs on NumPy in a job and on torch in training.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse import csr_matrix

from texbender.appearance.features import RegionFeatures, mirror
from texbender.appearance.regions import DARK, Neighbourhood
from texbender.arrays import Array, sum_by

Values = Any  # a NumPy array or a torch tensor, with a batch axis B in front

WEIGHTS_FILE = Path(__file__).with_name("delighter.safetensors")
ROUNDS = 2
ROUGHNESS_STEPS = (0.2, 0.28, 0.36, 0.45, 0.55, 0.68, 0.8)  # the network gives the odds of lying above each

LEAST_EXPONENT = -25  # smaller exponentials would slow the arithmetic

# The widths of layers.
_STATE = 64
_HIDDEN = 96
_LINK = 24
_PIXEL = 16
_OWN_BASIS = 6  # functions for the shading to follow that the network makes up itself
_FIRMEST_LINK = 400.0  # 1 / variance of a log ratio; more would strain single precision
_ALIKE_TONE = 0.07  # regions this near in base colour exchange messages
_VARIANTS = ([0, 1, 2], False), ([0, 1, 2], True), ([1, 2, 0], False), ([2, 1, 0], True)  # channels, and mirrored

# The rest is part of the trained model. Gains bring inputs to about unit size.
_NORM_EPSILON = 1e-5  # as torch's
_HUE_GAIN = 1.5
_TONE_GAIN = 20
_LOG_COLOUR_RANGE = -6, 3  # about the picture's mean
_STEP_OFFSET = 0.003  # in tone, before a logarithm
_STEP_SHIFT = 3.5  # after it
# Outputs are bounded by a sigmoid times a most, and start low by a bias in log odds.
_GLARE_BIAS = 1.5
_SHADING_TINT_GAIN = 0.3
_MOST_OWN_VARIANCE = 0.15  # of a region's log shading
_SMOOTH_BIAS = 1.5
_STATE_IN_BASIS = 0.1
_MOST_BASIS_SPREAD = 0.6
_BASIS_BIAS = 1.2
_PULL_BIAS = 4.5
_PIXEL_GAIN = 0.1  # on a pixel's own correction to its brightness
_MOST_DETAIL = 1.2  # of a pixel's difference from its region is kept
_LOG_WEIGHT_RANGE = -12, 12


class Operations:
    """What NumPy and torch spell differently. This class is NumPy's; training has a subclass."""

    xp: Any = np

    def __init__(self, weights: Mapping[str, Values]) -> None:
        self.weights = weights

    def layer(self, name: str, values: Values, width: int, starts_near_zero: bool = False) -> Values:
        """The `width` outputs of the linear layer `name` for `values`. `starts_near_zero` is for training."""
        flat = values.reshape(-1, values.shape[-1]) @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]
        return flat.reshape(*values.shape[:-1], width)

    def relu(self, values: Values) -> Values:
        """The `values`, with negative ones at zero."""
        return np.maximum(values, 0)

    def sigmoid(self, values: Values) -> Values:
        """The logistic function of `values`."""
        return 0.5 + 0.5 * np.tanh(values / 2)

    def normed(self, values: Values) -> Values:
        """The `values` with a mean of zero and a variance of one along their last axis."""
        centred = values - values.mean(-1, keepdims=True)
        return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + _NORM_EPSILON)

    def rows(self, values: Values, index: Values) -> Values:
        """[B, P, K, C]: from `values` [B, N, C], by `index` [B, P, K]."""
        return np.stack([np.take(own, chosen, 0) for own, chosen in zip(values, index, strict=True)])

    def gathered(self, values: Values, index: Values) -> Values:
        """[B, N, C]: the sum of the `values` [B, N, K, C] whose `index` [B, N, K] names each row."""
        sums = [sum_by(to.ravel(), own.reshape(to.size, -1), len(to)) for own, to in zip(values, index, strict=True)]
        return np.stack(sums).astype(values.dtype)

    def constant(self, values: Values) -> Values:
        """The `values`, with no gradient."""
        return values

    def solver(self, *system: Values) -> Callable[[Values], Values]:
        """A function that solves for right-hand sides [B, N, 3], with no gradient by the `system`: see `factorised`."""
        factors = [factorised(*own) for own in zip(*system, strict=True)]
        return lambda right: np.stack([lu_solve(*pair, trans=1) for pair in zip(factors, right, strict=True)])

    def joined(self, *parts: Values) -> Values:
        """The `parts`, concatenated along their last axis."""
        return self.xp.concatenate(parts, axis=-1)

    def nearness(self, keys: Values) -> Values:
        """[B, N, N]: a Gaussian of the distance between `keys` [B, N, C]."""
        square = (keys * keys).sum(-1)[..., None]
        one = self.xp.ones_like(square)
        return self.clamped_exp(self.joined(2 * keys, -square, one) @ self.joined(keys, one, -square).mT)

    def clamped_exp(self, exponent: Values) -> Values:
        """The exponential of `exponent`, in place, and never so small that arithmetic on it slows down."""
        return np.exp(exponent.clip(LEAST_EXPONENT, 0, out=exponent), out=exponent)


@dataclass(frozen=True)
class Split:
    """Each region's colour is (base colour + DARK) × exp(`log_shading`) − DARK + `glare`."""

    log_base: Values  # [B, N, 3]: the logarithm of base colour + DARK
    log_shading: Values  # [B, N, 3]
    glare: Values  # [B, N, 3] linear
    same: Values  # [B, N, K]: the log odds that a link's ends share a base colour


@dataclass(frozen=True)
class Prediction:
    """What the network makes of B pictures."""

    splits: list[Split]  # one for each round; the last is the result
    metallic: Values  # [B, N] log odds
    rougher: Values  # [B, N, steps] log odds
    artwork: Values  # [B]: the log odds of flat artwork, or a plain render under point lamps
    for_pixels: Values  # [B, N, C]


def factorised(alone: Array, basis: Array, smooth: Array, near: Array, pull: Array, link: Array) -> tuple[Array, Array]:
    """The LU factors of (1 + C L)ᵀ, for one picture.

    C = diag(`alone`) + `basis` `basis`ᵀ + `smooth` `near` `smooth`ᵀ, and L is the Laplacian of each `link`'s `pull`.
    """
    covariance = basis @ basis.T + smooth * near * smooth.T
    covariance.flat[:: len(near) + 1] += alone[:, 0]
    return lu_factor(_system_matrix(covariance, pull, link), overwrite_a=True, check_finite=False)


def _system_matrix(covariance: Array, pull: Array, link: Array) -> Array:
    """1 + L C."""
    count = len(link)
    links = csr_matrix((pull.ravel(), link.ravel(), np.arange(count + 1) * link.shape[1]), (count, count))
    degree = pull.sum(1) + np.bincount(link.ravel(), pull.ravel(), count).astype(pull.dtype)
    result = degree[:, None] * covariance - links @ covariance - links.T @ covariance
    result.flat[:: count + 1] += 1
    return result


@cache
def shipped() -> Operations:
    """The network with the package's weights."""
    return Operations({name: values.astype(np.float32) for name, values in load_file(WEIGHTS_FILE).items()})


def predict(ops: Operations, inputs: RegionFeatures, given: Values) -> Prediction:
    """Run the network.

    Args:
        ops: Its weights, in NumPy or torch.
        inputs: The regions of B pictures.
        given: [B, N, 4]: whether metallic is known, and whether roughness is; then each one's value − 0.5, or zero.

    Returns:
        Each region's split and finish.
    """
    logs = ops.xp.log(inputs.colours + DARK)
    picture = logs[:, :, 0]
    share = inputs.area[:, None]
    typical = share @ picture
    grey = logs.mean(-1)
    level = typical.mean(-1)[..., None]
    hues = (logs - grey[..., None]).reshape(*picture.shape[:2], -1)
    colours = (grey - level) / 2, _HUE_GAIN * hues, picture - typical, picture / 2 + 1
    joined_inputs = ops.joined(inputs.features, *colours, 2 * given)
    state = ops.layer("start.out", ops.relu(ops.layer("start.in", joined_inputs, _HIDDEN)), _STATE)
    links = ops.relu(ops.layer("links", inputs.link_features, _LINK))
    near = ops.nearness(inputs.place)
    split = Split(picture, 0 * picture, 0 * picture, None)
    splits = []
    for number in range(ROUNDS):
        state, whole, own_links = _pass_messages(ops, f"round{number}", inputs, state, links, split)
        split = _solve(ops, f"round{number}", inputs, ops.normed(state), whole, own_links, near)
        splits.append(split)
    state, whole, _ = _pass_messages(ops, "last", inputs, state, links, split)
    state = ops.normed(state)
    whole = _global_pool(ops, "end", state, share)
    outputs = 1 + len(ROUGHNESS_STEPS)
    finish = ops.layer("finish.own", state, outputs, starts_near_zero=True) + ops.layer(
        "finish.whole", whole, outputs, starts_near_zero=True
    )
    artwork = ops.layer("drawn", whole, 1, starts_near_zero=True)[:, 0, 0]
    return Prediction(splits, finish[..., 0], finish[..., 1:], artwork, ops.layer("pixel.state", state, _PIXEL))


def predict_augmented(inputs: RegionFeatures, given: Array) -> Prediction:
    """The shipped network's mean `predict` of one picture's `inputs` and `given`, over flips and swaps."""
    arrays = {name: np.repeat(values, len(_VARIANTS), 0) for name, values in vars(inputs).items()}
    for number, (channels, is_mirrored) in enumerate(_VARIANTS):
        arrays["colours"][number] = inputs.colours[0][..., channels]
        for name in ("features", "basis") if is_mirrored else ():
            mirror(arrays[name][number])
    prediction = predict(shipped(), RegionFeatures(**arrays), np.repeat(given, len(_VARIANTS), 0))
    back = np.argsort([channels for channels, _ in _VARIANTS])[:, None]

    def mean(values: Array) -> Array:
        return values.mean(0, keepdims=True)

    last = prediction.splits[-1]
    colours = [mean(np.take_along_axis(values, back, 2)) for values in (last.log_base, last.log_shading, last.glare)]
    split = Split(colours[0], colours[1], colours[2], mean(last.same))
    return Prediction(
        [split], *map(mean, (prediction.metallic, prediction.rougher, prediction.artwork, prediction.for_pixels))
    )


def predict_pixels(ops: Operations, prediction: Prediction, pixels: Neighbourhood) -> tuple[Values, Values]:
    """Carry the regions' split over to pixels.

    Each region divides the pixel by its own shading, and says how much of what then still differs is paint.

    Args:
        ops: The network's weights.
        prediction: Its result for the regions.
        pixels: P pixels of each picture, with their K nearest regions.

    Returns:
        Each pixel's linear base colour [B, P, 3], and how much it takes after each of those regions [B, P, K].
    """
    xp = ops.xp
    split = prediction.splits[-1]
    near = ops.rows(ops.joined(prediction.for_pixels, split.glare, split.log_base, split.log_shading), pixels.region)
    glare, log_base, log_shading = (near[..., _PIXEL + 3 * part : _PIXEL + 3 * part + 3] for part in range(3))
    hidden = ops.relu(near[..., :_PIXEL] + ops.layer("pixel.in", pixels.features, _PIXEL))
    output = ops.layer("pixel.out", hidden, 3, starts_near_zero=True)
    gain = xp.exp(_PIXEL_GAIN * output[..., :1] - log_shading / 2)
    divided = xp.sqrt(ops.relu(pixels.colour[:, :, None] - glare) + DARK) * gain
    plain = xp.exp(log_base / 2)
    tone = plain + _MOST_DETAIL * ops.sigmoid(output[..., 1:2] + 1) * (divided - plain)
    weight = pixels.weight * xp.exp((output[..., 2] - pixels.features[..., 5]).clip(*_LOG_WEIGHT_RANGE))
    weight = weight / weight.sum(-1)[..., None]
    return ops.relu((weight[..., None] * tone).sum(2)) ** 2 - DARK, weight


def _global_pool(ops: Operations, name: str, state: Values, share: Values) -> Values:
    """[B, 1, C]: what the regions say together."""
    pooled = ops.joined(share @ state, ops.xp.amax(state, 1)[:, None] / 2)
    return ops.relu(ops.layer(f"{name}.whole", pooled, _STATE))


def _pass_messages(
    ops: Operations, name: str, inputs: RegionFeatures, state: Values, links: Values, split: Split
) -> tuple[Values, Values, Values]:
    """Pass messages along links, among regions of like base colour, and to all: the new state, whole and links."""
    xp = ops.xp
    normed = ops.normed(state)
    share = inputs.area[:, None]
    centred = ops.constant(split.log_base - (share @ split.log_base).mean(-1)[..., None])
    tone = 0.5 * xp.exp(centred.clip(*_LOG_COLOUR_RANGE) / 2)
    change = ops.rows(tone, inputs.link) - tone[:, :, None]
    brighter = change.mean(-1)[..., None]
    hue = xp.abs(change - brighter).sum(-1)[..., None]
    sizes = xp.log(ops.joined(xp.abs(brighter), hue) + _STEP_OFFSET) + _STEP_SHIFT
    ends = ops.layer(f"{name}.ends", normed, 2 * _LINK)
    links = ops.layer(f"{name}.link", ops.joined(links, sizes, xp.tanh(8 * brighter)), _LINK)
    links = ops.relu(links + ends[:, :, None, :_LINK] + ops.rows(ends[..., _LINK:], inputs.link))

    votes = ops.joined(xp.ones_like(tone[..., :1]), tone, normed[..., : _STATE // 2 - 4]) * (share.mT + 1e-6)
    sums = ops.nearness(tone / _ALIKE_TONE) @ votes
    crowd = ops.constant(sums[..., :1])
    company = sums[..., 1:] / crowd
    own = ops.joined(
        normed,
        links.mean(2),
        company[..., 3:],
        _TONE_GAIN * (company[..., :3] - tone),
        xp.log(crowd) / 2,
        centred,
        2 * ops.constant(split.log_shading),
        ops.constant(split.glare / (inputs.colours[:, :, 0] + DARK)),
    )
    whole = _global_pool(ops, name, normed, share)
    hidden = ops.relu(ops.layer(f"{name}.in", own, _HIDDEN) + ops.layer(f"{name}.told", whole, _HIDDEN))
    return state + ops.layer(f"{name}.out", hidden, _STATE), whole, links


def _solve(
    ops: Operations, name: str, inputs: RegionFeatures, state: Values, whole: Values, links: Values, near: Values
) -> Split:
    """The likeliest base colours, if log shading has covariance C about a guess, and links pull as the Laplacian L.

    That is (1 + C L) log base = log picture − guess.
    """
    xp = ops.xp
    output = ops.layer(f"{name}.says", state, 8 + _OWN_BASIS, starts_near_zero=True)
    colour = inputs.colours[:, :, 0]
    glare = xp.amin(colour, -1)[..., None] * ops.sigmoid(2 * output[..., :3] - _GLARE_BIAS)
    picture = xp.log(colour - glare + DARK)
    guess = _SHADING_TINT_GAIN * output[..., 3:6] + 0.5 * output[..., 3:6].mean(-1)[..., None]
    alone = _MOST_OWN_VARIANCE * ops.sigmoid(2 * output[..., 6:7] - 3)
    smooth = 0.5 * ops.sigmoid(2 * output[..., 7:8] - _SMOOTH_BIAS)
    basis = ops.joined(inputs.basis, output[..., 8:] + _STATE_IN_BASIS * state[..., :_OWN_BASIS])
    basis = basis - inputs.area[:, None] @ basis
    spread = ops.layer(f"{name}.spread", whole, basis.shape[-1], starts_near_zero=True)
    basis = basis * _MOST_BASIS_SPREAD * ops.sigmoid(spread - _BASIS_BIAS)
    verdict = ops.layer(f"{name}.same", links, 2, starts_near_zero=True)
    same = 2 * verdict[..., 0] - inputs.link_features[..., 2] - 0.5 * inputs.link_features[..., 0]
    pull = _FIRMEST_LINK * ops.sigmoid(same + 2 * verdict[..., 1] - _PULL_BIAS)

    solve = ops.solver(alone, basis, smooth, near, pull, inputs.link)
    first = solve(ops.constant(picture - guess))
    # One step of refinement mends rounding, and has the solution's gradient at the cost of products with vectors.
    tension = pull[..., None] * (first[:, :, None] - ops.rows(first, inputs.link))
    force = tension.sum(2) - ops.gathered(tension, inputs.link)
    moved = alone * force + basis @ (basis.mT @ force) + smooth * (near @ (smooth * force))
    log_base = first + solve(picture - guess - first - moved)
    return Split(log_base, picture - log_base, glare, same)
