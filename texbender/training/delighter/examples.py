"""Photograph meshes in made-up rooms, and turn each picture into the network's input and its truth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from texbender.appearance.features import region_features
from texbender.appearance.gbuffer import Backdrop, GBuffer, filled
from texbender.appearance.lamps import Highlight, Lamp, Receivers
from texbender.appearance.metallic_roughness import MATTE_ROUGHNESS
from texbender.appearance.regions import REGIONS, Pixels
from texbender.arrays import Array, rolled_off, to_linear, to_srgb, unit
from texbender.geometry.surface import Surface
from texbender.renderers import brdf
from texbender.renderers.camera import Camera
from texbender.training.delighter.paints import material_groups, metal_colour, repainted, tin
from texbender.training.delighter.rooms import Room
from texbender.training.delighter.studio import FLOOR_SIDE, Studio, with_bumps

_FRAME_SIDE = 96  # pixels, of the backdrop
_SCORED_PIXELS = 448
_ROUGHNESS_RANGES = np.array([[0.12, 0.3], [0.24, 0.46], [0.56, 0.92]])

# Shares of the pictures.
_ARTWORK = 0.12  # flat artwork, or a plain render under lamps
_REAL_PANORAMA = 0.5
_FLASH = 0.06
_FLASH_AMBIENT = 0.03, 0.5  # how much of the room's light is then left
_MIXED_MATERIALS = 0.2
_TIN = 0.04
_METAL = 0.21
_CUT_OUT = 0.12
_OTHER_NORMALS = 0.15  # than the mesh seems to have
_BUMPY = 0.1
_BUMP_SLOPES = 0.03, 0.15
_BRUSHED = 0.1
_BRUSHING = 1.5, 3  # how far reflections are then stretched

# A mesh that is only similar to the object. Each figure is that at the greatest misfit.
_MISFITTING = 0.25
_MISFIT_SLOPE = 0.3
_MISFIT_SHIFT = 1.5  # pixels
_MISFIT_SHADE = 0.3  # the spread of the log shading that unknown folds and things near by cause
_SHADE_WIDTHS = 2, 12  # pixels

# Below, a pair is a range to draw from evenly, and a share is of the pictures that get that far.
# The camera: azimuth, elevation and field of view in degrees, and distance over that which just frames the mesh.
_LEAST_CAMERA = 0, 0, 15, 1.1
_MOST_CAMERA = 360, 52, 62, 1.7
_LEAN_SPREAD = 5  # degrees
_LYING_SHARE = 0.08
_LYING_ANGLES = (-50, 0), (80, 360)  # the least and the most elevation and lean

# Metallic and roughness.
_METAL_LEVELS = 0.5, 0.45, 0.05  # the chances of the three roughness ranges
_PAINT_LEVELS = 0.25, 0.27, 0.48
_BARE_FITTING_SHARE = 0.7  # of metal parts get a bare metal's colour
_BARE_WHOLE_SHARE = 0.25, 1  # of metal objects, by the misfit: photographed metal is seldom tinted all over
_VELVET_SHARE = 0.04
_VELVET_SHEEN = 1, 5  # times its colour, at the rim
_RIM = 0.3, 1.2
_RIM_PER_ROUGHNESS = 1.3
_MATTE = 0.55  # a roughness
_MATTE_GLOSS = 10, 1.1  # drawn up to the first and cut at the second, so that a tenth are duller than glass
_SMOOTH_GLOSS = 0.8, 1.3

# Glass.
_ALL_GLASS_SHARE = 0.5
_GLASS_LEVEL = 0.6, 0.95  # linear
_GLASS_TINT = 0.25  # the least that a channel passes
_GLASS_F0 = 0.08  # of both its surfaces
_GLASS_INDICES = 1.5, 1.5, 1.33, 1.03  # solid, full of water, and hollow

# The camera's processing.
_BALANCE_ERRORS = 0.025, 0.1, 0.25  # the spread of log gains
_BALANCE_SHARES = 0.8, 0.15, 0.05
_WARMTH = np.array([1, 0, -1.2])  # the direction of a change in colour temperature
_OTHER_CAST = 0.6  # of the error
_METERED_SHARE = 0.8  # are exposed for the object's own brightness
_METERED_EXPOSURE = 0.6, 1.05
_FIXED_EXPOSURE = 0.05, 0.4  # linear
_MOST_OVEREXPOSURE = 2.5, 0.02  # the first times (the object's brightness + the second)
_USUAL_KNEE = 0.7  # linear
_KNEES = 0.4, 0.99
_CONTRASTY_SHARE = 0.25
_CONTRAST = 1, 1.2  # a power
_COLOUR_SHARE = 0.98

# The scene.
_CLUTTER_SIDES = 10, 40  # pixels
_HIDDEN_FLOOR_SHARE = 0.07
_PLAIN_BACKDROP_SHARE = 0.7  # with no floor
_BACKDROP_LEVELS = 1, 1, 0.6, 0.2, 0.0  # linear
_FLOOR_KINDS = 0.1, 0.55  # the shares with none, and with none or a plain one
_FLOOR_LEVEL = 0.08, 0.8  # linear
_FLOOR_TINT = 0.8, 1.1
_PICTURED_FLOOR_LEVEL = 0.8

# Artwork and plain renders.
_FACETED_SHARE = 0.6
_UNLIT_SHARE = 0.25
_FILL = 0.15, 0.65
_SKY = 0, 0.3
_GLOSSY_SHARE = 0.2
_GLOSSY_ROUGHNESS = 0.18, 0.5
_LAMP_RISE = 0, 0.7, 0  # from the direction to the camera
_SHADOWED_SHARE = 0.8
_SOFT_SHARE = 0.35
_SOFT_RADIUS = 0.1, 0.5  # radians
_LAMP_SCATTER = 0.5, 0.8  # of a sun's direction, and of several lamps'
_LAMP_STRENGTH = 0.9, 1.15
_ON_A_BACKDROP_SHARE = 0.3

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


@dataclass(frozen=True)
class Props:
    """What scenes are made of."""

    pictures: list[Array]  # sRGB bytes, for floors, walls and print
    real_rooms: list[Room]
    invented_rooms: list[Room]
    is_glass: bool = False  # the objects are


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
        is_artwork = random.random() < _ARTWORK and not props.is_glass
        shot = _artwork(studio, colour, random) if is_artwork else _in_a_room(studio, colour, props, misfit, random)
        yield _example(studio, shot, misfit, random) | {"drawn": np.array(is_artwork, np.float32)}


def _random_camera(random: Generator) -> Camera:
    azimuth, elevation, fov, distance = random.uniform(_LEAST_CAMERA, _MOST_CAMERA)
    lean = random.normal(0, _LEAN_SPREAD)
    if random.random() < _LYING_SHARE:  # lying on its side
        elevation, lean = random.uniform(*_LYING_ANGLES)
    camera = Camera.orbit(np.zeros(3), distance / np.sin(np.radians(fov / 2)), azimuth, elevation, fov, _FRAME_SIDE)
    roll = Rotation.from_euler("z", lean, degrees=True).as_matrix()
    return Camera.from_pose(_FRAME_SIDE, _FRAME_SIDE, camera.K, roll @ camera.rotation, roll @ camera.translation)


def _materials(
    studio: Studio, colour: Array, props: Props, misfit: float, random: Generator
) -> tuple[Array, Array, Array]:
    """Base colours [P, 3], each point's group [P], and which groups are metal."""
    if random.random() < _TIN:
        colour, is_bare = tin(studio.blank, props.pictures, random)
        return colour, is_bare.astype(int), np.array([False, True])
    groups = int(random.integers(2, 4)) if random.random() < _MIXED_MATERIALS else 1
    group = material_groups(studio.blank, colour, groups, random) if groups > 1 else np.zeros(len(colour), int)
    is_metal = random.random(groups) < _METAL
    bare_share = max(np.interp(misfit, [0, 1], _BARE_WHOLE_SHARE), _BARE_FITTING_SHARE * (groups > 1))
    for metal in np.flatnonzero(is_metal & (random.random(groups) < bare_share)):
        colour = np.where((group == metal)[:, None], metal_colour(random), colour)
    return colour, group, is_metal


