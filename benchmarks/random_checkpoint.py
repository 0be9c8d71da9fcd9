"""Write a full-size TRELLIS.2 checkpoint and DINOv3 with random weights, in the real layout and types (5.5 GB)."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import DINOv3ViTConfig, DINOv3ViTModel

from texbender.models import checkpoints
from texbender.models.autoencoder import Decoder, Encoder
from texbender.models.dit import DiT
from texbender.models.pipeline_file import PIPELINE_FILE, TEXTURE_ENCODER

WIDTHS = [64, 128, 256, 512, 1024]
BLOCKS = [0, 4, 8, 16, 4]
FLOW = {"in_channels": 64, "out_channels": 32, "model_channels": 1536, "cond_channels": 1024}
NETWORKS = {
    "encoder": (Encoder, torch.float16, {"model_channels": WIDTHS, "num_blocks": BLOCKS, "latent_channels": 32}),
    "decoder": (
        Decoder,
        torch.float16,
        {"model_channels": WIDTHS[::-1], "num_blocks": BLOCKS[::-1], "latent_channels": 32},
    ),
    "flow": (DiT, torch.bfloat16, FLOW | {"num_blocks": 30, "num_heads": 12, "mlp_ratio": 5.3334}),
}


TINY = {
    "encoder": {"model_channels": [16, 16, 16, 16, 16]},
    "decoder": {"model_channels": [16, 16, 16, 16, 16]},
    "flow": {"model_channels": 24, "num_heads": 2, "cond_channels": 16},
}


def write(folder: Path, tiny: bool = False) -> None:
    """A `tiny` one is as deep, but narrow."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")  # a CPU takes half a minute to draw them
    folder.mkdir(parents=True, exist_ok=True)
    for name, (kind, dtype, args) in NETWORKS.items():
        (folder / f"{name}.json").write_text(json.dumps({"args": args | TINY[name] if tiny else args}))
        tensors = {
            key: (torch.randn(meta.shape, device=device) * 0.5 * meta[0].numel() ** -0.5).to("cpu", dtype)
            for key, meta in checkpoints.build(kind, folder / name).state_dict().items()
        }
        save_file(tensors, folder / f"{name}.safetensors")
    (folder / "ckpts").mkdir(exist_ok=True)
    for suffix in (".json", ".safetensors"):
        (folder / f"{TEXTURE_ENCODER}{suffix}").hardlink_to(folder / f"encoder{suffix}")
    large = DINOv3ViTConfig(
        hidden_size=1024, intermediate_size=4096, num_hidden_layers=24, num_attention_heads=16, num_register_tokens=4
    )
    small = DINOv3ViTConfig(
        hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1, patch_size=128
    )
    with device:
        DINOv3ViTModel(small if tiny else large).save_pretrained(folder / "dinov3")
    unit = {"mean": [0] * 32, "std": [1] * 32}
    sampler = {
        "steps": 12,
        "guidance_strength": 1,
        "guidance_rescale": 0,
        "guidance_interval": [0.6, 0.9],
        "rescale_t": 3,
    }
    models = {"shape_slat_encoder": "encoder", "tex_slat_decoder": "decoder"}
    pipeline = {
        "models": models | {f"tex_slat_flow_model_{size}": "flow" for size in (512, 1024)},
        "shape_slat_normalization": unit,
        "tex_slat_normalization": unit,
        "tex_slat_sampler": {"args": {"sigma_min": 1e-5}, "params": sampler},
        "image_cond_model": {"args": {"model_name": "random"}},
    }
    (folder / PIPELINE_FILE).write_text(json.dumps({"args": pipeline}))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
