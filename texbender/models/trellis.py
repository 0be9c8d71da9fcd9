"""A checkpoint in TRELLIS.2's layout, as the feedback core needs it. The direction of time is converted here."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.flow import schedule
from texbender.flow.batch import Batch
from texbender.flow.feedback import Feedback, Velocity
from texbender.flow.guidance import ClassifierFree
from texbender.flow.sampler import Steering, Step, sample
from texbender.models import checkpoints, hub
from texbender.models.adapters import digest_of, load_adapter, read_adapter_config
from texbender.models.autoencoder import Decoder, Encoder, shape_features
from texbender.models.checkpoints import SamplerSettings, Statistics
from texbender.models.dit import DiT, ImageKeys
from texbender.models.image_encoder import Box, DinoEncoder, SmallEncoder, crop_to_frame, crop_to_object, pixel_values
from texbender.voxels.cone import Cone
from texbender.voxels.dual_grid import DualGrid
from texbender.voxels.sparse import Trilinear, Voxels

MOST_RESOLUTION = 1024
MINI = Path(__file__).parents[1] / "mini"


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
        self.name, self.folder, self.resolution, self.device = name, folder, resolution, device
        self.config = checkpoints.read_pipeline(folder)
        self.size = flow_size(resolution)
        self.own = self.config.texbender
        self.correcting = self.own.correcting if self.own else None
        self.native_resolution: int = self.own.resolution if self.own else self.size
        self.adapter_folder, self.dinov3 = adapter, dinov3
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
        return checkpoints.load(Encoder, self.folder / checkpoints.TEXTURE_ENCODER, self.device)

    @cached_property
    def decoder(self) -> Decoder:
        return checkpoints.load(Decoder, self.stems[Decoder], self.device)

    @cached_property
    def dit(self) -> DiT:
        dit = checkpoints.load(DiT, self.stems[DiT], self.device)
        if self.adapter_folder is not None:
            load_adapter(dit, self.adapter_folder)
        return dit

    @cached_property
    def image_encoder(self) -> DinoEncoder | SmallEncoder:
        if self.own:
            return checkpoints.load(SmallEncoder, self.folder / checkpoints.SMALL_IMAGE_ENCODER, self.device)
        encoder = DinoEncoder(hub.fetch_dino(self.config, self.dinov3))
        wanted = checkpoints.read_dit_config(self.stems[DiT]).cond_channels
        if encoder.width != wanted:
            raise InputError(f"This DINOv3 has {encoder.width} channels, but {self.name} needs the one with {wanted}.")
        return encoder.to(self.device)

    @property
    def adapter_name(self) -> str | None:
        if self.adapter_folder is None:
            return None
        return "mini's own" if self.adapter_folder == MINI / "adapter" else str(self.adapter_folder)

    @property
    def latent_digest(self) -> str:
        """The same for models that share their latent spaces."""
        layers = self.shape_encoder.to_latent, self.texture_encoder.to_latent, self.decoder.output_layer
        return digest_of(torch.cat([layer.weight.flatten().float() for layer in layers]))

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
        """Read all that texturing needs now, so that a bad file shows before any slow step."""
        _ = self.dit, self.decoder, self.shape_encoder, self.image_encoder, self.correcting and self.texture_encoder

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
        """`decode`, for just what the `samplers` read."""
        read = [sampler.index[sampler.weight > 0] for sampler in samplers]
        cone = self.decoder.cone_for(voxels, torch.cat(read)) if read else None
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
        return sample(
            self.velocity(condition),
            noise,
            times,
            self.path(condition.tokens),
            self.guided(steering, condition),
            on_step,
        )


def flow_size(resolution: int) -> hub.FlowSize:
    if resolution % 16 or not 32 <= resolution <= MOST_RESOLUTION:
        raise InputError(f"The resolution must be a multiple of 16 from 32 to {MOST_RESOLUTION}, not {resolution}.")
    return 512 if resolution <= 512 else 1024


def load_model(
    model: PathLike = "trellis2",
    *,
    adapter: PathLike | None = None,
    resolution: int | None = None,
    dinov3: PathLike | None = None,
    device: str | torch.device = "auto",
) -> TextureModel:
    """`model` is "mini", "trellis2", which is downloaded if need be, or a folder in their layout."""
    size, where = flow_size(512 if resolution is None else resolution), resolve_device(device)
    if adapter is not None:
        read_adapter_config(adapter)  # before any download
    if model == "trellis2":
        folder = hub.fetch_trellis2([size], dinov3)
    elif model == "mini":
        folder, adapter = MINI, adapter or MINI / "adapter"
    elif Path(model, checkpoints.PIPELINE_FILE).is_file():
        folder = Path(model)
    else:
        raise InputError(
            f"There is no model {model}: give mini, trellis2, or a folder with a {checkpoints.PIPELINE_FILE}."
        )
    own = checkpoints.read_pipeline(folder).texbender
    resolution = resolution or (own.resolution if own else 512)
    return TextureModel(str(model), folder, resolution, where, adapter, None if own else hub.local_dino(dinov3))
