"""Bundle adjustment's term for the mesh's outline and creases, which must lie on the mask's or the picture's edges."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np

from texbender.alignment.multiview.cameras import projected
from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.residuals import Residuals, cauchy_weights, spread_of
from texbender.arrays import Array, dot, smoothstep
from texbender.renderers.camera import Camera

_LEAST_NOISE = 0.5  # pixels of the drawing
_INNER_WEIGHT = 0.5  # a crease is less sure to show than the outline
_BEYOND_CHANCE = (0.0, 0.4)  # the share of a kind of line that lies on edges: from worthless to sure
_LEAST_SURE = 0.02


@dataclass(frozen=True)
class EdgeGoals:
    """Points of the mesh, each of which should show on a line in one shot."""

    shot: Array  # [P]
    points: Array  # [P, 3]
    goals: Array  # [P, 2], in the real picture
    normals: Array  # [P, 2]
    weights: Array  # [P]
    noise: Array  # [P] pixels

    @classmethod
    def of(cls, number: int, drawing: Drawing, reach: float) -> "EdgeGoals":
        """The goals in the `drawing` of shot `number`. Edges are sought within about `reach` of its pixels."""
        lines = drawing.lines
        offset, sure = drawing.edges.closest_edge(lines.at, lines.normals, reach)
        # A busy texture has an edge near any line, so each kind of line counts by how far it beats chance.
        outline, creases = smoothstep(np.array(drawing.on_edges), *_BEYOND_CHANCE)
        weights = sure * np.where(lines.is_outline, outline, _INNER_WEIGHT * creases)
        normals = lines.normals
        if drawing.mask is not None and len(lines):
            at = lines.at[:, None].astype(np.float32)
            depth = cv2.remap(drawing.mask_depth, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[:, 0]
            offset = np.where(lines.is_outline, -depth, offset)
            weights = np.where(lines.is_outline, 1, weights)
        kept = weights > _LEAST_SURE
        lines = lines[kept]
        offset = offset[kept]
        normals = normals[kept]
        noise = spread_of(offset, _LEAST_NOISE * drawing.edges.pixel_size) / drawing.window.zoom
        return cls(
            np.full(len(lines), number),
            drawing.pose.lift(lines.at, lines.nearness),
            drawing.to_shot(lines.at + offset[:, None] * normals),
            normals,
            weights[kept],
            np.full(len(lines), noise),
        )

    @classmethod
    def joined(cls, parts: Sequence["EdgeGoals"]) -> "EdgeGoals":
        """All the `parts`, of which there must be one at least."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def residuals(self, cameras: Sequence[Camera]) -> Residuals:
        """The gaps that these `cameras`, one for each shot, leave."""
        shown = projected(cameras, self.shot, self.points)
        gaps = dot(shown.at - self.goals, self.normals)
        weights = self.weights * cauchy_weights(gaps, self.noise)
        return Residuals(gaps, weights, self.shot[:, None], self.normals[:, None] @ shown.by_camera)
