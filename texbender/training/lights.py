"""Pictures as users bring them: under any light, with a camera and a light that were recovered only nearly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.renderers.brdf import ROUGHNESS_LEVELS
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Illumination, ShadingPoints


@dataclass(frozen=True)
class SunAndSky:
    sun: Array  # [3], towards it
    colours: Array  # [3, 3]: ambient, sky and sun
    gloss: float

    @classmethod
    def drawn(cls, camera: Camera, random: np.random.Generator) -> "SunAndSky":
        strengths = random.dirichlet([2, 1, 2])[:, None] * random.uniform(0.85, 1.3)
        sun = unit(unit(camera.position) + random.normal([0, 0.6, 0], 0.6))
        return cls(sun, strengths * np.exp(random.normal(0, 0.05, (3, 3))), float(random.random() < 0.3))

    def misjudged(self, error: float, random: np.random.Generator) -> "SunAndSky":
        colours = self.colours * np.exp(random.normal(0, error, (3, 1)))
        return replace(self, sun=unit(self.sun + random.normal(0, error, 3)), colours=colours)

    def illuminate(self, at: ShadingPoints) -> Illumination:
        responses = np.c_[np.ones(len(at.normals)), (1 + at.normals[:, 1]) / 2, (at.normals @ self.sun).clip(0)]
        diffuse = responses @ self.colours
        return Illumination(at.normals, diffuse, np.repeat(diffuse[:, None], len(ROUGHNESS_LEVELS), 1), self.gloss)


def random_camera(random: np.random.Generator, side: int) -> Camera:
    """In the unit frame, just holding the whole mesh."""
    azimuth, elevation, fov = random.uniform([0, -15, 15], [360, 55, 60])
    return Camera.orbit(np.zeros(3), 1.02 / np.sin(np.radians(fov / 2)), azimuth, elevation, fov, side)


def misjudged_camera(camera: Camera, degrees: float, random: np.random.Generator) -> Camera:
    """Turned about the origin, as when an outline fits from a slightly wrong side."""
    turn = Rotation.from_rotvec(random.normal(0, degrees / 3**0.5, 3), degrees=True).as_matrix()
    return Camera.from_pose(camera.width, camera.height, camera.K, camera.rotation @ turn, camera.translation)
