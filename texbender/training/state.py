"""All that changes in a run: weights, their average, the optimiser and the clipper. One file holds it."""

import json
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn

from texbender.errors import InputError
from texbender.files import atomic_path
from texbender.models.checkpoints import check_tensors, read_tensors
from texbender.training.muon import Muon
from texbender.training.settings import LoopSettings

FORMAT_VERSION = 1
_CLIP_HISTORY = 1000  # steps; once there are so many, gradients are clipped to a percentile of their norms
_CLIP_PERCENTILE = 95


def seconds_trained(checkpoint: Path) -> float:
    """Return how long the steps took that led to this `checkpoint`, over all the times that its run was started."""
    with safe_open(checkpoint, "pt") as stored:
        return float(json.loads(stored.metadata()["run"])["counts"].get("seconds", 0))


class TrainingState:
    """The optimiser, the average and the counts, for those of a network's parameters that require gradients."""

    def __init__(self, network: nn.Module, settings: LoopSettings) -> None:
        self.settings = settings
        self.weights = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.average = {name: p.detach().clone() for name, p in self.weights.items()}
        optimiser = Muon if settings.optimiser == "muon" else partial(torch.optim.AdamW, fused=True)
        self.optimiser = optimiser(self.weights.values(), betas=settings.betas, weight_decay=settings.weight_decay)
        self.norms: deque[float] = deque(maxlen=_CLIP_HISTORY)
        self.step = self.skipped_steps = self.failed_renders = 0
        self.seconds = 0.0  # in steps, without saving and sheets

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(iter(self.weights.values())).device

    @property
    def clip_level(self) -> float:
        """The largest gradient norm that the next step takes as it is."""
        if len(self.norms) < _CLIP_HISTORY:
            return self.settings.clip
        return min(self.settings.clip, float(np.percentile(self.norms, _CLIP_PERCENTILE)))

    @torch.no_grad()
    def advance(self) -> float:
        """Take a step with the gradients in place, unless they are not finite. Returns their norm."""
        norm = float(nn.utils.clip_grad_norm_(self.weights.values(), self.clip_level))
        if math.isfinite(norm):
            self.norms.append(norm)
            self.optimiser.param_groups[0]["lr"] = self.settings.rate_at(self.step)
            self.optimiser.step()
            # Corrected as in Adam: the decay holds from the first step, and the initial weights drop out.
            updates = self.step - self.skipped_steps + 1
            share = (1 - self.settings.ema) / (1 - self.settings.ema**updates)
            torch._foreach_lerp_(list(self.average.values()), list(self.weights.values()), share)
        else:
            self.skipped_steps += 1
        self.step += 1
        return norm

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside, the network has the averaged weights."""

        def swap() -> None:
            for name, weight in self.weights.items():
                weight.data, self.average[name] = self.average[name], weight.data

        swap()
        try:
            yield
        finally:
            swap()

    def save(self, path: Path) -> None:
        """Write all of it to `path`, atomically."""
        tensors = {f"weights/{name}": p.detach() for name, p in self.weights.items()}
        tensors |= {f"average/{name}": value for name, value in self.average.items()}
        for name, weight in self.weights.items():
            tensors |= {f"{part}/{name}": value for part, value in self.optimiser.state[weight].items()}
        counts = {name: getattr(self, name) for name in ("step", "skipped_steps", "failed_renders", "seconds")}
        facts = {"format_version": FORMAT_VERSION, "counts": counts, "norms": list(self.norms)}
        with atomic_path(path) as scratch:
            save_file({key: t.cpu().contiguous() for key, t in tensors.items()}, scratch, {"run": json.dumps(facts)})

    @torch.no_grad()
    def load(self, path: Path) -> None:
        """Take up the state in the file at `path`."""
        parts: dict[str, dict[str, torch.Tensor]] = {"weights": {}}
        for key, value in read_tensors(path, self.device).items():
            parts.setdefault(key.partition("/")[0], {})[key.partition("/")[2]] = value.clone()
        with safe_open(path, "pt") as stored:
            facts = json.loads(stored.metadata()["run"])
        if facts["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format version {facts['format_version']}, which needs a newer TexBender.")
        check_tensors(self.weights, parts["weights"], path)
        weights = parts.pop("weights")
        average = parts.pop("average")
        for name, weight in self.weights.items():
            weight.copy_(weights[name])
            self.average[name].copy_(average[name])
            self.optimiser.state[weight] = {part: values[name] for part, values in parts.items() if name in values}
        self.norms.extend(facts["norms"])
        vars(self).update(facts["counts"])
