"""The stage that takes the light out of the aligned pictures."""

from collections.abc import Sequence

from texbender.recovery.aligner import Aligner
from texbender.recovery.alignment import Alignment
from texbender.recovery.evidence import Evidence
from texbender.recovery.finish import KnownFinish
from texbender.recovery.observation import observe_all
from texbender.renderers.lighting import Environment
from texbender.texturing.options import TextureOptions

_SPAN_PER_TEXEL = 0.75  # one side of an object fills at most this share of the maps' width
_LEAST_SPAN = 512  # pixels


def gather_evidence(
    aligner: Aligner, alignments: Sequence[Alignment], environment: Environment | None, options: TextureOptions
) -> Evidence:
    """Find what the pictures that show the mesh say about its material.

    Args:
        aligner: Holds the mesh.
        alignments: The pictures. Those that do not show it are left out.
        environment: Their light, if known.
        options: The job's, for its texture size and finish.

    Returns:
        The de-lit pictures, at one exposure.
    """
    span = max(int(_SPAN_PER_TEXEL * options.texture_size), _LEAST_SPAN)
    used = [alignment for alignment in alignments if alignment.shows_mesh]
    finish = KnownFinish(options.metallic, options.roughness)
    observations = observe_all(aligner.surface, aligner.visibility, used, span, environment, finish)
    return Evidence.matched(aligner.surface, observations, finish)
