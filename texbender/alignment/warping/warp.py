"""Find where each visible point of the mesh lies in the picture, by its outline and its inner edges."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.edges import Lines, PictureEdges
from texbender.alignment.outlines import area_of, crossings, nearest, normals_at, values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import STEP_PIXELS, Proxy
from texbender.alignment.pose.target import FEWEST_POINTS
from texbender.alignment.warping.graph import Graph, Matches
from texbender.arrays import Array, dot, length, smoothstep
from texbender.capture.window import Bounds, Window

_SPAN = 256  # pixels across the object; all distances below are in these
_MARGIN = 0.08  # of the object's size
_ROUNDS = 22  # of matching and solving
_STIFFNESS = (12.0, 0.5)  # in the first and the last round
_REACH = (70.0, 5.0)  # a match this far off counts a quarter
_SETTLED = 1.5  # a match this close needs no other partner
_ALIKE = 0.5  # cosine between the normals of a settled match
_NORMAL_REACH = 10.0  # how far apart opposed normals count as
_POINTS = 700  # on each outline
_INNER_FROM = 0.4  # of the rounds; before that, inner edges are too far off to be told apart
_INNER_REACH = 3.0  # within which an inner edge is sought
_INNER_WEIGHT = 0.4  # of a match on one, against the outline's 1
_UNMATCHED = (4.0, 8.0)  # an outline this far from the other: from matched to not
_LOST_REACH = 20.0  # how far inside an unmatched outline the surface counts as unseen


@dataclass(frozen=True)
class Warp:
    """A displacement field over a window on the picture."""

    bounds: Bounds  # of the object and the mesh together
    window: Window
    shift: Array  # [h, w, 2]: from where the camera shows a point to where the picture does, in the picture's pixels
    matched: Array  # [h, w] from 0 to 1; the rest counts as unseen


@dataclass(frozen=True)
class _Outline:
    at: Array
    normals: Array

    @classmethod
    def of(cls, mask: Array, clear: Array) -> "_Outline":
        points = crossings(mask)
        points = points[values_at(clear, points)]
        points = points[:: len(points) // _POINTS + 1]
        return cls(points, normals_at(mask, points))

    @property
    def keys(self) -> Array:
        return np.c_[self.at, _NORMAL_REACH * self.normals]


def find_warp(rgb: Array, mask: Array, covered: Array | None, proxy: Proxy, pose: Pose, bounds: Bounds) -> Warp | None:
    """Bend the mesh's view until its outline and inner edges lie on the picture's.

    Args:
        rgb: [H, W, 3].
        mask: [H, W], of the object.
        covered: [H, W], where something is in the way, if that is known.
        proxy: The mesh.
        pose: In the picture's pixels.
        bounds: Hold both the object and the mesh.

    Returns:
        The warp, or None if too little of an outline shows.
    """
    edges = PictureEdges(rgb, Window.around(bounds, _SPAN, _MARGIN))
    window = edges.window
    pose = pose.into(window)
    free = edges.visible if covered is None else edges.visible & (window.crop(covered) < 0.5)
    clear = cv2.erode(free.view(np.uint8), np.ones((7, 7), np.uint8)) > 0
    nearness = proxy.sketch(pose, window.width, window.height).nearness
    ours = _Outline.of(proxy.cover(pose, window.shape), clear)
    theirs = _Outline.of(window.crop(mask), clear)
    if min(len(ours.at), len(theirs.at), area_of(nearness)) < FEWEST_POINTS:
        return None
    step = STEP_PIXELS * pose.perspective / pose.scale
    graph = Graph(nearness, step)
    inner = Lines.of(proxy, pose, free)
    state = _fitted(graph, ours, theirs, inner[~inner.is_outline], edges)

    at = graph.moved(state, graph.node_at(ours.at), ours.at)
    is_lost = smoothstep(length(at - theirs.at[nearest(theirs.at, at)]), *_UNMATCHED)
    # What lies nearer to a stretch of outline that found no partner than to one that did is itself unmatched.
    closest = nearest(ours.at, graph.pixels)
    lost = is_lost[closest] * (length(graph.pixels - ours.at[closest]) < _LOST_REACH)
    shift_and_lost = graph.smoothed(np.c_[graph.moved(state, graph.node, graph.pixels) - graph.pixels, lost])
    shift = shift_and_lost[:, :2]
    matched = (1 - shift_and_lost[:, 2]) * _in_view(graph.pixels + shift, nearness, step)
    fields = ((shift / window.zoom)[graph.closest_pixel], matched[graph.closest_pixel])
    return Warp(bounds, window, *(field.astype(np.float32) for field in fields))


def _fitted(graph: Graph, ours: _Outline, theirs: _Outline, inner: Lines, edges: PictureEdges) -> Array:
    """The graph's state. It starts stiff and reaches far, and ends supple and short-sighted."""
    inner = inner[np.arange(0, len(inner), len(inner) // _POINTS + 1)]
    inner_node = graph.nearer_node_at(inner.at, inner.normals)
    node = graph.node_at(ours.at)
    state = graph.rest
    schedule = zip(np.geomspace(*_STIFFNESS, _ROUNDS), np.geomspace(*_REACH, _ROUNDS), strict=True)
    for number, (stiffness, reach) in enumerate(schedule):
        moved = _Outline(graph.moved(state, node, ours.at), graph.turned(state, node, ours.normals))
        mine, other, weight = _paired(moved, theirs, reach)
        parts = [(node[mine], ours.at[mine], theirs.at[other], theirs.normals[other], weight)]
        if number >= _INNER_FROM * _ROUNDS and len(inner):
            at = graph.moved(state, inner_node, inner.at)
            normals = graph.turned(state, inner_node, inner.normals)
            offset, sure = edges.closest_edge(at, normals, _INNER_REACH)
            parts.append((inner_node, inner.at, at + offset[:, None] * normals, normals, _INNER_WEIGHT * sure))
        nodes, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        state = graph.solved(state, nodes, Matches(*columns), stiffness)
    return state


def _paired(ours: _Outline, theirs: _Outline, reach: float) -> tuple[Array, Array, Array]:
    """Indices into each outline, and weights.

    A stretch that has no partner yet looks for one that has none either, so that a lowered arm finds the mesh's
    raised arm, and not the body beside it.
    """
    partners = [nearest(b.keys, a.keys) for a, b in ((ours, theirs), (theirs, ours))]
    loose = [
        np.flatnonzero((length(a.at - b.at[partner]) > _SETTLED) | (dot(a.normals, b.normals[partner]) < _ALIKE))
        for a, b, partner in ((ours, theirs, partners[0]), (theirs, ours, partners[1]))
    ]
    if all(map(len, loose)):
        partners[0][loose[0]] = loose[1][nearest(theirs.keys[loose[1]], ours.keys[loose[0]])]
        partners[1][loose[1]] = loose[0][nearest(ours.keys[loose[0]], theirs.keys[loose[1]])]
    mine = np.r_[np.arange(len(ours.at)), partners[1]]
    other = np.r_[partners[0], np.arange(len(theirs.at))]
    distance = length(theirs.at[other] - ours.at[mine])
    alike = dot(ours.normals[mine], theirs.normals[other]).clip(0)
    return mine, other, alike / (1 + (distance / reach) ** 2) ** 2


def _in_view(moved: Array, nearness: Array, step: float) -> Array:
    """[pixels]: false where another part has moved in front."""
    column, row = np.round(moved).astype(int).clip(0, np.array(nearness.shape[::-1]) - 1).T
    own = nearness[nearness > 0]
    nearest_there = np.zeros_like(nearness)
    np.maximum.at(nearest_there, (row, column), own)
    return own > cv2.morphologyEx(nearest_there, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))[row, column] - 2 * step
