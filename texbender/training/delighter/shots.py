"""Give one view of a mesh its materials, its light and a camera's processing, all at random.

A pair of numbers is a range to draw from evenly.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from texbender.appearance.lamps import Highlight, Lamp, Receivers
from texbender.appearance.metallic_roughness import MATTE_ROUGHNESS
from texbender.arrays import Array, dot, length, rolled_off, to_linear, unit
from texbender.renderers import brdf
from texbender.training.delighter.paints import material_groups, metal_colour, tin
from texbender.training.delighter.rooms import Room
from texbender.training.delighter.studio import FLOOR_SIDE, Light, Studio

FRAME_SIDE = 96  # pixels, of the backdrop

# Shares of the pictures.
_REAL_PANORAMA = 0.5
_FLASH = 0.06
_FLASH_AMBIENT = 0.03, 0.5  # how much of the room's light is then left
_MIXED_MATERIALS = 0.2
_PRODUCT_SHOT = 0.08  # in a shop's catalogue: lit in a room, and then set on a plain backdrop
_PRODUCT_METAL = 0.35  # of those
_TIN = 0.06
_GLASS = 0.035
_METAL = 0.21
_CUT_OUT = 0.12

# A mesh that is only similar to the object. Each figure is that at the greatest misfit.
_MISFIT_SHADE = 0.7  # the spread of the log shading that unknown folds and things near by cause
_SHADE_WIDTHS = 2, 20  # pixels
_SHADE_TINT = 0.15
_MISFIT_METAL = 0.6  # of the usual share, since few photographed things are metal

# Metallic and roughness.
_METAL_LEVELS = 0.5, 0.45, 0.05  # the chances of the three roughness ranges
_PAINT_LEVELS = 0.25, 0.27, 0.48
_BARE_FITTING_SHARE = 0.7  # of metal parts get a bare metal's colour
_BARE_WHOLE_SHARE = 0.25, 1  # of metal objects, by the misfit: photographed metal is seldom tinted all over
_BARE_LID_SHARE = 0.45  # of tins; the rest have plastic ones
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
_GLASS_TINTS = 0.9, 0.25  # the least that a channel passes, in clear and in coloured glass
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
_HEADLAMP_FILL = 0.03, 0.25
_HEADLAMP_GLARE = 0, 0.5  # linear, at its peak
_LOG_HEADLAMP_EXPONENT = 2.3, 5
_LAMP_STRENGTH = 0.9, 1.15
_ON_A_BACKDROP_SHARE = 0.3


@dataclass(frozen=True)
class Props:
    """What scenes are made of."""

    pictures: list[Array]  # sRGB bytes, for floors, walls and print
    real_rooms: list[Room]
    invented_rooms: list[Room]


@dataclass(frozen=True)
class Shot:
    """P pixels, in linear light."""

    light: Array  # [P, 3]
    colour: Array  # [P, 3]
    metallic: Array  # [P]
    roughness: Array  # [P]
    backdrop: Array | None  # [H, W, 3]
    has_colour: bool = True  # glass has no base colour to learn


def _materials(
    studio: Studio, colour: Array, props: Props, misfit: float, is_product: bool, random: Generator
) -> tuple[Array, Array, Array]:
    """Base colours [P, 3], each point's group [P], and which groups are metal."""
    if random.random() < _TIN:
        has_bare_lid = random.random() < _BARE_LID_SHARE
        colour, is_lid = tin(studio.blank, props.pictures, has_bare_lid, random)
        return colour, is_lid.astype(int), np.array([False, has_bare_lid])
    groups = int(random.integers(2, 4)) if random.random() < _MIXED_MATERIALS else 1
    group = material_groups(studio.blank, colour, groups, random) if groups > 1 else np.zeros(len(colour), int)
    is_metal = random.random(groups) < (
        _PRODUCT_METAL if is_product else _METAL * np.interp(misfit, [0, 1], [1, _MISFIT_METAL])
    )
    bare_share = max(np.interp(misfit, [0, 1], _BARE_WHOLE_SHARE), _BARE_FITTING_SHARE * (groups > 1), is_product)
    for metal in np.flatnonzero(is_metal & (random.random(groups) < bare_share)):
        colour = np.where((group == metal)[:, None], metal_colour(random), colour)
    return colour, group, is_metal