def _in_a_room(studio: Studio, colour: Array, props: Props, misfit: float, random: Generator) -> _Shot:
    count = len(studio.gbuffer.pixel)
    colour, group, is_metal = _materials(studio, colour, props, misfit, random)
    level = np.where(is_metal, *(random.choice(3, len(is_metal), p=p) for p in (_METAL_LEVELS, _PAINT_LEVELS)))
    rooms = props.real_rooms if random.random() < _REAL_PANORAMA else props.invented_rooms
    floor = _floor(props, random)
    light = studio.lit(rooms[random.integers(len(rooms))], floor, colour[count:], random)
    if random.random() < _FLASH:
        light = studio.flashed(light, random.uniform(*_FLASH_AMBIENT), floor)
    colour = colour[:count]
    metallic = is_metal[group[:count], None]
    own = level[group[:count]], np.arange(count)
    scale, bias = studio.fresnel[own].T[..., None]
    roughness = studio.roughnesses[own[0]]
    # Rough paint sends light back at its rim, and smooth paint keeps it; fibres and dust reflect less than glass does.
    rim = 1 + random.uniform(*_RIM) * (_RIM_PER_ROUGHNESS * roughness - 0.5) * (1 - studio.facing) ** 4
    if random.random() < _VELVET_SHARE:
        rim += random.uniform(*_VELVET_SHEEN) * (roughness > _MATTE) * (1 - studio.facing) ** 2
    matte_gloss = min(random.uniform(0, _MATTE_GLOSS[0]), _MATTE_GLOSS[1])
    gloss = np.where(roughness > _MATTE, matte_gloss, random.uniform(*_SMOOTH_GLOSS))[:, None]
    reflectance = np.where(metallic, colour * scale + bias, gloss * (brdf.DIELECTRIC_F0 * scale + bias))
    sent = ~metallic * colour * light.diffuse * rim[:, None] + reflectance * light.reflected[own]
    if props.is_glass:
        # A metal part turns to glass, and so does all else unless it is to be a label or a cap.
        metallic = metallic | (random.random() < _ALL_GLASS_SHARE) | (not metallic.any())
        tint = random.uniform(*_GLASS_LEVEL) * random.uniform(_GLASS_TINT if random.random() < 0.5 else 0.9, 1, 3)
        scale, bias = studio.fresnel[0].T[..., None]
        mirrored = _GLASS_F0 * scale + bias
        passed = studio.through_glass(light, random.choice(_GLASS_INDICES))
        sent = np.where(metallic, mirrored * light.reflected[0] + (1 - mirrored) * tint * passed, sent)
        colour = np.where(metallic, tint, colour)
        roughness = np.where(metallic[:, 0], studio.roughnesses[0], roughness)
        metallic = np.zeros_like(metallic)
    if misfit:
        shade = cv2.GaussianBlur(random.normal(size=studio.gbuffer.shape), (0, 0), random.uniform(*_SHADE_WIDTHS))
        shade *= random.uniform(0, misfit * _MISFIT_SHADE) / shade.std()
        sent *= np.exp(np.minimum(shade, 0).reshape(-1, 1)[studio.gbuffer.pixel])
    backdrop = None if random.random() < _CUT_OUT else _cluttered(light.backdrop, props, random)
    shot = _developed(_Shot(sent, colour, metallic[:, 0], roughness, backdrop), random)
    if floor is None and random.random() < _PLAIN_BACKDROP_SHARE:
        return replace(shot, backdrop=_plain_backdrop(random))
    return shot


