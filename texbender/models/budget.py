"""What a job will need, from the counts of voxels and tokens alone, before anything large is allocated."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil
import torch

from texbender.models import checkpoints
from texbender.models.autoencoder import AutoencoderConfig, Decoder, Encoder
from texbender.models.dit import DiT
from texbender.models.layers import Recomputing
from texbender.models.trellis import TextureModel

Gradient = Literal["clean", "x_t"] | None

_NEIGHBOURS = 14  # of the 27 that a voxel of a surface could have
_INDEX_BYTES = 220  # for each voxel: coordinates, keys and neighbour lists
# In values for each channel of each voxel: a block's temporaries, and what it keeps for the backward pass.
_TEMPORARIES = 9.0
_KEPT = {Recomputing.NOTHING: 6.5, Recomputing.HIDDEN_LAYERS: 2.5, Recomputing.BLOCKS: 1.2}
_CHILDREN = 4  # of the 8 that a voxel of a surface could have
_TRAINING_FACTOR = 2.0  # trained layers also keep their inputs, and dropout its masks
_COMFORTABLE_SHARE = 0.8  # of the free memory
_IMAGE_TOKENS = {512: 1029, 1024: 4101}
_EFFICIENCY = 0.65  # of the dense matrix rate, over a whole job
_OVERHEAD_BYTES = 1.0e9  # prepared views, the image encoder's activations and the allocator's slack


@dataclass(frozen=True)
class Workload:
    model: TextureModel
    levels: list[int]  # voxels at each level, from the finest to the tokens
    gradient: Gradient  # how far back the render error is carried at each step

    def bytes_needed(self, recomputing: Recomputing = Recomputing.BLOCKS) -> float:
        """Beyond what is allocated already. By default, the least that the job can do with."""
        value_bytes = 2 if self.model.device.type == "cuda" else 4
        values = self._decoder_values(recomputing) + self._dit_values(recomputing)
        overhead = 0 if self.model.own else _OVERHEAD_BYTES
        return self.model.unloaded_bytes() + value_bytes * values + _INDEX_BYTES * sum(self.levels) + overhead

    def recomputing_within(self, free: float) -> Recomputing:
        """As little as leaves the job comfortably inside `free` bytes."""
        fitting = (what for what in Recomputing if self.bytes_needed(what) <= _COMFORTABLE_SHARE * free)
        return next(fitting, Recomputing.BLOCKS)

    def _decoder_values(self, recomputing: Recomputing) -> float:
        decoder = self._config(Decoder)
        stages = list(zip(self.levels[::-1], decoder.model_channels, decoder.num_blocks, strict=True))
        temporaries = _TEMPORARIES * max(count * width for count, width, _ in stages)
        if not self.gradient:
            return temporaries
        if self.model.device.type == "cpu":
            recomputing = min(recomputing, Recomputing.HIDDEN_LAYERS)
        kept = sum(_KEPT[recomputing] * count * width * (blocks + 1) for count, width, blocks in stages)
        weights = 0 if recomputing == Recomputing.BLOCKS else sum(8 * width**2 * blocks for _, width, blocks in stages)
        return 1.5 * temporaries + kept + weights

    def _dit_values(self, recomputing: Recomputing) -> float:
        dit = checkpoints.read_dit_config(self.model.stems[DiT])
        stream = self.levels[-1] * dit.model_channels
        block = stream * (24 + 3 * dit.mlp_ratio) + 18 * dit.model_channels**2
        if self.gradient != "x_t":
            return block
        return block + dit.num_blocks * (stream if recomputing == Recomputing.BLOCKS else block)

    def cpu_seconds(self, passes_per_step: int) -> float:
        return self._flops(passes_per_step) / (_EFFICIENCY * _cpu_flops_per_second())

    def _flops(self, passes_per_step: int) -> float:
        dit, tokens = checkpoints.read_dit_config(self.model.stems[DiT]), self.levels[-1]
        width, image = dit.model_channels, _IMAGE_TOKENS[self.model.size]
        one_block = (
            tokens * width * (width * (6 + 2 * dit.mlp_ratio) + 2 * (tokens + image))
            + 2 * image * width * dit.cond_channels
        )
        decode = _autoencoder_flops(self._config(Decoder), self.levels[::-1])
        step = 2 * dit.num_blocks * one_block * (passes_per_step + (self.gradient == "x_t")) + 2 * decode * bool(
            self.gradient
        )
        return _autoencoder_flops(self._config(Encoder), self.levels) + self.model.sampler.steps * step + decode

    def _config(self, kind: type[Encoder] | type[Decoder]) -> AutoencoderConfig:
        return checkpoints.read_autoencoder_config(self.model.stems[kind])


def recomputing_to_train(model: TextureModel, tokens: int) -> Recomputing:
    """For a micro-batch of this many tokens, in the memory that is free now."""
    levels = [tokens * _CHILDREN**level for level in range(model.decoder.config.halvings, -1, -1)]
    return Workload(model, levels, "x_t").recomputing_within(free_bytes(model.device) / _TRAINING_FACTOR)


def _autoencoder_flops(config: AutoencoderConfig, levels: list[int]) -> float:
    stages = zip(levels, config.model_channels, config.num_blocks, strict=True)
    # A resampling block costs about three plain ones. The constant stands for gathering, which rules narrow layers.
    return sum(2.0 * count * width * (width + 60) * (_NEIGHBOURS + 8) * (blocks + 3) for count, width, blocks in stages)


def free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return (
            torch.cuda.mem_get_info(device)[0]
            + torch.cuda.memory_reserved(device)
            - torch.cuda.memory_allocated(device)
        )
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    free, limit = psutil.virtual_memory().available, Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():  # a container's share of the machine
        return min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def _cpu_flops_per_second() -> float:
    matrix = torch.ones(768, 768)
    quickest = float("inf")
    for _ in range(4):
        start = time.perf_counter()
        matrix @ matrix
        quickest = min(quickest, time.perf_counter() - start)
    return 2 * 768**3 / quickest
