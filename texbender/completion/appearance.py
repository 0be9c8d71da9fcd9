"""What the pictures show at each node: its colour, and whether it holds anything that would be recognised."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from texbender.appearance.observation import Seen
from texbender.arrays import Array, dot, length, sum_by
from texbender.completion.nodes import Nodes
from texbender.completion.palette import nearest_centre, palette_of
from texbender.fusion.evidence import Evidence

_SURENESS_GAIN = 1.3  # a node counts as wholly seen before all its texels are
_BACKGROUND_SHARE = 0.7  # of a patch; a colour that covers this much is its background
_MARK_TONE = 0.17  # from the background
_BUSY_TONE = 0.04  # the spread within a node
_BUSY_ALL_OVER = 0.7  # of what is seen of a patch
_STRAY_WORDS = 0.15  # likewise; bits of a busy pattern pass for words
_LEAST_WORDS = 0.003  # of the seen surface, on one patch; less is likelier a stray match
_STRAY_ON_ROUND = 0.1  # of a round patch's busy area; bits of knit and fur pass for words too
_BODY_SHARE = 0.05  # of the surface
_SURROUNDINGS_HOLD = 0.02  # a node's surroundings reach about 1 / √this cells
_SPOT_SHARE = 0.35  # of its surroundings, at most, have a spot's colour
_SPOT_TONE = 0.11  # from their mean
_SPOT_MARGIN = 2  # cells, so that the shading round two eyes and a nose goes with them
_MOTTLING = 1.5  # and so many times the usual distance more, since glitter and mottling are no spots
_LABEL_REACH = 0.5  # mesh radii
_LABEL_SHARE = 0.08  # of the surface; a flat or rolled patch this large may be the side of a pack
_ROUND = 0.02  # the least variance of normals in any direction: planes, cylinders and cones have none


@dataclass(frozen=True)
class Appearance:
    """Tone is the square root of linear colour."""

    colour: Array  # [N, 3] linear
    known: Array  # [N], from 0 to 1: how surely the node is seen
    detail: Array  # [N], from 0 to 1: how sharply
    contrast: Array  # [N]: the spread of tone within it
    lettered: Array  # [N] booleans
    marked: Array  # [N] booleans: on or beside something that stands out from a plain patch, such as an eye
    spotted: Array  # [N] booleans: on or beside a small, bold spot on a smooth body of any colours, such as an eye
    withheld: Array  # [N] booleans: what the user does not want copied at all
    is_label: Array  # [N] booleans: on the side of a box, a can or a bottle, whose artwork may well come round again
    is_patterned: Array  # [N] booleans: on a patch that is busy all over, as stained glass is, where repeats pass

    @classmethod
    def of(cls, nodes: Nodes, evidence: Evidence, seen: Seen, is_plain: bool = False) -> "Appearance":
        """The look of the `nodes`. `seen` is what the `evidence` shows of the texels that they were gathered from.

        With `is_plain`, lettering and emblems are withheld.
        """

        def values_at(part: slice) -> Array:
            return np.hstack([seen.colour[part], np.sqrt(seen.colour[part]), seen.detail[part, None]])

        means, weight = nodes.mean_of(values_at, seen.confidence**2)
        colour = means[:, :3].clip(0, 1)
        known = np.minimum(_SURENESS_GAIN * np.sqrt(weight), 1)
        contrast = np.sqrt((means[:, :3].sum(1) - dot(means[:, 3:6], means[:, 3:6])).clip(0))
        marked = _marked(nodes, np.sqrt(colour), contrast, known)
        words = (known > 0) & evidence.lettering_at(nodes.points, nodes.normals, nodes.patch, nodes.cell / 2)
        lettered = _with_label(nodes, words, marked | (contrast > _BUSY_TONE), known)
        has_lettering = np.bincount(nodes.patch, lettered)[nodes.patch] > 0
        is_label = has_lettering | ((nodes.patch_area > _LABEL_SHARE) & ~_on_round_patch(nodes))
        busy, worded, shown = nodes.patch_mean(np.c_[known * (contrast > _BUSY_TONE), known * words, known]).T
        is_patterned = (busy > _BUSY_ALL_OVER * shown) & (worded < _STRAY_WORDS * shown)
        detail = means[:, 6] / means[:, 6].max()
        spotted = _spotted(nodes, np.sqrt(colour), known, (nodes.patch_area > _BODY_SHARE) & _on_round_patch(nodes))
        withheld = np.zeros(len(nodes), bool)
        if is_plain:  # the edges of an emblem too large to count as a mark are withheld too
            withheld = nodes.widened(lettered | spotted | ((marked | (contrast > _BUSY_TONE)) & ~is_patterned))
        return cls(colour, known, detail, contrast, lettered, marked, spotted, withheld, is_label, is_patterned)

    @property
    def distinctive(self) -> Array:
        """[N] booleans: whether a second copy of the node would be noticed."""
        return self.lettered | self.marked | (self.contrast > _BUSY_TONE)

    @property
    def is_label_art(self) -> Array:
        """[N] booleans: words, what stands around them, and the marks that are withheld."""
        return (self.lettered & ~self.is_patterned) | (self.withheld & (self.marked | self.spotted))


def _on_round_patch(nodes: Nodes) -> Array:
    """[N] booleans: whether the patch of each of the `nodes` curves both ways, as a head does and no label can."""
    _, patch = np.unique(nodes.patch, return_inverse=True)
    products = (nodes.normals[:, :, None] * nodes.normals[:, None]).reshape(-1, 9)
    means = sum_by(patch, np.c_[nodes.normals, products] * nodes.area[:, None], patch.max() + 1)
    means /= np.bincount(patch, nodes.area)[:, None]
    covariance = means[:, 3:].reshape(-1, 3, 3) - means[:, :3, None] * means[:, None, :3]
    return (np.linalg.eigvalsh(covariance)[:, 0] > _ROUND)[patch]


def _with_label(nodes: Nodes, words: Array, busy: Array, known: Array) -> Array:
    """Words are seldom alone, and script or small type is missed: what is `busy` near them is lettering too."""
    on_patch = np.bincount(nodes.patch, words * nodes.area)[nodes.patch]
    words = words & (on_patch > _LEAST_WORDS * (known @ nodes.area))
    busy_on_patch = np.bincount(nodes.patch, busy * nodes.area)[nodes.patch]
    words &= ~_on_round_patch(nodes) | (on_patch > _STRAY_ON_ROUND * busy_on_patch)
    if not words.any():
        return words
    keys = np.c_[nodes.points, nodes.patch]
    near = np.isfinite(cKDTree(keys[words]).query(keys[busy], distance_upper_bound=_LABEL_REACH)[0])
    words[np.flatnonzero(busy)[near]] = True
    return nodes.widened(words)


def _spotted(nodes: Nodes, tone: Array, known: Array, on_body: Array) -> Array:
    """[N] booleans. A generated mesh is all one patch, with no one background, so spots are judged by what is near."""
    sure = on_body & (known > 0.5)
    if not sure.any():
        return sure
    centres, _ = palette_of(tone[sure], nodes.area[sure])
    label = nearest_centre(tone, centres)
    is_like = (length(centres[:, None] - centres) < _MARK_TONE)[label]
    values = np.c_[is_like, tone, np.ones(len(nodes))] * known[:, None]
    sums = nodes.diffuse(values, np.full(len(nodes), _SURROUNDINGS_HOLD))
    around = sums[:, :-1] / (sums[:, -1:] + 1e-30)
    is_rare = around[np.arange(len(nodes)), label] < _SPOT_SHARE
    apart = length(tone - around[:, -3:])
    is_bold = apart > _SPOT_TONE + _MOTTLING * np.median(apart[sure])
    spotted = sure & is_rare & is_bold
    for _ in range(_SPOT_MARGIN):
        spotted = nodes.widened(spotted)
    return spotted


def _marked(nodes: Nodes, tone: Array, contrast: Array, known: Array) -> Array:
    sure = np.flatnonzero(known > 0.5)
    if not len(sure):
        return np.zeros(len(nodes), bool)
    centres, label = palette_of(tone[sure], nodes.area[sure])
    _, patch = np.unique(nodes.patch[sure], return_inverse=True)
    alike = length(centres[:, None] - centres) < _MARK_TONE
    shares = sum_by(patch, alike[label] * nodes.area[sure, None], patch.max() + 1)
    has_background = shares.max(1) > _BACKGROUND_SHARE * np.bincount(patch, nodes.area[sure])
    apart = length(tone[sure] - centres[shares.argmax(1)][patch]) + contrast[sure]
    marked = np.zeros(len(nodes), bool)
    marked[sure] = has_background[patch] & (apart > _MARK_TONE)
    return nodes.widened(marked)
