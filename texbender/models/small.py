"""Write the models that TexBender trains itself, in the layout of TRELLIS.2's checkpoint."""

import json
import shutil
from pathlib import Path
from typing import Any, get_args

import torch
from pydantic import BaseModel
from safetensors.torch import save_file
from torch import nn

from texbender.models.autoencoder import Decoder, Encoder
from texbender.models.dit import DiT
from texbender.models.image_encoder import SmallEncoder
from texbender.models.pipeline_file import (
    PIPELINE_FILE,
    SMALL_IMAGE_ENCODER,
    TEXTURE_ENCODER,
    FlowSize,
    OwnSettings,
    PipelineConfig,
    Statistics,
)

SHAPE_ENCODER = "ckpts/shape_enc"
DECODER = "ckpts/tex_dec"
FLOW = "ckpts/flow"
_SAMPLER = {
    "args": {"sigma_min": 1e-5},
    "params": {"steps": 12, "guidance_strength": 1, "guidance_rescale": 0, "guidance_interval": [0, 1], "rescale_t": 1},
}


def save_autoencoders(
    folder: Path,
    own: OwnSettings,
    shape_encoder: Encoder,
    texture_encoder: Encoder,
    decoder: Decoder,
    shape_statistics: Statistics,
    texture_statistics: Statistics,
) -> None:
    """Write a model without its flow, which is enough to build a data set with.

    Args:
        folder: An empty one.
        own: Its resolution, and what else TexBender records.
        shape_encoder: Trained.
        texture_encoder: Trained.
        decoder: Trained.
        shape_statistics: Of the shape latents, to normalise them by.
        texture_statistics: Of the texture latents.
    """
    for stem, network in ((SHAPE_ENCODER, shape_encoder), (TEXTURE_ENCODER, texture_encoder), (DECODER, decoder)):
        _save(folder / stem, network, network.config)
    models = {"shape_slat_encoder": SHAPE_ENCODER, "tex_slat_decoder": DECODER}
    pipeline: dict[str, Any] = {
        "models": models | {f"tex_slat_flow_model_{size}": FLOW for size in get_args(FlowSize)},
        "shape_slat_normalization": shape_statistics,
        "tex_slat_normalization": texture_statistics,
        "tex_slat_sampler": _SAMPLER,
        "image_cond_model": {"args": {"model_name": SMALL_IMAGE_ENCODER}},
        "texbender": own,
    }
    _save_config(folder / PIPELINE_FILE, PipelineConfig.model_validate(pipeline))


def save_flow(folder: Path, source: Path, pipeline: PipelineConfig, dit: DiT, image_encoder: SmallEncoder) -> None:
    """Write a whole model.

    Args:
        folder: An empty one.
        source: The model whose autoencoders it takes.
        pipeline: Its settings.
        dit: Trained.
        image_encoder: Trained with it.
    """
    _save(folder / FLOW, dit, dit.config)
    _save(folder / SMALL_IMAGE_ENCODER, image_encoder, image_encoder.config)
    for stem in (SHAPE_ENCODER, TEXTURE_ENCODER, DECODER):
        for suffix in (".json", ".safetensors"):
            shutil.copyfile(source / (stem + suffix), folder / (stem + suffix))
    _save_config(folder / PIPELINE_FILE, pipeline)


def _save(stem: Path, network: nn.Module, config: BaseModel) -> None:
    stem.parent.mkdir(exist_ok=True)
    _save_config(Path(f"{stem}.json"), config)
    tensors = {name: value.to("cpu", torch.float16).contiguous() for name, value in network.state_dict().items()}
    save_file(tensors, f"{stem}.safetensors")


def _save_config(path: Path, config: BaseModel) -> None:
    path.write_text(json.dumps({"args": config.model_dump(mode="json")}, indent=1), "utf-8")