def _developed(shot: _Shot, random: Generator) -> _Shot:
    """With a camera's exposure, white balance and curve."""
    error = random.choice(_BALANCE_ERRORS, p=_BALANCE_SHARES)
    cast = np.exp(random.normal(0, error) * _WARMTH + random.normal(0, _OTHER_CAST * error, 3))
    level = shot.colour.mean()
    is_metered = random.random() < _METERED_SHARE
    wanted = level * random.uniform(*_METERED_EXPOSURE) if is_metered else random.uniform(*_FIXED_EXPOSURE)
    gain = cast * min(wanted, _MOST_OVEREXPOSURE[0] * (level + _MOST_OVEREXPOSURE[1])) / (shot.light.mean() + 1e-6)
    knee = _USUAL_KNEE if random.random() < 0.5 else random.uniform(*_KNEES)
    contrast = random.uniform(*_CONTRAST) if random.random() < _CONTRASTY_SHARE else 1
    # Contrast and the lack of colour are part of the look that the user asks for, so the truth has them too.
    channels = np.eye(3) if random.random() < _COLOUR_SHARE else np.full((3, 3), 1 / 3)

    def shown(light: Array) -> Array:
        return rolled_off(gain * light, knee) ** contrast @ channels

    backdrop = None if shot.backdrop is None else shown(shot.backdrop)
    return replace(shot, light=shown(shot.light), colour=shot.colour**contrast @ channels, backdrop=backdrop)


