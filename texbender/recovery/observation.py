"""One picture laid over the mesh with its light divided out, ready to be asked for the colour of any point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from texbender.arrays import Array, compiled
from texbender.recovery.alignment import Alignment
from texbender.recovery.finish import MATTE_ROUGHNESS, FinishVotes, KnownFinish
from texbender.recovery.lettering import find_lettering
from texbender.recovery.light.lamps import Lamps
from texbender.recovery.light.removal import Separation, separate_light
from texbender.recovery.registration import Registered, register
from texbender.recovery.surface import Surface
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Environment
from texbender.renderers.visibility import Visibility

SURE = 0.7  # the confidence from which a picture alone gives a point its colour

_SHADOW_EDGE = 0.15  # a step in log shading; pixels on one are divided wrongly by the least error in register


@dataclass(frozen=True)
class Seen:
    colour: Array  # [P, 3] linear base colour
    confidence: Array  # [P], from 0 (unseen) to 1
    detail: Array  # [P]: pixels per unit of surface, along its most foreshortened direction


@dataclass(frozen=True)
class Observation:
    """Pictures are cropped to the object, and warped onto the mesh's outline. Each pixel has S subsamples."""

    camera: Camera  # unit frame
    picture: Array  # [H, W, 3] sRGB
    matte: Array  # [H, W]
    trust: Array  # [H, W]: 1 on the object, away from its outline
    light: Lamps
    albedo: Array  # [H, W, 4]: linear base colour, and how much to prefer this pixel to its neighbours
    usable: Array  # [H, W]: trust, less glare
    patch: Array  # [H, W, S], -1 on the background
    geometry: Array  # [H, W, S, 6]: position and outward normal
    fringe: float  # pixels by which picture and mesh may be out of register
    votes: FinishVotes | None = None  # a photograph's; artwork and plain renders tell only a highlight's `roughness`

    @property
    def roughness(self) -> float:
        return self.light.highlight.roughness if self.light.highlight else MATTE_ROUGHNESS

    def exposed(self, gain: Array) -> "Observation":
        """With base colours multiplied by `gain` [3], and the light dimmed to match."""
        albedo = self.albedo * np.r_[gain, 1].astype(np.float32)
        votes = self.votes and self.votes.exposed(gain)
        return replace(self, albedo=albedo, light=self.light.scaled(1 / gain), votes=votes)

    @cached_property
    def lettering(self) -> Array:
        """[H, W] booleans: where the picture shows words on the object."""
        return find_lettering(self.picture, self.trust > 0.5)

    @cached_property
    def _farthest(self) -> Array:
        """[H, W]: the greatest depth that is shown near each pixel."""
        row = self.camera.projection[2].astype(np.float32)
        depth = np.where(self.patch >= 0, self.geometry[..., :3] @ row[:3] + row[3], 0).max(2)
        return cv2.dilate(depth.astype(np.float32), np.ones((5, 5), np.uint8))

    def look_up(self, points: Array, normals: Array, patch: Array, slack: Array | float = 0.0) -> Seen:
        """Points may lie up to `slack` off the surface."""
        # The worse the register, the sooner a slanting surface shows something else.
        grazing = float(np.clip(0.1 + 0.12 * self.fringe, 0.1, 0.3))
        view = self.camera.projection, self.camera.position, float(self.camera.K[0, 0])
        queries = np.asarray(points, np.float32), np.asarray(normals, np.float32), np.asarray(patch, np.int32)
        slacks = np.zeros(len(points)) + slack
        found = _look_up(
            *view, self.albedo, self.usable, self.patch, self.geometry, self._farthest, *queries, slacks, grazing
        )
        return Seen(found[:, :3], found[:, 3], found[:, 4])


def observe(
    surface: Surface,
    visibility: Visibility,
    alignment: Alignment,
    largest_span: int,
    known: Environment | Lamps | None,
) -> Observation:
    """One picture, by itself. See `observe_all`."""
    return observe_all(surface, visibility, [alignment], largest_span, known, KnownFinish())[0]


def observe_all(
    surface: Surface,
    visibility: Visibility,
    alignments: Sequence[Alignment],
    largest_span: int,
    known: Environment | Lamps | None,
    finish: KnownFinish,
) -> list[Observation]:
    """Each picture without its light, with the object at most `largest_span` pixels across.

    What is `known` of the light: a panorama whose turn and strength are to be fitted, or the lamps themselves.
    """
    pictures = [register(surface, visibility, alignment, largest_span) for alignment in alignments]
    separations = separate_light(surface, pictures, alignments, known, finish)
    return [_observation(surface, *pair) for pair in zip(pictures, separations, strict=True)]


