"""Move a pose that is nearly right onto the picture's own edges, which are more exact than any mask."""

import numpy as np

from texbender.alignment.edges import Lines, PictureEdges
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Constraints, gauss_newton_step
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import FEWEST_POINTS
from texbender.arrays import dot

_REACHES = (3.0, 2.0, 1.2)  # the picture's pixels within which an edge is sought, in each round
_SEARCHES = 2  # for each drawing of the mesh
_STEPS = 3  # for each search
_SPREAD = 0.7  # of the reach: a gap this wide counts a quarter
_INNER_WEIGHT = 0.7  # a crease is less sure to show than the outline
_SHARP = 0.6  # pixels within which a line counts as lying on its edge
_LEAST_GAIN = 1.05  # in the share of lines that do; less is what any pose gains by chance
_FREE_OFF_AXIS_GAIN = 1.06  # what two more free numbers must add to that
_LEAST_SHARE = 0.3  # with fewer lines on edges, the mesh is not this object's exact shape


def snapped(pose: Pose, proxy: Proxy, edges: PictureEdges) -> Pose:
    """`pose` moved until `proxy` lies on `edges`, in the picture's pixels; or unchanged, if that gains little."""
    start = pose.into(edges.window)
    held = _slid(start, proxy, edges, _REACHES, free_off_axis=False)
    free = _slid(held, proxy, edges, _REACHES[1:], free_off_axis=True)
    before, with_held, with_free = (_share_on_edges(option, proxy, edges) for option in (start, held, free))
    best, share = (free, with_free) if with_free > _FREE_OFF_AXIS_GAIN * with_held else (held, with_held)
    return best.out_of(edges.window) if share > max(_LEAST_GAIN * before, _LEAST_SHARE) else pose


def _slid(pose: Pose, proxy: Proxy, edges: PictureEdges, reaches: tuple[float, ...], free_off_axis: bool) -> Pose:
    off_axis = pose.off_axis
    for reach in reaches:
        lines = Lines.of(proxy, pose, edges.visible)
        if len(lines) < FEWEST_POINTS:
            break
        points = pose.lift(lines.at, lines.nearness)
        importance = np.where(lines.is_outline, 1, _INNER_WEIGHT) / len(lines)
        for _ in range(_SEARCHES):
            at = pose.project(points)[:, :2]
            offset, sure = edges.closest_edge(at, lines.normals, reach)
            goal = at + offset[:, None] * lines.normals
            for _ in range(_STEPS):
                rows = pose.project(points)
                gap = dot(goal - rows[:, :2], lines.normals)
                weight = importance * sure / (1 + (gap / (_SPREAD * reach * edges.pixel_size)) ** 2) ** 2
                pose, _ = gauss_newton_step(
                    pose, Constraints(rows, lines.normals, gap, weight), _SHARP, off_axis, free_off_axis
                )
    return pose


def _share_on_edges(pose: Pose, proxy: Proxy, edges: PictureEdges) -> float:
    lines = Lines.of(proxy, pose, edges.visible)
    if len(lines) < FEWEST_POINTS:
        return 0.0
    offset, sure = edges.closest_edge(lines.at, lines.normals, _REACHES[-1])
    on_edge = sure * np.exp(-0.5 * (offset / (_SHARP * edges.pixel_size)) ** 2)
    return float(np.average(on_edge, weights=np.where(lines.is_outline, 1, _INNER_WEIGHT)))
