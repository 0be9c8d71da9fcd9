"""A data set's assets as a flow model trains on them: latents, a picture, and the render error against it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from texbender.arrays import Array
from texbender.configs import Config
from texbender.datasets.layout import load_arrays
from texbender.datasets.loading import Dataset, Example
from texbender.errors import InputError
from texbender.flow.feedback import Mismatch
from texbender.jobs.workers import Workers
from texbender.models.trellis import Condition, Fill, TextureModel
from texbender.parallel import available_cores
from texbender.renderers.camera import Camera
from texbender.renderers.rig import Rig
from texbender.texturing.fill import matte_material
from texbender.texturing.operator import PictureView
from texbender.training import fills
from texbender.training.augment import Turned, Variant
from texbender.training.lights import SunAndSky, misjudged_camera
from texbender.training.task import Sample
from texbender.voxels.sparse import Trilinear, Voxels

_CACHED_TOKENS = 5_000_000


class FillSettings(Config):
    meshes: Path  # the folder that the data set was built from
    pictures: PositiveInt = 2  # of each asset


class Realism(Config):
    """Each picture gets a light of its own, and errors of up to these sizes between it and the operator."""

    camera_degrees: NonNegativeFloat = 2.0
    light_error: NonNegativeFloat = 0.2


class DataSettings(Config):
    dataset: Path
    split: str = "fit"
    variants: NonNegativeInt = 0  # turned and recoloured copies of each asset; 0 uses the stored latents
    fills: FillSettings | None = None
    realism: Realism | None = None


@dataclass(frozen=True)
class Encoded:
    tokens: Voxels
    shape: Tensor
    x_1: Tensor
    fill: Fill | None = None


@dataclass
class Subject:
    """One sample. What a training mode does not use is never computed."""

    source: "Subjects"
    name: str
    example: Example
    copy: int
    number: int  # of its picture
    random: np.random.Generator

    @cached_property
    def variant(self) -> Variant:
        seed = [int(self.example.sha256[:16], 16), self.copy]
        return Variant.drawn(np.random.default_rng(seed)) if self.copy else Variant()

    @cached_property
    def turned(self) -> Turned:
        return self.variant.turned(self.example.grid, self.example.layout.manifest.resolution, self.example.device)

    @cached_property
    def encoded(self) -> Encoded:
        if self.source.settings.variants or self.source.settings.fills:
            return self.source.remembered((self.example.sha256, self.copy), self._encode)
        tokens, shape, texture = self.example.latents
        return Encoded(tokens, shape, self.source.model.texture_scale.apply(texture))

    @property
    def picture(self) -> Array:
        """[S, S, 4] bytes."""
        stored = self._pair["picture"] if self.source.settings.fills else self.example.picture(self.number)
        return self.variant.picture(stored)

    def decode(self, x_1: Tensor) -> Tensor:
        return self.source.model.decode(x_1, self.turned.voxels, self.encoded.fill)

    @cached_property
    def view(self) -> PictureView:
        """H without its decoder, and what it should give."""
        settings, camera = self.source.settings, self.camera
        if not (settings.variants or settings.fills or settings.realism):
            return replace(self.seen_through(camera), target=self.example.view(self.number))
        with torch.no_grad():
            truth = self._truth if settings.realism else self.decode(self.encoded.x_1)
        if not settings.realism:
            view = self.seen_through(camera)
            return replace(view, target=view.render(truth).colour)
        light, (turn, shade) = SunAndSky.drawn(camera, self.random), self.random.random(2)
        actual = self.seen_through(
            misjudged_camera(camera, turn * settings.realism.camera_degrees, self.random),
            light.misjudged(shade * settings.realism.light_error, self.random),
        ).render(truth)
        view = self.seen_through(camera, light)
        # As in texturing, only pixels that the object fills in both are compared.
        shared = (actual.alpha * view.render(truth).alpha > 0.9)[..., None].float()
        return replace(view, target=actual.colour, weight=shared)

    def seen_through(self, camera: Camera, light: SunAndSky | None = None) -> PictureView:
        rig = self.source.dataset.rig
        if light:  # as texturing renders a recovered light
            rig = Rig(rig.settings.model_copy(update={"tone": "srgb", "occlusion_samples": 0}), rig.environment)
        view = self.example.seen_through(camera, rig, light=light)
        return replace(view, sampler=Trilinear(self.turned.source.argsort()[view.sampler.index], view.sampler.weight))

    @property
    def camera(self) -> Camera:
        if correcting := self.source.model.correcting:
            camera, mesh = fills.random_camera(fills.random_for(self.example, self.number)), self.example.mesh
            return camera.resized(correcting.view_size, correcting.view_size).to_file_frame(mesh.centre, mesh.radius)
        return self.example.cameras[self.number]

    @cached_property
    def _pair(self) -> dict[str, Array]:
        return load_arrays(fills.fill_path(self.example, self.number))

    def _of_pair(self, name: str) -> Tensor:
        return torch.as_tensor(self._pair[name]).to(self.example.device)[self.turned.source] / 255

    @cached_property
    def _truth(self) -> Tensor:
        if self.source.settings.fills:
            return matte_material(self.variant.recoloured(self._of_pair("truth")))
        return self.variant.recoloured(self.example.attributes[self.turned.source] / 255)

    @torch.no_grad()
    def _encode(self) -> Encoded:
        model, voxels = self.source.model, self.turned.voxels
        shape, latent = model.shape_encoder(self.turned.shape, voxels), model.encode_texture(self._truth, voxels)
        tokens = Voxels(shape.voxels.coords)  # without the tables that the encoders left on them
        if not model.correcting:
            return Encoded(tokens, shape.mean.clone(), latent)
        projected = matte_material(self.variant.recoloured(self._of_pair("fill")))
        fill = model.encode_fill(projected, self._of_pair("seen")[:, 0], voxels)
        return Encoded(tokens, shape.mean.clone(), (latent - fill.latent) / model.correcting.spread, fill)


class Subjects:
    def __init__(self, settings: DataSettings, model: TextureModel) -> None:
        self.settings, self.model = settings, model
        self.dataset = Dataset(settings.dataset, settings.split, model.device).not_empty()
        self.dataset.require(model)
        if bool(settings.fills) != bool(model.correcting):
            raise InputError("data.fills goes with a model that corrects projection, and with no other.")
        if settings.fills:
            workers = Workers(available_cores(), None, 1800, None)
            fills.ensure_fills(self.dataset, settings.fills.meshes, settings.fills.pictures, workers)
        self.costs = [int(row["pbr_latent_tokens"]) for row in self.dataset.rows]
        self._cache: dict[tuple[str, int], Encoded] = {}
        self._cached_tokens = 0

    def of(self, sample: Sample) -> Subject:
        random, pairs, views = sample.random(), self.settings.fills, self.dataset.layout.manifest.views
        assert views is not None
        copy = int(random.integers(max(self.settings.variants, 1) * (pairs.pictures if pairs else 1)))
        number = copy % pairs.pictures if pairs else int(random.integers(views.count))
        name = self.dataset.rows[sample.index]["file_identifier"]
        return Subject(self, name, self.dataset[sample.index], copy, number, random)

    def remembered(self, key: tuple[str, int], make: Callable[[], Encoded]) -> Encoded:
        if key in self._cache:
            return self._cache[key]
        made = make()
        if self._cached_tokens < _CACHED_TOKENS:
            self._cache[key], self._cached_tokens = made, self._cached_tokens + len(made.tokens)
        return made


def condition_of(subjects: list[Subject], image: Tensor) -> Condition:
    parts = [subject.encoded for subject in subjects]
    given = [part.fill for part in parts if part.fill]
    fill = Fill(torch.cat([own.latent for own in given]), torch.cat([own.seen for own in given])) if given else None
    return Condition(Voxels.packed([part.tokens for part in parts]), torch.cat([p.shape for p in parts]), image, fill)


@dataclass(frozen=True)
class RenderErrors:
    """The operator for a batch. A render that shows nothing has no error to tell, so it counts as failed."""

    subjects: list[Subject]
    per_value: bool = False  # the mean over the object's pixels, not the sum
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        pieces = x_1.split([len(subject.encoded.tokens) for subject in self.subjects])
        return Mismatch(torch.stack([self._error(*pair) for pair in zip(self.subjects, pieces, strict=True)]))

    def _error(self, subject: Subject, x_1: Tensor) -> Tensor:
        view = subject.view
        if not (points := len(view.view.pixels[0])):
            return x_1.sum() * torch.nan
        with torch.autocast(x_1.device.type, enabled=False):
            decode = subject.source.model.decoder_for(subject.turned.voxels, [view.sampler], subject.encoded.fill)
            error = view.error(decode(x_1.float()))
        return error * view.view.settings.supersampling**2 / (3 * points) if self.per_value else error
