"""A checkpoint's texturing_pipeline.json: which networks it has, and how it samples. Reading it needs no torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from texbender.configs import Config, read_config
from texbender.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

PIPELINE_FILE = "texturing_pipeline.json"
TEXTURE_ENCODER = "ckpts/tex_enc_next_dc_f16c32_fp16"  # only training data needs it, so the pipeline does not name it
SMALL_IMAGE_ENCODER = "ckpts/image_enc"
DEFAULT_RESOLUTION = 512
LEAST_RESOLUTION = 32
MOST_RESOLUTION = 1024
_TOKEN_SIDE = 16  # in voxels
_LEAST_SPREAD = 1e-4  # of a latent channel, so that a dead one can still be normalised

FlowSize = Literal[512, 1024]
Args = TypeVar("Args", bound=BaseModel)
_RelativePath = Annotated[str, Field(pattern=r"^[\w-]+(/[\w-][\w.-]*)*$")]


class WithArgs(BaseModel, Generic[Args]):
    """TRELLIS.2 keeps every config under the key "args"."""

    args: Args


class _Models(BaseModel):
    shape_slat_encoder: _RelativePath
    tex_slat_decoder: _RelativePath
    tex_slat_flow_model_512: _RelativePath
    tex_slat_flow_model_1024: _RelativePath


class Statistics(BaseModel):
    """Each latent channel's mean and standard deviation."""

    mean: list[float]
    std: list[PositiveFloat]

    @classmethod
    def of(cls, latents: "Tensor") -> "Statistics":
        """Return the statistics of `latents` [N, C]."""
        return cls(mean=latents.mean(0).tolist(), std=latents.std(0).clamp_min(_LEAST_SPREAD).tolist())


class SamplerSettings(BaseModel):
    """TRELLIS.2's names: guidance here is classifier-free, and `rescale_t` is the time shift."""

    steps: PositiveInt
    guidance_strength: float
    guidance_rescale: float
    guidance_interval: tuple[float, float]  # in TRELLIS.2's time
    rescale_t: PositiveFloat


class _SamplerArgs(BaseModel):
    sigma_min: NonNegativeFloat


class _Sampler(WithArgs[_SamplerArgs]):
    params: SamplerSettings


class _ImageModel(BaseModel):
    model_name: str


class CorrectingSettings(Config):
    """A model that is given the projected picture, and generates the change that it needs."""

    spread: PositiveFloat  # of that change, in normalised latent units
    noise: NonNegativeFloat = 1.0  # scales the noise that sampling starts from
    view_size: PositiveInt = 96  # feedback compares pictures no larger than this: voxels hold no finer detail


class Guidance(Config):
    """The size of guidance's step."""

    rate: NonNegativeFloat = 1.0  # as a multiple of Polyak's step
    largest_move: PositiveFloat = 0.15  # root mean square; latents have unit variance


class OwnSettings(Config):
    """Present in the models that TexBender trained. They have an image encoder of their own."""

    format_version: Literal[1] = 1
    resolution: PositiveInt
    correcting: CorrectingSettings | None = None
    colour_only: bool = False  # its metallic, roughness and alpha mean nothing
    guidance: Guidance = Guidance()


class PipelineConfig(BaseModel):
    """The whole file. Keys that do not affect results are ignored."""

    models: _Models
    shape_slat_normalization: Statistics
    tex_slat_normalization: Statistics
    tex_slat_sampler: _Sampler
    image_cond_model: WithArgs[_ImageModel]
    texbender: OwnSettings | None = None

    def flow_model(self, size: FlowSize) -> str:
        """Return the path of the transformer for `size`, inside the checkpoint and without a suffix."""
        return self.models.tex_slat_flow_model_512 if size == 512 else self.models.tex_slat_flow_model_1024


def read_pipeline(folder: Path) -> PipelineConfig:
    """Return the pipeline file of the checkpoint in `folder`."""
    return read_config(WithArgs[PipelineConfig], folder / PIPELINE_FILE, "TRELLIS.2 pipeline file").args


def flow_size(resolution: int | None) -> FlowSize:
    """Return which of TRELLIS.2's two transformers serves a grid of this `resolution`; None is the default grid."""
    if resolution is None:
        resolution = DEFAULT_RESOLUTION
    if resolution % _TOKEN_SIDE or not LEAST_RESOLUTION <= resolution <= MOST_RESOLUTION:
        raise InputError(
            f"The resolution must be a multiple of {_TOKEN_SIDE} from {LEAST_RESOLUTION} to {MOST_RESOLUTION}, "
            f"not {resolution}."
        )
    return 512 if resolution <= DEFAULT_RESOLUTION else 1024
