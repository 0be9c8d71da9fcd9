"""Microsoft's checkpoint layout, read strictly: a missing, unexpected or misshapen tensor is an error."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import torch
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from texbender.configs import Config, read_config
from texbender.errors import InputError
from texbender.models.autoencoder import AutoencoderConfig, Decoder, Encoder
from texbender.models.dit import DiT, DiTConfig
from texbender.models.image_encoder import SmallEncoder, SmallEncoderConfig

PIPELINE_FILE = "texturing_pipeline.json"
TEXTURE_ENCODER = "ckpts/tex_enc_next_dc_f16c32_fp16"  # only training data needs it, so the pipeline does not name it
SMALL_IMAGE_ENCODER = "ckpts/image_enc"

Args = TypeVar("Args", bound=BaseModel)
Network = TypeVar("Network", Encoder, Decoder, DiT, SmallEncoder)
_Inside = Annotated[str, Field(pattern=r"^[\w-]+(/[\w-][\w.-]*)*$")]


class _Named(BaseModel, Generic[Args]):
    args: Args


class _Models(BaseModel):
    shape_slat_encoder: _Inside
    tex_slat_decoder: _Inside
    tex_slat_flow_model_512: _Inside
    tex_slat_flow_model_1024: _Inside


class Statistics(BaseModel):
    mean: list[float]
    std: list[PositiveFloat]

    @classmethod
    def of(cls, latents: Tensor) -> "Statistics":
        return cls(mean=latents.mean(0).tolist(), std=latents.std(0).clamp_min(1e-4).tolist())


class SamplerSettings(BaseModel):
    steps: PositiveInt
    guidance_strength: float
    guidance_rescale: float
    guidance_interval: tuple[float, float]  # in TRELLIS.2's time
    rescale_t: PositiveFloat


class _SamplerArgs(BaseModel):
    sigma_min: NonNegativeFloat


class _Sampler(_Named[_SamplerArgs]):
    params: SamplerSettings


class _ImageModel(BaseModel):
    model_name: str


class Correcting(Config):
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
    correcting: Correcting | None = None
    colour_only: bool = False  # its metallic, roughness and alpha mean nothing
    guidance: Guidance = Guidance()


class PipelineConfig(BaseModel):
    models: _Models
    shape_slat_normalization: Statistics
    tex_slat_normalization: Statistics
    tex_slat_sampler: _Sampler
    image_cond_model: _Named[_ImageModel]
    texbender: OwnSettings | None = None

    def flow_model(self, size: Literal[512, 1024]) -> str:
        return self.models.tex_slat_flow_model_512 if size == 512 else self.models.tex_slat_flow_model_1024


def read_pipeline(folder: Path) -> PipelineConfig:
    return read_config(_Named[PipelineConfig], folder / PIPELINE_FILE, "TRELLIS.2 pipeline file").args


def read_dit_config(stem: Path) -> DiTConfig:
    return read_config(_Named[DiTConfig], f"{stem}.json", "model config").args


def read_autoencoder_config(stem: Path) -> AutoencoderConfig:
    return read_config(_Named[AutoencoderConfig], f"{stem}.json", "model config").args


def build(kind: type[Network], stem: Path) -> Network:
    """The network that `stem`.json describes, on the meta device."""
    configs: dict[type, Any] = {DiT: _Named[DiTConfig], SmallEncoder: _Named[SmallEncoderConfig]}
    config = read_config(configs.get(kind, _Named[AutoencoderConfig]), f"{stem}.json", "model config").args
    with torch.device("meta"):
        return kind(config)


def load(kind: type[Network], stem: Path, device: torch.device) -> Network:
    """Frozen, with its weights as stored. On CUDA its blocks also compute in the stored type."""
    network, path = build(kind, stem), Path(f"{stem}.safetensors")
    tensors = read_tensors(path, device)
    check_tensors(network.state_dict(), tensors, path)
    network.load_state_dict(tensors, assign=True)
    stored = next(network.blocks.parameters()).dtype
    if device.type == "cuda" and (stored != torch.bfloat16 or torch.cuda.is_bf16_supported(including_emulation=False)):
        network.compute_dtype = stored
    return network.eval().requires_grad_(False)


def read_tensors(path: Path, device: torch.device) -> dict[str, Tensor]:
    """All of a safetensors file."""
    with _explained(path):
        return load_file(path, str(device))


def read_tensor(stem: Path, name: str) -> Tensor:
    """One tensor of a network's file, on the CPU."""
    path = Path(f"{stem}.safetensors")
    with _explained(path), safe_open(path, "pt") as stored:
        return stored.get_tensor(name)


def check_file(kind: type[Network], stem: Path) -> None:
    """Raise what `load` would, from the file's header alone."""
    wanted = build(kind, stem).state_dict()
    path = Path(f"{stem}.safetensors")
    with _explained(path), safe_open(path, "pt") as stored:
        shapes = {name: stored.get_slice(name).get_shape() for name in stored.keys()}  # noqa: SIM118
    check_tensors(wanted, {name: torch.empty(shape, device="meta") for name, shape in shapes.items()}, path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. If it was downloaded, delete it and download it again."
        ) from error


def check_tensors(wanted: Mapping[str, Tensor | nn.Parameter], found: Mapping[str, Tensor], path: Path) -> None:
    shared = wanted.keys() & found.keys()
    faults = {
        "missing": wanted.keys() - found.keys(),
        "unexpected": found.keys() - wanted.keys(),
        "of the wrong shape": {name for name in shared if wanted[name].shape != found[name].shape},
    }
    if described := [f"{len(names)} {fault}, such as {min(names)}" for fault, names in faults.items() if names]:
        raise InputError(f"The tensors in {path} do not fit the model: {'; '.join(described)}.")
