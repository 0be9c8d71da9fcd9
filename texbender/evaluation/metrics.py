"""Metrics that need no weights, and statistics. Pictures are [H, W, 3], from 0 to 1."""

from typing import Any

import numpy as np
import torch
from scipy import stats

from texbender.arrays import Array
from texbender.extras import optional_library


def psnr(a: Array, b: Array) -> float:
    return float(-10 * np.log10(np.mean((a - b) ** 2) + 1e-8))


def masked_psnr(reference: Array, predicted: Array, predicted_alpha: Array) -> float:
    mask = (reference.sum(2) > 1e-4) | (predicted_alpha > 1e-4)
    if not mask.any():
        raise ValueError("a view shows nothing of the asset")
    return psnr(reference[mask], predicted[mask])


def ssim(a: Array, b: Array) -> float:
    """The SSIM of pictures `a` and `b` as in the paper's 3D tables: scikit-image's, with a uniform 7×7 window."""
    library = optional_library("skimage.metrics", "SSIM")
    return float(library.structural_similarity(a, b, data_range=1, channel_axis=2))


def gaussian_ssim(a: Array, b: Array) -> float:
    """The SSIM of pictures `a` and `b` as in the paper's 2D tables: torchmetrics', with a Gaussian 11×11 window."""
    library = optional_library("torchmetrics.functional.image", "SSIM")
    batches = (torch.tensor(picture).permute(2, 0, 1)[None] for picture in (a, b))
    return float(library.structural_similarity_index_measure(*batches, data_range=1.0))


def frechet_distance(a: Array, b: Array) -> float:
    """Between Gaussians fitted to features [N, C] and [M, C]. It is exact for singular covariances too."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    roots: list[Any] = [np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r") for x in (a, b)]
    shared = np.linalg.svd(roots[0] @ roots[1].T, compute_uv=False).sum()
    return float(max(((a.mean(0) - b.mean(0)) ** 2).sum() + sum((root**2).sum() for root in roots) - 2 * shared, 0))


def paired_difference(values: Array, baseline: Array) -> dict[str, float | None]:
    """The mean difference over the same items, with Student's 95% interval."""
    difference = np.asarray(values, float) - baseline
    mean = float(difference.mean())
    if len(difference) < 2:
        return {"mean": mean, "low": None, "high": None}
    reach = float(stats.t.ppf(0.975, len(difference) - 1) * stats.sem(difference))
    return {"mean": mean, "low": mean - reach, "high": mean + reach}
