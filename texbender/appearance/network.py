"""A small graph network that splits a photograph's regions into base colour, shading and glare, in a closed loop.

Each round, it guesses the light and says which linked regions share a base colour. A linear solve finds the base
colours that suit both. The light is then fitted to those and rendered, and the error against the picture is fed back.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from texbender.appearance.features import RegionFeatures
from texbender.appearance.light import KINDS, USUAL_STRENGTHS, Light, reflections, render_errors
from texbender.appearance.operations import Operations, Values
from texbender.appearance.regions import DARK

Loop = Literal["open", "guidance", "feedback"]
"""With "guidance" the light is fitted to the render error, but only with "feedback" is the network shown that error."""

WEIGHTS_FILE = Path(__file__).with_name("delighter.safetensors")
ROUNDS = 3
ROUGHNESS_STEPS = (0.2, 0.28, 0.36, 0.45, 0.55, 0.68, 0.8)  # the network gives the odds of lying above each

# The widths of layers.
PIXEL_WIDTH = 16
_STATE = 80
_HIDDEN = 128
_LINK = 24
_SHARED = 28  # of the state is passed among regions of like base colour
_OWN_BASIS = 6  # functions for the shading to follow that the network makes up itself
_FIRMEST_LINK = 400.0  # 1 / variance of a log ratio; more would strain single precision
_ALIKE_TONE = 0.07  # regions this near in base colour exchange messages

# The rest is part of the trained model. Gains bring inputs to about unit size.
_HUE_GAIN = 1.5
_TONE_GAIN = 20
_LOG_COLOUR_RANGE = -6, 3  # about the picture's mean
_STEP_OFFSET = 0.003  # in tone, before a logarithm
_STEP_SHIFT = 3.5  # after it
_LINK_ERROR_OFFSET = 0.03  # a log ratio, likewise
_LINK_ERROR_SHIFT = 2.0
# Outputs are bounded by a sigmoid times a most, and start low by a bias in log odds.
_MOST_LIGHT_CHANGE = 4.0  # a log ratio
_LIGHT_TINT_GAIN = 0.2
_GLARE_BIAS = 2.5
_MOST_GLARE = 0.98  # of a channel
_LOBE_BIAS = np.array([1.0, -2.0, -2.0], np.float32)
_SHADING_TINT_GAIN = 0.2
_MOST_OWN_VARIANCE = 0.15  # of a region's log shading
_SMOOTH_BIAS = 1.5
_STATE_IN_BASIS = 0.1
_MOST_BASIS_SPREAD = 0.6
_BASIS_BIAS = 1.5
_MOST_LAMP_SPREAD = 3.0
_PULL_BIAS = 4.5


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


@dataclass(frozen=True)
class _Graph:
    """The network's state."""

    regions: Values  # [B, N, C]
    links: Values  # [B, N, K, C]
    whole: Values  # [B, 1, C]


@cache
def shipped() -> Operations:
    """The network with the package's weights."""
    return Operations.load(WEIGHTS_FILE)


def predict(ops: Operations, inputs: RegionFeatures, given: Values, loop: Loop = "feedback") -> Prediction:
    """Run the network.

    Args:
        ops: Its weights, in NumPy or torch.
        inputs: The regions of B pictures.
        given: [B, N, 4]: whether metallic is known, and whether roughness is; then each one's value − 0.5, or zero.
        loop: What is done with the render error. The weights suit only the one that they were trained with.

    Returns:
        Each region's split, metallic and roughness.
    """
    picture = ops.xp.log(inputs.colours[:, :, 0] + DARK)
    state = _embed(ops, inputs, given)
    links = ops.relu(ops.layer("links", inputs.link_features, _LINK))
    near = ops.nearness(inputs.place)
    split = Split(picture, 0 * picture, 0 * picture, None)
    light = Light(ops.given(USUAL_STRENGTHS[None]), 1 + 0 * picture[:, :1], ops.xp.ones_like(inputs.area))
    errors = 0 * render_errors(ops, inputs, light.radiance(inputs), split.log_shading)
    splits = []
    for number in range(ROUNDS):
        name = f"round{number}"
        graph = _pass_messages(ops, name, inputs, state, links, split, errors)
        state = graph.regions
        graph = _Graph(ops.normed(state), graph.links, graph.whole)
        light = _guess_light(ops, name, graph, light)
        split, lobes = _solve(ops, name, inputs, graph, light, near)
        splits.append(split)
        if loop != "open":
            light = light.fitted(ops, inputs, lobes, split.log_shading)
        if loop == "feedback":
            errors = render_errors(ops, inputs, light.radiance(inputs), split.log_shading)
    graph = _pass_messages(ops, "last", inputs, state, links, split, errors)
    state = ops.normed(graph.regions)
    whole = graph.whole
    outputs = 1 + len(ROUGHNESS_STEPS)
    metal_rough = ops.layer("finish.own", state, outputs, starts_near_zero=True)
    metal_rough = metal_rough + ops.layer("finish.whole", whole, outputs, starts_near_zero=True)
    artwork = ops.layer("drawn", whole, 1, starts_near_zero=True)[:, 0, 0]
    return Prediction(
        splits, metal_rough[..., 0], metal_rough[..., 1:], artwork, ops.layer("pixel.state", state, PIXEL_WIDTH)
    )


