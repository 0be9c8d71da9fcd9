"""What a job will need, from the counts of voxels and tokens alone, before anything large is allocated."""

import gc
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import psutil
import torch

from texbender.models import checkpoints
from texbender.models.autoencoder import AutoencoderConfig, Decoder, Encoder
from texbender.models.dit import DiT
from texbender.models.layers import Recomputing
from texbender.models.networks import Networks

Gradient = Literal["clean", "x_t"] | None
Made = TypeVar("Made")

_NEIGHBOURS = 14  # of the 27 that a voxel of a surface could have
_CHILDREN = 4  # of the 8 that a voxel of a surface could have
_IMAGE_TOKENS = {512: 1029, 1024: 4101}
_COMFORTABLE_SHARE = 0.8  # of the free memory
_TRAINING_FACTOR = 2.0  # trained layers also keep their inputs, and dropout its masks

# Memory, in values for each channel of each voxel or token.
_DECODER_TEMPORARIES = 9.0  # of its largest block
_DIT_KEPT = 24  # by a block, besides its MLP's hidden layer
_DIT_WEIGHT_COPIES = 18  # a block's weights in the type that it computes in, as so many square matrices

# Time, in products with a square matrix of a block's width.
_ATTENTION_MATRICES = 6  # queries, keys, values and output, then cross-attention's queries and output
_MLP_MATRICES = 8  # of the autoencoders
_RESAMPLING_BLOCKS = 3  # a resampling block costs about so many plain ones
_GATHERING_CHANNELS = 60  # gathering costs as if a layer were this much wider, so it rules narrow ones
_EFFICIENCY = 0.65  # of the dense matrix rate, over a whole job
_PROBE_SIDE = 768  # of the matrices that measure that rate


@dataclass(frozen=True)
class _Footprint:
    """How one kind of device uses its memory. A CPU's was measured at full size; CUDA's is counted."""

    index_bytes: int  # for each voxel: coordinates, keys and tables of neighbours
    kept: float  # values that a decoder's block keeps for each channel, when its hidden layer is recomputed
    hidden: float  # and the more that it keeps when it is not
    backward_temporaries: float  # against the forward pass's
    copies_weights: bool  # to the type that it computes in, and keeps the copies for the backward pass
    overhead_bytes: float  # prepared views, the image encoder's activations and the allocator's slack


_IN_FLOAT32 = _Footprint(220, kept=2.5, hidden=4, backward_temporaries=1.5, copies_weights=True, overhead_bytes=0.6e9)
_ON_CUDA = _Footprint(500, kept=1.2, hidden=4, backward_temporaries=1, copies_weights=False, overhead_bytes=0.5e9)


