"""Whether a picture is surely placed, should be checked, or shows something else; and why, in plain words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from texbender.alignment.measures import FitMeasures
from texbender.alignment.odds import Evidence, log_odds
from texbender.alignment.pose.model import tilt
from texbender.alignment.pose.refine import Fit
from texbender.alignment.pose.search import Found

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
SURE_POSE = 1.5  # log odds that a pose is right, from which it needs no check

_USUAL_GAP = 0.0136  # of the object's size
_GAP_FLOOR = 0.003  # of the object's size: what a segmenter alone causes
_OVERLAP_FLOOR = 0.02  # the misfit in overlap that a segmenter alone causes
_INTRICACY_FLOOR = 0.002  # of the object's size
_Z_UP_TILT = 0.35  # how tilted an upright mesh counts as, if its file has Z up, as CAD and printing files do
_CLEAR_MARGIN = 1.5  # nats; a pose that trails by more is no rival at all

_EXACT_GAP = 0.004  # of the object's size
_EXACT_SHARED = 0.75  # of the mask's outline
_GOOD_OVERLAP = 0.92  # with less, the result may show the misfit
_NOTABLE_PART = 0.025  # of the object's area
_GOOD_SUPPORT = 0.5  # of the mesh's outline
_FEW_CREASES = 0.05  # of the inner lines, beyond chance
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


def likeness_evidence(measures: FitMeasures, fit: Fit) -> Evidence:
    """What tells a picture of this mesh, or of one much like it, from another object's: of `measures` and `fit`."""
    gap = _gap_of(measures, fit)
    misfit = 1 - measures.overlap + _OVERLAP_FLOOR
    return {
        "gap": _log_gap(gap),
        "intricacy": np.log(misfit / (gap + _INTRICACY_FLOOR)),  # few things fit an intricate outline by chance
        "lumps": (measures.missing + measures.extra) / misfit,  # as of other parts, and not slivers
        "edge_match": fit.edge_match,
        "tilt": _tilt_of(fit),
        "in_frame": np.log(measures.in_frame + _IN_FRAME_FLOOR),  # a corner of anything fits a corner of something else
    }


def pose_evidence(measures: FitMeasures, found: Found) -> Evidence:
    """What tells whether the search has `found` the right pose of the right mesh, with these `measures`."""
    fit = found.best
    return {
        "margin": min(found.margin, _CLEAR_MARGIN),
        "gap": _log_gap(_gap_of(measures, fit)),
        "edge_match": max(fit.edge_match, measures.inner_support),
        "tilt": _tilt_of(fit),
    }


def match_log_odds(measures: FitMeasures, fit: Fit, is_partial: bool) -> float:
    """The log odds that a picture shows this mesh, by its `measures` and its `fit`, which `is_partial` or whole."""
    evidence = likeness_evidence(measures, fit)
    odds = log_odds("likeness", evidence)
    if not is_partial:
        return float(odds)
    # What is partly hidden may be held at any tilt. The more of its outline meets, the less the rest counts.
    of_the_part = {
        "gap": _log_gap(_gap_of(measures, fit) * (1 - measures.shared)),
        "edge_match": max(fit.edge_match, measures.inner_support),
        "in_frame": evidence["in_frame"],
    }
    return float(max(odds, log_odds("likeness", of_the_part)))


def _gap_of(measures: FitMeasures, fit: Fit) -> float:
    return float(np.sqrt(measures.gap * fit.outline_error))


def _log_gap(gap: float) -> float:
    return float(np.log((gap + _GAP_FLOOR) / _USUAL_GAP))


def _tilt_of(fit: Fit) -> float:
    return min(fit.tilt, float(tilt(fit.pose.rotation, np.eye(3)[2])) + _Z_UP_TILT)


def doubts_about(measures: FitMeasures, unmended: FitMeasures, mask_source: str) -> list[Doubt]:
    """List why a picture that is used should be checked.

    Args:
        measures: Of its final mask.
        unmended: Of its mask before the mesh's outline mended it.
        mask_source: Where the mask came from.

    Returns:
        The doubts; none, if it is surely placed.
    """
    doubts = []
    if measures.missing > _NOTABLE_PART and measures.extra < _NOTABLE_PART:
        reason = f"About {measures.missing:.0%} of the mesh is hidden or missing in it, and counts as unseen."
        doubts.append(Doubt(reason, "picture"))
    elif min(measures.overlap, unmended.overlap) < _GOOD_OVERLAP or measures.extra > _NOTABLE_PART:
        # With no figure: a thin object overlaps by 60% when it is placed right, and a wrong blob by 90%.
        doubts.append(Doubt("The object's outline and the mesh's differ.", "outline"))
    # A mask in a file of its own may be another picture's, but is believed if the mesh's creases show.
    needs_edges = mask_source == "automatic" or (mask_source == "mask" and measures.inner_support < _FEW_CREASES)
    if needs_edges and measures.outline_support < _GOOD_SUPPORT:
        reason = f"The picture has an edge along only {measures.outline_support:.0%} of the mesh's outline."
        doubts.append(Doubt(reason, "outline"))
    return doubts
