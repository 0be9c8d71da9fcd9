"""Microsoft's checkpoint layout, read strictly: a missing, unexpected or misshapen tensor is an error."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from texbender.configs import read_config
from texbender.devices import has_bfloat16
from texbender.errors import InputError
from texbender.models.autoencoder import AutoencoderConfig, Decoder, Encoder
from texbender.models.dit import DiT, DiTConfig
from texbender.models.image_encoder import SmallEncoder, SmallEncoderConfig
from texbender.models.pipeline_file import WithArgs

Network = TypeVar("Network", Encoder, Decoder, DiT, SmallEncoder)


def read_dit_config(stem: Path) -> DiTConfig:
    """Return the transformer's config in `stem`.json."""
    return read_config(WithArgs[DiTConfig], f"{stem}.json", "model config").args


def read_autoencoder_config(stem: Path) -> AutoencoderConfig:
    """Return the encoder's or decoder's config in `stem`.json."""
    return read_config(WithArgs[AutoencoderConfig], f"{stem}.json", "model config").args


def build(kind: type[Network], stem: Path) -> Network:
    """Return the network of this `kind` that `stem`.json describes, on the meta device."""
    configs: dict[type, Any] = {DiT: WithArgs[DiTConfig], SmallEncoder: WithArgs[SmallEncoderConfig]}
    config = read_config(configs.get(kind, WithArgs[AutoencoderConfig]), f"{stem}.json", "model config").args
    with torch.device("meta"):
        return kind(config)


def load(kind: type[Network], stem: Path, device: torch.device) -> Network:
    """Return the network of this `kind` in the files at `stem`, frozen, on `device`.

    Its weights keep their stored type. On CUDA its blocks also compute in that type.
    """
    network = build(kind, stem)
    path = Path(f"{stem}.safetensors")
    tensors = read_tensors(path, device)
    check_tensors(network.state_dict(), tensors, path)
    network.load_state_dict(tensors, assign=True)
    network.compute_dtype = compute_dtype(next(network.blocks.parameters()).dtype, device)
    return network.eval().requires_grad_(False)


def compute_dtype(stored: torch.dtype, device: torch.device) -> torch.dtype | None:
    """Return the type that blocks which are `stored` in one compute in on `device`; None is their input's float32."""
    return stored if device.type == "cuda" and (stored != torch.bfloat16 or has_bfloat16(device)) else None


def read_tensors(path: Path, device: torch.device) -> dict[str, Tensor]:
    """Return all of the safetensors file at `path`, on `device`."""
    with _explained(path):
        return load_file(path, str(device))


def read_tensor(stem: Path, name: str) -> Tensor:
    """Return the tensor with this `name` in `stem`.safetensors, on the CPU."""
    path = Path(f"{stem}.safetensors")
    with _explained(path), safe_open(path, "pt") as stored:
        return stored.get_tensor(name)


def check_file(kind: type[Network], stem: Path) -> None:
    """Raise what `load` would for this `kind` and `stem`, from the file's header alone."""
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
        # In the hub's cache the path is only a link, and a new download would find the damaged file again.
        real = os.path.realpath(path)
        raise InputError(f"Cannot read {path}: {error}. If it was downloaded, delete {real} and try again.") from error


def check_tensors(wanted: Mapping[str, Tensor | nn.Parameter], found: Mapping[str, Tensor], path: Path) -> None:
    """Refuse the tensors `found` in the file at `path`, unless they have the `wanted` names and shapes."""
    shared = wanted.keys() & found.keys()
    faults = {
        "missing": wanted.keys() - found.keys(),
        "unexpected": found.keys() - wanted.keys(),
        "of the wrong shape": {name for name in shared if wanted[name].shape != found[name].shape},
    }
    if described := [f"{len(names)} {fault}, such as {min(names)}" for fault, names in faults.items() if names]:
        raise InputError(f"The tensors in {path} do not fit the model: {'; '.join(described)}.")
