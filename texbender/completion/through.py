"""Copy straight through a smooth body. A generated mesh is too bent for a rigid mirror, but its two sides are alike."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, dot, smoothstep, unit
from texbender.completion.appearance import Appearance
from texbender.completion.nodes import Nodes
from texbender.geometry.surface import RAY_OFFSET, Surface
from texbender.geometry.symmetry import Symmetry

_SKIN = 0.75  # of the surface; a body is one patch, where a modelled thing has many
_TEXTURED = 0.012  # the mean contrast of a body whose back would look blank without a copy
_TOWARDS_CAMERA = 0.7  # a cosine
_LEVEL = 0.5  # the most that the line may rise, since a top says little of an underside
_ALONG_AN_AXIS = 0.95  # a cosine
_FLAT_SIDED = 0.6  # the most that a body's thickness may be of its width, for it to be seen from the side
_ERROR = 0.003  # mesh radii; what a copy may miss the surface by, between nodes
_SAME_FACING = 0.0, 0.4  # the cosine between a mirrored normal and the one that it lands on
_ALIKE_SIDES = 0.6  # the least mean of that cosine


@dataclass(frozen=True)
class Through:
    """A mirror whose plane follows the middle of the body."""

    mirror: Symmetry
    shift: Array  # [N, 3], after the mirror
    node: Array  # [N]: where each node's line leaves the body
    usable: Array  # [N], from 0 to 1
    is_flat_on: bool  # the lines cross the body where it is thinnest, and do not merely follow the camera

    @classmethod
    def find(cls, surface: Surface, nodes: Nodes, look: Appearance, up: Array) -> "Through | None":
        """For the `nodes` of `surface`, with `look` and `up`. None unless it is a textured body with two like sides."""
        is_skin = (nodes.patch_area > _SKIN) & ~look.is_label
        shown = nodes.area * look.known * is_skin
        if shown @ look.contrast <= _TEXTURED * shown.sum():
            return None
        spread, axes = np.linalg.eigh(np.cov(nodes.points.T, ddof=0, aweights=nodes.area))
        towards = unit(shown @ nodes.normals)
        is_flat_on = abs(axes[:, 0] @ towards) > _TOWARDS_CAMERA
        axis = axes[:, 0] if is_flat_on else towards
        if abs(axis @ up) > _LEVEL:
            return None
        mirror = Symmetry(np.eye(3) - 2 * np.outer(axis, axis), np.zeros(3), _ERROR)
        inward = -np.copysign(1, nodes.normals @ axis)[:, None] * axis
        hits = surface.caster.cast(nodes.anchors + RAY_OFFSET * inward, inward)
        far = nodes.anchors + np.where(hits.face >= 0, hits.distance + RAY_OFFSET, 0)[:, None] * inward
        node = nodes.nearest(far, surface.normals[hits.face], 2 * nodes.cell)
        lands = (hits.face >= 0) & (node >= 0)
        node = np.where(lands, node, np.arange(len(nodes)))
        cosine = lands * dot(mirror.turn(nodes.normals), nodes.normals[node])
        if shown @ cosine < _ALIKE_SIDES * shown.sum():
            return None
        # An animal has an eye on each side. A doll is as flat from front to back, but in glTF it faces along Z.
        is_side_on = is_flat_on and spread[0] < _FLAT_SIDED**2 * spread[1] and not is_front_to_back(mirror, up)
        barred = look.lettered | look.withheld | (look.spotted & (not is_side_on))
        usable = smoothstep(cosine, *_SAME_FACING) * (look.known * ~barred)[node]
        return cls(mirror, (far - mirror.move(nodes.anchors)).astype(np.float32), node, usable, bool(is_flat_on))


def is_front_to_back(motion: Symmetry, up: Array) -> bool:
    """Whether `motion` swaps the front and the back of a mesh that stands as glTF's do, to judge by its `up`."""
    return bool(up[1] > _ALONG_AN_AXIS and motion.linear[2, 2] < -_TOWARDS_CAMERA)
