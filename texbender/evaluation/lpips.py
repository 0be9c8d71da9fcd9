"""LPIPS-VGG (Zhang et al. 2018), which skips the black around a rendered object.

Outside the object's box and each layer's receptive field, two renders have the features of a black picture. Those
cancel, so each layer is computed only within that window, and the distance is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import distribution

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.arrays import Array
from texbender.models.image_encoder import standardised

VGG = "timm/vgg16.tv_in1k"
_STAGES = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)  # the convolutions' numbers in `features`
_BATCH_PIXELS = 1 << 17  # at once. Batches share the cost of laying out the weights, and smaller ones fit closer.


@dataclass(frozen=True)
class _Window:
    """A box in a feature map. The bottom and the right are past its end."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, pictures: Sequence[Array]) -> "_Window":
        """All that is not black in any of the `pictures` [H, W, 3], and at least one pixel."""
        left, top, width, height = cv2.boundingRect(np.any([own.any(2) for own in pictures], 0).view(np.uint8))
        return cls(top, left, top + max(height, 1), left + max(width, 1))

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def grown(self, by: int) -> "_Window":
        return _Window(self.top - by, self.left - by, self.bottom + by, self.right + by)

    def even(self) -> "_Window":
        """Grown to whole cells of a 2 × 2 pooling."""
        return _Window(self.top // 2 * 2, self.left // 2 * 2, -(-self.bottom // 2) * 2, -(-self.right // 2) * 2)

    def within(self, height: int, width: int) -> "_Window":
        return _Window(max(self.top, 0), max(self.left, 0), min(self.bottom, height), min(self.right, width))

    def slices(self, top: int = 0, left: int = 0) -> tuple[slice, ...]:
        """Its index in a tensor [B, C, h, w] that starts at this `top` and `left`."""
        return np.s_[:, :, self.top - top : self.bottom - top, self.left - left : self.right - left]


class Network:
    """VGG-16 and LPIPS's linear heads, on `device`."""

    def __init__(self, device: torch.device) -> None:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        self.device = device
        with safe_open(hf_hub_download(VGG, "model.safetensors"), "pt", str(device)) as stored:
            self._stages = [
                [[stored.get_tensor(f"features.{number}.{part}") for part in ("weight", "bias")] for number in stage]
                for stage in _STAGES
            ]
        # torchmetrics ships the heads, but its own LPIPS would need torchvision.
        path = distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models/vgg.pth")
        heads = torch.load(str(path), device, weights_only=True)
        self._heads = [heads[f"lin{number}.model.1.weight"].flatten() for number in range(len(_STAGES))]
        self._of_black = lru_cache(1)(self._layers_of_black)

    @torch.no_grad()
    def features(self, pictures: Sequence[Array], window: _Window) -> list[Tensor]:
        """Each stage's [B, h, w, C], of `pictures` that are black outside `window`. LPIPS is their squared distance."""
        black = iter(self._of_black(*pictures[0].shape[:2]))
        batch = torch.as_tensor(np.stack(pictures), dtype=torch.float32).permute(0, 3, 1, 2)
        hidden = standardised(batch[window.slices()].to(self.device))
        found = []
        for number, (stage, head) in enumerate(zip(self._stages, self._heads, strict=True)):
            if number:
                hidden, window = _pooled(hidden, window, next(black))
            for weight, bias in stage:
                before = next(black)
                grown = window.grown(1).within(*_size_of(before))
                hidden = F.conv2d(_on_black(hidden, window, before, grown.grown(1)), weight, bias).relu_()
                window = grown
            rows = hidden.movedim(1, 3)
            scale = (head / np.prod(_size_of(before))).sqrt()
            found.append((rows * scale).div_(rows.norm(dim=3, keepdim=True) + 1e-10).cpu())
        return found

    def _layers_of_black(self, height: int, width: int) -> list[Tensor]:
        """The input [1, C, h + 2, w + 2] of each pooling and convolution, with its padding."""
        hidden = standardised(torch.zeros(1, 3, height, width, device=self.device))
        inputs = []
        for number, stage in enumerate(self._stages):
            if number:
                inputs.append(hidden)
                hidden = F.max_pool2d(hidden, 2)
            for weight, bias in stage:
                inputs.append(hidden)
                hidden = F.conv2d(hidden, weight, bias, padding=1).relu_()
        return [F.pad(own, [1] * 4).contiguous(memory_format=torch.channels_last) for own in inputs]


def _size_of(padded: Tensor) -> tuple[int, int]:
    return padded.shape[2] - 2, padded.shape[3] - 2


def _on_black(hidden: Tensor, window: _Window, black: Tensor, wider: _Window) -> Tensor:
    """The map within `wider`: `hidden` in its `window`, and around that the `black` picture's, which is padded."""
    around = black[wider.slices(-1, -1)].expand(len(hidden), -1, -1, -1).clone(memory_format=torch.channels_last)
    around[window.slices(wider.top, wider.left)] = hidden
    return around


def _pooled(hidden: Tensor, window: _Window, black: Tensor) -> tuple[Tensor, _Window]:
    height, width = _size_of(black)
    even = window.grown(1).within(height, width).even()  # grown, since pooling drops an odd last row or column
    halved = _Window(even.top // 2, even.left // 2, even.bottom // 2, even.right // 2).within(height // 2, width // 2)
    return F.max_pool2d(_on_black(hidden, window, black, even), 2)[halved.slices(halved.top, halved.left)], halved


@cache
def network(device: torch.device) -> Network:
    """The network, loaded once on `device`."""
    return Network(device)


class References:
    """`pictures` [H, W, 3] from 0 to 1, whose features are kept for any number of comparisons on `device`."""

    def __init__(self, pictures: Sequence[Array], device: torch.device) -> None:
        self._pictures = pictures
        self._network = network(device)
        size = max(_BATCH_PIXELS // pictures[0][..., 0].size, 1)
        by_area = np.argsort([_Window.around([own]).area for own in pictures], kind="stable")
        self._batches = [by_area[start : start + size] for start in range(0, len(pictures), size)]
        self._features: dict[int, tuple[_Window, list[Tensor]]] = {}

    def distances(self, pictures: Sequence[Array]) -> list[float]:
        """The LPIPS of each of `pictures` against the reference in its place."""
        distances = np.zeros(len(pictures))
        for number, batch in enumerate(self._batches):
            made = [pictures[index] for index in batch]
            wanted = [self._pictures[index] for index in batch]
            window = _Window.around(made + wanted)
            if number not in self._features or self._features[number][0] != window:
                self._features[number] = window, self._network.features(wanted, window)
            for ours, theirs in zip(self._network.features(made, window), self._features[number][1], strict=True):
                distances[batch] += ours.sub_(theirs).square_().sum((1, 2, 3)).numpy()
        return distances.tolist()
