"""Train the scorer that says which seen places an unseen one takes its colour after."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot, interpolate, length, to_linear, unit
from texbender.recovery.surface import RAY_OFFSET, Surface
from texbender.renderers.camera import Camera
from texbender.texturing.completion.kinship import SAME_TONE, Traits, Witnesses, drawn, scores
from texbender.training.delighter.fit import TorchOperations

_PLACES = 1500
_VIEWS = 10
_ASKED, _WITNESSES = 48, 128  # in one example
_BATCH = 4
_RATE = 1e-2
_GOOD_ENOUGH = 1.5e-3  # a squared error in tone
_FLIPS = np.array([[-1, 1, 1], [1, 1, -1], [-1, 1, -1]])


@dataclass(frozen=True)
class Specimen:
    """Places on one mesh."""

    traits: Traits
    tone: Array  # [N, 3]
    known: Array  # [views, N]: seen, or copied by a plain symmetry
    exposure: Array  # [N]: how much a viewer will see of each place

    @classmethod
    def of(cls, surface: Surface, random: Generator) -> "Specimen":
        face = surface.sample(_PLACES).face
        weights = random.dirichlet([1, 1, 1], _PLACES)
        points = interpolate(surface.corners[face], weights)
        normals = surface.normals[face]

        def facing(eye: Array) -> Array:
            towards = unit(eye - points)
            return dot(towards, normals).clip(0) * ~surface.caster.blocked(points + RAY_OFFSET * normals, towards)

        def eyes(lowest: float) -> list[Array]:
            angles = random.uniform([0, lowest], [360, 50], (_VIEWS, 2))
            return [Camera.orbit(np.zeros(3), 3.5, around, above, 40, 1).position for around, above in angles]

        corners = cKDTree(surface.vertices)
        some = random.choice(surface.vertices, 200)
        flips = [np.ones(3), *(flip for flip in _FLIPS if np.quantile(corners.query(some * flip)[0], 0.85) < 0.02)]
        known = np.array([np.any([facing(eye * flip) > 0.1 for flip in flips], 0) for eye in eyes(-10)])
        tone = np.sqrt(to_linear(surface.mesh.attributes(face, weights)[:, :3]))
        return cls(Traits.of(surface, face, points, normals), tone, known, sum(map(facing, eyes(-30))) + np.zeros(1))


def fit_kinship(ops: TorchOperations, specimens: list[Specimen], steps: int) -> Iterator[float]:
    """Train `ops` in place, and yield each step's loss."""
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    views = [
        (specimen, known)
        for specimen in specimens
        for known in specimen.known
        if known.sum() > 30 and (specimen.exposure * ~known).any() and specimen.tone[known].std(0).max() > 0.01
    ]
    _loss(ops, *views[0], random)
    optimiser = torch.optim.AdamW(ops.weights.values(), _RATE, betas=(0.9, 0.99), weight_decay=0.05, fused=True)
    for step in range(steps):
        batch = [views[int(number)] for number in random.integers(len(views), size=_BATCH)]
        loss = torch.stack([_loss(ops, specimen, known, random) for specimen, known in batch]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(ops.weights.values(), 1.0)
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 30, 1 - step / steps)
        optimiser.step()
        optimiser.zero_grad()
        yield loss.item()


def _loss(ops: TorchOperations, specimen: Specimen, known: Array, random: Generator) -> torch.Tensor:
    seen = np.flatnonzero(known)
    chosen, share = drawn(specimen.traits.groups[seen, 0], np.ones(len(seen)), _WITNESSES, random)
    traits = specimen.traits[seen[chosen]]
    tone = specimen.tone[seen[chosen]]
    if random.random() < 0.4:  # de-lighting leaves some shade, which must not be carried round
        lit = traits.place[:, 3:] @ unit(random.normal([0, 0.7, 0], 1)) + 2 * traits.openness
        tone = tone * np.exp(random.uniform(0, 0.15) * (lit - np.quantile(lit, 0.7)).clip(None, 0))[:, None]
    chance = specimen.exposure * ~known
    asked = random.choice(len(chance), _ASKED, p=chance / chance.sum())
    odds = scores(ops, specimen.traits[asked], Witnesses.of(seen[chosen], share, traits, tone)).softmax(1)
    truth = specimen.tone[asked]
    error = ((odds @ torch.as_tensor(tone).float() - torch.as_tensor(truth).float()) ** 2).mean()
    alike = torch.as_tensor(1 / (1 + (length(truth[:, None] - tone) / SAME_TONE) ** 2) ** 2).float()
    return (error + _GOOD_ENOUGH).log() - 0.7 * ((odds * alike).sum(1) + 0.02).log().mean()
