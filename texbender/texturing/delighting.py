"""The stage that takes the light out of the aligned pictures."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from texbender.alignment.aligner import MOST_FEW, Aligner
from texbender.alignment.view import View
from texbender.appearance.metallic_roughness import KnownMetalRough
from texbender.appearance.observation import Observation, observe_all, seen_metal_rough
from texbender.capture.frame import Frame
from texbender.capture.window import bounds_of
from texbender.fusion.capture import FusedCapture
from texbender.fusion.evidence import Evidence
from texbender.renderers.lighting import Environment
from texbender.texturing.options import TextureOptions

_SPAN_PER_TEXEL = 0.75  # one side of an object fills at most this share of the maps' width
_LEAST_SPAN = 512  # pixels
_MOSTLY_METAL = 0.6  # of the seen surface
_ALL_METAL = 0.85
_KEY_SPAN = 384  # pixels across the object, in the frames of a capture whose light is estimated
_WORTH_REDUCING = 0.5  # a zoom


def gather_evidence(
    aligner: Aligner, views: Sequence[View], environment: Environment | None, options: TextureOptions
) -> Evidence:
    """Find what the pictures that show the mesh say about its material.

    Args:
        aligner: Holds the mesh.
        views: The pictures. Those that do not show it are left out.
        environment: Their light, if known.
        options: The job's, for its texture size, metallic and roughness.

    Returns:
        The de-lit pictures, at one exposure.
    """
    span = max(int(_SPAN_PER_TEXEL * options.texture_size), _LEAST_SPAN)
    used = [view for view in views if view.shows_mesh]
    metal_rough = KnownMetalRough(options.metallic, options.roughness)
    surface = aligner.surface
    visibility = aligner.visibility
    if len(used) <= MOST_FEW:
        return Evidence.matched(
            surface, observe_all(surface, visibility, used, span, environment, metal_rough), metal_rough
        )

    def observe_keys(keys: list[View]) -> list[Observation]:
        small = [_reduced(view) for view in keys]
        observations = observe_all(surface, visibility, small, _KEY_SPAN, environment, metal_rough, subsampled=False)
        return [replace(observation, view=view) for observation, view in zip(observations, keys, strict=True)]

    fused = FusedCapture.of(surface, visibility, used, span, observe_keys)
    if fused is None:
        return Evidence([], metal_rough)
    metallic = (
        seen_metal_rough(surface, fused.observations)[0] if metal_rough.metallic is None else metal_rough.metallic
    )
    if metallic < _MOSTLY_METAL:
        return Evidence.captured(surface, fused, metal_rough)
    # A metal's frames agree on nothing until their reflections are out, so the best few are de-lit one by one.
    if metal_rough.metallic is None and metallic > _ALL_METAL:
        metal_rough = replace(metal_rough, metallic=1.0)
    best = fused.ranked[:MOST_FEW]
    observations = observe_all(surface, visibility, best, span, environment, metal_rough, subsampled=False)
    return replace(Evidence.matched(surface, observations, metal_rough), anchor=fused.anchor)


def _reduced(view: View) -> View:
    """`view` with its mask drawn, and in no more pixels than its light is estimated at."""
    mask = view.mask
    zoom = _KEY_SPAN / max(*bounds_of(mask)[2:], 1)
    if zoom > _WORTH_REDUCING or view.warp:
        return replace(view, stored_mask=mask)
    rgb = view.reduced(math.ceil(zoom * max(mask.shape)))
    size = rgb.shape[1::-1]
    mask = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)
    camera = replace(view.camera.resized(*size), distortion=(), mirrored=False)
    frame = Frame.of(rgb, name=view.name, given_mask=np.full(mask.shape, 255, np.uint8))
    return replace(view, frame=frame, stored_mask=mask, camera=camera)
