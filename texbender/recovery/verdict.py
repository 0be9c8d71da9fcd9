"""Whether a picture is surely placed, should be checked, or shows something else; and why, in plain words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from texbender.recovery.clues import Clues
from texbender.recovery.pose.model import tilt
from texbender.recovery.pose.refine import Fit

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

CONVINCING = 3.0  # in likeness

# The log odds that a picture shows this mesh or one much like it, and not some other object. These are rounded from a
# logistic regression on meshes paired with their own pictures, with distorted ones, and with other objects'.
_LIKENESS_BIAS = -9.5
_USUAL_GAP = 0.0136  # of the object's size
_GAP_FLOOR = 0.003
_GAP_COST = 4.5  # for each factor of e
_INTRICACY_WORTH = 4.8  # few things fit an intricate outline by chance
_OVERLAP_FLOOR = 0.02
_INTRICACY_FLOOR = 0.002
_LUMP_COST = 4.5  # if all the disagreement is in lumps, as of other parts, and none in slivers
_EDGE_MATCH_WORTH = 12.3
_TILT_COST = 5.3
_Z_UP_TILT = 0.35  # how tilted an upright mesh counts as, if its file has Z up, as CAD and printing files do
# The same where only a part of the outline can fit.
_PARTIAL_BIAS = -5.8
_SHARED_WORTH = 8.0
_PARTIAL_TILT_COST = 0.5
# A corner of anything fits a corner of something else.
_CUT_OFF_COST = 7.0  # for each factor of e by which the frame shrinks the silhouette

_EXACT_GAP = 0.004  # of the object's size
_EXACT_SHARED = 0.75  # of the cut-out's outline
_GOOD_OVERLAP = 0.92
_NOTABLE_PART = 0.025  # of the object's area
_GOOD_SUPPORT = 0.5  # of the mesh's outline
_MANY_LINES = 0.5  # inner lines, against the outline's length
_FEW_INNER_EDGES = 0.05
_WEAK_EDGE_MATCH = 0.12


@dataclass(frozen=True)
class Doubt:
    reason: str  # a sentence that names no option, so that any interface can show it
    remedy: Remedy


def is_exact(clues: Clues) -> bool:
    """Whether the mesh has the very shape of the object, as far as that shows."""
    return clues.gap < _EXACT_GAP or (clues.shared > _EXACT_SHARED and clues.extra < _NOTABLE_PART)


def likeness(clues: Clues, fit: Fit, is_partial: bool) -> float:
    """Log odds that the picture shows this mesh. `is_partial` says that only a part of the outline was fitted."""
    rotation = fit.pose.rotation
    tilted = float(min(tilt(rotation), tilt(rotation[:, [0, 2, 1]]) + _Z_UP_TILT))
    gap = np.sqrt(clues.gap * fit.outline_error)
    misfit = 1 - clues.overlap + _OVERLAP_FLOOR
    whole = (
        _LIKENESS_BIAS
        - _GAP_COST * np.log((gap + _GAP_FLOOR) / _USUAL_GAP)
        + _INTRICACY_WORTH * np.log(misfit / (gap + _INTRICACY_FLOOR))
        - _LUMP_COST * (clues.missing + clues.extra) / misfit
        + _EDGE_MATCH_WORTH * fit.edge_match
        - _TILT_COST * tilted
    )
    partial = (
        _PARTIAL_BIAS
        + _SHARED_WORTH * clues.shared
        + _EDGE_MATCH_WORTH * max(fit.edge_match, clues.inner_support)
        - _PARTIAL_TILT_COST * tilted
    )
    return float((max(whole, partial) if is_partial else whole) + _CUT_OFF_COST * np.log(clues.in_frame + 1e-3))


def doubts_about(clues: Clues, as_cut: Clues, fit: Fit, cut_is_ours: bool) -> list[Doubt]:
    """Why a picture that is used should be checked. `clues` are of its final matte, and `as_cut` of the first."""
    doubts = []
    if clues.missing > _NOTABLE_PART and clues.extra < _NOTABLE_PART:
        reason = f"About {clues.missing:.0%} of the mesh is hidden or missing in it, and counts as unseen."
        doubts.append(Doubt(reason, "picture"))
    elif (overlap := min(clues.overlap, as_cut.overlap)) < _GOOD_OVERLAP or clues.extra > _NOTABLE_PART:
        doubts.append(Doubt(f"The object's outline and the mesh's differ: they overlap by {overlap:.0%}.", "outline"))
    if cut_is_ours and clues.outline_support < _GOOD_SUPPORT:
        reason = f"The picture has an edge along only {clues.outline_support:.0%} of the mesh's outline."
        doubts.append(Doubt(reason, "outline"))
    shows_no_creases = clues.inner_support < _FEW_INNER_EDGES and fit.edge_match < _WEAK_EDGE_MATCH
    if clues.inner_length > _MANY_LINES and shows_no_creases:
        doubts.append(Doubt("The mesh's creases do not show in it, so the mesh may be turned the wrong way.", "pose"))
    return doubts
