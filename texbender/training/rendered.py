"""A data set's assets as a flow model trains on them: latents, a picture, and the render error against it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.datasets.layout import load_arrays
from texbender.datasets.loading import Dataset, Example
from texbender.errors import InputError
from texbender.flow.feedback import Mismatch
from texbender.jobs.workers import Workers
from texbender.models.adapters import ANY_RIG
from texbender.models.budget import free_bytes
from texbender.models.trellis import ProjectedLatent, TextureModel
from texbender.parallel import available_cores
from texbender.renderers.camera import Camera
from texbender.renderers.rig import Rig
from texbender.texturing.fill import matte_material
from texbender.texturing.operator import PictureView, RenderOperator
from texbender.training import fills
from texbender.training.augment import TurnedGrid, Variant
from texbender.training.data import DataSettings, MicroBatch
from texbender.training.lights import SunAndSky, misjudged_camera, random_camera
from texbender.training.task import Sample
from texbender.voxels.sparse import Trilinear, Voxels

Value = TypeVar("Value")
KEPT_SHARE = 0.25  # of the free memory, for what recurs
# Generous sizes in bytes: of a token's latents, a voxel's coordinates and tables, and a view's surface point.
_TOKEN_BYTES = 500
_VOXEL_BYTES = 700
_POINT_BYTES = 350
_FILLED_ALPHA = 0.9  # from which a pixel counts as all object
_SECONDS_A_FILL = 1800  # after which making one asset's is given up


@dataclass(frozen=True)
class AssetLatents:
    """One asset's latents: the raw one of its shape, and the normalised one that the flow learns."""

    tokens: Voxels
    shape: Tensor
    x_1: Tensor
    fill: ProjectedLatent | None = None


@dataclass
class RenderedSample:
    """One sample. What a training mode does not use is never computed."""

    source: "RenderedSource"
    name: str
    example: Example
    copy: int
    number: int  # of its picture
    random: np.random.Generator

    @cached_property
    def variant(self) -> Variant:
        """How this copy is turned and recoloured. Copy 0 is the asset as stored."""
        seed = [self.example.seed, self.copy]
        return Variant.drawn(np.random.default_rng(seed)) if self.copy else Variant()

    @cached_property
    def turned(self) -> TurnedGrid:
        """Its finest voxels."""

        def turn() -> TurnedGrid:
            return self.variant.turned(self.example.grid, self.example.layout.manifest.resolution, self.example.device)

        key = "turned", self.example.sha256, self.copy
        return self.source.kept(key, turn, lambda made: _VOXEL_BYTES * len(made.voxels))

    @cached_property
    def encoded(self) -> AssetLatents:
        """Its latents, stored or made now."""
        if self.source.settings.variants or self.source.settings.fills:
            key = "encoded", self.example.sha256, self.copy
            return self.source.kept(key, self._encode, lambda made: _TOKEN_BYTES * len(made.tokens))
        tokens, shape, texture = self.example.latents
        return AssetLatents(tokens, shape, self.source.model.texture_scale.apply(texture))

    def operator(self) -> RenderOperator:
        """The error against its picture, with every table made."""

        def make() -> RenderOperator:
            view = self._view()
            return RenderOperator(
                self.source.model.decoder_for(self.turned.voxels, [view.sampler], self.encoded.fill), [view]
            )

        def size(made: RenderOperator) -> int:
            return _POINT_BYTES * len(made.views[0].sampler.index) + _VOXEL_BYTES * len(self.turned.voxels)

        if self.source.settings.realism:  # its light never recurs
            return make()
        return self.source.kept(("operator", self.example.sha256, self.copy, self.number), make, size)

    @property
    def picture(self) -> Array:
        """[S, S, 4] bytes."""
        stored = self._pair["picture"] if self.source.settings.fills else self.example.picture(self.number)
        return self.variant.picture(stored)

    def decode(self, x_1: Tensor) -> Tensor:
        """Return the attributes [N, 6] of the latent `x_1`, on its voxels."""
        return self.source.model.decode(x_1, self.turned.voxels, self.encoded.fill)

    def _view(self) -> PictureView:
        """H without its decoder, and what it should give."""
        settings = self.source.settings
        camera = self.camera
        if not (settings.variants or settings.fills or settings.realism):
            return replace(self.seen_through(camera), target=self.example.view(self.number))
        with torch.no_grad():
            truth = self._truth if settings.realism else self.decode(self.encoded.x_1)
        if not settings.realism:
            view = self.seen_through(camera)
            return replace(view, target=view.render(truth).colour)
        light = SunAndSky.drawn(camera, self.random)
        turn, shade = self.random.random(2)
        actual = self.seen_through(
            misjudged_camera(camera, turn * settings.realism.camera_degrees, self.random),
            light.misjudged(shade * settings.realism.light_error, self.random),
        ).render(truth)
        view = self.seen_through(camera, light)
        # As in texturing, only pixels that the object fills in both are compared.
        shared = (actual.alpha * view.render(truth).alpha > _FILLED_ALPHA)[..., None].float()
        return replace(view, target=actual.colour, weight=shared)

    def seen_through(self, camera: Camera, light: SunAndSky | None = None) -> PictureView:
        """Return its view through `camera`, under `light` or else the data set's own."""
        rig = self.source.dataset.rig
        if light:  # as texturing renders a recovered light
            rig = Rig(rig.settings.model_copy(update={"tone": "srgb", "occlusion_samples": 0}), rig.environment)
        view = self.example.seen_through(camera, rig, light=light)
        return replace(view, sampler=Trilinear(self.turned.source.argsort()[view.sampler.index], view.sampler.weight))

    @property
    def camera(self) -> Camera:
        """Of its picture, in the stored mesh's frame."""
        if correcting := self.source.model.correcting:
            camera = random_camera(fills.random_for(self.example, self.number), correcting.view_size)
            return camera.to_file_frame(self.example.mesh.centre, self.example.mesh.radius)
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
    def _encode(self) -> AssetLatents:
        model = self.source.model
        voxels = self.turned.voxels
        shape = model.shape_encoder(self.turned.shape, voxels)
        latent = model.encode_texture(self._truth, voxels)
        tokens = Voxels(shape.voxels.coords)  # without the tables that the encoders left on them
        if not model.correcting:
            return AssetLatents(tokens, shape.mean.clone(), latent)
        projected = matte_material(self.variant.recoloured(self._of_pair("fill")))
        fill = model.encode_fill(projected, self._of_pair("seen")[:, 0], voxels)
        return AssetLatents(tokens, shape.mean.clone(), (latent - fill.latent) / model.correcting.spread, fill)


