"""The objects that get textured. Their numbers are dimensions, as on a drawing; each object is about 2 units long."""

from collections.abc import Iterator

import numpy as np
import trimesh
from trimesh.transformations import rotation_matrix

from props.parts import Part, box, lathe, srgb, star, tube

RED = srgb(205, 45, 40)
GREEN = srgb(25, 135, 95)
BLUE = srgb(35, 85, 165)
GOLD = srgb(240, 185, 50)
CREAM = srgb(245, 236, 210)
COAL = srgb(52, 52, 60)
TEAL = srgb(30, 140, 150)
COPPER = srgb(240, 165, 125)


def locomotive() -> Iterator[Part]:
    """The parts of a painted toy locomotive."""
    yield Part("frame", box((0.76, 0.2, 2.0), (0, 0.38, 0)), COAL)
    yield Part("footplate", box((0.78, 0.06, 2.1), (0, 0.5, 0)), RED)
    yield _boiler()
    yield Part("lamp", lathe([(0, 0), (0.08, 0), (0.1, 0.1), (0, 0.13)], "z", (0, 0.87, 0.99)), GOLD)
    funnel = [(0, 0), (0.1, 0), (0.1, 0.2), (0.19, 0.42), (0.19, 0.5), (0.13, 0.5), (0.1, 0.4), (0, 0.4)]
    yield Part("funnel", lathe(funnel, "y", (0, 1.12, 0.72)), RED, [(lambda x, y, z: y > 1.535, GOLD)])
    cap = [(0.13 * np.cos(angle), 0.12 + 0.13 * np.sin(angle)) for angle in np.linspace(0, np.pi / 2, 8)]
    yield Part("dome", lathe([(0, 0), (0.13, 0), *cap], "y", (0, 1.12, 0.15)), GOLD)
    yield _cab()
    for side in (-1, 1):
        for z in (-0.34, -0.98):
            yield Part("post", box((0.07, 0.36, 0.07), (0.34 * side, 1.31, z)), CREAM)
        for z, radius in ((-0.62, 0.33), (0.12, 0.24), (0.68, 0.24)):
            yield _wheel(side, z, radius)
    arch = [
        (x, 1.6 - 0.4 * x * x + lift, z)
        for x in np.linspace(-0.48, 0.48, 13)
        for z in (-1.1, -0.2)
        for lift in (0, -0.04)
    ]
    yield Part("roof", trimesh.convex.convex_hull(arch), RED)
    wedge = [(x, y, z) for x in (-0.42, 0.42) for y, z in ((0.12, 1.0), (0.46, 1.0), (0.46, 1.06), (0.12, 1.34))]
    chevrons = (lambda x, y, z: (np.abs(x) + y) % 0.2 < 0.1, GOLD)
    yield Part("plough", trimesh.convex.convex_hull(wedge), COAL, [chevrons])


def _boiler() -> Part:
    shape = lathe([(0, 0), (0.33, 0), (0.33, 1.2), (0.3, 1.24), (0.18, 1.3), (0, 1.32)], "z", (0, 0.85, -0.3))
    line = (lambda x, y, z: np.abs(y - 0.85) < 0.02, CREAM)
    bands = (lambda x, y, z: np.abs((z + 0.1) % 0.36 - 0.18) > 0.155, GOLD)
    smokebox = (lambda x, y, z: z > 0.66, COAL)
    return Part("boiler", shape, GREEN, [line, bands, smokebox])


def _cab() -> Part:
    plate = (lambda x, y, z: (np.abs(x) > 0.38) & (np.hypot(y - 0.89, z + 0.66) < 0.19), CREAM)
    emblem = (lambda x, y, z: (np.abs(x) > 0.38) & star(z + 0.66, y - 0.89, 0.16), RED)
    return Part("cab", box((0.77, 0.6, 0.72), (0, 0.83, -0.66)), BLUE, [plate, emblem])


