"""LoRA adapters for the DiT. One with feedback also trains the input layer, widened with zeros."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from safetensors.torch import save
from torch import Tensor, nn

from texbender.configs import Config, read_versioned
from texbender.errors import InputError
from texbender.files import PathLike, atomic_folder
from texbender.models.checkpoints import check_tensors, read_tensors
from texbender.models.dit import DiT
from texbender.models.layers import Linear
from texbender.models.pipeline_file import Guidance

FORMAT_VERSION = 1
CONFIG_FILE = "adapter.json"
WEIGHTS_FILE = "adapter.safetensors"
ANY_RIG = ""  # recorded by an adapter that trained under varied light
PAPER_RIG = "flowbender-release"  # recorded by one that was imported from the paper's authors


class AdapterConfig(Config):
    """An adapter's adapter.json. docs/models.md explains each key."""

    format_version: Literal[1] = 1
    base_model: str
    base_digest: str  # of the DiT that it was trained on
    feedback: Literal["clean", "x_t"] | None
    rig: str  # the digest of the rig that rendered its training views
    rank: PositiveInt = 128
    alpha: PositiveFloat = 128.0
    dropout: float = Field(default=0.05, ge=0, lt=1)
    time_shift: PositiveFloat | None = None  # in place of the base model's rescale_t
    verified: bool = True  # false when it was trained against another renderer
    feedback_weight: NonNegativeFloat = 1.0  # the w that it samples with by default
    guidance: Guidance | None = None  # a gradient step that it takes beside feedback

    @property
    def takes_whole_frame(self) -> bool:
        """The paper's authors trained on whole renders, where TRELLIS.2 and TexBender crop to the object."""
        return self.rig == PAPER_RIG

    @property
    def needs_its_rig(self) -> bool:
        """Whether it has seen only the one rig of a TexBender data set."""
        return self.rig not in (ANY_RIG, PAPER_RIG)


def dit_digest(output_weight: Tensor) -> str:
    """Return a digest that tells DiTs apart by their `output_weight`, whatever type it is stored in."""
    return hashlib.sha256(output_weight.detach().to("cpu", torch.bfloat16).float().numpy().tobytes()).hexdigest()[:16]


def latent_digest_of(to_shape: Tensor, to_texture: Tensor, from_texture: Tensor) -> str:
    """Tell latent spaces apart, by the weights of their networks' last layers.

    Args:
        to_shape: The shape encoder's.
        to_texture: The texture encoder's.
        from_texture: The decoder's.

    Returns:
        The digest.
    """
    return dit_digest(torch.cat([weight.flatten().float() for weight in (to_shape, to_texture, from_texture)]))


def _targets(dit: DiT, config: AdapterConfig) -> dict[str, nn.Linear]:
    layers = {name: layer for name, layer in dit.named_modules() if isinstance(layer, nn.Linear)}
    return {name: layer for name, layer in layers.items() if not (config.feedback and name == "input_layer")}


def _widen_input(dit: DiT) -> None:
    narrow = dit.input_layer
    dit.input_layer = Linear(narrow.in_features + dit.config.out_channels, narrow.out_features, device="meta")
    dit.input_layer.weight = nn.Parameter(F.pad(narrow.weight.detach().float(), (0, dit.config.out_channels)))
    dit.input_layer.bias = nn.Parameter(narrow.bias.detach().float().clone())


def attach(dit: DiT, config: AdapterConfig, folds: bool = False) -> None:
    """Add a fresh adapter in place. The model's output does not change until it is trained or loaded.

    Args:
        dit: The transformer.
        config: The adapter's sizes, and whether it takes feedback.
        folds: Make each layer add the adapter to its weight, and then multiply once. That is quicker when there are
            far more tokens than channels, but allows no dropout.
    """
    from peft import LoraConfig, inject_adapter_in_model

    targets = list(_targets(dit, config))
    lora = LoraConfig(r=config.rank, lora_alpha=config.alpha, lora_dropout=config.dropout, target_modules=targets)
    inject_adapter_in_model(lora, dit)
    for name in targets:
        layer = dit.get_submodule(name)
        layer.forward = partial(_forward, layer, folds)
    if config.feedback:
        _widen_input(dit)
    for parameter in trained_tensors(dit).values():  # half precision would swallow small updates
        parameter.data = parameter.data.float()
    dit.train(dit.training)


