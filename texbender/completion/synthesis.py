"""Patch-based texture synthesis over the inpainted colour, so that wood stays wood and fur stays fur.

The unseen surface is cut into tiles. Each takes the fine detail of a typical window of the de-lit picture that has
about its colour, at the same size on the surface and the same way up. Where that is in doubt, the tile stays plain.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.appearance.observation import Observation
from texbender.arrays import Array, compiled, length, smoothstep, sum_by, tangent_frame, unit
from texbender.completion.appearance import Appearance
from texbender.completion.nodes import Nodes
from texbender.completion.windows import WINDOW_CELLS, Windows
from texbender.fusion.evidence import Evidence

_TILE_CELLS = 10  # node cells across a tile; where it passes its window's edge, it folds back
_MOST_TILES = 500
_TURN_DISTANCE = 0.7  # tile widths that a unit of difference between normals counts as
_TONE_DISTANCE = 0.5  # mesh radii, likewise for tone

_LEAST_WINDOWS = 5
_LIKE_WINDOWS = 40  # those nearest in colour say what is usual for a material
_USUAL_QUANTILE = 0.45
_LEAST_VOTE = 0.01  # of a wholly flawed window
_FAINT = 0.002  # in tone; added before a ratio is taken
_TONE_PRICE = 8  # when a window is chosen, against a log ratio to the usual contrast
_FLAW_PRICE = 12
_OTHER_MATERIAL = 0.15, 0.35  # in tone, between a tile and its window
_FLAWED = 0.15, 0.4
_PATTERN = 0.004, 0.01  # a window's contrast: under this it is flat paint, over it a pattern
_FINE_ENOUGH = 0.8, 1.5  # a window's fineness; that of lettering and borders is under one
_BUSY = 0.016, 0.028  # a contrast that hair and scales have, even where shading makes them seem coarse
_STRENGTH = 0.9

# What is blurred by so many node cells is left out of the detail, by fineness: only a regular pattern keeps its blobs.
_BLUR_CELLS = (1.2, 2.5), (0.6, 3.0)
# The most that detail may deviate, in tone, by fineness. Only what is plainly a pattern goes on at its full contrast.
_BOLDEST = (1.3, 2.3), (0.075, 0.3)
_SWATCH_SIDES = 24, 128  # pixels
_OUTLIER = 2.5  # times a swatch's typical deviation: an edge or a spot beyond this fades, not to be stamped all over


@dataclass(frozen=True)
class TextureSynthesis:
    """T tiles, which share W swatches."""

    tile: Array  # [N], -1 for none
    to_swatch: Array  # [T, 2, 4]: from homogeneous points to (across, up), in window radii
    swatch: Array  # [T]
    strength: Array  # [T]
    swatches: Array  # [W, S, S, 3]: detail in tone, by across and up

    @classmethod
    def plan(
        cls, nodes: Nodes, evidence: Evidence, look: Appearance, diffused: Array, bare: Array, seed: int
    ) -> "TextureSynthesis | None":
        """Lay out the tiles, and choose their windows.

        Args:
            nodes: The object's.
            evidence: The de-lit pictures.
            look: What they show of the nodes.
            diffused: [N, 3]: the nodes' plain linear colours.
            bare: The numbers of the nodes that need a pattern.
            seed: For the layout.

        Returns:
            The pattern, or None if the pictures show none.
        """
        random = np.random.default_rng(seed)
        windows = Windows.find(nodes, look, evidence.observations, random) if len(bare) else None
        if windows is None or len(windows.node) < _LEAST_WINDOWS:
            return None
        tone = np.sqrt(diffused)
        keys = np.c_[nodes.points, _TURN_DISTANCE * _TILE_CELLS * nodes.cell * nodes.normals, _TONE_DISTANCE * tone]
        seeds = random.choice(bare, min(len(bare) // _TILE_CELLS**2 + 1, _MOST_TILES), replace=False)
        _, tile = np.unique(cKDTree(keys[seeds]).query(keys[bare])[1], return_inverse=True)
        values = np.c_[nodes.points, nodes.normals, tone][bare]
        means = sum_by(tile, values, tile.max() + 1) / np.bincount(tile)[:, None]
        middle, normal, wanted = np.split(means, 3, 1)
        chosen, strength = _choose_windows(windows, wanted, random)
        if not strength.any():
            return None
        used, swatch = np.unique(np.where(strength > 0, chosen, chosen[strength.argmax()]), return_inverse=True)
        axes = np.stack(tangent_frame(unit(normal)), 1) / (WINDOW_CELLS * nodes.cell)
        of_node = np.full(len(nodes), -1, np.int32)
        of_node[bare] = np.where(strength[tile] > 0, tile, -1)
        to_swatch = np.concatenate([axes, -axes @ middle[..., None]], 2)
        return cls(of_node, to_swatch, swatch, strength, _swatches(windows[used], evidence.observations))

    def over(self, colour: Array, points: Array, around: Array, weights: Array) -> Array:
        """The linear `colour` [P, 3] at `points`, patterned. `around` and `weights` are from `Nodes.around`."""
        tone = np.sqrt(colour, dtype=np.float32)
        points = np.ascontiguousarray(points, np.float32)
        _add_detail(tone, points, self.tile[around], weights, self.to_swatch, self.swatch, self.strength, self.swatches)
        return tone.clip(0, 1) ** 2


def _choose_windows(windows: Windows, wanted: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """For tiles of the `wanted` tones [T, 3]: a typical window of each one's material, and how strongly to show it."""
    alike = cKDTree(windows.tone).query(wanted, range(1, min(_LIKE_WINDOWS, len(windows.tone)) + 1))[1]
    apart = length(windows.tone[alike] - wanted[:, None])
    vote = np.exp(-(((apart - apart[:, :1]) / _OTHER_MATERIAL[0]) ** 2)) * (1 + _LEAST_VOTE - windows.flaw[alike])
    traits = np.c_[windows.contrast, windows.deviation, windows.fineness][alike]
    usual = np.quantile(traits, _USUAL_QUANTILE, 1, weights=np.repeat(vote[..., None], 3, 2), method="inverted_cdf")
    unusual = np.abs(np.log((traits + _FAINT) / (usual[:, None] + _FAINT))).sum(2)
    cost = unusual + _TONE_PRICE * apart + _FLAW_PRICE * windows.flaw[alike] + random.random(alike.shape)
    chosen = alike[np.arange(len(alike)), cost.argmin(1)]
    contrast, _, fineness = usual.T
    is_hairy = smoothstep(contrast, *_BUSY) * ~windows.is_label[chosen]  # coarse detail on a label is its artwork
    is_pattern = np.maximum(smoothstep(fineness, *_FINE_ENOUGH), is_hairy)
    strength = _STRENGTH * smoothstep(contrast, *_PATTERN) * is_pattern
    strength *= 1 - smoothstep(windows.flaw[chosen], *_FLAWED)
    mismatch = length(windows.tone[chosen] - wanted)
    return chosen, strength * (1 - smoothstep(mismatch, *_OTHER_MATERIAL))