def _cluttered(backdrop: Array, props: Props, random: Generator) -> Array:
    """With things in view that do not light the object. Now and then they hide the floor altogether."""
    backdrop = backdrop.copy()
    for _ in range(random.integers(3)):
        top, left = random.integers([_FRAME_SIDE // 3, _FRAME_SIDE])
        height, width = random.integers(*_CLUTTER_SIDES, 2)
        hides_all = random.random() < _HIDDEN_FLOOR_SHARE
        hidden = backdrop if hides_all else backdrop[top : top + height, left : left + width]
        picture = props.pictures[random.integers(len(props.pictures))]
        hidden[:] = to_linear(cv2.resize(picture, hidden.shape[1::-1]) / 255)
    return backdrop


def _plain_backdrop(random: Generator) -> Array:
    return np.full((_FRAME_SIDE, _FRAME_SIDE, 3), random.choice(_BACKDROP_LEVELS))


def _floor(props: Props, random: Generator) -> Array | None:
    kind = random.random()
    if kind < _FLOOR_KINDS[0]:
        return None
    plain = random.uniform(*_FLOOR_LEVEL) * random.uniform(*_FLOOR_TINT, 3)
    if kind < _FLOOR_KINDS[1]:
        return np.broadcast_to(plain, (FLOOR_SIDE, FLOOR_SIDE, 3))
    picture = props.pictures[random.integers(len(props.pictures))]
    small = cv2.resize(picture, (FLOOR_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return _PICTURED_FLOOR_LEVEL * to_linear(small / np.float32(255))


def _artwork(studio: Studio, colour: Array, random: Generator) -> _Shot:
    """Unlit, or under an even fill and a few point lamps."""
    gbuffer = studio.gbuffer
    count = len(gbuffer.pixel)
    colour = colour[:count]
    receivers = (
        Receivers.at(gbuffer.surface, gbuffer.at, "flat") if random.random() < _FACETED_SHARE else studio.receivers
    )
    fill = 1.0 if random.random() < _UNLIT_SHARE else random.uniform(*_FILL)
    roughness = random.uniform(*_GLOSSY_ROUGHNESS) if random.random() < _GLOSSY_SHARE and fill < 1 else MATTE_ROUGHNESS
    shading = fill * (1 + (fill < 1) * random.uniform(*_SKY) * (receivers.normals[:, 1] - 1))
    glare = np.zeros(count)
    lamps = random.choice([1, 1, 2, 3])
    radius = random.uniform(*_SOFT_RADIUS) if random.random() < _SOFT_SHARE else 0
    for _ in range(lamps):
        direction = unit(unit(gbuffer.camera.position) + random.normal(_LAMP_RISE, _LAMP_SCATTER[int(lamps > 1)]))
        lamp = Lamp(direction, radius, shadows=random.random() < _SHADOWED_SHARE)
        lit = receivers.response(lamp)
        strength = (1 - fill) * random.uniform(*_LAMP_STRENGTH) / lamps
        shading = shading + strength * lit
        if roughness < MATTE_ROUGHNESS:
            lobe = Highlight(lamp, roughness, strength)
            glare += brdf.DIELECTRIC_F0 * lobe.reflected(receivers.normals, gbuffer.at.towards_camera, lit, roughness)
    light = (colour * shading[:, None] + glare[:, None]).clip(0, 1)
    metal_rough = np.zeros(count), np.full(count, roughness)
    return _Shot(
        light, colour, *metal_rough, _plain_backdrop(random) if random.random() < _ON_A_BACKDROP_SHARE else None
    )


def _example(studio: Studio, shot: _Shot, misfit: float, random: Generator) -> dict[str, Array]:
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
        column, row, _ = studio.frame.project(gbuffer.at.points).clip(0, _FRAME_SIDE - 1).round().astype(int).T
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
        "true_colour": truth[:, :3],
        "true_metallic": truth[:, 3],
        "true_roughness": truth[:, 4],
    }