def _forward(layer: Any, folds: bool, x: Tensor) -> Tensor:
    """In place of peft's, which copies the input to float32 and back, and takes five passes over the output."""
    down = layer.lora_A["default"].weight
    up = layer.lora_B["default"].weight
    scale = layer.scaling["default"]
    if folds:
        weight = layer.base_layer.weight + scale * (up @ down)
        return F.linear(x, weight.to(x.dtype), layer.base_layer.bias.to(x.dtype))
    y = layer.base_layer(x)
    narrow = F.linear(layer.lora_dropout["default"](x), down.to(x.dtype))
    return y.addmm_(narrow, up.to(y.dtype).T, alpha=scale)


def trained_tensors(dit: DiT) -> dict[str, nn.Parameter]:
    """Return the parameters of the adapter that is attached to `dit`, by name."""
    return {name: parameter for name, parameter in dit.named_parameters() if is_trained(name)}


def is_trained(name: str) -> bool:
    """Return whether the DiT's parameter with this `name` belongs to an adapter."""
    return ".lora_" in name or name in ("input_layer.weight", "input_layer.bias")


def save_adapter(folder: PathLike, config: AdapterConfig, tensors: dict[str, Tensor] | dict[str, nn.Parameter]) -> None:
    """Write an adapter's `config` and `tensors` into a new `folder`, atomically."""
    with atomic_folder(folder) as scratch:
        (scratch / WEIGHTS_FILE).write_bytes(
            save({name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()})
        )
        (scratch / CONFIG_FILE).write_text(config.model_dump_json(indent=2), "utf-8")


def read_adapter_config(folder: PathLike) -> AdapterConfig:
    """Return the config of the adapter in `folder`."""
    if Path(folder).suffix == ".pt":
        raise InputError(f"{folder} is a training checkpoint. Convert it first with `texbender import-adapter`.")
    return read_versioned(AdapterConfig, Path(folder, CONFIG_FILE), "adapter config", FORMAT_VERSION)


def check_base(output_weight: Tensor, folder: PathLike) -> None:
    """Refuse the adapter in `folder` if it was trained on another DiT than the one with this `output_weight`."""
    config = read_adapter_config(folder)
    if dit_digest(output_weight) != config.base_digest:
        raise InputError(
            f"The adapter {folder} was trained on other weights ({config.base_model}). "
            "Check --model, and --resolution: 512 and 1024 are separate models."
        )


def read_weights(dit: DiT, folder: PathLike, attached: AdapterConfig) -> None:
    """Give the adapter that is `attached` to `dit` the weights of the one in `folder`, which must be of its kind."""
    check_base(dit.out_layer.weight, folder)
    stored = read_adapter_config(folder)
    for key in ("feedback", "rank", "alpha"):
        if getattr(stored, key) != getattr(attached, key):
            raise InputError(f"The adapter {folder} has {key} = {getattr(stored, key)}, not {getattr(attached, key)}.")
    path = Path(folder, WEIGHTS_FILE)
    tensors = read_tensors(path, dit.out_layer.weight.device)
    check_tensors(trained_tensors(dit), tensors, path)
    dit.load_state_dict(tensors, strict=False)


def load_adapter(dit: DiT, folder: PathLike) -> None:
    """Add the adapter in `folder` beside the weights of `dit`, which stay as they are stored."""
    config = read_adapter_config(folder)
    attach(dit, config)
    read_weights(dit, folder, config)
    dit.requires_grad_(False)


@torch.no_grad()
def merge_adapter(dit: DiT, folder: PathLike) -> None:
    """Add the adapter in `folder` into the DiT's weights, so that it costs nothing. The blocks keep their type."""
    check_base(dit.out_layer.weight, folder)
    config = read_adapter_config(folder)
    path = Path(folder, WEIGHTS_FILE)
    tensors = read_tensors(path, torch.device("cpu"))
    targets = _targets(dit, config)
    wanted: dict[str, Tensor] = {}
    for name, layer in targets.items():
        wanted[f"{name}.lora_A.default.weight"] = torch.empty(config.rank, layer.in_features, device="meta")
        wanted[f"{name}.lora_B.default.weight"] = torch.empty(layer.out_features, config.rank, device="meta")
    if config.feedback:
        _widen_input(dit)
        wanted |= dit.input_layer.state_dict(prefix="input_layer.")
    check_tensors(wanted, tensors, path)
    dit.load_state_dict({name: tensor for name, tensor in tensors.items() if ".lora_" not in name}, strict=False)
    for name, layer in targets.items():
        weight = layer.weight.float()
        down, up = (tensors[f"{name}.lora_{part}.default.weight"].to(weight) for part in "AB")
        weight = weight.addmm(up, down, alpha=config.alpha / config.rank)
        layer.weight.data = weight.to(layer.weight.dtype) if name.startswith("blocks.") else weight
    dit.requires_grad_(False)
