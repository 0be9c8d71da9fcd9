"""A checkpoint in TRELLIS.2's layout, as the feedback core needs it. The direction of time is converted here."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.flow import schedule
from texbender.flow.batch import Batch
from texbender.flow.capture import Captured
from texbender.flow.feedback import Feedback, FeedbackKind, Operator, Velocity
from texbender.flow.guidance import ClassifierFree, FlowChef
from texbender.flow.sampler import ClosedLoop, Descent, OpenLoop, Steering, Step, sample
from texbender.models import adapters, bundled, checkpoints, hub, speedups
from texbender.models.adapters import read_adapter_config
from texbender.models.autoencoder import Decoder, Encoder, shape_features
from texbender.models.dit import DiT, ImageKeys
from texbender.models.image_encoder import Box, DinoEncoder, SmallEncoder, crop_to_frame, crop_to_object, pixel_values
from texbender.models.layers import Recomputing
from texbender.models.pipeline_file import (
    PIPELINE_FILE,
    SMALL_IMAGE_ENCODER,
    TEXTURE_ENCODER,
    Correcting,
    Guidance,
    SamplerSettings,
    Statistics,
    flow_size,
    read_pipeline,
)
from texbender.voxels.cone import Cone
from texbender.voxels.dual_grid import DualGrid
from texbender.voxels.sparse import Trilinear, Voxels

_PIXELS_PER_VOXEL = 2  # a small model's renders are compared no finer than this, which is as it trains


@dataclass(frozen=True)
class Normalisation:
    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, statistics: Statistics, device: torch.device) -> "Normalisation":
        return cls(torch.tensor(statistics.mean, device=device), torch.tensor(statistics.std, device=device))

    def apply(self, latent: Tensor) -> Tensor:
        return (latent - self.mean) / self.std

    def undo(self, x: Tensor) -> Tensor:
        return x * self.std + self.mean


@dataclass(frozen=True)
class Fill:
    """The projected picture, for a model that corrects it."""

    latent: Tensor  # [N, C], normalised
    seen: Tensor  # [N, 8]: how well the pictures show each eighth of a token


@dataclass(frozen=True)
class Condition:
    tokens: Voxels
    shape: Tensor  # [N, C], raw latent
    image: Tensor  # [B, M, C]
    fill: Fill | None = None


class TextureModel:
    """Each network is read on first use and then kept, so one model serves many meshes."""

    def __init__(
        self,
        name: str,
        folder: Path,
        resolution: int,
        device: torch.device,
        adapter: PathLike | None = None,
        dinov3: PathLike | None = None,
    ) -> None:
        self.name = name
        self.folder = folder
        self.resolution = resolution
        self.device = device
        self.halves_on_cpu = False  # set before the DiT is read, to run its blocks in bfloat16
        self.config = read_pipeline(folder)
        self.size = flow_size(resolution)
        self.own = self.config.texbender
        self.native_resolution: int = self.own.resolution if self.own else self.size
        self.adapter_folder = adapter
        self.dinov3 = dinov3
        self.adapter = None if adapter is None else read_adapter_config(adapter)
        self.shape_scale = Normalisation.of(self.config.shape_slat_normalization, device)
        self.texture_scale = Normalisation.of(self.config.tex_slat_normalization, device)
        self.stems = {
            Encoder: folder / self.config.models.shape_slat_encoder,
            Decoder: folder / self.config.models.tex_slat_decoder,
            DiT: folder / self.config.flow_model(self.size),
        }
        self.sampler: SamplerSettings = self.config.tex_slat_sampler.params
        if self.adapter and self.adapter.time_shift:
            self.sampler = self.sampler.model_copy(update={"rescale_t": self.adapter.time_shift})

    @cached_property
    def shape_encoder(self) -> Encoder:
        return checkpoints.load(Encoder, self.stems[Encoder], self.device)

    @cached_property
    def texture_encoder(self) -> Encoder:
        return checkpoints.load(Encoder, self.folder / TEXTURE_ENCODER, self.device)

    @cached_property
    def decoder(self) -> Decoder:
        decoder = checkpoints.load(Decoder, self.stems[Decoder], self.device)
        decoder.recompute(Recomputing.NOTHING if self.own else Recomputing.HIDDEN_LAYERS)
        return decoder

    @cached_property
    def dit(self) -> DiT:
        dit = checkpoints.load(DiT, self.stems[DiT], self.device)
        if self.own:  # it is too small to gain from float16, in which its gradients would underflow
            dit.float().compute_dtype = None
        if self.adapter_folder is not None:
            (adapters.merge_adapter if self._merges_adapter else adapters.load_adapter)(dit, self.adapter_folder)
        if self.halves_on_cpu and self.device.type == "cpu":
            dit.compute_dtype = torch.bfloat16
            for layer in dit.blocks.modules():
                if isinstance(layer, torch.nn.Linear):
                    layer.bfloat16()
        return dit

    @property
    def _merges_adapter(self) -> bool:
        """Not into a large model that computes in float32: rounded sums would lose digits, and wide ones memory."""
        return self.own is not None or self.device.type == "cuda"

    @cached_property
    def image_encoder(self) -> DinoEncoder | SmallEncoder:
        if self.own:
            return checkpoints.load(SmallEncoder, self.folder / SMALL_IMAGE_ENCODER, self.device)
        encoder = DinoEncoder(hub.fetch_dino(self.config, self.dinov3))
        wanted = checkpoints.read_dit_config(self.stems[DiT]).cond_channels
        if encoder.width != wanted:
            raise InputError(f"This DINOv3 has {encoder.width} channels, but {self.name} needs the one with {wanted}.")
        return encoder.to(self.device)

    @property
    def adapter_name(self) -> str | None:
        if self.adapter_folder is None:
            return None
        is_bundled = self.name in bundled.NAMES and self.adapter_folder == self.folder / bundled.ADAPTER
        return f"{self.name}'s own" if is_bundled else str(self.adapter_folder)

    @property
    def correcting(self) -> Correcting | None:
        return self.own.correcting if self.own else None

    @property
    def needs_projection(self) -> bool:
        """Whether its condition includes the projected pictures."""
        return self.correcting is not None

    @property
    def colour_only(self) -> bool:
        """Whether metallic, roughness and alpha must come from elsewhere."""
        return self.own is not None and (self.own.colour_only or self.needs_projection)

    @property
    def is_coarse(self) -> bool:
        """Whether it is a small model, whose voxels hold less detail than projection's completion has."""
        return self.own is not None

    @property
    def view_size(self) -> int | None:
        """The largest side of a picture that its renders are compared with, if its voxels set a limit."""
        if self.correcting:
            return self.correcting.view_size
        return _PIXELS_PER_VOXEL * self.resolution if self.is_coarse else None

    @property
    def latent_digest(self) -> str:
        """The same for models that share their latent spaces."""
        layers = self.shape_encoder.to_latent, self.texture_encoder.to_latent, self.decoder.output_layer
        return adapters.latent_digest_of(*(layer.weight for layer in layers))

    def with_sampler(self, sampler: SamplerSettings) -> "TextureModel":
        """It shares the networks that are loaded."""
        other = copy(self)
        other.sampler = sampler
        return other

    def unloaded_bytes(self) -> int:
        """The size of the weights that `load` has yet to read."""
        networks = {"shape_encoder": Encoder, "decoder": Decoder, "dit": DiT}
        files = {name: Path(f"{self.stems[kind]}.safetensors") for name, kind in networks.items()}
        sizes = [path.stat().st_size for name, path in files.items() if name not in vars(self) and path.exists()]
        if self.adapter_folder is not None and "dit" not in vars(self):
            sizes += [path.stat().st_size for path in Path(self.adapter_folder).glob("*.safetensors")]
        if not self.own and "image_encoder" not in vars(self):
            sizes.append((hub.fetch_dino(self.config, self.dinov3) / "model.safetensors").stat().st_size)
        return sum(sizes)

    def load(self) -> None:
        """Read all that texturing needs now."""
        self.start_loading()()

    def start_loading(self) -> Callable[[], None]:
        """Check the files, and read the networks in a thread. Returns a function that waits for them."""
        self._check_files()
        _ = self.image_encoder  # here, since transformers changes global state while it loads
        names = ["decoder", "shape_encoder", *["texture_encoder"] * self.needs_projection]
        if self.adapter is None or self._merges_adapter:  # otherwise peft would import transformers
            names.append("dit")
        pool = ThreadPoolExecutor(1)
        reading = [pool.submit(getattr, self, name) for name in names if name not in vars(self)]
        pool.shutdown(wait=False)

        def finish() -> None:
            for network in reading:
                network.result()
            _ = self.dit

        return finish

    def _check_files(self) -> None:
        """By their headers, so that a bad one shows before any slow step."""
        if "dit" in vars(self):
            return
        for kind, stem in self.stems.items():
            checkpoints.check_file(kind, stem)
        if self.adapter_folder is not None:
            adapters.check_base(checkpoints.read_tensor(self.stems[DiT], "out_layer.weight"), self.adapter_folder)

    @torch.no_grad()
    def encode_shape(self, grid: DualGrid) -> tuple[Voxels, Voxels, Tensor]:
        """The finest voxels, the tokens, and the raw shape latent."""
        coords, offsets, flags = (torch.as_tensor(x).to(self.device) for x in (grid.coords, grid.offsets, grid.flags))
        voxels = Voxels.single(coords)
        posterior = self.shape_encoder(shape_features(offsets, flags), voxels)
        return voxels, posterior.voxels, posterior.mean

    @torch.no_grad()
    def encode_image(self, rgba: Array, frame: Box | None = None) -> Tensor:
        """Tokens [1, M, C]. `frame` is what a data set's view would show of the picture, if that is not all of it."""
        return self.image_encoder(self.pixels_of(rgba, frame))

    def pixels_of(self, rgba: Array, frame: Box | None = None) -> Tensor:
        """[1, 3, S, S]: the image encoder's input, framed as in training."""
        encoder = self.image_encoder
        size = encoder.config.size if isinstance(encoder, SmallEncoder) else self.size
        is_whole = self.adapter is not None and self.adapter.takes_whole_frame
        return pixel_values(crop_to_frame(rgba, frame) if is_whole else crop_to_object(rgba), size).to(self.device)

    @torch.no_grad()
    def encode_texture(self, attributes: Tensor, voxels: Voxels) -> Tensor:
        """The normalised latent of attributes [N, 6] from 0 to 1."""
        return self.texture_scale.apply(self.texture_encoder(2 * attributes - 1, voxels).mean)

    def read_projection(self, projected: Callable[[], tuple[Tensor, Tensor]], voxels: Voxels) -> Fill | None:
        """The condition's fill, if the model takes one. `projected` gives `encode_fill`'s attributes and `seen`."""
        return self.encode_fill(*projected(), voxels) if self.needs_projection else None

    def encode_fill(self, attributes: Tensor, seen: Tensor, voxels: Voxels) -> Fill:
        """`seen` is [N]."""
        *finer, tokens = voxels.pyramid(self.texture_encoder.config.halvings)
        slot = torch.arange(len(voxels), device=self.device)
        for number, level in enumerate(finer):
            slot = level.packing.place[slot // 8 if number else slot]
        shares = seen.new_full((8 * len(tokens),), 0.5).scatter_reduce_(0, slot, seen, "mean", include_self=False)
        return Fill(self.encode_texture(attributes, voxels), 2 * shares.view(-1, 8) - 1)

    def decoder_for(
        self, voxels: Voxels, samplers: Sequence[Trilinear], fill: Fill | None = None
    ) -> Callable[[Tensor], Tensor]:
        """`decode`, for just what the `samplers` read, if any are given. Its tables are made here."""
        read = [sampler.index[sampler.weight > 0] for sampler in samplers]
        cone = self.decoder.cone_for(voxels, torch.cat(read)) if read else None
        self.decoder.prepare(voxels, cone)
        return lambda x_1: self.decode(x_1, voxels, fill, cone)

    def decode(self, x_1: Tensor, voxels: Voxels, fill: Fill | None = None, cone: Cone | None = None) -> Tensor:
        """Attributes [N, 6] from what the flow generates: a normalised latent, or the change to a fill's."""
        if fill and self.correcting:
            x_1 = fill.latent + self.correcting.spread * x_1
        return self.decoder(self.texture_scale.undo(x_1), voxels, cone)

    def path(self, tokens: Voxels) -> schedule.Path:
        return schedule.Path(Batch(tokens.sizes), self.config.tex_slat_sampler.args.sigma_min)

    def velocity(self, condition: Condition) -> Velocity:
        shape, fill, dit = self.shape_scale.apply(condition.shape), condition.fill, self.dit
        if bool(self.correcting) != bool(fill):
            raise ValueError(f"{self.name} {'needs the' if self.correcting else 'takes no'} projected picture.")
        takes_feedback = dit.input_layer.in_features > dit.config.in_channels

        keys: ImageKeys | None = None if any(weight.requires_grad for weight in dit.parameters()) else {}

        def towards_clean(x_t: Tensor, t: Tensor, feedback: Feedback) -> Tensor:
            inputs = [x_t, shape, *((fill.latent, fill.seen) if fill else ())]
            if takes_feedback:
                inputs.append(torch.zeros_like(x_t) if feedback.gradient is None else feedback.gradient)
            elif feedback.gradient is not None:
                raise ValueError("This model has no feedback input: it needs a feedback adapter.")
            return -dit(torch.cat(inputs, 1), condition.tokens, 1 - t, condition.image, keys)

        return towards_clean

    def noise(self, tokens: Voxels, seed: int) -> Tensor:
        """Drawn on the CPU, so that a seed means the same on every device."""
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(len(tokens), len(self.texture_scale.mean), generator=generator).to(self.device)
        return self.correcting.noise * noise if self.correcting else noise

    def recompute(self, what: Recomputing) -> None:
        """Choose what backward passes make again, to save memory."""
        self.dit.checkpointing = what >= Recomputing.BLOCKS
        # On a CPU the decoder's peak is its temporaries, which recomputing whole blocks does not lower.
        self.decoder.recompute(min(what, Recomputing.HIDDEN_LAYERS) if self.device.type == "cpu" else what)

    @property
    def speedups(self) -> list[str]:
        """Those in use on this model's device. A small model's 1×1×1 convolutions need no kernel."""
        names = [name for name in get_args(speedups.Speedup) if name != "convolution" or not self.is_coarse]
        return [name for name in names if speedups.in_use(name, self.device)]

    def descent(self, method: str) -> Descent:
        """The gradient step that suits this model under guidance, or its adapter under feedback."""
        if method == "feedback":
            guidance = (self.adapter and self.adapter.guidance) or Guidance(rate=0)
        else:
            guidance = self.own.guidance if self.own else Guidance()
        return Descent(guidance.rate, guidance.largest_move)

    def steering(
        self,
        method: str,
        operator: Operator,
        w: float | None = None,
        t_thresh: float | None = None,
        descent: Descent | None = None,
    ) -> Steering:
        """For "open-loop", "guidance" or "feedback". A setting that is None takes the model's or adapter's own."""
        descent = descent or self.descent(method)
        if method == "guidance":
            return FlowChef(operator, descent.rate, descent.largest_move)
        if method != "feedback":
            return OpenLoop()
        assert self.adapter is not None
        t_thresh = 1.0 if t_thresh is None else t_thresh
        if w is None:
            w = self.adapter.feedback_weight if t_thresh == 1 else 1.0  # a shortcut has no look-ahead to weight
        return ClosedLoop(operator, FeedbackKind(self.adapter.feedback), w, t_thresh, descent if descent.rate else None)

    def guided(self, steering: Steering, condition: Condition) -> ClassifierFree:
        blind = self.velocity(replace(condition, image=torch.zeros_like(condition.image)))
        low, high = self.sampler.guidance_interval
        return ClassifierFree(
            steering, blind, self.sampler.guidance_strength, (1 - high, 1 - low), self.sampler.guidance_rescale
        )

    def sample(
        self, condition: Condition, noise: Tensor, steering: Steering, on_step: Callable[[Step], None] | None = None
    ) -> Tensor:
        """The normalised texture latent, by the checkpoint's own sampler settings."""
        times = schedule.sampling_times(self.sampler.steps, self.sampler.rescale_t)
        takes_shortcut = isinstance(steering, ClosedLoop) and steering.t_thresh < 1
        if speedups.in_use("graph", self.device) and self.sampler.guidance_strength == 1 and not takes_shortcut:
            steering = Captured(steering)
        return sample(
            self.velocity(condition),
            noise,
            times,
            self.path(condition.tokens),
            self.guided(steering, condition),
            on_step,
        )


def load_model(
    model: PathLike = "trellis2",
    *,
    adapter: PathLike | None = None,
    resolution: int | None = None,
    dinov3: PathLike | None = None,
    device: str | torch.device = "auto",
) -> TextureModel:
    """Open a model, to use for many meshes. Its networks are read on first use.

    Args:
        model: "mini", "mini-32", "trellis2", which is downloaded if need be, or a folder in their layout.
        adapter: A LoRA adapter's folder. A bundled model has its own by default. With an adapter of "mini-32",
            "mini" means that model.
        resolution: The voxel grid; by default, the one that the model was made for.
        dinov3: A local DINOv3 folder, in place of the gated download.
        device: auto, cpu, cuda, cuda:N or mps.

    Returns:
        The model, for `texture`'s `model`.
    """
    size = flow_size(resolution)
    where = resolve_device(device)
    if adapter is not None:
        config = read_adapter_config(adapter)  # before any download
        if model == "mini":
            model = bundled.base_of(config) or model
    if model == "trellis2":
        folder = hub.fetch_trellis2([size], dinov3)
    elif model in bundled.NAMES:
        folder = bundled.folder_of(model)
        adapter = adapter or folder / bundled.ADAPTER
    elif Path(model, PIPELINE_FILE).is_file():
        folder = Path(model)
    else:
        raise InputError(f"There is no model {model}: give mini, trellis2, or a folder with a {PIPELINE_FILE}.")
    own = read_pipeline(folder).texbender
    resolution = resolution or (own.resolution if own else 512)
    return TextureModel(str(model), folder, resolution, where, adapter, None if own else hub.local_dino(dinov3))