@dataclass(frozen=True)
class Workload:
    """One mesh, for one model and method."""

    model: Networks
    levels: list[int]  # voxels at each level, from the finest to the tokens
    gradient: Gradient  # how far back the render error is carried at each step

    def bytes_needed(self, recomputing: Recomputing | None = None) -> float:
        """Return what it needs beyond what is allocated already, with this `recomputing`.

        By default it is the least that it can do with: recomputing all, and on a GPU with the encoders taking turns.
        """
        model = self.model
        overhead = 0 if model.own else self._footprint.overhead_bytes
        held = model.unloaded_bytes() + self._footprint.index_bytes * sum(self.levels) + overhead
        what = Recomputing.BLOCKS if recomputing is None else recomputing
        sampling = self._value_bytes(torch.float16) * self._decoder_values(what)
        sampling += self._value_bytes(torch.bfloat16) * self._dit_values(what)
        could_take_turns = recomputing is None and model.device.type == "cuda" and not model.own
        if not (model.takes_turns or could_take_turns):
            return held + sampling
        encoders = model.encoder_bytes()
        encoding = max(encoders) + self._value_bytes(torch.float16) * self._largest_block_values()
        return held - (0 if model.takes_turns else sum(encoders)) + max(sampling, encoding)

    def recomputing_within(self, free: float) -> Recomputing:
        """Return the least recomputing that leaves the job comfortably inside `free` bytes, or else all that helps."""
        most = Recomputing.BLOCKS if self.gradient == "x_t" else Recomputing.HIDDEN_LAYERS
        fitting = (what for what in Recomputing if self.bytes_needed(what) <= _COMFORTABLE_SHARE * free)
        return next(fitting, most)

    def fit_into(self, free: float) -> Recomputing:
        """Return `recomputing_within(free)`; and if that still leaves the job tight, make the encoders take turns."""
        recomputing = self.recomputing_within(free)
        if self.bytes_needed(recomputing) > _COMFORTABLE_SHARE * free:
            self.model.take_turns()
        return recomputing

    @property
    def _footprint(self) -> _Footprint:
        return _ON_CUDA if self.model.device.type == "cuda" else _IN_FLOAT32

    def _value_bytes(self, stored: torch.dtype) -> int:
        """Of a network whose weights TRELLIS.2 has `stored` in this type. A small model computes in float32."""
        computed = None if self.model.own else checkpoints.compute_dtype(stored, self.model.device)
        return (computed or torch.float32).itemsize

    def _largest_block_values(self) -> float:
        """Of the decoder, or of the encoder that mirrors it, with nothing kept for a gradient."""
        sizes = zip(self.levels[::-1], self._config(Decoder).model_channels, strict=True)
        return _DECODER_TEMPORARIES * max(count * width for count, width in sizes)

    def _decoder_values(self, recomputing: Recomputing) -> float:
        decoder = self._config(Decoder)
        footprint = self._footprint
        stages = list(zip(self.levels[::-1], decoder.model_channels, decoder.num_blocks, strict=True))
        temporaries = self._largest_block_values()
        if not self.gradient:
            return temporaries
        each = footprint.kept + (footprint.hidden if recomputing == Recomputing.NOTHING else 0)
        kept = sum(each * count * width * (blocks + 1) for count, width, blocks in stages)
        copies = sum(_MLP_MATRICES * width**2 * blocks for _, width, blocks in stages)
        return footprint.backward_temporaries * temporaries + kept + footprint.copies_weights * copies

    def _dit_values(self, recomputing: Recomputing) -> float:
        dit = checkpoints.read_dit_config(self.model.stems[DiT])
        stream = self.levels[-1] * dit.model_channels
        block = stream * (_DIT_KEPT + 3 * dit.mlp_ratio) + _DIT_WEIGHT_COPIES * dit.model_channels**2
        image_keys = 0 if self.model.own else 2 * dit.num_blocks * _IMAGE_TOKENS[self.model.size] * dit.model_channels
        if self.gradient != "x_t":
            return block + image_keys
        return block + image_keys + dit.num_blocks * (stream if recomputing == Recomputing.BLOCKS else block)

    def cpu_seconds(self, passes_per_step: int) -> float:
        """Return about how long the model takes on this CPU, with so many transformer `passes_per_step`."""
        return self._flops(passes_per_step) / (_EFFICIENCY * _cpu_flops_per_second())

    def _flops(self, passes_per_step: int) -> float:
        dit = checkpoints.read_dit_config(self.model.stems[DiT])
        tokens = self.levels[-1]
        width = dit.model_channels
        image = _IMAGE_TOKENS[self.model.size]
        linear_layers = tokens * width**2 * (_ATTENTION_MATRICES + 2 * dit.mlp_ratio)
        attending = 2 * tokens * width * (tokens + image)
        image_keys = 2 * image * width * dit.cond_channels
        one_pass = 2 * dit.num_blocks * (linear_layers + attending + image_keys)
        encode = _autoencoder_flops(self._config(Encoder), self.levels)
        decode = _autoencoder_flops(self._config(Decoder), self.levels[::-1])
        passes = passes_per_step + (self.gradient == "x_t")
        step = passes * one_pass + (2 * decode if self.gradient else 0)
        return encode + self.model.sampler.steps * step + decode

    def _config(self, kind: type[Encoder] | type[Decoder]) -> AutoencoderConfig:
        return checkpoints.read_autoencoder_config(self.model.stems[kind])


def retried_with_less(model: Networks, work: Callable[[], Made], on_retry: Callable[[str], None] | None = None) -> Made:
    """Return what `work` makes. If a GPU runs out of memory, it starts again, with `model` saving all that it can.

    `on_retry` is then told so.
    """
    with suppress(torch.OutOfMemoryError):  # leaving this drops the traceback, which holds the first try's tensors
        return work()
    if on_retry:
        on_retry(f"{model.device} ran out of memory, so the model starts again in a slower way that needs less.")
    model.recompute(Recomputing.BLOCKS)
    model.take_turns()
    gc.collect()
    torch.cuda.empty_cache()
    return work()


def recomputing_to_train(model: Networks, tokens: int) -> Recomputing:
    """Return what `model` should recompute for a micro-batch of so many `tokens`, in the memory that is free now."""
    levels = [tokens * _CHILDREN**level for level in range(model.decoder.config.halvings, -1, -1)]
    return Workload(model, levels, "x_t").recomputing_within(free_bytes(model.device) / _TRAINING_FACTOR)


def _autoencoder_flops(config: AutoencoderConfig, levels: list[int]) -> float:
    total = 0.0
    for count, width, blocks in zip(levels, config.model_channels, config.num_blocks, strict=True):
        one_block = 2 * count * width * (width + _GATHERING_CHANNELS) * (_NEIGHBOURS + _MLP_MATRICES)
        total += one_block * (blocks + _RESAMPLING_BLOCKS)
    return total


def free_bytes(device: torch.device) -> float:
    """Return how much more this process could allocate on `device`."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    free = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():  # a container's share of the machine
        return min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def _cpu_flops_per_second() -> float:
    matrix = torch.ones(_PROBE_SIDE, _PROBE_SIDE)
    quickest = float("inf")
    for _ in range(4):
        start = time.perf_counter()
        matrix @ matrix
        quickest = min(quickest, time.perf_counter() - start)
    return 2 * _PROBE_SIDE**3 / quickest
