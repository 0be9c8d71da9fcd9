"""FID's features (Heusel et al. 2017): Inception v3 of 2015-12-05, from pytorch-fid's weights, without torchvision."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.errors import InputError

SIDE = 299  # pixels
VARIABLE = "TEXBENDER_INCEPTION"
_URL = "https://github.com/mseitzer/pytorch-fid/releases/download/fid_weights/pt_inception-2015-12-05-6726825d.pth"
_NORM_EPS = 1e-3


def load_inception(device: torch.device) -> "Inception":
    """Return the network on `device`, from the file that the environment names, or else a download that torch keeps."""
    from huggingface_hub import constants

    if named := os.environ.get(VARIABLE):
        return Inception(torch.load(named, device, weights_only=True))
    if constants.HF_HUB_OFFLINE and not Path(torch.hub.get_dir(), "checkpoints", Path(_URL).name).exists():
        raise InputError(f"HF_HUB_OFFLINE is set, and {VARIABLE} names no copy of {Path(_URL).name}")
    return Inception(torch.hub.load_state_dict_from_url(_URL, None, device, check_hash=True, weights_only=True))


@dataclass(frozen=True)
class Inception:
    """The layers are read from `weights` by the names that the file gives them."""

    weights: Mapping[str, Tensor]

    def __call__(self, pictures: Tensor) -> Tensor:
        """Return the pooled features [B, 2048] of `pictures` [B, 3, H, W], from 0 to 1."""
        x = 2 * F.interpolate(pictures, SIDE, mode="bilinear") - 1
        x = self._layer(x, "Conv2d_1a_3x3", stride=2, padding="valid")
        x = self._layer(self._layer(x, "Conv2d_2a_3x3", padding="valid"), "Conv2d_2b_3x3")
        x = self._layer(self._layer(F.max_pool2d(x, 3, 2), "Conv2d_3b_1x1"), "Conv2d_4a_3x3", padding="valid")
        x = F.max_pool2d(x, 3, 2)
        for block in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
            x = self._mixed(x, block, {"branch5x5": 2, "branch3x3dbl": 3})
        x = self._halved(x, "Mixed_6a", {"branch3x3": 1, "branch3x3dbl": 3})
        for block in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
            x = self._mixed(x, block, {"branch7x7": 3, "branch7x7dbl": 5})
        x = self._halved(x, "Mixed_7a", {"branch3x3": 2, "branch7x7x3": 4})
        x = self._forked(x, "Mixed_7b", _local_mean)
        x = self._forked(x, "Mixed_7c", _local_maximum)  # a slip in the 2015 graph, which FID has kept
        return x.mean((2, 3))

    def _layer(self, x: Tensor, name: str, stride: int = 1, padding: str = "same") -> Tensor:
        x = F.conv2d(x, self.weights[f"{name}.conv.weight"], None, stride, padding)
        mean, variance, scale, shift = (
            self.weights[f"{name}.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x, mean, variance, scale, shift, eps=_NORM_EPS).relu_()

    def _chain(self, x: Tensor, branch: str, depth: int) -> Tensor:
        for number in range(1, depth + 1):
            x = self._layer(x, f"{branch}_{number}")
        return x

    def _mixed(self, x: Tensor, block: str, depths: dict[str, int]) -> Tensor:
        chains = [self._chain(x, f"{block}.{branch}", depth) for branch, depth in depths.items()]
        pooled = self._layer(_local_mean(x), f"{block}.branch_pool")
        return torch.cat([self._layer(x, f"{block}.branch1x1"), *chains, pooled], 1)

    def _halved(self, x: Tensor, block: str, depths: dict[str, int]) -> Tensor:
        branches = []
        for branch, depth in depths.items():
            last = f"{block}.{branch}_{depth}" if depth > 1 else f"{block}.{branch}"
            branches.append(self._layer(self._chain(x, f"{block}.{branch}", depth - 1), last, 2, "valid"))
        return torch.cat([*branches, F.max_pool2d(x, 3, 2)], 1)

    def _forked(self, x: Tensor, block: str, pool: Callable[[Tensor], Tensor]) -> Tensor:
        branches = [self._layer(x, f"{block}.branch1x1")]
        for branch, depth in ((f"{block}.branch3x3", 1), (f"{block}.branch3x3dbl", 2)):
            stem = self._chain(x, branch, depth)
            branches += [self._layer(stem, f"{branch}_{depth + 1}{fork}") for fork in "ab"]
        return torch.cat([*branches, self._layer(pool(x), f"{block}.branch_pool")], 1)


def _local_mean(x: Tensor) -> Tensor:
    return F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


def _local_maximum(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 3, 1, 1)
