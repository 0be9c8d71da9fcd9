"""What surrounds the objects: a window's light, table tops, and clutter. The numbers were chosen by eye."""

from collections.abc import Iterator

import numpy as np
import trimesh
from scipy import ndimage
from trimesh.transformations import rotation_matrix

from props.objects import BLUE, COAL, CREAM, GOLD, GREEN, RED, TEAL
from props.parts import Part, box, lathe, srgb, tube
from texbender.arrays import Array

ORANGE = srgb(235, 130, 35)
PLUM = srgb(125, 60, 105)
LEMON = srgb(240, 205, 60)
PINE = srgb(220, 185, 135)


def daylit_room(window_degrees: float) -> Array:
    """The panorama [H, W, 3] of a room with a bright window `window_degrees` around it, and a lamp opposite."""
    elevation, bearing = np.meshgrid(np.linspace(90, -90, 64), np.linspace(0, 360, 128), indexing="ij")
    from_window = np.abs((bearing - window_degrees + 180) % 360 - 180)
    radiance = np.where(elevation[..., None] > 50, (0.62, 0.61, 0.59), (0.44, 0.42, 0.39))
    radiance[(np.sin(np.radians(5 * bearing)) > 0.4) & (elevation < 22)] *= 0.35  # furniture
    radiance[(from_window < 24) & (from_window > 2) & (np.abs(elevation - 38) < 17)] = (5.0, 5.1, 5.3)
    radiance[np.hypot(from_window - 150, elevation - 40) < 7] = (4.5, 3.9, 3.1)
    return radiance


def planks(colour: Array) -> Array:
    """A picture [H, W, 3] of wooden boards of this `colour`."""
    random = np.random.default_rng(0)
    side = 1024
    board = np.arange(side) // 64
    grain = ndimage.gaussian_filter(random.normal(size=(side, side)), (0.8, 40))
    shade = 1 + 0.09 * grain / grain.std() + 0.07 * random.normal(size=board.max() + 1)[board, None]
    shade[::64] *= 0.4
    return shade[..., None] * colour


def gingham(colour: Array) -> Array:
    """A picture [H, W, 3] of white cloth, checked in this `colour`."""
    stripe = np.arange(1024) // 16 % 2
    dye = (stripe[:, None] + stripe)[..., None] / 2
    return 0.72 * colour**dye


def desk_clutter() -> Iterator[Part]:
    """Books, a mug, a ball, blocks and pencils, around an object at the origin."""
    for level, (colour, degrees) in enumerate(((TEAL, 12), (RED, 28), (GOLD, 3), (PLUM, 20))):
        yield from _moved(_book(colour), degrees, (-2.0, 0.32 * level, 0.2))
    yield from _moved(_mug(CREAM), 130, (-0.3, 0, -2.3))
    yield Part("ball", trimesh.creation.icosphere(4, 0.42).apply_translation((1.35, 0.42, -2.2)), ORANGE)
    for colour, degrees, place in (
        (BLUE, 20, (-0.45, 0, 2.0)),
        (GREEN, 55, (-1.05, 0, 1.95)),
        (RED, 35, (-0.74, 0.44, 1.98)),
        (GOLD, 10, (1.65, 0, -1.2)),
    ):
        yield from _moved([Part("block", box((0.44, 0.44, 0.44), (0, 0.22, 0)), colour)], degrees, place)
    for colour, degrees, place in ((GREEN, 160, (1.25, 0, 1.7)), (RED, 178, (1.7, 0, 1.35))):
        yield from _moved(_pencil(colour), degrees, place)


def tea_things() -> Iterator[Part]:
    """A mug and two lemons, beside an object at the origin."""
    yield from _moved(_mug(TEAL, height=0.7), 150, (0.2, 0, -1.75))
    lemon = [(0.25 * np.sin(angle), 0.34 * (1 - np.cos(angle))) for angle in np.linspace(0, np.pi, 16)]
    for degrees, place in ((20, (0.9, 0, 1.2)), (-60, (-1.2, 0, 1.7))):
        yield from _moved([Part("lemon", lathe(lemon, "z", (0, 0.25, 0)), LEMON)], degrees, place)


def _book(colour: Array) -> list[Part]:
    covers = [Part("cover", box((1.4, 0.035, 1.9), (0, y, 0)), colour) for y in (0.02, 0.3)]
    spine = Part("spine", box((0.04, 0.315, 1.9), (0.7, 0.16, 0)), colour)
    return [*covers, spine, Part("pages", box((1.34, 0.26, 1.82), (0.02, 0.16, 0)), CREAM)]


def _mug(colour: Array, height: float = 1.1) -> list[Part]:
    wall = [(0, 0), (0.4, 0), (0.46, 0.06), (0.48, height), (0.43, height), (0.41, 0.1), (0, 0.1)]
    arc = np.linspace(0, np.pi, 20)
    handle = tube(height * (0.52 + 0.28 * np.cos(arc)), 0.45 + 0.3 * height * np.sin(arc), 0.055)
    return [Part("mug", shape, colour, roughness=0.25) for shape in (lathe(wall, "y", (0, 0, 0)), handle)]


def _pencil(colour: Array) -> list[Part]:
    axis = (0, 0.05, 0)
    return [
        Part("shaft", lathe([(0, 0), (0.05, 0), (0.05, 1.5), (0, 1.5)], "z", axis), colour),
        Part("tip", lathe([(0, 1.5), (0.05, 1.5), (0, 1.74)], "z", axis), PINE),
        Part("lead", lathe([(0, 1.66), (0.02, 1.66), (0, 1.75)], "z", axis), COAL),
    ]


def _moved(parts: list[Part], degrees: float, place: tuple[float, float, float]) -> list[Part]:
    for part in parts:
        part.shape.apply_transform(rotation_matrix(np.radians(degrees), [0, 1, 0])).apply_translation(place)
    return parts
