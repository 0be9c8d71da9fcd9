"""RootSIFT features (Lowe 2004; Arandjelović and Zisserman 2012), their matches, and which pictures look alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, sum_by, unit

_MOST_FEATURES = 2500  # in a picture
_LEAST_CONTRAST = 0.015  # lower than SIFT's usual one, since many objects are plain
_EQUALISING = 2.0  # CLAHE's clip limit; it brings out dark and pale objects
_EQUALISING_TILES = (4, 4)
_RATIO = 0.85  # Lowe's, between the nearest descriptor and the next; loose, since geometry checks each match
_WORDS = 48  # of the vocabulary
_VOCABULARY_SAMPLES = 8000
_VOCABULARY_ROUNDS = 5  # of k-means
_DESCRIPTOR_SIZE = 128


@dataclass(frozen=True, eq=False)
class Features:
    """One picture's keypoints."""

    at: Array  # [K, 2] pixels
    descriptors: Array  # [K, 128], of unit length

    @classmethod
    def of(cls, rgb: Array, mask: Array | None = None) -> "Features":
        """The features of the bytes `rgb` [H, W, 3], only where the bytes `mask` [H, W] are set if that is given."""
        grey = cv2.createCLAHE(_EQUALISING, _EQUALISING_TILES).apply(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        sift = cv2.SIFT_create(_MOST_FEATURES, contrastThreshold=_LEAST_CONTRAST, enable_precise_upscale=True)
        keypoints, descriptors = sift.detectAndCompute(grey, mask)
        if not keypoints:
            return cls(np.zeros((0, 2)), np.zeros((0, _DESCRIPTOR_SIZE), np.float32))
        at = cv2.KeyPoint_convert(keypoints).astype(float)
        order = np.lexsort((descriptors.sum(1), *at.T))  # OpenCV's order depends on its threads
        return cls(at[order], unit(np.sqrt(descriptors[order])).astype(np.float32))


@dataclass(frozen=True)
class SyntheticView:
    """Features that are tied to the mesh."""

    features: Features
    points: Array  # [K, 3]
    seen_from: Array  # [3]


def matches_between(first: Features, second: Features) -> Array:
    """[M, 2]: the keypoints of `first` and `second` that are each other's nearest, and clearly so."""
    if min(len(first.at), len(second.at)) < 2:
        return np.zeros((0, 2), int)
    cosines = first.descriptors @ second.descriptors.T
    rows = np.arange(len(cosines))
    nearest = cosines.argmax(1)
    best = cosines[rows, nearest]
    is_mutual = best >= cosines.max(0)[nearest]
    cosines[rows, nearest] = -1
    is_clear = 1 - best < _RATIO**2 * (1 - cosines.max(1))
    return np.c_[rows, nearest][is_mutual & is_clear]


def similarities(pictures: Sequence[Features]) -> Array:
    """[N, N]: how alike the `pictures` look, by VLAD (Jégou et al. 2010). It tells which pairs are worth matching."""
    everything = np.concatenate([picture.descriptors for picture in pictures])
    if len(everything) < _WORDS:
        return np.zeros((len(pictures),) * 2)
    samples = everything[:: len(everything) // _VOCABULARY_SAMPLES + 1]
    words = samples[:: len(samples) // _WORDS][:_WORDS]
    for _ in range(_VOCABULARY_ROUNDS):
        words = unit(sum_by((samples @ words.T).argmax(1), samples, _WORDS)).astype(np.float32)

    def summary(descriptors: Array) -> Array:
        word = (descriptors @ words.T).argmax(1)
        return unit(sum_by(word, descriptors - words[word], _WORDS)).ravel()

    summaries = np.array([summary(picture.descriptors) for picture in pictures])
    summaries = unit(summaries - summaries.mean(0))  # what all of them show, such as a still backdrop, tells nothing
    return summaries @ summaries.T
