"""From a mask and a pose to an alignment: the verdict on them, and a warp if the shapes differ."""

import numpy as np

from texbender.alignment.measures import FitMeasures, Overlay
from texbender.alignment.odds import log_odds
from texbender.alignment.outlines import typical_gap
from texbender.alignment.placing import Placing
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.refine import Fit, measure
from texbender.alignment.pose.search import ROUGH_SPAN, Found, PoseFinder, fine_target
from texbender.alignment.pose.target import Target
from texbender.alignment.verdict import CONVINCING, SURE_POSE, Doubt, doubts_about, match_log_odds, pose_evidence
from texbender.alignment.view import MaskSource, Rival, View
from texbender.alignment.warping.warp import find_warp
from texbender.arrays import Array
from texbender.capture.frame import Frame
from texbender.renderers.camera import Camera

_WARP_GAP = 0.002  # of the window's size, but at least a pixel: outlines that typically lie further apart are warped
_WARP_EXTRA = 0.015  # and so are those of an object that has this share of its area outside the mesh's
_EXACT_SUPPORT = 0.7  # of the outline
_INNER_WEIGHT = 0.1  # in overlap
_CHECK_POSES = 16  # tried against a user's camera
_CLEARLY_BETTER = 0.7  # nats by which one must beat it, to cast doubt on it
_UNQUESTIONED_GAP = 0.0015  # of the object's size

_EDGE_ON = Doubt("The mesh is seen edge-on, and so would fit almost any thin thing.", "point")


def fixed_pose(pose: Pose) -> Found:
    """A pose that is known, in the place of a search's result. Its fit is measured when it is judged."""
    return Found(Fit(pose, np.nan, np.nan, np.nan, np.nan), [], [])


def assessed(frame: Frame, source: MaskSource, placing: Placing, finder: PoseFinder, given: Camera | None) -> View:
    """Judge a picture's mask and pose, and warp it if its shape differs from the mesh's.

    Args:
        frame: The picture.
        source: Where the mask came from.
        placing: The mask and the pose.
        finder: For the mesh.
        given: The user's camera, which has the placing's pose. It is always used, however doubtful.

    Returns:
        The alignment, with its verdict.
    """
    rgb = frame.rgb
    width, height = frame.size
    mask = placing.mask if placing.mended is None else placing.mended
    overlay = Overlay.of(rgb, np.maximum(placing.mask, mask), finder.fine, placing.pose)
    measures = FitMeasures.of(overlay, mask)
    own = measures if placing.mended is None else FitMeasures.of(overlay, placing.mask)
    fit = placing.found.best
    if np.isnan(fit.overlap):  # no search has measured it
        fit = measure(placing.pose, finder.medium, fine_target(rgb, mask))
    odds = match_log_odds(own, fit, placing.tolerance != "whole") + placing.prior
    shows_mesh = given is not None or bool(odds > 0)
    doubts = doubts_about(measures, own, source)
    if doubts and finder.is_edge_on(placing.pose):
        doubts.append(_EDGE_ON)
    if given and measures.gap > _UNQUESTIONED_GAP:
        doubts += _better_pose(rgb, mask, placing.pose, finder)
    if not doubts and odds < CONVINCING:
        doubts.append(Doubt("Only a rough likeness speaks for it: it may show some other object.", "outline"))
    rests_on_search = np.isfinite(placing.found.margin) and np.isfinite(placing.prior)  # no other picture vouches
    if (
        rests_on_search
        and not (doubts or placing.found.rivals)
        and log_odds("pose", pose_evidence(own, placing.found)) < SURE_POSE
    ):
        doubts.append(Doubt("Little tells its pose from others, so the mesh may be turned the wrong way.", "pose"))
    doubts += placing.doubts
    if not shows_mesh:
        reason = f"It seems to show some other object: the outlines overlap by {own.overlap:.0%} at best."
        doubts = [Doubt(reason, "point"), *(doubt for doubt in doubts if doubt.remedy == "download")]
    warp = None
    if shows_mesh and placing.tolerance != "hidden" and _needs_warp(overlay, mask, measures):
        warp = find_warp(rgb, mask, placing.covered, finder.medium, placing.pose, overlay.bounds)
    camera = given or placing.pose.camera(width, height)
    rivals = [
        Rival(fit.pose.camera(width, height), fit.overlap, float(degrees_between(fit.pose.rotation, camera.rotation)))
        for fit in placing.found.rivals
    ]
    return View(
        frame,
        mask,
        source,
        camera,
        own.overlap,
        shows_mesh,
        fit=float(own.overlap + _INNER_WEIGHT * measures.inner_support),
        is_exact=warp is None and placing.mended is not None and measures.outline_support > _EXACT_SUPPORT,
        masked_by=placing.masked_by,
        warp=warp,
        rivals=rivals if shows_mesh else [],
        candidates=[camera, *(pose.camera(width, height) for pose in placing.found.others)],
        doubts=doubts,
    )


def _needs_warp(overlay: Overlay, mask: Array, measures: FitMeasures) -> bool:
    """Where most of the outline agrees, what the mask lacks is hidden, and bending the picture would do harm."""
    edges = overlay.edges
    cropped = edges.window.crop(mask) * edges.visible
    cover = overlay.cover * edges.visible
    gap = min(typical_gap(cover, cropped), 3 * typical_gap(cropped, cover))
    least_gap = max(edges.pixel_size * min(edges.window.zoom, 1), _WARP_GAP * max(cropped.shape))
    return measures.extra > _WARP_EXTRA or gap > least_gap


def _better_pose(rgb: Array, mask: Array, pose: Pose, finder: PoseFinder) -> list[Doubt]:
    """A doubt, if the picture is clearly of another side than the user's camera says."""
    fits = finder.rough_fits(rgb, mask, _CHECK_POSES, [pose])
    own = min(
        (fit.data_cost for fit in fits if finder.look_alike(pose, fit.pose)),
        default=measure(pose, finder.rough, Target(rgb, mask, ROUGH_SPAN)).data_cost,
    )
    if fits[0].data_cost > own - _CLEARLY_BETTER:
        return []
    degrees = degrees_between(fits[0].pose.rotation, pose.rotation)
    return [Doubt(f"The mesh fits it clearly better when turned by {degrees:.0f}°.", "pose")]
