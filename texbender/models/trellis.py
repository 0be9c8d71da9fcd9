"""A checkpoint in TRELLIS.2's layout, as the feedback core needs it. The direction of time is converted here."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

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
from texbender.models import bundled, hub, speedups
from texbender.models.adapters import read_adapter_config
from texbender.models.autoencoder import shape_features
from texbender.models.dit import ImageKeys
from texbender.models.image_encoder import Box, SmallEncoder, crop_to_frame, crop_to_object, pixel_values
from texbender.models.networks import Networks
from texbender.models.pipeline_file import (
    DEFAULT_RESOLUTION,
    PIPELINE_FILE,
    Guidance,
    SamplerSettings,
    flow_size,
    read_pipeline,
)
from texbender.voxels.cone import Cone
from texbender.voxels.dual_grid import DualGrid
from texbender.voxels.sparse import Trilinear, Voxels

_PIXELS_PER_VOXEL = 2  # a small model's renders are compared no finer than this, which is as it trains


@dataclass(frozen=True)
class ProjectedLatent:
    """The projected picture, for a model that corrects it."""

    latent: Tensor  # [N, C], normalised
    seen: Tensor  # [N, 8]: how well the pictures show each eighth of a token


@dataclass(frozen=True)
class Condition:
    """All that the flow is told of its items."""

    tokens: Voxels
    shape: Tensor  # [N, C], raw latent
    image: Tensor  # [B, M, C]
    fill: ProjectedLatent | None = None


class TextureModel(Networks):
    """Encodes a mesh and a picture, samples a texture latent, and decodes it. One model serves many meshes."""

    @property
    def colour_only(self) -> bool:
        """Whether metallic, roughness and alpha must come from elsewhere."""
        return self.own is not None and (self.own.colour_only or self.needs_projection)

    @property
    def view_size(self) -> int | None:
        """The largest side of a picture that its renders are compared with, if its voxels set a limit."""
        if self.correcting:
            return self.correcting.view_size
        return _PIXELS_PER_VOXEL * self.resolution if self.is_coarse else None

    def with_sampler(self, sampler: SamplerSettings) -> "TextureModel":
        """Return this model with another `sampler`. They share the networks that are loaded."""
        other = copy(self)
        other.sampler = sampler
        return other

    @torch.no_grad()
    def encode_shape(self, grid: DualGrid) -> tuple[Voxels, Voxels, Tensor]:
        """Return the finest voxels, the tokens, and the raw shape latent [N, C] of a dual `grid`."""
        coords, offsets, flags = (torch.as_tensor(x).to(self.device) for x in (grid.coords, grid.offsets, grid.flags))
        voxels = Voxels.single(coords)
        with self.running(self.shape_encoder):
            posterior = self.shape_encoder(shape_features(offsets, flags), voxels)
        return voxels, posterior.voxels, posterior.mean

    @torch.no_grad()
    def encode_image(self, rgba: Array, frame: Box | None = None) -> Tensor:
        """Return the tokens [1, M, C] of the picture `rgba`, framed by `frame` as in `pixels_of`."""
        with self.running(self.image_encoder):
            return self.image_encoder(self.pixels_of(rgba, frame))

    def pixels_of(self, rgba: Array, frame: Box | None = None) -> Tensor:
        """Frame a picture as in training.

        Args:
            rgba: [H, W, 4] bytes.
            frame: What a data set's view would show of the picture, if that is not all of it.

        Returns:
            [1, 3, S, S]: the image encoder's input.
        """
        encoder = self.image_encoder
        size = encoder.config.size if isinstance(encoder, SmallEncoder) else self.size
        is_whole = self.adapter is not None and self.adapter.takes_whole_frame
        return pixel_values(crop_to_frame(rgba, frame) if is_whole else crop_to_object(rgba), size).to(self.device)

    @torch.no_grad()
    def encode_texture(self, attributes: Tensor, voxels: Voxels) -> Tensor:
        """Return the normalised latent of `attributes` [N, 6], from 0 to 1, on `voxels`."""
        return self.texture_scale.apply(self.texture_encoder(2 * attributes - 1, voxels).mean)

    def read_projection(self, projected: Callable[[], tuple[Tensor, Tensor]], voxels: Voxels) -> ProjectedLatent | None:
        """Return the condition's fill on `voxels`, or None if the model takes none.

        `projected` gives the attributes and `seen` for `encode_fill`, and is called only if they are needed.
        """
        return self.encode_fill(*projected(), voxels) if self.needs_projection else None

    def encode_fill(self, attributes: Tensor, seen: Tensor, voxels: Voxels) -> ProjectedLatent:
        """Return the fill for projected `attributes` [N, 6] on `voxels`, each `seen` [N] so well from 0 to 1."""
        *finer, tokens = voxels.pyramid(self.texture_encoder.config.halvings)
        slot = torch.arange(len(voxels), device=self.device)
        for number, level in enumerate(finer):
            slot = level.packing.place[slot // 8 if number else slot]
        shares = seen.new_full((8 * len(tokens),), 0.5).scatter_reduce_(0, slot, seen, "mean", include_self=False)
        return ProjectedLatent(self.encode_texture(attributes, voxels), 2 * shares.view(-1, 8) - 1)

    def decoder_for(
        self, voxels: Voxels, samplers: Sequence[Trilinear], fill: ProjectedLatent | None = None
    ) -> Callable[[Tensor], Tensor]:
        """Prepare to decode many times, making every table now.

        Args:
            voxels: The finest level.
            samplers: If any are given, only what they read is decoded.
            fill: The condition's.

        Returns:
            `decode`, as a function of x_1 alone.
        """
        read = [sampler.index[sampler.weight > 0] for sampler in samplers]
        cone = self.decoder.cone_for(voxels, torch.cat(read)) if read else None
        self.decoder.prepare(voxels, cone)
        return lambda x_1: self.decode(x_1, voxels, fill, cone)

    def decode(
        self, x_1: Tensor, voxels: Voxels, fill: ProjectedLatent | None = None, cone: Cone | None = None
    ) -> Tensor:
        """Turn what the flow generates into a material.

        Args:
            x_1: [tokens, C]: a normalised latent, or the change to a fill's.
            voxels: The finest level.
            fill: The condition's.
            cone: If given, only its outputs are decoded.

        Returns:
            Attributes [N, 6], nominally from 0 to 1.
        """
        if fill and self.correcting:
            x_1 = fill.latent + self.correcting.spread * x_1
        return self.decoder(self.texture_scale.undo(x_1), voxels, cone)

    def path(self, tokens: Voxels) -> schedule.Path:
        """Return the flow's path for a batch of these `tokens`."""
        return schedule.Path(Batch(tokens.sizes), self.config.tex_slat_sampler.args.sigma_min)

    def velocity(self, condition: Condition) -> Velocity:
        """Return the network as the feedback core calls it, with `condition` bound and time running from noise to
        clean.
        """
        shape = self.shape_scale.apply(condition.shape)
        fill = condition.fill
        dit = self.dit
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
        """Return the start of sampling on `tokens`.

        It is drawn on the CPU, so `seed` means the same on every device.
        """
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(len(tokens), len(self.texture_scale.mean), generator=generator).to(self.device)
        return self.correcting.noise * noise if self.correcting else noise

    def descent(self, method: str) -> Descent:
        """Return the gradient step for a `method`: this model's under guidance, or its adapter's under feedback."""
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
        """Set up a method. A setting that is None takes the model's or the adapter's own.

        Args:
            method: "open-loop", "guidance" or "feedback".
            operator: The render error.
            w: The paper's feedback weight.
            t_thresh: The time after which feedback takes the shortcut.
            descent: The gradient step to take at each time.

        Returns:
            The steering, for `sample`.
        """
        descent = descent or self.descent(method)
        if method == "guidance":
            return FlowChef(operator, descent.rate, descent.largest_move)
        if method != "feedback":
            return OpenLoop()
        assert self.adapter is not None
        t_thresh = 1.0 if t_thresh is None else t_thresh
        if w is None:
            w = self.adapter.feedback_weight if t_thresh == 1 else 1.0  # a shortcut has no look-ahead to weight
        kind = FeedbackKind(self.adapter.feedback, normalise=True)  # as it was trained
        return ClosedLoop(operator, kind, w, t_thresh, descent if descent.rate else None)

    def guided(self, steering: Steering, condition: Condition) -> ClassifierFree:
        """Return `steering` under the checkpoint's classifier-free guidance, away from `condition` with no picture."""
        blind = self.velocity(replace(condition, image=torch.zeros_like(condition.image)))
        low, high = self.sampler.guidance_interval
        return ClassifierFree(
            steering, blind, self.sampler.guidance_strength, (1 - high, 1 - low), self.sampler.guidance_rescale
        )

    def sample(
        self,
        condition: Condition,
        noise: Tensor,
        steering: Steering,
        on_step: Callable[[Step], None] | None = None,
        steps_differ: bool = False,
    ) -> Tensor:
        """Run the flow, by the checkpoint's own sampler settings.

        Args:
            condition: The shape and the picture.
            noise: [tokens, C], to start from.
            steering: Decides each step.
            on_step: Shown each step.
            steps_differ: Whether the operator changes between steps, so that a CUDA graph of one cannot serve.

        Returns:
            The normalised texture latent [tokens, C].
        """
        times = schedule.sampling_times(self.sampler.steps, self.sampler.rescale_t)
        steps_differ |= isinstance(steering, ClosedLoop) and steering.t_thresh < 1
        if speedups.in_use("graph", self.device) and self.sampler.guidance_strength == 1 and not steps_differ:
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
    resolution = resolution or (own.resolution if own else DEFAULT_RESOLUTION)
    return TextureModel(str(model), folder, resolution, where, adapter, None if own else hub.local_dino(dinov3))
