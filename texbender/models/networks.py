"""A checkpoint's networks and its adapter: checked early, read on first use or in the background, and then kept."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from texbender.errors import InputError
from texbender.files import PathLike
from texbender.models import adapters, bundled, checkpoints, hub, speedups
from texbender.models.adapters import read_adapter_config
from texbender.models.autoencoder import Decoder, Encoder
from texbender.models.dit import DiT
from texbender.models.image_encoder import DinoEncoder, SmallEncoder
from texbender.models.layers import Recomputing
from texbender.models.pipeline_file import (
    SMALL_IMAGE_ENCODER,
    TEXTURE_ENCODER,
    CorrectingSettings,
    SamplerSettings,
    Statistics,
    flow_size,
    read_pipeline,
)
from texbender.voxels.sparse import Voxels

_ENCODERS = ("shape_encoder", "image_encoder")
_LEAST_BFLOAT16_WIDTH = 512  # channels; a narrower network gains too little to pay for the lost digits


@dataclass(frozen=True)
class Normalisation:
    """Between an autoencoder's raw latents and the flow's, which have unit variance."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, statistics: Statistics, device: torch.device) -> "Normalisation":
        """Return the one for a checkpoint's `statistics`, on `device`."""
        return cls(torch.tensor(statistics.mean, device=device), torch.tensor(statistics.std, device=device))

    def apply(self, latent: Tensor) -> Tensor:
        """Return a raw `latent` [N, C], normalised."""
        return (latent - self.mean) / self.std

    def undo(self, x: Tensor) -> Tensor:
        """Return the raw latent of a normalised `x` [N, C]."""
        return x * self.std + self.mean


