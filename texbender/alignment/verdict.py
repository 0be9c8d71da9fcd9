"""Whether a picture is surely placed, should be checked, or shows something else; and why, in plain words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from texbender.alignment.measures import FitMeasures
from texbender.alignment.pose.model import tilt
from texbender.alignment.pose.refine import Fit

Verdict = Literal["sure", "check", "not used"]
Remedy = Literal["point", "outline", "pose", "picture", "download"]
"""What a user can do: say which object it is, correct its outline or its pose, add a picture, or fetch SAM."""

ADVICE: dict[Remedy, str] = {
    "point": "Say where the object is with --at X,Y, or give a mask or a camera.",
    "outline": "--keep DIR writes its mask and an overlay; correct the mask, and pass it back with --mask.",
    "pose": "See the overlay that --keep DIR writes; if it is wrong, give --camera, or turn it in `texbender ui`.",
    "picture": "Another picture can fill that in.",
    "download": "Run `texbender download matte` when you are online, or give a mask.",
}

CONVINCING = 3.0  # log odds

# The log odds that a picture shows this mesh or one much like it, and not some other object. These are rounded from a
# logistic regression on meshes paired with their own pictures, with distorted ones, and with other objects'.
_LIKENESS_BIAS = -9.5
_USUAL_GAP = 0.0136  # of the object's size
_GAP_FLOOR = 0.003  # of the object's size: what a segmenter alone causes
_GAP_COST = 4.5  # for each factor of e
_INTRICACY_WEIGHT = 4.8  # few things fit an intricate outline by chance
_OVERLAP_FLOOR = 0.02  # the misfit in overlap that a segmenter alone causes
_INTRICACY_FLOOR = 0.002  # of the object's size
_LUMP_COST = 4.5  # if all the disagreement is in lumps, as of other parts, and none in slivers
_EDGE_MATCH_WEIGHT = 12.3  # for inner edges that correlate fully
_TILT_COST = 5.3  # for a pose that is upside down
_Z_UP_TILT = 0.35  # how tilted an upright mesh counts as, if its file has Z up, as CAD and printing files do
# The same where only a part of the outline can fit.
_PARTIAL_BIAS = -5.8
_SHARED_WEIGHT = 8.0  # for an outline that meets all the way
_PARTIAL_TILT_COST = 0.5
# A corner of anything fits a corner of something else.
_CUT_OFF_COST = 7.0  # for each factor of e by which the frame shrinks the silhouette

_EXACT_GAP = 0.004  # of the object's size
_EXACT_SHARED = 0.75  # of the mask's outline
_GOOD_OVERLAP = 0.92  # with less, the result may show the misfit
_NOTABLE_PART = 0.025  # of the object's area
_GOOD_SUPPORT = 0.5  # of the mesh's outline
_MANY_LINES = 0.5  # inner lines, against the outline's length
_FEW_INNER_EDGES = 0.05  # of the inner lines, beyond chance
_WEAK_EDGE_MATCH = 0.12  # a correlation that chance gives
_IN_FRAME_FLOOR = 1e-3  # keeps the logarithm finite for a mesh that is out of view


@dataclass(frozen=True)
class Doubt:
    """A reason to check a picture, and what a user can do about it."""

    reason: str  # a sentence that names no option, so that any interface can show it
    remedy: Remedy
    places: tuple[tuple[int, int], ...] = ()  # the pixels that `reason` names, in its order


def is_exact(measures: FitMeasures) -> bool:
    """Whether, by these `measures`, the mesh has the very shape of the object, as far as that shows."""
    return measures.gap < _EXACT_GAP or (measures.shared > _EXACT_SHARED and measures.extra < _NOTABLE_PART)


def match_log_odds(measures: FitMeasures, fit: Fit, is_partial: bool) -> float:
    """Weigh whether a picture shows this mesh, or some other object.

    Args:
        measures: Of the mesh over the picture.
        fit: The search's own.
        is_partial: Whether only a part of the outline was fitted.

    Returns:
        The log odds that it shows this mesh.
    """
    tilted = min(fit.tilt, float(tilt(fit.pose.rotation, np.eye(3)[2])) + _Z_UP_TILT)
    gap = np.sqrt(measures.gap * fit.outline_error)
    misfit = 1 - measures.overlap + _OVERLAP_FLOOR
    whole = (
        _LIKENESS_BIAS
        - _GAP_COST * np.log((gap + _GAP_FLOOR) / _USUAL_GAP)
        + _INTRICACY_WEIGHT * np.log(misfit / (gap + _INTRICACY_FLOOR))
        - _LUMP_COST * (measures.missing + measures.extra) / misfit
        + _EDGE_MATCH_WEIGHT * fit.edge_match
        - _TILT_COST * tilted
    )
    partial = (
        _PARTIAL_BIAS
        + _SHARED_WEIGHT * measures.shared
        + _EDGE_MATCH_WEIGHT * max(fit.edge_match, measures.inner_support)
        - _PARTIAL_TILT_COST * tilted
    )
    return float(
        (max(whole, partial) if is_partial else whole) + _CUT_OFF_COST * np.log(measures.in_frame + _IN_FRAME_FLOOR)
    )


def doubts_about(measures: FitMeasures, as_cut: FitMeasures, fit: Fit, cut_is_ours: bool) -> list[Doubt]:
    """List why a picture that is used should be checked.

    Args:
        measures: Of its final mask.
        as_cut: Of its mask before the mesh's outline mended it.
        fit: The search's own.
        cut_is_ours: Whether the mask was made automatically.

    Returns:
        The doubts; none, if it is surely placed.
    """
    doubts = []
    if measures.missing > _NOTABLE_PART and measures.extra < _NOTABLE_PART:
        reason = f"About {measures.missing:.0%} of the mesh is hidden or missing in it, and counts as unseen."
        doubts.append(Doubt(reason, "picture"))
    elif min(measures.overlap, as_cut.overlap) < _GOOD_OVERLAP or measures.extra > _NOTABLE_PART:
        # With no figure: a thin object overlaps by 60% when it is placed right, and a wrong blob by 90%.
        doubts.append(Doubt("The object's outline and the mesh's differ.", "outline"))
    if cut_is_ours and measures.outline_support < _GOOD_SUPPORT:
        reason = f"The picture has an edge along only {measures.outline_support:.0%} of the mesh's outline."
        doubts.append(Doubt(reason, "outline"))
    shows_no_creases = measures.inner_support < _FEW_INNER_EDGES and fit.edge_match < _WEAK_EDGE_MATCH
    if measures.inner_length > _MANY_LINES and shows_no_creases:
        doubts.append(Doubt("The mesh's creases do not show in it, so the mesh may be turned the wrong way.", "pose"))
    return doubts
