"""One picture laid over the mesh with its light divided out, ready to be asked for the colour of any point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.registration import Registered, register
from texbender.alignment.view import View
from texbender.appearance.lamps import Lamps
from texbender.appearance.lettering import find_lettering
from texbender.appearance.metallic_roughness import MATTE_ROUGHNESS, KnownMetalRough, MetalRoughVotes
from texbender.appearance.removal import Separation, separate_light
from texbender.appearance.sampling import PixelGeometry
from texbender.arrays import Array
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Environment
from texbender.renderers.visibility import Visibility

SURE = 0.7  # the confidence from which a picture alone gives a point its colour

_SHADOW_EDGE = 0.15  # a step in log shading; pixels on one are divided wrongly by the least error in register
_SHADOW_EDGE_PREFERENCE = 0.05  # for such a pixel, against 1 for one in even light
# The cosine to the camera that counts as grazing, by the pixels of misregistration. The worse the register, the sooner
# a slanting surface shows something else.
_GRAZING_BY_FRINGE = ((0, 5 / 3), (0.1, 0.3))


@dataclass(frozen=True)
class Seen:
    """What pictures show at some points of the mesh."""

    colour: Array  # [P, 3] linear base colour
    confidence: Array  # [P], from 0 (unseen) to 1
    detail: Array  # [P]: pixels per unit of surface, along its most foreshortened direction


@dataclass(frozen=True)
class Observation:
    """Pictures are cropped to the object, and warped onto the mesh's outline. Each pixel has S subsamples."""

    view: View  # that it was made from
    camera: Camera  # unit frame
    picture: Array  # [H, W, 3] sRGB
    mask: Array  # [H, W]
    trust: Array  # [H, W]: 1 on the object, away from its outline
    light: Lamps
    albedo: Array  # [H, W, 4]: linear base colour, and how much to prefer this pixel to its neighbours
    usable: Array  # [H, W]: trust, less glare
    pixels: PixelGeometry
    fringe: float  # pixels by which picture and mesh may be out of register
    votes: MetalRoughVotes | None = (
        None  # a photograph's; artwork and plain renders tell only a highlight's `roughness`
    )

    @property
    def patch(self) -> Array:
        """[H, W, S]: each subsample's smooth patch, or -1 on the background."""
        return self.pixels.patch

    @property
    def geometry(self) -> Array:
        """[H, W, S, 6]: each subsample's position and outward normal."""
        return self.pixels.placement

    @property
    def roughness(self) -> float:
        """That of the light's highlight, or a matte surface's where there is none."""
        return self.light.highlight.roughness if self.light.highlight else MATTE_ROUGHNESS

    def exposed(self, gain: Array) -> "Observation":
        """The observation with base colours multiplied by `gain` [3], and the light dimmed to match."""
        albedo = self.albedo * np.r_[gain, 1].astype(np.float32)
        votes = self.votes and self.votes.exposed(gain)
        return replace(self, albedo=albedo, light=self.light.scaled(1 / gain), votes=votes)

    @cached_property
    def lettering(self) -> Array:
        """[H, W] booleans: where the picture shows words on the object."""
        return find_lettering(self.picture, self.trust > 0.5)

    def look_up(self, points: Array, normals: Array, patch: Array, slack: Array | float = 0.0) -> Seen:
        """Read the picture at points of the mesh.

        Args:
            points: [P, 3], in the unit frame.
            normals: [P, 3], outward.
            patch: [P], the smooth patch of each.
            slack: How far off the surface the points may lie: one distance, or [P].

        Returns:
            What the picture shows at each, and how well.
        """
        grazing = float(np.interp(self.fringe, *_GRAZING_BY_FRINGE))
        slacks = np.full(len(points), slack, np.float32)
        found = self.pixels.read(self._readable, points, normals, patch, slacks, grazing)
        return Seen(found[:, :3], found[:, 3], found[:, 4])

    @cached_property
    def _readable(self) -> Array:
        return np.dstack([self.albedo, self.usable])


def seen_metal_rough(surface: Surface, observations: Sequence[Observation]) -> tuple[float, float]:
    """The mean metallic and roughness of what photographs among the `observations` show of `surface`, or else matte."""
    own = [observation.votes for observation in observations if observation.votes]
    if not own:
        return 0.0, MATTE_ROUGHNESS
    votes = MetalRoughVotes.joined(own)
    metallic, roughness = (votes.area @ votes.metal_rough_at(surface, votes.places)).tolist()
    return metallic, roughness


def observe(
    surface: Surface,
    visibility: Visibility,
    view: View,
    largest_span: int,
    known: Environment | Lamps | None,
) -> Observation:
    """Take the light out of one picture, by itself.

    Args:
        surface: The mesh.
        visibility: For that mesh.
        view: The picture, with its mask and camera.
        largest_span: The most pixels across the object.
        known: As for `observe_all`.

    Returns:
        The observation.
    """
    return observe_all(surface, visibility, [view], largest_span, known, KnownMetalRough())[0]


def observe_all(
    surface: Surface,
    visibility: Visibility,
    views: Sequence[View],
    largest_span: int,
    known: Environment | Lamps | None,
    metal_rough: KnownMetalRough,
    subsampled: bool = True,
) -> list[Observation]:
    """Bring pictures into register with the mesh, and take their light out.

    Args:
        surface: The mesh.
        visibility: For that mesh.
        views: The pictures, each with its mask and camera.
        largest_span: The most pixels across the object.
        known: What is known of the light: a panorama whose strength is to be fitted, or the lamps themselves.
        metal_rough: What the user gave of metallic and roughness.
        subsampled: Whether a small picture's pixels get several rays each, to tell what lies along an edge.

    Returns:
        An observation for each picture.
    """
    pictures = list(in_threads(lambda view: register(surface, visibility, view, largest_span, subsampled), views))
    separations = separate_light(surface, pictures, views, known, metal_rough)
    return list(in_threads(lambda own: _observation(surface, *own), zip(views, pictures, separations, strict=True)))


def _observation(surface: Surface, view: View, registered: Registered, separation: Separation) -> Observation:
    unlit = separation.unlit
    usable = (registered.trust * unlit.usable).astype(np.float32)
    contrast = cv2.morphologyEx(np.log(unlit.shading), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    preference = usable * (_SHADOW_EDGE_PREFERENCE + 1 / (1 + (contrast / _SHADOW_EDGE) ** 2))
    return Observation(
        view=view,
        camera=registered.camera,
        picture=registered.picture,
        mask=registered.mask,
        trust=registered.trust,
        light=separation.light,
        albedo=np.dstack([unlit.colour, preference]).astype(np.float32),
        usable=usable,
        pixels=PixelGeometry.of(surface, registered.camera, registered.raster),
        fringe=registered.fringe,
        votes=separation.votes,
    )