class RenderedSource:
    """Micro-batches through the data set's own rig, made sample by sample."""

    def __init__(self, settings: DataSettings, model: TextureModel) -> None:
        self.settings = settings
        self.model = model
        self.dataset = Dataset(settings.dataset, settings.split, model.device).not_empty()
        self.dataset.require(model)
        if bool(settings.fills) != bool(model.correcting):
            raise InputError("data.fills goes with a model that corrects projection, and with no other.")
        if settings.fills:
            workers = Workers(available_cores(), None, _SECONDS_A_FILL, None)
            fills.ensure_fills(self.dataset, settings.fills.meshes, settings.fills.pictures, workers)
        self.costs = [int(row["pbr_latent_tokens"]) for row in self.dataset.rows]
        self.rig = ANY_RIG if settings.realism else self.dataset.rig.digest
        self._kept: dict[Hashable, Any] = {}
        self._room = KEPT_SHARE * min(free_bytes(model.device), free_bytes(torch.device("cpu")))

    def of(self, sample: Sample) -> RenderedSample:
        """Return the asset, variant and picture that `sample` draws."""
        random = sample.random()
        pairs = self.settings.fills
        views = self.dataset.layout.manifest.views
        assert views is not None
        copy = int(random.integers(max(self.settings.variants, 1) * (pairs.pictures if pairs else 1)))
        number = copy % pairs.pictures if pairs else int(random.integers(views.count))
        name = self.dataset.rows[sample.index]["file_identifier"]
        return RenderedSample(self, name, self.dataset[sample.index], copy, number, random)

    def kept(self, key: Hashable, make: Callable[[], Value], size: Callable[[Value], int]) -> Value:
        """Return the value under `key`, or `make` it, and keep it if there is room for its `size` in bytes.

        Nothing is ever dropped: samples recur at random, so no entry is worth more than another.
        """
        if key in self._kept:
            return self._kept[key]
        made = make()
        if size(made) <= self._room:
            self._kept[key] = made
            self._room -= size(made)
        return made

    @torch.no_grad()
    def micro_batch(self, samples: list[Sample], renders: bool = True) -> MicroBatch:
        """See `Source.micro_batch`."""
        drawn = [self.of(sample) for sample in samples]
        parts = [rendered.encoded for rendered in drawn]
        given = [part.fill for part in parts if part.fill]
        operators = [rendered.operator() for rendered in drawn] if renders else []
        return MicroBatch(
            names=[rendered.name for rendered in drawn],
            tokens=Voxels.packed([part.tokens for part in parts]),
            shape=torch.cat([part.shape for part in parts]),
            x_1=torch.cat([part.x_1 for part in parts]),
            fill=ProjectedLatent(torch.cat([f.latent for f in given]), torch.cat([f.seen for f in given]))
            if given
            else None,
            pixels=torch.cat([self.model.pixels_of(rendered.picture) for rendered in drawn]),
            errors=RenderErrors(operators, [len(part.tokens) for part in parts]),
            values=torch.tensor([max(3 * o.views[0].covered_pixels, 1) for o in operators]).to(self.model.device),
        )

    def sheet_column(self, sample: Sample, generate: Callable[[MicroBatch], Tensor]) -> list[Tensor]:
        """See `Source.sheet_column`."""
        rendered = self.of(sample)
        made = rendered.decode(generate(self.micro_batch([sample])))
        truth = rendered.decode(rendered.encoded.x_1)
        front = rendered.operator().views[0]
        back = rendered.seen_through(rendered.camera.opposite())
        return [front.target, front.render(made).colour, back.render(truth).colour, back.render(made).colour]


@dataclass(frozen=True)
class RenderErrors:
    """The operator for a batch. A render that shows nothing has no error to tell, so it counts as failed."""

    operators: list[RenderOperator]
    sizes: list[int]  # each one's tokens
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        pairs = zip(self.operators, x_1.float().split(self.sizes), strict=True)
        with torch.autocast(x_1.device.type, enabled=False):
            errors = [own(x).loss if own.views[0].covered_pixels else x.sum()[None] * torch.nan for own, x in pairs]
        return Mismatch(torch.cat(errors))
