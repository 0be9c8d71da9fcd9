"""Square windows of the de-lit pictures, and whether each holds a pattern that could go on.

A pattern is made of many small elements, evenly spread. Lettering, borders and leftover shade change as much from one
part of a window to the next as within each, and tiling them gives camouflage.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from texbender.appearance.observation import SURE, Observation
from texbender.arrays import Array, dot, length, tangent_frame, unit
from texbender.completion.appearance import Appearance
from texbender.completion.nodes import Nodes

WINDOW_CELLS = 5.5  # node cells from a window's middle to its edge

_WINDOWS = 400  # tried, over all pictures
_LEAST_WINDOWS = 100  # in each
_LEAST_FACING = 0.45  # a cosine; more slanting windows are too blurred to lend
_NEAR_NODES = 60  # about those within a window
_BLOCKS = 3  # across a window
_BLOCK_SAMPLES = 4  # across a block
_CONTRAST_STEP = 0.3  # node cells, and at least a pixel
_CALM_QUANTILE = 0.35  # of the changes over such a step: a pattern shows nearly everywhere
_FAINT = 0.002  # in tone: about the rounding of 8-bit sRGB


@dataclass(frozen=True)
class Windows:
    """W windows. Tone is the square root of linear colour."""

    picture: Array  # [W], the observation's number
    frame: Array  # [W, 2, 3]: from (across, up, 1), in window radii, to column and row
    node: Array  # [W], in its middle
    tone: Array  # [W, 3]
    contrast: Array  # [W]: the usual change of tone over a short step
    deviation: Array  # [W]: the usual spread of tone within one of its blocks
    fineness: Array  # [W]: that, over the spread between blocks
    flaw: Array  # [W]: the share that is off this piece of surface, or lettered
    is_label: Array  # [W] booleans: on the side of a box, a can or a bottle

    @classmethod
    def find(
        cls, nodes: Nodes, look: Appearance, observations: list[Observation], random: np.random.Generator
    ) -> "Windows | None":
        """The windows at `random` on those `nodes`, with `look`, that `observations` show well. None if none are."""
        count = max(_WINDOWS // len(observations), _LEAST_WINDOWS)
        found = [_windows(nodes, look, own, number, count, random) for number, own in enumerate(observations)]
        columns = zip(*(vars(own).values() for own in found if own is not None and len(own.node)), strict=True)
        joined = [np.concatenate(column) for column in columns]
        return cls(*joined) if joined else None

    def __getitem__(self, index: Array) -> "Windows":
        return Windows(*(values[index] for values in vars(self).values()))


def _windows(
    nodes: Nodes, look: Appearance, observation: Observation, number: int, count: int, random: np.random.Generator
) -> Windows | None:
    camera = observation.camera
    seen = observation.look_up(nodes.points, nodes.normals, nodes.patch, nodes.cell / 2)
    sure = np.flatnonzero(seen.confidence > SURE)
    if not len(sure):
        return None
    middles = random.permutation(sure)[:count]
    points = nodes.points[middles]
    near = sure[cKDTree(nodes.points[sure]).query(points, range(1, min(_NEAR_NODES, len(sure)) + 1))[1]]
    normals = unit(nodes.normals[near].sum(1))
    radius = WINDOW_CELLS * nodes.cell
    middle = camera.project(points)[:, :2]
    axes = [camera.project(points + radius * axis)[:, :2] - middle for axis in tangent_frame(normals)]
    frame = np.stack([*axes, middle], 2)

    positions = _sample_grid() @ frame.mT[:, None]
    step = np.maximum(_CONTRAST_STEP / WINDOW_CELLS * length(axes[0]), 1)[:, None, None, None]
    pixel, tones = _tones_at(observation, positions)  # [W, blocks, samples, 3]
    steps = length(tones - _tones_at(observation, positions + step)[1]).reshape(len(points), -1)
    by_block = tones.mean(2)
    tone = np.median(by_block, 1)
    deviation = np.median(np.sqrt(tones.var(2).sum(2)), 1)
    geometry = observation.geometry[(*pixel, 0)]
    is_elsewhere = length(geometry[..., :3] - points[:, None, None]) > 2 * radius
    flaw = ((observation.usable[pixel] < 0.5) | observation.lettering[pixel] | is_elsewhere).mean((1, 2))
    flaw += look.lettered[near].mean(1)
    windows = Windows(
        picture=np.full(len(middles), number),
        frame=frame,
        node=middles,
        tone=tone,
        contrast=np.quantile(steps, _CALM_QUANTILE, 1),
        deviation=deviation,
        fineness=deviation / (np.sqrt(by_block.var(1).sum(1)) + _FAINT),
        flaw=flaw.clip(0, 1),
        is_label=look.is_label[middles],
    )
    return windows[np.abs(dot(normals, unit(camera.position - points))) > _LEAST_FACING]


def _tones_at(observation: Observation, positions: Array) -> tuple[tuple[Array, Array], Array]:
    """The rows and columns nearest to `positions` [..., 2], and the tones there."""
    column, row = np.moveaxis(positions.round().astype(int), -1, 0)
    pixel = row.clip(0, observation.camera.height - 1), column.clip(0, observation.camera.width - 1)
    return pixel, np.sqrt(observation.albedo[pixel][..., :3].clip(0, 1))


def _sample_grid() -> Array:
    """[blocks, samples, 3]: (across, up, 1), in window radii."""
    along = np.linspace(-1, 1, _BLOCKS * _BLOCK_SAMPLES).reshape(_BLOCKS, 1, _BLOCK_SAMPLES, 1)
    across, up = np.broadcast_arrays(along, along.transpose(1, 0, 3, 2))
    return np.stack([across, up, np.ones_like(up)], -1).reshape(_BLOCKS**2, -1, 3)
