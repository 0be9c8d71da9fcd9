"""Continue the seen pattern over invented colour, so that wood stays wood and fur stays fur.

The unseen surface is cut into tiles. Each takes the detail of a typical window of the de-lit picture that has about
its colour, at the same size on the surface and the same way up.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, compiled, dot, length, smoothstep, sum_by, tangent_frame, unit
from texbender.recovery.evidence import Evidence
from texbender.recovery.observation import Observation
from texbender.texturing.completion.appearance import Appearance
from texbender.texturing.completion.nodes import Nodes

_TILE_CELLS = 10  # node cells across a tile
_WINDOW_CELLS = 5.5  # from a window's middle to its edge; a larger tile folds back into it
_MOST_TILES = 500
_WINDOWS = 500  # tried in each picture
_LIKE_WINDOWS = 40  # those nearest in colour say what is usual for a material
_LEAST_FACING = 0.45  # a cosine; more slanting windows are too blurred to lend
_PATTERN = 0.004, 0.012  # the contrast in most nodes of a window: under this it is flat paint, over it a pattern
_OTHER_MATERIAL = 0.15, 0.35  # in tone, between a tile and its window
_STRAY = 3.0  # times the material's usual deviation: an edge or a spot in a window is not stamped all over
_STRAY_PER_CONTRAST = 7.0  # nor are borders between plain parts, which give a window a deviation but its nodes none
_STRENGTH = 0.9


@dataclass(frozen=True)
class _Windows:
    picture: Array  # [W], the observation's number
    frame: Array  # [W, 2, 3]: from (across, up, 1), in window radii, to column and row
    tone: Array  # [W, 3]
    look: Array  # [W, 3]: the median and the high deviation from that tone, and the usual contrast within a node
    flaw: Array  # [W]: the share that is off this piece of surface, lettered or marked

    def __getitem__(self, index: Array) -> "_Windows":
        return _Windows(*(values[index] for values in vars(self).values()))


@dataclass(frozen=True)
class Grain:
    """T tiles."""

    tile: Array  # [N], -1 for none
    to_window: Array  # [T, 2, 4]: from homogeneous points to (across, up), in window radii
    windows: _Windows  # [T]
    limit: Array  # [T]: how far the tone may stray
    strength: Array  # [T]

    @classmethod
    def plan(
        cls, nodes: Nodes, evidence: Evidence, look: Appearance, spread: Array, bare: Array, seed: int
    ) -> "Grain | None":
        """For the nodes numbered `bare`, whose plain colours are in `spread` [N, 3]. None if there is no pattern."""
        random = np.random.default_rng(seed)
        found = [_windows(nodes, look, own, number, random) for number, own in enumerate(evidence.observations)]
        windows = _Windows(*map(np.concatenate, zip(*(vars(own).values() for own in found), strict=True)))
        if not len(bare) or len(windows.tone) < 5:
            return None
        keys = np.c_[nodes.points, 0.7 * _TILE_CELLS * nodes.cell * nodes.normals, 0.5 * np.sqrt(spread)][bare]
        count = min(len(bare) // _TILE_CELLS**2 + 1, _MOST_TILES)
        _, tile = np.unique(cKDTree(random.choice(keys, count, replace=False)).query(keys)[1], return_inverse=True)
        values = np.c_[nodes.points, nodes.normals, np.sqrt(spread)][bare]
        middle, normal, wanted = np.split(sum_by(tile, values, tile.max() + 1) / np.bincount(tile)[:, None], 3, 1)

        alike = cKDTree(windows.tone).query(wanted, range(1, min(_LIKE_WINDOWS, len(windows.tone)) + 1))[1]
        apart = length(windows.tone[alike] - wanted[:, None])
        say = np.exp(-(((apart - apart[:, :1]) / _OTHER_MATERIAL[0]) ** 2)) * (1.01 - windows.flaw[alike])
        weights = np.repeat(say[..., None], 3, 2)
        usual = np.quantile(windows.look[alike], 0.45, 1, weights=weights, method="inverted_cdf")
        unusual = np.abs(np.log((windows.look[alike] + 0.002) / (usual[:, None] + 0.002))).sum(2)
        cost = unusual + 8 * apart + 12 * windows.flaw[alike] + random.random(alike.shape)
        chosen = windows[alike[np.arange(len(alike)), cost.argmin(1)]]
        strength = _STRENGTH * smoothstep(usual[:, 2], *_PATTERN) * (1 - smoothstep(chosen.flaw, 0.15, 0.4))
        strength *= 1 - smoothstep(length(chosen.tone - wanted), *_OTHER_MATERIAL)
        if not strength.any():
            return None
        axes = np.stack(tangent_frame(unit(normal)), 1) / (_WINDOW_CELLS * nodes.cell)
        of_node = np.full(len(nodes), -1)
        of_node[bare] = np.where(strength[tile] > 0, tile, -1)
        limit = np.minimum(_STRAY * usual[:, 0], _STRAY_PER_CONTRAST * usual[:, 2])
        return cls(of_node, np.concatenate([axes, -axes @ middle[..., None]], 2), chosen, limit, strength)

    def over(self, evidence: Evidence, colour: Array, points: Array, around: Array, weights: Array) -> Array:
        """Linear `colour` [P, 3] at `points`, grained. `around` and `weights` are as `Nodes.around` gives them."""
        tone = np.sqrt(colour)
        windows = self.windows
        for number, observation in enumerate(evidence.observations):
            strength = self.strength * (windows.picture == number)
            tiles = self.to_window, windows.frame, windows.tone, self.limit, strength
            _add_detail(tone, points, self.tile[around], weights, *tiles, observation.albedo, observation.usable)
        return tone.clip(0, 1) ** 2


def _windows(
    nodes: Nodes, look: Appearance, observation: Observation, number: int, random: np.random.Generator
) -> _Windows:
    camera = observation.camera
    seen = observation.look_up(nodes.points, nodes.normals, nodes.patch, nodes.cell / 2)
    sure = np.flatnonzero(seen.confidence > 0.7)
    donors = random.permutation(sure)[:_WINDOWS]
    if not len(donors):
        return _Windows(np.zeros(0, int), np.zeros((0, 2, 3)), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))
    near = sure[cKDTree(nodes.points[sure]).query(nodes.points[donors], range(1, min(60, len(sure)) + 1))[1]]
    normals = unit(nodes.normals[near].sum(1))
    points = nodes.points[donors]
    middle = camera.project(points)[:, :2]
    radius = _WINDOW_CELLS * nodes.cell
    frame = np.stack(
        [*(camera.project(points + radius * axis)[:, :2] - middle for axis in tangent_frame(normals)), middle], 2
    )
    grid = np.c_[np.indices((9, 9)).reshape(2, -1).T / 4 - 1, np.ones(81)]

    column, row = (grid @ frame.swapaxes(1, 2)).round().astype(int).transpose(2, 0, 1)
    at = row.clip(0, camera.height - 1), column.clip(0, camera.width - 1)
    tones = np.sqrt(observation.albedo[at][..., :3].clip(0, 1))
    tone = np.median(tones, 1)
    deviation = np.quantile(length(tones - tone[:, None]), [0.5, 0.9], 1).T
    contrast = np.quantile(look.contrast[near], 0.35, 1)
    elsewhere = length(observation.geometry[at][:, :, 0, :3] - points[:, None]) > 2 * radius
    flaw = ((observation.usable[at] < 0.5) | observation.lettering[at] | elsewhere).mean(1)
    flaw += look.marked[near].mean(1) / 4
    windows = _Windows(np.full(len(donors), number), frame, tone, np.c_[deviation, contrast], flaw.clip(0, 1))
    return windows[np.abs(dot(normals, unit(camera.position - points))) > _LEAST_FACING]


@compiled
def _add_detail(
    tone: Array,
    points: Array,
    tiles: Array,
    weights: Array,
    to_window: Array,
    frame: Array,
    mean: Array,
    limit: Array,
    strength: Array,
    albedo: Array,
    usable: Array,
) -> None:
    """Where tiles meet they are mixed so that the pattern keeps its contrast."""
    detail = np.empty(3)
    shares = np.empty(tiles.shape[1])
    for i in range(len(points)):
        shares[:] = 0
        for k in range(len(shares)):
            first = 0
            while tiles[i, first] != tiles[i, k]:
                first += 1
            shares[first] += weights[i, k]
        norm = np.sqrt((shares**4).sum())
        for k in range(len(shares)):
            t = tiles[i, k]
            if t < 0 or shares[k] == 0 or strength[t] == 0:
                continue
            x, y = frame[t, 0, 2], frame[t, 1, 2]
            for axis in range(2):
                row = to_window[t, axis]
                along = row[0] * points[i, 0] + row[1] * points[i, 1] + row[2] * points[i, 2] + row[3]
                folded = abs((along - 1) % 4 - 2) - 1
                x += folded * frame[t, 0, axis]
                y += folded * frame[t, 1, axis]
            if not (0 <= x < usable.shape[1] - 1 and 0 <= y < usable.shape[0] - 1):
                continue
            detail[:] = 0
            for corner in range(4):
                down, across = int(y) + corner // 2, int(x) + corner % 2
                weight = (1 - abs(down - y)) * (1 - abs(across - x)) * usable[down, across]
                for c in range(3):
                    detail[c] += weight * (np.sqrt(min(max(albedo[down, across, c], 0), 1)) - mean[t, c])
            size = np.sqrt(detail[0] ** 2 + detail[1] ** 2 + detail[2] ** 2) / (limit[t] + 1e-9)
            for c in range(3):
                tone[i, c] += strength[t] * shares[k] ** 2 / norm * detail[c] / (1 + size**4) ** 0.25
