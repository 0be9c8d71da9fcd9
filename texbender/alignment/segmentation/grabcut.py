"""A segmenter that needs no weights, for when SAM cannot be downloaded. It tells things apart by colour alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.segmentation.regions import Prompt, Region
from texbender.arrays import Array, to_bytes
from texbender.capture.window import Window

_SURVEY_SIDE = 160  # pixels
_CLOSE_SIDE = 320
_ROUNDS = 3  # of learning colours and cutting; more change little
_POINT_RADIUS = 2  # pixels
_FEWEST_PIXELS = 10  # of either kind, to learn its colours from
_QUALITY = 0.9  # it has no measure of its own


class GrabCut:
    """OpenCV's GrabCut, as a segmenter. It answers only prompts that have a box."""

    name = "grabcut"

    def look(self, rgb: Array, closely: bool) -> "_Reduced":
        """Return `rgb` [H, W, 3] reduced and ready for prompts; less reduced if it is looked at `closely`."""
        window = Window.whole(rgb.shape, _CLOSE_SIDE if closely else _SURVEY_SIDE)
        return _Reduced(to_bytes(window.crop(rgb)), window, rgb.shape[:2])


@dataclass(frozen=True)
class _Reduced:
    pixels: Array
    window: Window
    shape: tuple[int, ...]

    def select(self, prompt: Prompt) -> list[Region]:
        if prompt.box is None:
            return []
        labels = np.full(self.window.shape, cv2.GC_BGD, np.uint8)
        (left, top), (right, bottom) = self.window.to_window(np.reshape(prompt.box, (2, 2))).clip(1).astype(int)
        labels[:-1, :-1][top : bottom + 1, left : right + 1] = cv2.GC_PR_FGD
        for points, label in ((prompt.inside, cv2.GC_FGD), (prompt.outside, cv2.GC_BGD)):
            for point in points:
                cv2.circle(labels, self.window.to_window(np.array(point)).astype(int), _POINT_RADIUS, label, -1)
        if min(np.count_nonzero(labels), np.count_nonzero(labels == cv2.GC_BGD)) < _FEWEST_PIXELS:
            return []
        cv2.setRNGSeed(0)  # its colour models start from random clusters
        cv2.grabCut(self.pixels, labels, None, np.zeros((1, 65)), np.zeros((1, 65)), _ROUNDS, cv2.GC_INIT_WITH_MASK)
        inside = np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.float32)
        region = Region(self.window.pasted(cv2.GaussianBlur(inside, (3, 3), 0), self.shape) > 0.5, _QUALITY)
        return [region] if region.area else []