def _embed(ops: Operations, inputs: RegionFeatures, given: Values) -> Values:
    logs = ops.xp.log(inputs.colours + DARK)
    picture = logs[:, :, 0]
    typical = inputs.area[:, None] @ picture
    grey = logs.mean(-1)
    hues = (logs - grey[..., None]).reshape(*picture.shape[:2], -1)
    colours = (grey - typical.mean(-1)[..., None]) / 2, _HUE_GAIN * hues, picture - typical, picture / 2 + 1
    joined = ops.joined(inputs.features, *colours, 2 * given)
    return ops.layer("start.out", ops.relu(ops.layer("start.in", joined, _HIDDEN)), _STATE)


def _global_pool(ops: Operations, name: str, state: Values, share: Values) -> Values:
    """[B, 1, C]: what the regions say together."""
    pooled = ops.joined(share @ state, ops.xp.amax(state, 1)[:, None] / 2)
    return ops.relu(ops.layer(f"{name}.whole", pooled, _STATE))


def _pass_messages(
    ops: Operations, name: str, inputs: RegionFeatures, state: Values, links: Values, split: Split, errors: Values
) -> _Graph:
    """Pass messages along links, among regions of like base colour, and to all."""
    xp = ops.xp
    normed = ops.normed(state)
    share = inputs.area[:, None]
    centred = ops.constant(split.log_base - (share @ split.log_base).mean(-1)[..., None])
    tone = 0.5 * xp.exp(centred.clip(*_LOG_COLOUR_RANGE) / 2)
    # A step in the picture that the render has too is no step in the base colour.
    unexplained = centred.mean(-1)[..., None] + errors[..., :6].reshape(*tone.shape[:2], 2, 3).mean(-1) / 2
    compared = ops.joined(tone, unexplained)
    change = ops.rows(compared, inputs.link) - compared[:, :, None]
    brighter = change[..., :3].mean(-1)[..., None]
    hue = xp.abs(change[..., :3] - brighter).sum(-1)[..., None]
    sizes = xp.log(ops.joined(xp.abs(brighter), hue) + _STEP_OFFSET) + _STEP_SHIFT
    link_errors = xp.log(xp.abs(change[..., 3:]) + _LINK_ERROR_OFFSET) + _LINK_ERROR_SHIFT
    ends = ops.layer(f"{name}.ends", normed, 2 * _LINK)
    links = ops.layer(f"{name}.link", ops.joined(links, sizes, link_errors, xp.tanh(8 * brighter)), _LINK)
    links = ops.relu(links + ends[:, :, None, :_LINK] + ops.rows(ends[..., _LINK:], inputs.link))

    votes = ops.joined(xp.ones_like(tone[..., :1]), tone, normed[..., :_SHARED]) * (share.mT + 1e-6)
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
        errors,
    )
    whole = _global_pool(ops, name, ops.joined(normed, errors), share)
    hidden = ops.relu(ops.layer(f"{name}.in", own, _HIDDEN) + ops.layer(f"{name}.told", whole, _HIDDEN))
    state = state + ops.layer(f"{name}.out", hidden, _STATE)
    return _Graph(state, links, whole + _global_pool(ops, f"{name}.after", hidden, share))


def _guess_light(ops: Operations, name: str, graph: _Graph, last: Light) -> Light:
    """The `last` light, with each kind turned up or down, and with a new tint."""
    xp = ops.xp
    output = ops.layer(f"{name}.light", graph.whole, len(KINDS) + 3, starts_near_zero=True)
    change = _MOST_LIGHT_CHANGE * xp.tanh(output[:, 0, 3:] @ ops.given(KINDS) / _MOST_LIGHT_CHANGE)
    bounce = 2 * ops.sigmoid(ops.layer(f"{name}.bounce", graph.regions, 1, starts_near_zero=True)[..., 0])
    return Light(last.strengths * xp.exp(change), xp.exp(_LIGHT_TINT_GAIN * output[..., :3]), bounce)


