"""Train a texture flow: a small base model from scratch, or a LoRA adapter on any base."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from texbender.arrays import Array
from texbender.configs import Config
from texbender.datasets.layout import read_manifest
from texbender.datasets.loading import Dataset
from texbender.devices import sent_to
from texbender.errors import InputError
from texbender.flow.feedback import Mismatch
from texbender.flow.sampler import ClosedLoop, OpenLoop
from texbender.models import adapters, budget, bundled, hub, small
from texbender.models.dit import DiT, DiTConfig
from texbender.models.image_encoder import SmallEncoder, SmallEncoderConfig
from texbender.models.layers import Recomputing
from texbender.models.pipeline_file import CorrectingSettings, Guidance
from texbender.models.trellis import Condition, TextureModel, load_model
from texbender.training.batched import BatchedSource
from texbender.training.data import DataSettings, MicroBatch, Source
from texbender.training.modes import BatchObjective, ObjectiveSettings, feedback_kind
from texbender.training.rendered import RenderedSource
from texbender.training.settings import LoopSettings
from texbender.training.sheets import sheet_items, sheet_of
from texbender.training.task import Outcome, Sample

_DROPOUT_STREAM = 2  # of a sample's random numbers, apart from those of its data and its noise


class _FlowSettings(Config):
    model: str
    data: DataSettings
    objective: ObjectiveSettings = ObjectiveSettings()
    image_dropout: float = Field(default=0.0, ge=0, le=1)
    render_error: Literal["sum", "mean"] | None = None  # over the object's pixels, for the alignment loss

    @property
    def averages_error(self) -> bool:
        """The default weight is the paper's, which is on the sum. A weight that is given alone is on the mean."""
        if self.render_error is None:
            return "alignment_weight" in self.objective.model_fields_set
        return self.render_error == "mean"


class BaseSettings(_FlowSettings):
    """A config's task of the kind "base". `model` holds the autoencoders."""

    kind: Literal["base"]
    width: PositiveInt = 128
    blocks: PositiveInt = 4
    heads: PositiveInt = 4
    mlp_ratio: PositiveFloat = 3.0
    image_encoder: SmallEncoderConfig = SmallEncoderConfig()
    correcting: CorrectingSettings | None = None
    sampling_steps: PositiveInt = 12
    sampling_shift: PositiveFloat | None = None  # the sampler's rescale_t, if not `model`'s
    guidance: Guidance = Guidance()

    def task(self, loop: LoopSettings, device: torch.device) -> "BaseFlow":
        """Return the task, for a `loop` on `device`."""
        return BaseFlow(self, loop, device)


class AdapterSettings(_FlowSettings):
    """A config's task of the kind "adapter"."""

    kind: Literal["adapter"]
    dinov3: Path | None = None
    start_from: Path | None = None  # an adapter of the same base, rank and feedback, to train further
    rank: PositiveInt = 128
    alpha: PositiveFloat = 128.0
    dropout: float = Field(default=0.05, ge=0, lt=1)
    feedback_weight: NonNegativeFloat = 1.0  # these two are recorded, for sampling
    guidance: Guidance | None = None

    def task(self, loop: LoopSettings, device: torch.device) -> "Adapter":
        """Return the task, for a `loop` on `device`."""
        return Adapter(self, loop, device)


@dataclass(frozen=True)
class _Prepared:
    micro_batch: MicroBatch
    objective: BatchObjective
    is_shown: Tensor  # [B]: 0 where the picture is dropped


@dataclass(frozen=True)
class _Averaged:
    """A micro-batch's errors, as means over the object's pixels."""

    micro_batch: MicroBatch
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        return Mismatch(self.micro_batch.errors(x_1).loss / self.micro_batch.values)


class _Flow:
    network: nn.Module

    def __init__(self, settings: _FlowSettings, loop: LoopSettings, model: TextureModel) -> None:
        self.settings = settings
        self.model = model
        settings.objective.check(loop)
        data = settings.data
        self.source: Source
        if data.batched:
            dataset = Dataset(data.dataset, data.split, model.device).not_empty()
            self.source = BatchedSource(data.batched, dataset, model)
        else:
            self.source = RenderedSource(data, model)
        self.costs = self.source.costs
        self.fits_to_memory = loop.activation_checkpointing == "auto"
        if loop.activation_checkpointing:
            model.recompute(Recomputing.BLOCKS)
        if loop.precision == "float32" or (loop.precision == "auto" and model.device.type == "cpu"):
            model.dit.compute_dtype = model.decoder.compute_dtype = None
        elif model.is_coarse and loop.uses_bfloat16(model.device):
            model.dit.compute_dtype = torch.bfloat16
        _ = model.image_encoder  # read now, and not by several loader threads at once

    def prepare(self, samples: list[Sample]) -> _Prepared:
        objective = self.settings.objective
        micro_batch = self.source.micro_batch(samples, renders=objective.mode != "standard")
        own = BatchObjective(objective, samples, list(micro_batch.x_1.split(list(micro_batch.tokens.sizes))))
        chances = torch.tensor([sample.random(_DROPOUT_STREAM).random() for sample in samples])
        return _Prepared(
            micro_batch, own, sent_to((chances >= self.settings.image_dropout).float(), micro_batch.x_1.device)
        )

    def loss(self, batch: _Prepared) -> Outcome:
        micro_batch = batch.micro_batch
        if self.fits_to_memory:
            self.model.recompute(budget.recomputing_to_train(self.model, len(micro_batch.tokens)))
        image = self.model.image_encoder(micro_batch.pixels) * batch.is_shown[:, None, None]
        velocity = self.model.velocity(Condition(micro_batch.tokens, micro_batch.shape, image, micro_batch.fill))
        operator = _Averaged(micro_batch) if self.settings.averages_error else micro_batch.errors
        path = self.model.path(micro_batch.tokens)
        return Outcome.of(batch.objective.loss(self.network, velocity, operator, path), micro_batch.names)

    def sheet(self, shown: int) -> Array:
        """Rows: the picture, the model's texture from there, and from elsewhere the truth and the model's."""
        samples = [Sample(index, (index,)) for index in sheet_items(len(self.costs), shown)]
        return sheet_of([self.source.sheet_column(sample, self._generate) for sample in samples])

    def _generate(self, micro_batch: MicroBatch) -> Tensor:
        kind = feedback_kind(self.settings.objective.mode)
        condition = Condition(
            micro_batch.tokens, micro_batch.shape, self.model.image_encoder(micro_batch.pixels), micro_batch.fill
        )
        steering = ClosedLoop(micro_batch.errors, kind) if kind else OpenLoop()
        return self.model.sample(condition, self.model.noise(micro_batch.tokens, 0), steering)