def _observation(surface: Surface, registered: Registered, separation: Separation) -> Observation:
    unlit = separation.unlit
    raster = registered.raster
    usable = (registered.trust * unlit.usable).astype(np.float32)
    contrast = cv2.morphologyEx(np.log(unlit.shading), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    preference = usable * (0.05 + 1 / (1 + (contrast / _SHADOW_EDGE) ** 2))
    return Observation(
        camera=registered.camera,
        picture=registered.picture,
        matte=registered.matte,
        trust=registered.trust,
        light=separation.light,
        albedo=np.dstack([unlit.colour, preference]).astype(np.float32),
        usable=usable,
        patch=raster.patch,
        geometry=raster.gridded(np.c_[raster.at.points, surface.normals[raster.at.face]].astype(np.float32)),
        fringe=registered.fringe,
        votes=separation.votes,
    )


@compiled
def _look_up(
    projection: Array,
    eye: Array,
    focal: float,
    albedo: Array,
    usable: Array,
    patches: Array,
    geometry: Array,
    farthest: Array,
    points: Array,
    normals: Array,
    patch: Array,
    slack: Array,
    grazing: float,
) -> Array:
    """[P, 5]: colour, confidence, detail. Bilinear, but only among pixels that show the point's own patch."""
    found = np.zeros((len(points), 5), np.float32)
    height, width, subsamples = patches.shape
    for i in range(len(points)):
        px, py, pz, nx, ny, nz = points[i, 0], points[i, 1], points[i, 2], normals[i, 0], normals[i, 1], normals[i, 2]
        depth = projection[2, 0] * px + projection[2, 1] * py + projection[2, 2] * pz + projection[2, 3]
        x = (projection[0, 0] * px + projection[0, 1] * py + projection[0, 2] * pz + projection[0, 3]) / depth
        y = (projection[1, 0] * px + projection[1, 1] * py + projection[1, 2] * pz + projection[1, 3]) / depth
        if depth <= 0 or not (1 <= x < width - 2 and 1 <= y < height - 2):
            continue
        ex, ey, ez = eye[0] - px, eye[1] - py, eye[2] - pz
        cosine = abs(ex * nx + ey * ny + ez * nz) / np.sqrt(ex * ex + ey * ey + ez * ez)
        off_plane = 1.5 * depth / focal + slack[i]
        reach = 3 * depth / focal / max(cosine, 0.15) + 2 * slack[i]
        if depth > farthest[int(y), int(x)] + reach + 1e-4:
            continue
        red = green = blue = total = confidence = 0.0
        for row in range(int(y) - 1, int(y) + 3):
            for column in range(int(x) - 1, int(x) + 3):
                own = near = 0.0
                for s in range(subsamples):
                    g = geometry[row, column, s]
                    if g[3] * nx + g[4] * ny + g[5] * nz < 0.3:
                        continue
                    dx, dy, dz = g[0] - px, g[1] - py, g[2] - pz
                    if abs(dx * nx + dy * ny + dz * nz) < off_plane and dx * dx + dy * dy + dz * dz < reach * reach:
                        near += 1 / subsamples
                        own += (patches[row, column, s] == patch[i]) / subsamples
                if near == 0:
                    continue
                ax, ay = abs(column - x), abs(row - y)
                window = (1 - ax / 2) * (1 - ay / 2)
                kernel = max(1 - ax, 0.0) * max(1 - ay, 0.0) + 0.03 * window
                weight = kernel * albedo[row, column, 3] * (own**8 + 0.002 * own + 1e-4 * near)
                red, green = red + weight * albedo[row, column, 0], green + weight * albedo[row, column, 1]
                blue, total = blue + weight * albedo[row, column, 2], total + weight
                share = own**4 + 0.05 * own + 0.15 * (near - own) * window * near**3
                confidence = max(confidence, usable[row, column] * min(4 * window, 1.0) * min(share, 1.0))
        if total > 0:
            slant = min(max((cosine - grazing / 3) / (1.5 * grazing), 0.0), 1.0)
            found[i, 0], found[i, 1], found[i, 2] = red / total, green / total, blue / total
            found[i, 3], found[i, 4] = confidence * slant * slant * (3 - 2 * slant), cosine * focal / depth
    return found
