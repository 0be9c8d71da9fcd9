"""Photograph meshes in made-up rooms, and turn each picture into the network's input and its truth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, to_linear, to_srgb, unit
from texbender.recovery.light.clues import gather_clues
from texbender.recovery.light.lamps import Highlight, Lamp, Receivers
from texbender.recovery.light.regions import REGIONS, Pixels
from texbender.recovery.light.survey import Backdrop, Survey, filled
from texbender.recovery.surface import Surface
from texbender.renderers import brdf
from texbender.renderers.camera import Camera
from texbender.training.delighter.paints import material_groups, metal_colour, repainted
from texbender.training.delighter.rooms import Room
from texbender.training.delighter.studio import FLOOR_SIDE, Studio, with_bumps

_FRAME_SIDE = 96  # pixels, of the backdrop
_SCORED_PIXELS = 640
_ROUGHNESS_RANGES = np.array([[0.12, 0.3], [0.25, 0.55], [0.55, 0.92]])

# Shares of the pictures.
_DRAWN = 0.12  # flat artwork, or a plain render under lamps
_REAL_PANORAMA = 0.45
_MIXED_FINISH = 0.3
_METAL = 0.22
_CUT_OUT = 0.15


@dataclass(frozen=True)
class Props:
    pictures: list[Array]  # sRGB bytes, for floors, walls and print
    real_rooms: list[Room]
    invented_rooms: list[Room]


@dataclass(frozen=True)
class _Shot:
    """P pixels, in linear light."""

    light: Array  # [P, 3]
    colour: Array  # [P, 3]
    metallic: Array  # [P]
    roughness: Array  # [P]
    backdrop: Array | None  # [H, W, 3]


def photographs(
    surface: Surface, is_textured: bool, props: Props, count: int, random: Generator
) -> Iterator[dict[str, Array]]:
    """`count` examples of one random view; none if it shows too little. Each has a `Clues`' fields, and the truth."""
    frame = _random_camera(random)
    column, row, _ = frame.project(surface.vertices).T
    left, top, width, height = cv2.boundingRect(np.c_[column, row].astype(np.float32))
    survey = Survey.of(surface, frame.cropped(left - 1, top - 1, width + 3, height + 3))
    if len(survey.pixel) < 4 * REGIONS:
        return
    receivers = survey.receivers
    if random.random() < 0.15:
        receivers = Receivers.at(surface, survey.at, "flat" if random.random() < 0.5 else "smooth")
    if random.random() < 0.12:
        receivers = with_bumps(survey, receivers, random)
    brushing = random.uniform(1.5, 3) if random.random() < 0.12 else 1
    studio = Studio(survey, receivers, frame, random.uniform(*_ROUGHNESS_RANGES.T), brushing)
    for _ in range(count):
        colour = repainted(studio.blank, props.pictures, is_textured, random)
        is_drawn = random.random() < _DRAWN
        shot = _drawn(studio, colour, random) if is_drawn else _in_a_room(studio, colour, props, random)
        yield _example(studio, shot, random) | {"drawn": np.array(is_drawn, np.float32)}


def _random_camera(random: Generator) -> Camera:
    azimuth, elevation, fov, distance = random.uniform([0, 0, 15, 1.1], [360, 52, 62, 1.7])
    lean = random.normal(0, 5)
    if random.random() < 0.08:  # lying on its side
        elevation, lean = random.uniform([-50, 0], [80, 360])
    camera = Camera.orbit(np.zeros(3), distance / np.sin(np.radians(fov / 2)), azimuth, elevation, fov, _FRAME_SIDE)
    roll = Rotation.from_euler("z", lean, degrees=True).as_matrix()
    return Camera.from_pose(_FRAME_SIDE, _FRAME_SIDE, camera.K, roll @ camera.rotation, roll @ camera.translation)