class Networks:
    """One checkpoint, with any adapter, on one device. Each network is read on first use."""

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
        self.takes_turns = False  # see `take_turns`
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
        """From the dual grid to the shape latent."""
        return checkpoints.load(Encoder, self.stems[Encoder], self.device).to(self._encoders_home)

    @cached_property
    def texture_encoder(self) -> Encoder:
        """From voxels' attributes to the texture latent."""
        return checkpoints.load(Encoder, self.folder / TEXTURE_ENCODER, self.device)

    @cached_property
    def decoder(self) -> Decoder:
        """From the texture latent to voxels' attributes."""
        decoder = checkpoints.load(Decoder, self.stems[Decoder], self.device)
        decoder.recompute(Recomputing.NOTHING if self.own else Recomputing.HIDDEN_LAYERS)
        if self.takes_bfloat16_on_cpu:
            decoder.compute_dtype = torch.bfloat16
        return decoder

    @cached_property
    def dit(self) -> DiT:
        """The flow's transformer, with the adapter."""
        dit = checkpoints.load(DiT, self.stems[DiT], self.device)
        if self.own:  # it is too small to gain from float16, in which its gradients would underflow
            dit.float().compute_dtype = None
        if self.adapter_folder is not None:
            (adapters.merge_adapter if self._merges_adapter else adapters.load_adapter)(dit, self.adapter_folder)
        if self.takes_bfloat16_on_cpu or (self.halves_on_cpu and self.device.type == "cpu"):
            dit.compute_dtype = torch.bfloat16
            for layer in dit.blocks.modules():
                if isinstance(layer, torch.nn.Linear):
                    layer.bfloat16()
        return dit

    @cached_property
    def takes_bfloat16_on_cpu(self) -> bool:
        """Whether its transformer and decoder do. The encoders run only once, so they keep float32."""
        if self.own or not speedups.in_use("bfloat16", self.device):
            return False
        return checkpoints.read_dit_config(self.stems[DiT]).model_channels >= _LEAST_BFLOAT16_WIDTH

    @property
    def _merges_adapter(self) -> bool:
        """Not into a large model that computes in float32: rounded sums would lose digits, and wide ones memory."""
        return self.own is not None or self.device.type == "cuda"

    @cached_property
    def image_encoder(self) -> DinoEncoder | SmallEncoder:
        """From the picture to the tokens that the transformer attends to."""
        if self.own:
            return checkpoints.load(SmallEncoder, self.folder / SMALL_IMAGE_ENCODER, self.device)
        encoder = DinoEncoder(hub.fetch_dino(self.config, self.dinov3))
        wanted = checkpoints.read_dit_config(self.stems[DiT]).cond_channels
        if encoder.width != wanted:
            raise InputError(f"This DINOv3 has {encoder.width} channels, but {self.name} needs the one with {wanted}.")
        return encoder.to(self._encoders_home)

    def take_turns(self) -> None:
        """From now on keep the shape and image encoders in the host's memory, and on the GPU only while each runs."""
        self.takes_turns = self.device.type == "cuda" and not self.own
        for name in _ENCODERS:
            if name in vars(self):
                getattr(self, name).to(self._encoders_home)

    @property
    def _encoders_home(self) -> torch.device:
        return torch.device("cpu") if self.takes_turns else self.device

    @contextmanager
    def running(self, encoder: torch.nn.Module) -> Iterator[None]:
        """Inside, the shape or image `encoder` is on the device."""
        try:
            encoder.to(self.device)
            yield
        finally:
            encoder.to(self._encoders_home)

    @property
    def adapter_name(self) -> str | None:
        """As the report gives it."""
        if self.adapter_folder is None:
            return None
        is_bundled = self.name in bundled.NAMES and self.adapter_folder == self.folder / bundled.ADAPTER
        return f"{self.name}'s own" if is_bundled else str(self.adapter_folder)

    @property
    def correcting(self) -> CorrectingSettings | None:
        """The settings of a model that corrects projection; None for one that generates."""
        return self.own.correcting if self.own else None

    @property
    def needs_projection(self) -> bool:
        """Whether its condition includes the projected pictures."""
        return self.correcting is not None

    @property
    def is_coarse(self) -> bool:
        """Whether it is a small model, whose voxels hold less detail than projection's completion has."""
        return self.own is not None

    @property
    def latent_digest(self) -> str:
        """The same for models that share their latent spaces."""
        layers = self.shape_encoder.to_latent, self.texture_encoder.to_latent, self.decoder.output_layer
        return adapters.latent_digest_of(*(layer.weight for layer in layers))

    def unloaded_bytes(self) -> int:
        """The size of the weights that `load` has yet to put on the device."""
        names = {"decoder", "dit", *(() if self.takes_turns else _ENCODERS)} - vars(self).keys()
        return sum(map(self._weight_bytes, names))

    def encoder_bytes(self) -> list[int]:
        """The sizes of the networks that can take turns."""
        return list(map(self._weight_bytes, _ENCODERS))

    def _weight_bytes(self, name: str) -> int:
        if name == "image_encoder":
            files = [] if self.own else [hub.fetch_dino(self.config, self.dinov3) / "model.safetensors"]
        else:
            kind = {"shape_encoder": Encoder, "decoder": Decoder, "dit": DiT}[name]
            files = [Path(f"{self.stems[kind]}.safetensors")]
        if name == "dit" and self.adapter_folder is not None:
            files += Path(self.adapter_folder).glob("*.safetensors")
        return sum(path.stat().st_size for path in files if path.exists())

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
        if reading and self.device.type == "cuda" and not self.is_coarse:
            reading.append(pool.submit(self._warm_up))
        pool.shutdown(wait=False)

        def finish() -> None:
            for network in reading:
                network.result()
            _ = self.dit

        return finish

    def _warm_up(self) -> None:
        """Runs each network on one voxel, so that kernels compile and libraries load while the camera is found."""
        voxel = Voxels(torch.zeros(1, 4, dtype=torch.long, device=self.device))

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, device=self.device)

        with torch.cuda.device_of(voxel.coords), torch.no_grad():
            if not self.takes_turns:
                self.shape_encoder(zeros(1, self.shape_encoder.config.in_channels), voxel)
            image = zeros(1, 1, self.dit.config.cond_channels)
            latent = self.dit(zeros(1, self.dit.input_layer.in_features), voxel, zeros(1), image)
            with torch.enable_grad():
                self.decoder(latent.requires_grad_(), voxel).sum().backward()

    def _check_files(self) -> None:
        """By their headers, so that a bad one shows before any slow step."""
        if "dit" in vars(self):
            return
        for kind, stem in self.stems.items():
            checkpoints.check_file(kind, stem)
        if self.adapter_folder is not None:
            adapters.check_base(checkpoints.read_tensor(self.stems[DiT], "out_layer.weight"), self.adapter_folder)

    def recompute(self, what: Recomputing) -> None:
        """Choose what backward passes make again, to save memory."""
        self.dit.checkpointing = what >= Recomputing.BLOCKS
        # Beside its hidden layer, a frozen decoder's block keeps no more than its input would take.
        self.decoder.recompute(min(what, Recomputing.HIDDEN_LAYERS))

    @property
    def speedups(self) -> list[str]:
        """Those in use on this model's device. A small model samples in float32, which takes no Triton kernel."""
        names: tuple[speedups.Speedup, ...] = ("graph",) if self.is_coarse else ("convolution", "norms", "graph")
        in_use: list[str] = [name for name in names if speedups.in_use(name, self.device)]
        return in_use + ["bfloat16"] * self.takes_bfloat16_on_cpu
