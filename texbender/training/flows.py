"""Train a texture flow: a small base model from scratch, or a LoRA adapter on any base."""

from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from texbender.arrays import Array
from texbender.configs import Config
from texbender.datasets.layout import read_manifest
from texbender.datasets.loading import Dataset
from texbender.errors import InputError
from texbender.flow.sampler import ClosedLoop, OpenLoop
from texbender.models import adapters, bundled, hub, small
from texbender.models.checkpoints import Correcting
from texbender.models.dit import DiT, DiTConfig
from texbender.models.image_encoder import SmallEncoder, SmallEncoderConfig, crop_to_object, pixel_values
from texbender.models.trellis import TextureModel, load_model
from texbender.training.modes import ObjectiveSettings, feedback_kind
from texbender.training.settings import LoopSettings
from texbender.training.sheets import sheet_items, sheet_of
from texbender.training.subjects import DataSettings, RenderErrors, Subject, Subjects, condition_of
from texbender.training.task import Outcome, Sample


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
    """`model` holds the autoencoders."""

    kind: Literal["base"]
    width: PositiveInt = 128
    blocks: PositiveInt = 4
    heads: PositiveInt = 4
    mlp_ratio: PositiveFloat = 3.0
    image_encoder: SmallEncoderConfig = SmallEncoderConfig()
    correcting: Correcting | None = None
    sampling_steps: PositiveInt = 12

    def task(self, loop: LoopSettings, device: torch.device) -> "BaseFlow":
        return BaseFlow(self, loop, device)


class AdapterSettings(_FlowSettings):
    kind: Literal["adapter"]
    dinov3: Path | None = None
    rank: PositiveInt = 128
    alpha: PositiveFloat = 128.0
    dropout: float = Field(default=0.05, ge=0, lt=1)

    def task(self, loop: LoopSettings, device: torch.device) -> "Adapter":
        return Adapter(self, loop, device)


class _Flow:
    network: nn.Module

    def __init__(self, settings: _FlowSettings, loop: LoopSettings, model: TextureModel) -> None:
        self.model, self.objective, self.image_dropout = model, settings.objective, settings.image_dropout
        self.averages_error = settings.averages_error
        self.subjects = Subjects(settings.data, model)
        self.costs = self.subjects.costs
        model.dit.checkpointing = model.decoder.checkpointing = loop.activation_checkpointing
        if loop.precision == "float32":
            model.dit.compute_dtype = model.decoder.compute_dtype = None

    def _image(self, subjects: list[Subject]) -> Tensor:
        return torch.cat([self.model.encode_image(subject.picture) for subject in subjects])

    def loss(self, samples: list[Sample]) -> Outcome:
        subjects = [self.subjects.of(sample) for sample in samples]
        image = self._image(subjects)
        kept = image.new_tensor([subject.random.random() >= self.image_dropout for subject in subjects])
        condition = condition_of(subjects, image * kept[:, None, None])
        draw = self.objective.draw(samples, [subject.encoded.x_1 for subject in subjects])
        operator, path = RenderErrors(subjects, per_value=self.averages_error), self.model.path(condition.tokens)
        loss = self.objective.loss(self.network, self.model.velocity(condition), operator, path, draw)
        return Outcome.of(loss, [subject.name for subject in subjects])

    def sheet(self) -> Array:
        """Rows: the picture, the model's texture from there, and from the far side the truth and the model's."""
        columns = []
        for index in sheet_items(len(self.costs)):
            subject, kind = self.subjects.of(Sample(index, (index,))), feedback_kind(self.objective.mode)
            condition = condition_of([subject], self._image([subject]))
            steering = ClosedLoop(RenderErrors([subject]), kind) if kind else OpenLoop()
            made = subject.decode(self.model.sample(condition, self.model.noise(condition.tokens, index), steering))
            front, back = subject.view, subject.seen_through(subject.camera.opposite())
            truth = subject.decode(subject.encoded.x_1)
            columns.append([front.target, front.render(made).colour, *(back.render(x).colour for x in (truth, made))])
        return sheet_of(columns)


class BaseFlow(_Flow):
    def __init__(self, settings: BaseSettings, loop: LoopSettings, device: torch.device) -> None:
        model = load_model(Dataset(settings.data.dataset).model_named(settings.model), device=device)
        if model.own is None or settings.objective.mode != "standard":
            raise InputError("A base model needs the standard mode, and autoencoders that `texbender train` made.")
        if settings.width % (2 * settings.heads):
            raise InputError("The width must be a multiple of twice the heads.")
        model.own = model.own.model_copy(update={"correcting": settings.correcting})
        model.sampler = model.sampler.model_copy(update={"steps": settings.sampling_steps})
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

    def _image(self, subjects: list[Subject]) -> Tensor:
        pixels = [pixel_values(crop_to_object(subject.picture), self.encoder.config.size) for subject in subjects]
        return self.encoder(torch.cat(pixels).to(self.model.device))

    def export(self, folder: Path) -> None:
        config = self.model.config
        sampler = config.tex_slat_sampler.model_copy(update={"params": self.model.sampler})
        pipeline = config.model_copy(update={"texbender": self.model.own, "tex_slat_sampler": sampler})
        small.save_flow(folder, self.model.folder, pipeline, self.model.dit, self.encoder)


class Adapter(_Flow):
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
            base_digest=adapters.digest_of(model.dit.out_layer.weight),
            feedback=kind.gradient if kind else None,
            rig=adapters.ANY_RIG if settings.data.realism else self.subjects.dataset.rig.digest,
            **settings.model_dump(include={"rank", "alpha", "dropout"}),
        )
        adapters.attach(model.dit, self.config)
        self.network = model.dit

    def export(self, folder: Path) -> None:
        adapters.save_adapter(folder, self.config, adapters.trained_tensors(self.model.dit))