def _wheel(side: int, axle_z: float, radius: float) -> Part:
    rim = [(0, 0), (radius, 0), (radius, 0.09), (0.8 * radius, 0.09), (0.76 * radius, 0.06)]
    boss = [(0.07, 0.06), (0.06, 0.13), (0, 0.13)]
    shape = lathe(rim + boss, "x" if side > 0 else "-x", (0.39 * side, radius, axle_z))
    spokes = (lambda x, y, z: np.cos(8 * np.arctan2(y - radius, z - axle_z)) > 0.55, CREAM)
    tyre = (lambda x, y, z: np.hypot(y - radius, z - axle_z) > 0.78 * radius, COAL)
    hub = (lambda x, y, z: np.hypot(y - radius, z - axle_z) < 0.075, GOLD)
    return Part("wheel", shape, RED, [spokes, tyre, hub])


def kettle() -> Iterator[Part]:
    """The parts of a polished copper kettle with a black handle."""
    polished = {"metallic": 1.0, "roughness": 0.28}
    belly = [(0.8 * np.cos(angle), 0.33 + 0.72 * np.sin(angle)) for angle in np.linspace(-0.45, 1.12, 20)]
    yield Part("body", lathe([(0, 0), (0.68, 0), *belly, (0, 0.98)], "y", (0, 0, 0)), COPPER, **polished)
    lid = [(0.37 * np.cos(angle), 0.04 + 0.12 * np.sin(angle)) for angle in np.linspace(0, np.pi / 2, 8)]
    yield Part("lid", lathe([(0, 0), (0.37, 0), *lid], "y", (0, 0.96, 0)), COPPER, **polished)
    knob = [(0, 0), (0.04, 0), (0.04, 0.05), (0.08, 0.08), (0.095, 0.12), (0.08, 0.16), (0.04, 0.185), (0, 0.19)]
    yield Part("knob", lathe(knob, "y", (0, 1.1, 0)), COAL)
    along = np.linspace(0, 1, 24)
    rise = 0.36 + 0.66 * (1 - np.cos(0.8 * np.pi * along)) / 1.8
    yield Part("spout", tube(rise, 0.62 + 0.68 * along, 0.19 - 0.13 * np.sqrt(along)), COPPER, **polished)
    arc = np.linspace(-0.5, np.pi + 0.5, 40)
    yield Part("handle", tube(1.12 + 0.58 * np.sin(arc), 0.56 * np.cos(arc), 0.055), COAL)


def rocket() -> Iterator[Part]:
    """The parts of a painted toy rocket with three fins and one porthole."""
    hull = [(0.46 * np.sin(angle) ** 0.8, 0.3 + 0.78 * (angle - 0.5)) for angle in np.linspace(0.5, np.pi, 40)[:-1]]
    nose = (lambda x, y, z: y > 1.85, RED)
    collar = (lambda x, y, z: np.abs(y - 1.77) < 0.025, GOLD)
    chequers = (
        lambda x, y, z: (np.abs(y - 0.92) < 0.15) & (np.sin(9 * np.arctan2(x, z)) * (y - 0.92) > 0),
        TEAL,
    )
    skirt = (lambda x, y, z: y < 0.62, BLUE)
    shape = lathe([(0, 0.3), *hull, (0, 2.36)], "y", (0, 0, 0))
    yield Part("hull", shape, CREAM, [nose, collar, chequers, skirt], roughness=0.45)
    yield Part("nozzle", lathe([(0, 0.12), (0.24, 0.12), (0.17, 0.32), (0, 0.32)], "y", (0, 0, 0)), COAL)
    porthole = [(0, 0), (0.19, 0), (0.19, 0.13), (0.14, 0.13), (0.13, 0.11), (0, 0.13)]
    pane = (lambda x, y, z: np.hypot(x, y - 1.4) < 0.135, BLUE)
    yield Part("porthole", lathe(porthole, "z", (0, 1.4, 0.35)), GOLD, [pane])
    outline = [(0.35, 0.25), (0.78, 0.38), (0.62, 0.66), (0.35, 0.82), (0, 0.86), (0, 0.74)]
    fin = trimesh.convex.convex_hull([(x, y, -z) for x in (-0.035, 0.035) for y, z in outline])
    for third in range(3):
        yield Part("fin", fin.copy().apply_transform(rotation_matrix(2 * np.pi * third / 3, [0, 1, 0])), RED)
