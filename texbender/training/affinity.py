"""Train the scorer that says which seen places an unseen one takes its colour after."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot, interpolate, length, to_bytes, to_linear, unit
from texbender.completion.affinity import SAME_TONE, WEIGHTS_FILE, PlaceFeatures, SeenSamples, sample_places, scores
from texbender.geometry.surface import RAY_OFFSET, Surface
from texbender.renderers.camera import Camera
from texbender.training.operations import TorchOperations
from texbender.training.settings import LoopSettings
from texbender.training.task import Outcome, Sample

SETTINGS = LoopSettings(
    steps=1500,
    batch=4,
    learning_rate=1e-2,
    warmup_steps=30,
    decay_share=1,
    betas=(0.9, 0.99),
    weight_decay=0.05,
    ema=0,
    log_every=250,
    sheet_items=0,
)

_PLACES = 1500
_VIEWS = 10
_ASKED = 48  # places in one example
_SEEN_SAMPLES = 128
_GOOD_ENOUGH = 1.5e-3  # a squared error in tone
_FLIPS = np.array([[-1, 1, 1], [1, 1, -1], [-1, 1, -1]])
_FLIP_PROBES = 200  # vertices
_FLIP_QUANTILE = 0.85  # of them must land near another, for a flip to be a symmetry
_NEAR_VERTEX = 0.02  # mesh radii

_PICTURE_ELEVATIONS = -10, 50  # degrees
_VIEWER_ELEVATIONS = -30, 50
_EYE_DISTANCE = 3.5  # mesh radii
_FIELD_OF_VIEW = 40  # degrees
_GRAZING = 0.1  # a cosine
_LEAST_SEEN = 30  # places
_ONE_COLOUR = 0.01  # a spread in tone under which a view teaches nothing

_SHADED_SHARE = 0.4  # of the examples
_SUN_RISE = 0, 0.7, 0
_MOST_SHADE = 0.15  # in log tone, for a unit of light
_WELL_LIT = 0.7  # a quantile
_MATCH_WEIGHT = 0.7  # of the loss on attending to the right colour, against that on the mean colour
_LEAST_MATCH = 0.02


@dataclass(frozen=True)
class TrainingMesh:
    """Places on one mesh."""

    places: PlaceFeatures
    tone: Array  # [N, 3]
    known: Array  # [views, N]: seen, or copied by a plain symmetry
    exposure: Array  # [N]: how much a viewer will see of each place

    @classmethod
    def of(cls, surface: Surface, random: Generator) -> "TrainingMesh":
        """The places of `surface`, and views of them, chosen at `random`."""
        face = surface.sample(_PLACES).face
        weights = random.dirichlet([1, 1, 1], _PLACES)
        points = interpolate(surface.corners[face], weights)
        normals = surface.normals[face]

        def facing(eye: Array) -> Array:
            towards = unit(eye - points)
            return dot(towards, normals).clip(0) * ~surface.caster.blocked(points + RAY_OFFSET * normals, towards)

        def eyes(elevations: tuple[float, float]) -> list[Array]:
            angles = random.uniform([0, elevations[0]], [360, elevations[1]], (_VIEWS, 2))
            return [
                Camera.orbit(np.zeros(3), _EYE_DISTANCE, around, above, _FIELD_OF_VIEW, 1).position
                for around, above in angles
            ]

        corners = cKDTree(surface.vertices)
        some = random.choice(surface.vertices, _FLIP_PROBES)
        flips = [np.ones(3)]
        flips += [flip for flip in _FLIPS if np.quantile(corners.query(some * flip)[0], _FLIP_QUANTILE) < _NEAR_VERTEX]
        known = [np.any([facing(eye * flip) > _GRAZING for flip in flips], 0) for eye in eyes(_PICTURE_ELEVATIONS)]
        tone = np.sqrt(to_linear(surface.mesh.attributes(face, weights)[:, :3]))
        exposure = np.sum([facing(eye) for eye in eyes(_VIEWER_ELEVATIONS)], 0)
        return cls(PlaceFeatures.of(surface, face, points, normals), tone, np.array(known), exposure)


class AffinityTask:
    """For the training loop. An item is one view of one of the meshes."""

    def __init__(self, meshes: list[TrainingMesh]) -> None:
        self.views = [
            (mesh, known)
            for mesh in meshes
            for known in mesh.known
            if known.sum() > _LEAST_SEEN and (mesh.exposure * ~known).any()
            if mesh.tone[known].std(0).max() > _ONE_COLOUR
        ]
        self.costs = [1] * len(self.views)
        self.ops = TorchOperations()
        self.loss([Sample(0, (0,))])  # this makes the layers
        self.network = self.ops.as_module()

    def prepare(self, samples: list[Sample]) -> list[Sample]:
        """The `samples` as they are."""
        return samples

    def loss(self, batch: list[Sample]) -> Outcome:
        """The mean loss of a `batch`."""
        return Outcome(torch.stack([_loss(self.ops, *self.views[own.index], own.random()) for own in batch]).mean())

    def sheet(self, shown: int) -> Array:
        """The true colours of as many views' places as are `shown`, black where they are unseen."""
        return to_bytes(np.stack([mesh.tone * known[:, None] for mesh, known in self.views[:shown]]))

    def export(self, folder: Path) -> None:
        """Write the weights into `folder`."""
        self.ops.save(folder / WEIGHTS_FILE.name)


def _loss(ops: TorchOperations, mesh: TrainingMesh, known: Array, random: Generator) -> torch.Tensor:
    seen = np.flatnonzero(known)
    chosen, share = sample_places(mesh.places.groups[seen, 0], np.ones(len(seen)), _SEEN_SAMPLES, random)
    places = mesh.places[seen[chosen]]
    tone = mesh.tone[seen[chosen]]
    if random.random() < _SHADED_SHARE:  # de-lighting leaves some shade, which must not be carried round
        lit = places.place[:, 3:] @ unit(random.normal(_SUN_RISE, 1)) + 2 * places.openness
        shade = (lit - np.quantile(lit, _WELL_LIT)).clip(None, 0)
        tone = tone * np.exp(random.uniform(0, _MOST_SHADE) * shade)[:, None]
    chance = mesh.exposure * ~known
    asked = random.choice(len(chance), _ASKED, p=chance / chance.sum())
    odds = scores(ops, mesh.places[asked], SeenSamples.of(seen[chosen], share, places, tone)).softmax(1)
    truth = mesh.tone[asked]
    error = ((odds @ torch.as_tensor(tone).float() - torch.as_tensor(truth).float()) ** 2).mean()
    alike = torch.as_tensor(1 / (1 + (length(truth[:, None] - tone) / SAME_TONE) ** 2) ** 2).float()
    return (error + _GOOD_ENOUGH).log() - _MATCH_WEIGHT * ((odds * alike).sum(1) + _LEAST_MATCH).log().mean()