def _in_a_room(studio: Studio, colour: Array, props: Props, random: Generator) -> _Shot:
    count = len(studio.survey.pixel)
    groups = int(random.integers(2, 4)) if random.random() < _MIXED_FINISH else 1
    group = material_groups(studio.blank, colour, groups, random) if groups > 1 else np.zeros(len(colour), int)
    is_metal = random.random(groups) < _METAL
    level = np.where(is_metal, *(random.choice(3, groups, p=p) for p in ([0.5, 0.45, 0.05], [0.24, 0.28, 0.48])))
    for metal in np.flatnonzero(is_metal & (random.random(groups) < (0.7 if groups > 1 else 0.3))):
        colour = np.where((group == metal)[:, None], metal_colour(random), colour)
    rooms = props.real_rooms if random.random() < _REAL_PANORAMA else props.invented_rooms
    floor = _floor(props, random)
    light = studio.lit(rooms[random.integers(len(rooms))], floor, colour[count:], random)
    colour = colour[:count]
    metallic = is_metal[group[:count], None]
    own = level[group[:count]], np.arange(count)
    scale, bias = studio.fresnel[own].T[..., None]
    roughness = studio.roughnesses[own[0]]
    # Rough paint sends light back at its rim, and smooth paint keeps it; fibres and dust reflect less than glass does.
    rim = 1 + random.uniform(0.3, 1.2) * (1.3 * roughness - 0.5) * (1 - studio.facing) ** 4
    gloss = np.where(roughness > 0.55, min(random.uniform(0, 10), 1.1), random.uniform(0.8, 1.3))[:, None]
    reflectance = np.where(metallic, colour * scale + bias, gloss * (brdf.DIELECTRIC_F0 * scale + bias))
    sent = ~metallic * colour * light.diffuse * rim[:, None] + reflectance * light.reflected[own]
    backdrop = None if random.random() < _CUT_OUT else _cluttered(light.backdrop, props, random)
    shot = _developed(_Shot(sent, colour, metallic[:, 0], roughness, backdrop), random)
    if floor is None and random.random() < 0.7:
        return replace(shot, backdrop=_plain_backdrop(random))
    return shot


def _developed(shot: _Shot, random: Generator) -> _Shot:
    """With a camera's exposure, white balance and curve."""
    error = 0.035 if random.random() < 0.75 else 0.15
    cast = np.exp(random.normal(0, error) * np.array([1, 0, -1.2]) + random.normal(0, 0.6 * error, 3))
    level = shot.colour.mean()
    wanted = level * random.uniform(0.5, 1.05) if random.random() < 0.75 else random.uniform(0.1, 0.4)
    gain = cast * min(wanted, 2.5 * (level + 0.02)) / (shot.light.mean() + 1e-6)
    knee = 0.7 if random.random() < 0.5 else random.uniform(0.4, 0.99)
    contrast = random.uniform(1, 1.2) if random.random() < 0.25 else 1
    # Contrast and the lack of colour are part of the look that the user asks for, so the truth has them too.
    channels = np.eye(3) if random.random() < 0.98 else np.full((3, 3), 1 / 3)

    def shown(light: Array) -> Array:
        return _rolled_off(gain * light, knee) ** contrast @ channels

    backdrop = None if shot.backdrop is None else shown(shot.backdrop)
    return replace(shot, light=shown(shot.light), colour=shot.colour**contrast @ channels, backdrop=backdrop)


