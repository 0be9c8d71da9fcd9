"""Pictures as users bring them: under any light, with a camera and a light that were recovered only nearly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.renderers.brdf import ROUGHNESS_LEVELS
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Illumination, ShadingPoints

LAMP_RISE = (0, 0.6, 0)  # added to the camera's direction: people light things from above and behind themselves
_SUN_SCATTER = 0.6  # about that direction
_EXPOSURE = (0.85, 1.3)  # all the light together
_TINT = 0.05  # the standard deviation of each light's log colour
_GLOSSY_SHARE = 0.3  # of the lights, under which non-metals reflect; the rest leave them matte
_LEAST_ORBIT = (0, -15, 15)  # azimuth, elevation and field of view, in degrees
_MOST_ORBIT = (360, 55, 60)
_MARGIN = 1.02  # the frame's radius, in radii of the mesh


@dataclass(frozen=True)
class SunAndSky:
    """A `Light` with no shadows."""

    sun: Array  # [3], towards it
    colours: Array  # [3, 3]: ambient, sky and sun
    gloss: float

    @classmethod
    def drawn(cls, camera: Camera, random: np.random.Generator) -> "SunAndSky":
        """Return one that `random` chooses, with its sun on the `camera`'s side."""
        strengths = random.dirichlet([2, 1, 2])[:, None] * random.uniform(*_EXPOSURE)
        sun = unit(unit(camera.position) + random.normal(LAMP_RISE, _SUN_SCATTER))
        return cls(sun, strengths * np.exp(random.normal(0, _TINT, (3, 3))), float(random.random() < _GLOSSY_SHARE))

    def misjudged(self, error: float, random: np.random.Generator) -> "SunAndSky":
        """Return this light with `random` errors in direction and log strength, whose deviation is `error`."""
        colours = self.colours * np.exp(random.normal(0, error, (3, 1)))
        return replace(self, sun=unit(self.sun + random.normal(0, error, 3)), colours=colours)

    def illuminate(self, at: ShadingPoints) -> Illumination:
        """Return the light that reaches the points `at`."""
        responses = np.c_[np.ones(len(at.normals)), (1 + at.normals[:, 1]) / 2, (at.normals @ self.sun).clip(0)]
        diffuse = responses @ self.colours
        return Illumination(at.normals, diffuse, np.repeat(diffuse[:, None], len(ROUGHNESS_LEVELS), 1), self.gloss)


def random_camera(random: np.random.Generator, side: int) -> Camera:
    """Return a square camera of this `side` that `random` places, just holding a mesh in the unit frame."""
    azimuth, elevation, fov = random.uniform(_LEAST_ORBIT, _MOST_ORBIT)
    return Camera.orbit(np.zeros(3), _MARGIN / np.sin(np.radians(fov / 2)), azimuth, elevation, fov, side)


def misjudged_camera(camera: Camera, degrees: float, random: np.random.Generator) -> Camera:
    """Return `camera` turned about the origin by a `random` angle of about so many `degrees`.

    That is the error left when an outline fits from a slightly wrong side.
    """
    turn = Rotation.from_rotvec(random.normal(0, degrees / 3**0.5, 3), degrees=True).as_matrix()
    return Camera.from_pose(camera.width, camera.height, camera.K, camera.rotation @ turn, camera.translation)