def _solve(
    ops: Operations, name: str, inputs: RegionFeatures, graph: _Graph, light: Light, near: Values
) -> tuple[Split, Values]:
    """The likeliest base colours, and each lobe's share [B, N, 3] in the shading.

    Log shading has covariance C about the rendered `light`, and links pull as the Laplacian L. That gives
    (1 + C L) log base = log picture − guess.
    """
    xp = ops.xp

    def says(what: str, width: int, source: Values = graph.regions) -> Values:
        return ops.layer(f"{name}.{what}", source, width, starts_near_zero=True)

    radiance = light.radiance(inputs)
    colour = inputs.colours[:, :, 0]
    glare = xp.amin(colour, -1)[..., None] * ops.sigmoid(2 * says("glare", 3) - _GLARE_BIAS)
    glare = glare + (2 * ops.sigmoid(2 * says("gloss", 2) - 1)[..., None] * reflections(inputs, radiance)).sum(2)
    glare = _MOST_GLARE * colour * xp.tanh(glare / (colour + 1e-5))
    picture = xp.log(colour - glare + DARK)

    lobes = ops.sigmoid(2 * says("lobes", 3) + ops.given(_LOBE_BIAS))
    own = says("shading", 3)
    guess = (lobes[..., None] * xp.log(radiance)).sum(2) + _SHADING_TINT_GAIN * own + 0.5 * own.mean(-1)[..., None]
    lobes = ops.constant(lobes / lobes.sum(-1)[..., None])

    doubts = says("doubts", 3)
    alone = _MOST_OWN_VARIANCE * ops.sigmoid(2 * doubts[..., :1] - 3)
    smooth = 0.5 * ops.sigmoid(2 * doubts[..., 1:2] - _SMOOTH_BIAS)
    shapes = ops.joined(inputs.basis, says("basis", _OWN_BASIS) + _STATE_IN_BASIS * graph.regions[..., :_OWN_BASIS])
    spread = ops.sigmoid(says("spread", shapes.shape[-1] + 1, graph.whole) - _BASIS_BIAS)
    lamps = _lamp_basis(ops, inputs, light, radiance, lobes) * (_MOST_LAMP_SPREAD * spread[..., :1])
    basis = ops.joined((shapes - inputs.area[:, None] @ shapes) * (_MOST_BASIS_SPREAD * spread[..., 1:]), lamps)

    verdict = says("same", 2, graph.links)
    same = 2 * verdict[..., 0] - inputs.link_features[..., 2] - 0.5 * inputs.link_features[..., 0]
    pull = _FIRMEST_LINK * ops.sigmoid(same + 2 * verdict[..., 1] - _PULL_BIAS)

    solve = ops.solver(alone, basis, smooth, near, pull, inputs.link)
    first = solve(ops.constant(picture - guess))
    # One step of refinement mends rounding, and has the solution's gradient at the cost of products with vectors.
    tension = pull[..., None] * (first[:, :, None] - ops.rows(first, inputs.link))
    force = tension.sum(2) - ops.gathered(tension, inputs.link)
    moved = alone * force + basis @ (basis.mT @ force) + smooth * (near @ (smooth * force))
    change = picture - guess - first - solve(picture - guess - first - moved)

    # Light changes its hue less than its brightness, and a dark channel says little of either.
    bright = colour + DARK
    grey = ((bright * change).sum(-1) / bright.sum(-1))[..., None]
    log_shading = guess + grey + ops.sigmoid(2 * doubts[..., 2:] + 1) * (change - grey)
    return Split(picture - log_shading, log_shading, glare, same), lobes


def _lamp_basis(ops: Operations, inputs: RegionFeatures, light: Light, radiance: Values, lobes: Values) -> Values:
    """[B, N, L]: how log shading changes with each light. A strong light may change by more."""
    strengths = ops.constant(light.strengths)[:, None]
    slopes = (lobes / ops.constant(radiance).mean(-1))[:, :, None] @ inputs.transfer
    slopes = slopes[:, :, 0] * ops.xp.sqrt(strengths * strengths.mean(-1)[..., None])
    return slopes - inputs.area[:, None] @ slopes