def _cluttered(backdrop: Array, props: Props, random: Generator) -> Array:
    """With things in view that do not light the object. Now and then they hide the floor altogether."""
    backdrop = backdrop.copy()
    for _ in range(random.integers(3)):
        top, left = random.integers([_FRAME_SIDE // 3, _FRAME_SIDE])
        height, width = random.integers(10, 40, 2)
        hidden = backdrop if random.random() < 0.07 else backdrop[top : top + height, left : left + width]
        picture = props.pictures[random.integers(len(props.pictures))]
        hidden[:] = to_linear(cv2.resize(picture, hidden.shape[1::-1]) / 255)
    return backdrop


def _plain_backdrop(random: Generator) -> Array:
    return np.full((_FRAME_SIDE, _FRAME_SIDE, 3), random.choice([1, 1, 0.6, 0.2, 0.0]))


def _floor(props: Props, random: Generator) -> Array | None:
    kind = random.random()
    if kind < 0.1:
        return None
    plain = random.uniform(0.08, 0.8) * random.uniform(0.8, 1.1, 3)
    if kind < 0.55:
        return np.broadcast_to(plain, (FLOOR_SIDE, FLOOR_SIDE, 3))
    picture = props.pictures[random.integers(len(props.pictures))]
    return 0.8 * to_linear(cv2.resize(picture, (FLOOR_SIDE,) * 2, interpolation=cv2.INTER_AREA) / np.float32(255))


def _rolled_off(light: Array, knee: float) -> Array:
    """Highlights compressed, as cameras do."""
    return np.where(light < knee, light, 1 - (1 - knee) * np.exp(np.minimum(knee - light, 0) / (1 - knee))).clip(0, 1)


def _drawn(studio: Studio, colour: Array, random: Generator) -> _Shot:
    """Unlit, or under an even fill and a few point lamps."""
    survey = studio.survey
    count = len(survey.pixel)
    colour = colour[:count]
    receivers = Receivers.at(survey.surface, survey.at, "flat") if random.random() < 0.6 else studio.receivers
    fill = 1.0 if random.random() < 0.25 else random.uniform(0.15, 0.65)
    roughness = random.uniform(0.18, 0.5) if random.random() < 0.2 and fill < 1 else 0.8
    shading = fill * (1 + (fill < 1) * random.uniform(0, 0.3) * (receivers.normals[:, 1] - 1))
    glare = np.zeros(count)
    lamps = random.choice([1, 1, 1, 2, 3])
    for _ in range(lamps):
        lamp = Lamp(unit(unit(survey.camera.position) + random.normal([0, 0.7, 0], 0.5)), shadows=random.random() < 0.8)
        lit = receivers.response(lamp)
        strength = (1 - fill) * random.uniform(0.9, 1.15) / lamps
        shading = shading + strength * lit
        if roughness < 0.8:
            lobe = Highlight(lamp, roughness, strength)
            glare += brdf.DIELECTRIC_F0 * lobe.reflected(receivers.normals, survey.at.towards_camera, lit, roughness)
    light = (colour * shading[:, None] + glare[:, None]).clip(0, 1)
    finish = np.zeros(count), np.full(count, roughness)
    return _Shot(light, colour, *finish, _plain_backdrop(random) if random.random() < 0.3 else None)


def _example(studio: Studio, shot: _Shot, random: Generator) -> dict[str, Array]:
    """Through a camera: a little blurred, out of register and noisy."""
    survey = studio.survey
    covered = survey.gridded(np.ones(len(survey.pixel), bool))
    shift = np.c_[np.eye(2), random.normal(0, random.choice([0.1, 0.5, 1.3], p=[0.65, 0.25, 0.1]), 2)]
    blur = random.uniform(0.25, 0.6) if random.random() < 0.85 else random.uniform(0.6, 1.2)

    def recorded(values: Array) -> Array:
        image = cv2.GaussianBlur(filled(survey.gridded(values), covered), (0, 0), blur)
        return cv2.warpAffine(image, shift, survey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    picture = recorded(shot.light)
    stored = to_srgb(picture[covered])
    noise = random.normal(0, random.uniform(0, 0.07) ** 2, (len(stored), 4)) @ np.r_[0.7 * np.eye(3), np.ones((1, 3))]
    picture[covered] = to_linear(np.round(255 * (stored + noise).clip(0, 1)) / 255)
    inner = cv2.erode(covered.astype(np.uint8), np.ones((2, 2), np.uint8))[covered] > 0
    usable = np.flatnonzero(inner | (inner.mean() < 0.7) | (random.random() < 0.4))
    backdrop = None
    if shot.backdrop is not None:
        matte = np.zeros(shot.backdrop.shape[:2], np.float32)
        column, row, _ = studio.frame.project(survey.at.points).clip(0, _FRAME_SIDE - 1).round().astype(int).T
        matte[row, column] = 1
        backdrop = Backdrop.of(studio.frame, shot.backdrop, matte)
    regions, _, clues = gather_clues(survey, picture, usable, backdrop)
    colour = recorded(shot.colour)[covered]
    truth = regions.mean(np.c_[colour, shot.metallic, shot.roughness][usable])
    scored = random.choice(usable, _SCORED_PIXELS)
    pixels = regions.around(Pixels(picture[covered], survey.at.points, survey.receivers.normals)[scored])
    return {
        **vars(clues),
        **{f"pixel_{name}": values for name, values in vars(pixels).items()},
        "pixel_truth": colour[scored],
        "true_colour": truth[:, :3],
        "true_metallic": truth[:, 3],
        "true_roughness": truth[:, 4],
    }
