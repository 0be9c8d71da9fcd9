"""Photograph meshes at random, and turn each picture into the network's input and its truth."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from texbender.appearance.features import region_features
from texbender.appearance.gbuffer import Backdrop, GBuffer, filled
from texbender.appearance.lamps import Receivers
from texbender.appearance.regions import REGIONS, Pixels
from texbender.arrays import Array, to_linear, to_srgb
from texbender.geometry.surface import Surface
from texbender.renderers.camera import Camera
from texbender.training.delighter.paints import repainted
from texbender.training.delighter.shots import FRAME_SIDE, Props, Shot, artwork, in_a_room, under_a_headlamp
from texbender.training.delighter.studio import Studio, with_bumps

_SCORED_PIXELS = 448
_ROUGHNESS_RANGES = np.array([[0.12, 0.3], [0.24, 0.46], [0.56, 0.92]])

# Shares of the pictures.
_ARTWORK = 0.12  # flat artwork, or a plain render under lamps
_HEADLAMP = 0.025
_OTHER_NORMALS = 0.15  # than the mesh seems to have
_BUMPY = 0.1
_BUMP_SLOPES = 0.03, 0.15
_BRUSHED = 0.15
_BRUSHING = 1.5, 3  # how far reflections are then stretched

# A mesh that is only similar to the object. Each figure is that at the greatest misfit.
_MISFITTING = 0.25
_MISFIT_SLOPE = 0.3
_MISFIT_SHIFT = 1.5  # pixels

# Below, a pair is a range to draw from evenly, and a share is of the pictures that get that far.
# The camera: azimuth, elevation and field of view in degrees, and distance over that which just frames the mesh.
_LEAST_CAMERA = 0, 0, 15, 1.1
_MOST_CAMERA = 360, 52, 62, 1.7
_LEAN_SPREAD = 5  # degrees
_LYING_SHARE = 0.08
_LYING_ANGLES = (-50, 0), (80, 360)  # the least and the most elevation and lean

# Flaws of the picture.
_MISREGISTRATIONS = 0.1, 0.5, 1.3  # pixels
_MISREGISTRATION_SHARES = 0.75, 0.2, 0.05
_SHARP_SHARE = 0.85
_SHARP_BLUR = 0.25, 0.6  # pixels
_SOFT_BLUR = 0.6, 1.2
_NOISE_ROOT = 0, 0.07  # the square root of its spread in sRGB, so that most pictures are clean
_COLOUR_NOISE = 0.7  # of the grey noise
_THIN = 0.7  # a thing with less than this share of inner pixels keeps its outline
_OUTLINED_SHARE = 0.4


def photographs(
    surface: Surface, is_textured: bool, props: Props, count: int, random: Generator
) -> Iterator[dict[str, Array]]:
    """Photograph one random view of a mesh several times, each in other paint and light.

    Args:
        surface: The mesh.
        is_textured: Whether its own colours are realistic, and so worth keeping more often.
        props: For the scenes.
        count: How many pictures to make.
        random: For every choice.

    Yields:
        Examples, each with the fields of `RegionFeatures` and the truth. None if the view shows too little.
    """
    frame = _random_camera(random)
    column, row, _ = frame.project(surface.vertices).T
    left, top, width, height = cv2.boundingRect(np.c_[column, row].astype(np.float32))
    gbuffer = GBuffer.of(surface, frame.cropped(left - 1, top - 1, width + 3, height + 3))
    if len(gbuffer.pixel) < 4 * REGIONS:
        return
    receivers = gbuffer.receivers
    if random.random() < _OTHER_NORMALS:
        receivers = Receivers.at(surface, gbuffer.at, "flat" if random.random() < 0.5 else "smooth")
    misfit = min(random.uniform(0.2, 1.3), 1) if random.random() < _MISFITTING else 0.0
    if misfit or random.random() < _BUMPY:
        slope = random.uniform(0, misfit * _MISFIT_SLOPE) if misfit else random.uniform(*_BUMP_SLOPES)
        receivers = with_bumps(gbuffer, receivers, slope, random)
    brushing = random.uniform(*_BRUSHING) if random.random() < _BRUSHED else 1
    studio = Studio(gbuffer, receivers, frame, random.uniform(*_ROUGHNESS_RANGES.T), brushing)
    for _ in range(count):
        colour = repainted(studio.blank, props.pictures, is_textured, random)
        is_artwork = random.random() < _ARTWORK
        if is_artwork:
            shot = artwork(studio, colour, random)
        elif random.random() < _HEADLAMP:
            shot = under_a_headlamp(studio, colour, random)
        else:
            shot = in_a_room(studio, colour, props, misfit, random)
        yield _example(studio, shot, misfit, random) | {"drawn": np.array(is_artwork, np.float32)}


def _random_camera(random: Generator) -> Camera:
    azimuth, elevation, fov, distance = random.uniform(_LEAST_CAMERA, _MOST_CAMERA)
    lean = random.normal(0, _LEAN_SPREAD)
    if random.random() < _LYING_SHARE:  # lying on its side
        elevation, lean = random.uniform(*_LYING_ANGLES)
    camera = Camera.orbit(np.zeros(3), distance / np.sin(np.radians(fov / 2)), azimuth, elevation, fov, FRAME_SIDE)
    roll = Rotation.from_euler("z", lean, degrees=True).as_matrix()
    return Camera.from_pose(FRAME_SIDE, FRAME_SIDE, camera.K, roll @ camera.rotation, roll @ camera.translation)


def _example(studio: Studio, shot: Shot, misfit: float, random: Generator) -> dict[str, Array]:
    """Through a camera: a little blurred, out of register and noisy."""
    gbuffer = studio.gbuffer
    covered = gbuffer.gridded(np.ones(len(gbuffer.pixel), bool))
    offset = random.choice(_MISREGISTRATIONS, p=_MISREGISTRATION_SHARES) + misfit * random.uniform(0, _MISFIT_SHIFT)
    shift = np.c_[np.eye(2), random.normal(0, offset, 2)]
    blur = random.uniform(*(_SHARP_BLUR if random.random() < _SHARP_SHARE else _SOFT_BLUR))

    def recorded(values: Array) -> Array:
        image = cv2.GaussianBlur(filled(gbuffer.gridded(values), covered), (0, 0), blur)
        return cv2.warpAffine(image, shift, gbuffer.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    picture = recorded(shot.light)
    stored = to_srgb(picture[covered])
    noise = random.normal(0, random.uniform(*_NOISE_ROOT) ** 2, (len(stored), 4))
    noise = noise @ np.r_[_COLOUR_NOISE * np.eye(3), np.ones((1, 3))]
    picture[covered] = to_linear(np.round(255 * (stored + noise).clip(0, 1)) / 255)
    inner = cv2.erode(covered.astype(np.uint8), np.ones((2, 2), np.uint8))[covered] > 0
    usable = np.flatnonzero(inner | (inner.mean() < _THIN) | (random.random() < _OUTLINED_SHARE))
    backdrop = None
    if shot.backdrop is not None:
        soft_mask = np.zeros(shot.backdrop.shape[:2], np.float32)
        column, row, _ = studio.frame.project(gbuffer.at.points).clip(0, FRAME_SIDE - 1).round().astype(int).T
        soft_mask[row, column] = 1
        backdrop = Backdrop.of(studio.frame, shot.backdrop, soft_mask)
    regions, _, inputs = region_features(gbuffer, picture, usable, backdrop, misfit)
    colour = recorded(shot.colour)[covered]
    truth = regions.mean(np.c_[colour, shot.metallic, shot.roughness][usable])
    scored = random.choice(usable, _SCORED_PIXELS)
    pixels = regions.around(Pixels(picture[covered], gbuffer.at.points, gbuffer.receivers.normals)[scored])
    return {
        **vars(inputs),
        **{f"pixel_{name}": values for name, values in vars(pixels).items()},
        "pixel_truth": colour[scored],
        "has_colour": np.array(shot.has_colour, np.float32),
        "true_colour": truth[:, :3],
        "true_metallic": truth[:, 3],
        "true_roughness": truth[:, 4],
    }
