"""What the parts of gpu.py share: the random models, a clock that waits for the device, and a closed loop."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from full_size import Subject, random_model
from measuring import seconds_of

from texbender.flow.sampler import ClosedLoop
from texbender.models import adapters, speedups
from texbender.models.trellis import Condition, TextureModel
from texbender.texturing.operator import RenderOperator

TINY_RESOLUTION = 32


@dataclass(frozen=True)
class Bench:
    """Where and at what size the parts run."""

    folder: Path
    device: torch.device
    tiny: bool  # full depth, but narrow and coarse: it tries this script, and counts launches

    @property
    def on_cuda(self) -> bool:
        """Otherwise it only tries the script."""
        return self.device.type == "cuda"

    def resolution(self, full: int) -> int:
        """Return the grid that stands for the `full` one."""
        return TINY_RESOLUTION if self.tiny else full

    def target(self, value: float) -> float | None:
        """Return `value`, or None for a run that is too small to be held to it."""
        return None if self.tiny else value

    def timed(self, work: Callable[[], object], repeats: int = 2) -> float:
        """Return the quickest of so many `repeats` of `work`, each to the end of the device's work."""
        return seconds_of(lambda: (work(), self.on_cuda and torch.cuda.synchronize()), 1 if self.tiny else repeats)

    @contextmanager
    def peak_gigabytes(self) -> Iterator[list[float]]:
        """Of what torch allocates on CUDA. The list's one value is final once the block ends."""
        peak = [0.0]
        if self.on_cuda:
            torch.cuda.reset_peak_memory_stats()
        yield peak
        if self.on_cuda:
            peak[0] = torch.cuda.max_memory_allocated() / 1e9

    def model(self, resolution: int) -> TextureModel:
        """Return random weights at this `resolution`, with a feedback adapter of the paper's rank."""
        base = random_model(self.folder, self.resolution(resolution), str(self.device), self.tiny)
        adapter = base.folder / "adapter"
        if not adapter.exists():
            digest = adapters.dit_digest(base.dit.out_layer.weight)
            config = adapters.AdapterConfig(base_model="random", base_digest=digest, feedback="clean", rig="")
            adapters.attach(base.dit, config)
            adapters.save_adapter(adapter, config, adapters.trained_tensors(base.dit))
        return TextureModel(base.name, base.folder, base.resolution, self.device, adapter, base.dinov3)


def using(names: str) -> AbstractContextManager[Any]:
    """Return a context in which just the speed-ups with these `names` are wanted."""
    return mock.patch.dict(os.environ, {speedups.VARIABLE: names})


@torch.no_grad()
def closed_loop(model: TextureModel, tiny: bool) -> tuple[Subject, Condition, ClosedLoop]:
    """Return a torus, its condition and the steering towards its picture, for `model`; coarse if `tiny`."""
    subject = Subject(model, 32 if tiny else 512)
    _, tokens, shape = model.encode_shape(subject.grid())
    condition = Condition(tokens, shape, model.encode_image(np.full((64, 64, 4), 255, np.uint8)))
    operator = RenderOperator(model.decoder_for(subject.voxels, [subject.view.sampler]), [subject.view])
    steering = model.steering("feedback", operator)
    assert isinstance(steering, ClosedLoop)
    return subject, condition, steering
