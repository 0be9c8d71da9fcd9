"""Stable Diffusion 3.5 with a ControlNet, through diffusers. The direction of time is converted here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from texbender.configs import Config
from texbender.devices import has_bfloat16
from texbender.errors import InputError
from texbender.extras import optional_library
from texbender.flow.feedback import Feedback, FeedbackKind, Velocity
from texbender.imaging.captions import TextEmbeddings
from texbender.imaging.operators import ImageOperator
from texbender.models import hub

REPOSITORY = "stabilityai/stable-diffusion-3.5-large"
_TIMESTEPS = 1000  # diffusers' time runs from this, at noise, to 0
_LONGEST_CAUSE = 200  # characters of diffusers' own error that a message repeats
_SHARED_SETTINGS = (  # which the ControlNet takes from the transformer
    "sample_size",
    "patch_size",
    "in_channels",
    "out_channels",
    "attention_head_dim",
    "num_attention_heads",
    "pooled_projection_dim",
    "pos_embed_max_size",
)


class StableDiffusionSettings(Config):
    """The frozen base, the ControlNet's depth, and where embedded captions are kept."""

    kind: Literal["sd3"]
    base: str = REPOSITORY  # or a folder in diffusers' layout
    controlnet_layers: PositiveInt = 19
    text_cache: Path | None = None

    def build(
        self, feedback: FeedbackKind | None, operator: ImageOperator, device: torch.device
    ) -> "ControlledDiffusion":
        """A new network on `device` that takes `feedback`. It is the same for any `operator`."""
        return ControlledDiffusion(self, feedback, device)


@contextmanager
def _diffusers_with_plain_errors(base: str) -> Iterator[Any]:
    diffusers = optional_library("diffusers", "Stable Diffusion")
    try:
        yield diffusers
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
        if refusal := hub.refusal_in(error, base):
            raise InputError(f"{refusal} If you have a copy, name its folder as `base`.") from error
        advice = "The folder must be in diffusers' layout." if Path(base).is_dir() else "`base` may name a folder."
        raise InputError(f"Cannot load Stable Diffusion from {base} ({cause}). {advice}") from error


def _copy_shared_weights(transformer: nn.Module, controlnet: nn.Module) -> None:
    """Start `controlnet` from those weights of `transformer` that it has too."""
    own = controlnet.state_dict()
    shared = {name: weight for name, weight in transformer.state_dict().items() if name in own}
    for name in shared:
        # SD3.5 Medium's blocks have a second attention, which the ControlNet lacks. Its modulation comes last.
        if ".norm1.linear." in name:
            shared[name] = shared[name][: len(own[name])]
    controlnet.load_state_dict(shared, strict=False)


