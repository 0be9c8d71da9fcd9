"""What one method made of one item, and how that is kept between runs."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import torch

from texbender.arrays import Array, to_bytes
from texbender.datasets.layout import load_arrays, save_arrays
from texbender.evaluation.perceptual import Learned, embedder

REFERENCE = "reference"
FRECHET_NAMES: dict[Learned, str] = {"fid": "fid", "dinov2": "frechet_dinov2"}
COST_LEGEND = {
    "seconds": "The time to make one result, without loading the model or scoring.",
    "network_calls": "Forward passes of the flow's network, for one result.",
}
_TILE = 128  # pixels, of each picture in a contact sheet
_LARGEST_ERROR = 0.3  # RMS over RGB from 0 to 1, at which an error map is brightest; more would hide small errors


@dataclass(frozen=True)
class Scores:
    """One method's metrics on one item, or else the cause of its failure."""

    values: dict[str, float] = field(default_factory=dict)
    features: dict[str, Array] = field(default_factory=dict)  # [pictures, C], by the name of their Fréchet distance
    strip: Array | None = None  # its row in the item's contact sheet
    failure: str | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # each has a value for each time in "t"

    def save(self, path: Path) -> None:
        """Write them to the .npz file at `path`."""
        facts = np.array(json.dumps({"values": self.values, "failure": self.failure, "curves": self.curves}))
        save_arrays(path, facts=facts, **self.features, **({} if self.strip is None else {"strip": self.strip}))

    @classmethod
    def load(cls, path: Path) -> "Scores":
        """The scores that `save` wrote at `path`."""
        arrays = load_arrays(path)
        facts = json.loads(str(arrays.pop("facts")))
        strip = arrays.pop("strip", None)
        return cls(facts["values"], arrays, strip, facts["failure"], facts.get("curves", {}))


@contextmanager
def measured_cost(network: torch.nn.Module | None, device: torch.device) -> Iterator[dict[str, float]]:
    """Yield COST_LEGEND's values for the work inside, in which any `network` is called on `device`."""
    cost = {"seconds": 0.0, "network_calls": 0.0}

    def count(*_: object) -> None:
        cost["network_calls"] += 1

    start = time.perf_counter()
    with network.register_forward_hook(count) if network is not None else nullcontext():
        yield cost
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    cost["seconds"] = time.perf_counter() - start


def embedded(name: Learned, pictures: Sequence[Array], device: torch.device) -> torch.Tensor:
    """The embeddings [N, C] of `pictures`, each [H, W, 3] from 0 to 1, by the network `name` on `device`."""
    return embedder(name, device)(torch.as_tensor(np.stack(pictures), dtype=torch.float32).permute(0, 3, 1, 2))


def frechet_features(pictures: Sequence[Array], learned: Sequence[Learned], device: torch.device) -> dict[str, Array]:
    """The embeddings [N, C] of `pictures`, on `device`, for each Fréchet distance among `learned`, by its name."""
    return {FRECHET_NAMES[name]: embedded(name, pictures, device).numpy() for name in learned if name in FRECHET_NAMES}


def error_map(picture: Array, reference: Array) -> Array:
    """The difference between `picture` and `reference`, as RGB [H, W, 3] from 0 to 1: black to pale yellow."""
    error = np.sqrt(((picture - reference) ** 2).mean(2)) / _LARGEST_ERROR
    return cv2.applyColorMap(to_bytes(error), cv2.COLORMAP_INFERNO)[..., ::-1] / np.float32(255)


def strip_of(pictures: Sequence[Array]) -> Array:
    """A contact sheet's row, as bytes: `pictures`, each [H, W, 3] from 0 to 1, small and side by side."""
    return np.hstack([cv2.resize(to_bytes(p), (_TILE, _TILE), interpolation=cv2.INTER_AREA) for p in pictures])