def _swatches(windows: Windows, observations: list[Observation]) -> Array:
    """[W, S, S, 3]: each window squared up, less its slow changes of tone."""
    side = int(np.clip(2 * length(windows.frame.mT[:, :2]).max(), *_SWATCH_SIDES))
    step = 2 / (side - 1)
    from_swatch = np.array([[0, step, -1], [step, 0, -1], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    swatches = np.empty((len(windows.node), side, side, 3), np.float32)
    blurs = np.interp(windows.fineness, *_BLUR_CELLS) / WINDOW_CELLS / step
    boldest = np.interp(windows.fineness, *_BOLDEST)
    for number, picture in enumerate(windows.picture):
        albedo, usable = (
            cv2.warpAffine(image, windows.frame[number] @ from_swatch, (side, side), flags=flags)
            for image in (observations[picture].albedo, observations[picture].usable)
        )
        tone = np.sqrt(albedo[..., :3].clip(0, 1))
        usable = usable[..., None]
        sums = cv2.GaussianBlur(np.dstack([tone * usable, usable]), (0, 0), blurs[number])
        detail = usable * (tone - sums[..., :3] / (sums[..., 3:] + 1e-6))
        size = length(detail)[..., None]
        typical = np.median(size) + 1e-6
        swatches[number] = detail * min(boldest[number] / typical, 1) / np.sqrt(1 + (size / (_OUTLIER * typical)) ** 4)
    return swatches


@compiled
def _add_detail(
    tone: Array,
    points: Array,
    tiles: Array,
    weights: Array,
    to_swatch: Array,
    swatch: Array,
    strength: Array,
    swatches: Array,
) -> None:
    """Where tiles meet they are mixed so that the pattern keeps its contrast."""
    last = swatches.shape[1] - 1
    for i in range(len(points)):
        red = green = blue = norm = 0.0
        for k in range(tiles.shape[1]):
            t = tiles[i, k]
            share = 0.0
            for other in range(tiles.shape[1]):
                if tiles[i, other] == t:
                    if other < k:  # counted already
                        break
                    share += weights[i, other]
            norm += share**4
            if t < 0 or share == 0:
                continue
            x = y = 0.0
            for axis in range(2):
                along = to_swatch[t, axis, 3]
                for c in range(3):
                    along += to_swatch[t, axis, c] * points[i, c]
                x = y
                y = min(abs((along - 1) % 4 - 2) / 2 * last, last - 1e-6)
            for corner in range(4):
                across = int(x) + corner // 2
                up = int(y) + corner % 2
                weight = (1 - abs(across - x)) * (1 - abs(up - y)) * strength[t] * share * share
                red += weight * swatches[swatch[t], across, up, 0]
                green += weight * swatches[swatch[t], across, up, 1]
                blue += weight * swatches[swatch[t], across, up, 2]
        tone[i, 0] += red / norm**0.5
        tone[i, 1] += green / norm**0.5
        tone[i, 2] += blue / norm**0.5
