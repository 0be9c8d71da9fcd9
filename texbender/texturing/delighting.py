"""The stage that takes the light out of the aligned pictures."""

from collections.abc import Sequence

from texbender.alignment.aligner import Aligner
from texbender.alignment.view import View
from texbender.appearance.metallic_roughness import KnownFinish
from texbender.appearance.observation import observe_all
from texbender.fusion.evidence import Evidence
from texbender.renderers.lighting import Environment
from texbender.texturing.options import TextureOptions

_SPAN_PER_TEXEL = 0.75  # one side of an object fills at most this share of the maps' width
_LEAST_SPAN = 512  # pixels


def gather_evidence(
    aligner: Aligner, views: Sequence[View], environment: Environment | None, options: TextureOptions
) -> Evidence:
    """Find what the pictures that show the mesh say about its material.

    Args:
        aligner: Holds the mesh.
        views: The pictures. Those that do not show it are left out.
        environment: Their light, if known.
        options: The job's, for its texture size and finish.

    Returns:
        The de-lit pictures, at one exposure.
    """
    span = max(int(_SPAN_PER_TEXEL * options.texture_size), _LEAST_SPAN)
    used = [view for view in views if view.shows_mesh]
    finish = KnownFinish(options.metallic, options.roughness)
    observations = observe_all(aligner.surface, aligner.visibility, used, span, environment, finish)
    return Evidence.matched(aligner.surface, observations, finish)