class ControlledDiffusion(nn.Module):
    """The ControlNet trains, and with gradient feedback so does the transformer's input layer."""

    def __init__(self, settings: StableDiffusionSettings, feedback: FeedbackKind | None, device: torch.device) -> None:
        super().__init__()
        self.takes_gradient = bool(feedback and feedback.gradient)
        self.takes_residual = bool(feedback and feedback.residual)
        self.in_bfloat16 = device.type == "cuda" and has_bfloat16(device)
        self.base = settings.base
        self.base_dtype = torch.bfloat16 if self.in_bfloat16 else torch.float32
        with _diffusers_with_plain_errors(self.base) as diffusers:
            self.transformer = diffusers.SD3Transformer2DModel.from_pretrained(
                self.base, subfolder="transformer", dtype=self.base_dtype
            )
            self.vae = diffusers.AutoencoderKL.from_pretrained(self.base, subfolder="vae")
            scheduler = diffusers.FlowMatchEulerDiscreteScheduler.from_pretrained(self.base, subfolder="scheduler")
        self.requires_grad_(False)

        config = self.transformer.config
        self.text = TextEmbeddings(self.base, self._text_pipeline, settings.text_cache, device)
        self.time_shift: float = scheduler.config.shift
        self.reduction = 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.tile: int = config.sample_size * self.reduction
        self.controlnet = diffusers.SD3ControlNetModel(
            **{key: config[key] for key in _SHARED_SETTINGS},
            num_layers=min(settings.controlnet_layers, config.num_layers),
            joint_attention_dim=None,
            extra_conditioning_channels=config.in_channels if self.takes_residual else 0,
            force_zeros_for_pooled_projection=False,
        )
        _copy_shared_weights(self.transformer, self.controlnet)
        if self.takes_gradient:  # the input layer gets as many channels again, which start at zero
            entry = self.transformer.pos_embed.proj.float().requires_grad_()
            entry.weight = nn.Parameter(F.pad(entry.weight.detach(), (0, 0, 0, 0, 0, config.in_channels)))
        self.to(device)

    @property
    def core(self) -> nn.Module:
        """A layer that runs once in each call of the network."""
        return self.transformer

    @property
    def unused(self) -> list[nn.Module]:
        """The transformer's last block takes no control, so a ControlNet block that only it would read never trains."""
        layers = self.transformer.config.num_layers
        first = int((layers - 2) / (layers / len(self.controlnet.controlnet_blocks))) + 1  # as diffusers pairs them
        return [*self.controlnet.transformer_blocks[first:], *self.controlnet.controlnet_blocks[first:]]

    def _text_pipeline(self) -> Any:
        with _diffusers_with_plain_errors(self.base) as diffusers:
            pipeline = diffusers.StableDiffusion3Pipeline
            # A checkpoint may come without its T5 encoder; diffusers then wants that said.
            absent = {name: None for name, entry in pipeline.load_config(self.base).items() if entry == [None, None]}
            loaded = {"transformer": self.transformer, "vae": self.vae}
            return pipeline.from_pretrained(self.base, **absent | loaded, dtype=self.base_dtype)

    def encode(self, pictures: Tensor, y: Tensor | None = None) -> Tensor:
        """The normalised latents of `pictures`, with no gradient. The condition `y` plays no part."""
        with torch.no_grad():
            latent = self.vae.encode(2 * pictures - 1).latent_dist.mean.float()
        return (latent - (self.vae.config.shift_factor or 0)) * self.vae.config.scaling_factor

    def decode(self, x_1: Tensor, y: Tensor) -> Tensor:
        """The pictures of the normalised latents `x_1`. The condition `y` plays no part."""
        latent = x_1 / self.vae.config.scaling_factor + (self.vae.config.shift_factor or 0)
        return self.vae.decode(latent).sample / 2 + 0.5

    def latent_shape(self, height: int, width: int) -> tuple[int, int, int]:
        """The channels, rows and columns of the latent of a picture of this `height` and `width`."""
        return self.vae.config.latent_channels, height // self.reduction, width // self.reduction

    def prepare(self, captions: Sequence[str], checkpointing: bool = False) -> None:
        """Embed `captions` now, so that the text encoders load once and are freed; and turn `checkpointing` on."""
        self.text.ensure(captions)
        if checkpointing:
            for network in (self.transformer, self.controlnet, self.vae):
                network.enable_gradient_checkpointing()

    def velocity(self, y: Tensor, captions: Sequence[str], is_blind: Sequence[bool] = ()) -> Velocity:
        """The latents' velocity under `y` [B, 3, H, W], and each picture's of `captions`, unless it `is_blind`."""
        captions = ["" if blind else caption for caption, blind in zip_longest(captions, is_blind)]
        condition = self.encode(y)
        tokens, pooled = self.text.of(captions)

        def towards_clean(x_t: Tensor, t: Tensor, feedback: Feedback) -> Tensor:
            control = [condition]
            if self.takes_residual:
                control.append(self._encoded_residual(feedback.residual, condition))
            inputs = [x_t]
            if self.takes_gradient:
                inputs.append(torch.zeros_like(x_t) if feedback.gradient is None else feedback.gradient)
            common = {"pooled_projections": pooled, "timestep": _TIMESTEPS * (1 - t), "return_dict": False}
            with torch.autocast(x_t.device.type, torch.bfloat16, enabled=self.in_bfloat16):
                (steering,) = self.controlnet(x_t, torch.cat(control, 1), **common)
                (v,) = self.transformer(torch.cat(inputs, 1), tokens, block_controlnet_hidden_states=steering, **common)
            return -v.float()

        return towards_clean

    def _encoded_residual(self, residual: Tensor | None, like: Tensor) -> Tensor:
        """Null feedback is zero in the latent space, which is not the latent of a zero residual."""
        if residual is None:
            return torch.zeros_like(like)
        is_given = residual.flatten(1).any(1).view(-1, 1, 1, 1)
        return self.encode(residual / 2 + 0.5) * is_given