class BaseFlow(_Flow):
    """The `Task` that trains a small transformer and its image encoder from scratch."""

    def __init__(self, settings: BaseSettings, loop: LoopSettings, device: torch.device) -> None:
        dataset = Dataset(settings.data.dataset)
        resolution = dataset.layout.manifest.resolution
        model = load_model(dataset.model_named(settings.model), resolution=resolution, device=device)
        if model.own is None or settings.objective.mode != "standard":
            raise InputError("A base model needs the standard mode, and autoencoders that `texbender train` made.")
        if settings.width % (2 * settings.heads):
            raise InputError("The width must be a multiple of twice the heads.")
        colour_only = model.own.colour_only or settings.data.batched is not None
        own = {"correcting": settings.correcting, "guidance": settings.guidance, "colour_only": colour_only}
        model.own = model.own.model_copy(update=own)
        shift = settings.sampling_shift or model.sampler.rescale_t
        model.sampler = model.sampler.model_copy(update={"steps": settings.sampling_steps, "rescale_t": shift})
        latent = len(model.texture_scale.mean)
        self.encoder = model.image_encoder = SmallEncoder(settings.image_encoder)
        model.dit = DiT(
            DiTConfig(
                in_channels=latent + len(model.shape_scale.mean) + (latent + 8 if settings.correcting else 0),
                out_channels=latent,
                model_channels=settings.width,
                cond_channels=self.encoder.width,
                num_blocks=settings.blocks,
                num_heads=settings.heads,
                mlp_ratio=settings.mlp_ratio,
            )
        )
        for name, weight in model.dit.named_parameters():
            if name.startswith(("out_layer", "adaLN_modulation")) or "cross_attn.to_out" in name:
                nn.init.zeros_(weight)
        self.network = nn.ModuleList([model.dit, self.encoder]).to(device)
        super().__init__(settings, loop, model)

    def export(self, folder: Path) -> None:
        """Write the whole model into `folder`."""
        config = self.model.config
        sampler = config.tex_slat_sampler.model_copy(update={"params": self.model.sampler})
        pipeline = config.model_copy(update={"texbender": self.model.own, "tex_slat_sampler": sampler})
        small.save_flow(folder, self.model.folder, pipeline, self.model.dit, self.encoder)


class Adapter(_Flow):
    """The `Task` that trains a LoRA adapter."""

    def __init__(self, settings: AdapterSettings, loop: LoopSettings, device: torch.device) -> None:
        if (kind := feedback_kind(settings.objective.mode)) and kind.residual:
            raise InputError(
                "A texture model takes no residual: use standard, alignment, feedback-x_t or feedback-clean."
            )
        if settings.model == "trellis2":
            hub.fetch_autoencoders()
        resolution = read_manifest(settings.data.dataset).resolution
        name = Dataset(settings.data.dataset).model_named(settings.model)
        base = bundled.FOLDERS.get(name, name)  # by its folder, it comes without its own adapter
        model = load_model(base, resolution=resolution, dinov3=settings.dinov3, device=device)
        super().__init__(settings, loop, model)
        self.config = adapters.AdapterConfig(
            base_model=Path(name.rstrip("/").removesuffix("/export")).name,
            base_digest=adapters.dit_digest(model.dit.out_layer.weight),
            feedback=kind.gradient if kind else None,
            rig=self.source.rig,
            **settings.model_dump(include={"rank", "alpha", "dropout", "feedback_weight", "guidance"}),
        )
        adapters.attach(model.dit, self.config, folds=model.is_coarse and not settings.dropout)
        if settings.start_from:
            adapters.read_weights(model.dit, settings.start_from, self.config)
        self.network = model.dit

    def export(self, folder: Path) -> None:
        """Write the adapter into `folder`."""
        adapters.save_adapter(folder, self.config, adapters.trained_tensors(self.model.dit))