def in_a_room(studio: Studio, colour: Array, props: Props, misfit: float, random: Generator) -> Shot:
    """A photograph of a `studio`'s mesh in a base `colour` [P, 3], among `props`, with that `misfit`, at `random`."""
    count = len(studio.gbuffer.pixel)
    is_product_shot = random.random() < _PRODUCT_SHOT
    colour, group, is_metal = _materials(studio, colour, props, misfit, is_product_shot, random)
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
    if misfit:
        sent *= _unexplained_shade(studio, misfit, random)
    shot = Shot(sent, colour, metallic[:, 0], roughness, _cluttered(light.backdrop, props, random))
    if random.random() < _GLASS:  # it is told from metal by what stands behind it, so that must be in the picture
        return _developed(_as_glass(studio, shot, light, random), random)
    shot = _developed(shot, random)
    if is_product_shot or (floor is None and random.random() < _PLAIN_BACKDROP_SHARE):
        return replace(shot, backdrop=_plain_backdrop(random))
    return replace(shot, backdrop=None) if random.random() < _CUT_OUT else shot


def _unexplained_shade(studio: Studio, misfit: float, random: Generator) -> Array:
    """[P, 3]: from folds that the mesh lacks, and from coloured things near by."""
    noise = cv2.GaussianBlur(random.normal(size=studio.gbuffer.shape), (0, 0), random.uniform(*_SHADE_WIDTHS))
    depth = np.minimum(noise / noise.std(), 0).reshape(-1, 1)[studio.gbuffer.pixel]
    return np.exp(depth * random.uniform(0, misfit * _MISFIT_SHADE) * random.normal(1, _SHADE_TINT, 3))


def _as_glass(studio: Studio, shot: Shot, light: Light, random: Generator) -> Shot:
    """Its metal turns to glass, and so does the rest, unless that is to be a label or a cap."""
    is_glass = shot.metallic | (random.random() < _ALL_GLASS_SHARE) | (not shot.metallic.any())
    tint = random.uniform(*_GLASS_LEVEL) * random.uniform(random.choice(_GLASS_TINTS), 1, 3)
    scale, bias = studio.fresnel[0].T[..., None]
    mirrored = _GLASS_F0 * scale + bias
    passed = tint * studio.through_glass(light, random.choice(_GLASS_INDICES))
    return Shot(
        np.where(is_glass[:, None], mirrored * light.reflected[0] + (1 - mirrored) * passed, shot.light),
        np.where(is_glass[:, None], tint, shot.colour),
        np.zeros_like(is_glass),
        np.where(is_glass, studio.roughnesses[0], shot.roughness),
        shot.backdrop,
        has_colour=False,
    )


def _developed(shot: Shot, random: Generator) -> Shot:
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
        top, left = random.integers([FRAME_SIDE // 3, FRAME_SIDE])
        height, width = random.integers(*_CLUTTER_SIDES, 2)
        hides_all = random.random() < _HIDDEN_FLOOR_SHARE
        hidden = backdrop if hides_all else backdrop[top : top + height, left : left + width]
        picture = props.pictures[random.integers(len(props.pictures))]
        hidden[:] = to_linear(cv2.resize(picture, hidden.shape[1::-1]) / 255)
    return backdrop


def _plain_backdrop(random: Generator) -> Array:
    return np.full((FRAME_SIDE, FRAME_SIDE, 3), random.choice(_BACKDROP_LEVELS))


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


def artwork(studio: Studio, colour: Array, random: Generator) -> Shot:
    """A `studio`'s mesh in a base `colour` [P, 3]: unlit, or under an even fill and a few lamps, at `random`."""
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
    return Shot(
        light, colour, *metal_rough, _plain_backdrop(random) if random.random() < _ON_A_BACKDROP_SHARE else None
    )


def under_a_headlamp(studio: Studio, colour: Array, random: Generator) -> Shot:
    """A `studio`'s mesh in a base `colour` [P, 3], under a `random` point light at the camera, with Phong's glare."""
    gbuffer = studio.gbuffer
    count = len(gbuffer.pixel)
    is_faceted = random.random() < _FACETED_SHARE
    normals = (Receivers.at(gbuffer.surface, gbuffer.at, "flat") if is_faceted else studio.receivers).normals
    facing = dot(normals, gbuffer.at.towards_camera).clip(0)[:, None]
    distance = length(studio.frame.position - gbuffer.at.points)[:, None]
    strength = random.uniform(*_METERED_EXPOSURE) * (distance.min() / distance) ** 2
    exponent = np.exp(random.uniform(*_LOG_HEADLAMP_EXPONENT))
    light = colour[:count] * (random.uniform(*_HEADLAMP_FILL) + strength * facing)
    light = light + random.uniform(*_HEADLAMP_GLARE) * strength * facing**exponent
    roughness = (2 / (exponent + 2)) ** 0.25  # of the GGX lobe that is about as wide
    backdrop = None if random.random() < _CUT_OUT else _plain_backdrop(random)
    return Shot(light.clip(0, 1), colour[:count], np.zeros(count), np.full(count, roughness), backdrop)
