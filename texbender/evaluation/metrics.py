"""Metrics that need no weights, and statistics. Pictures are [H, W, 3], from 0 to 1."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import stats

from texbender.arrays import Array
from texbender.extras import optional_library

_LEAST_ERROR = 1e-8  # the paper's, which gives equal pictures 80 dB
_LEAST_COVERAGE = 1e-4  # the paper's: a pixel with less colour or alpha is background
_CONFIDENCE = 0.95
_JACKKNIFE_GROUPS = 10  # of items; each costs one more distance


def psnr(a: Array, b: Array) -> float:
    """The peak signal-to-noise ratio of `a` and `b`, in dB."""
    return float(-10 * np.log10(np.mean((a - b) ** 2) + _LEAST_ERROR))


def masked_psnr(reference: Array, predicted: Array, predicted_alpha: Array) -> float:
    """The PSNR of `predicted` over the pixels that `reference`, which is on black, or `predicted_alpha` covers."""
    mask = (reference.sum(2) > _LEAST_COVERAGE) | (predicted_alpha > _LEAST_COVERAGE)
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
    """The Fréchet distance of Gaussians fitted to features `a` [N, C] and `b` [M, C]; exact for singular ones too."""
    a = a.astype(np.float64)
    b = b.astype(np.float64)
    root_a = _covariance_root(a)
    root_b = _covariance_root(b)
    between_means = ((a.mean(0) - b.mean(0)) ** 2).sum()
    traces = (root_a**2).sum() + (root_b**2).sum()
    trace_of_product_root = np.linalg.svd(root_a @ root_b.T, compute_uv=False).sum()
    return float(max(between_means + traces - 2 * trace_of_product_root, 0))


def frechet_pseudo_values(a: Sequence[Array], b: Sequence[Array]) -> Array:
    """Jackknife pseudo-values of the Fréchet distance between items' features `a` and `b`, each [n, C].

    They pair between methods as items' own scores do, and so give an interval. Their mean is the distance.
    """
    count = min(len(a), _JACKKNIFE_GROUPS)

    def without(group: int | None) -> float:
        kept = [item for item in range(len(a)) if item % count != group]
        return frechet_distance(*(np.concatenate([own[item] for item in kept]) for own in (a, b)))

    partial = np.array([without(group) for group in range(count)])
    return without(None) + (count - 1) * (partial.mean() - partial)


def _covariance_root(features: Array) -> Array:
    """R, such that RᵀR is the covariance."""
    return np.asarray(np.linalg.qr((features - features.mean(0)) / np.sqrt(len(features) - 1), mode="r"))


def paired_difference(values: Array, baseline: Array) -> dict[str, float | None]:
    """The `mean` of `values` less `baseline`, item by item, and Student's 95% interval from `low` to `high`."""
    difference = np.asarray(values, float) - baseline
    mean = float(difference.mean())
    if len(difference) < 2:
        return {"mean": mean, "low": None, "high": None}
    half_width = float(stats.t.ppf((1 + _CONFIDENCE) / 2, len(difference) - 1) * stats.sem(difference))
    return {"mean": mean, "low": mean - half_width, "high": mean + half_width}
