"""Build the bundled example: a bare toy locomotive, and a path-traced picture of a painted one on a table.

Mitsuba makes the picture, so it shares no code with TexBender's renderer.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import mitsuba as mi
import numpy as np
import trimesh
from PIL import Image, ImageDraw
from trimesh.transformations import rotation_matrix

from texbender.arrays import Array, to_bytes, to_linear, to_srgb

FOLDER = Path(__file__).parent.parent / "texbender" / "example"
RED, GREEN, BLUE, GOLD, CREAM, COAL = (
    to_linear(np.array(colour) / 255)
    for colour in ((205, 45, 40), (25, 135, 95), (35, 85, 165), (240, 185, 50), (245, 236, 210), (52, 52, 60))
)
Painter = Callable[[Array], Array]


def box(size: tuple[float, ...], centre: tuple[float, ...]) -> trimesh.Trimesh:
    return trimesh.creation.box(size).apply_translation(centre)


def lathe(profile: list[tuple[float, float]], axis: str, origin: tuple[float, ...]) -> trimesh.Trimesh:
    turn = {"x": rotation_matrix(np.pi / 2, [0, 1, 0]), "-x": rotation_matrix(-np.pi / 2, [0, 1, 0])}
    turn |= {"y": rotation_matrix(-np.pi / 2, [1, 0, 0]), "z": np.eye(4)}
    return trimesh.creation.revolve(profile, sections=40, transform=turn[axis]).apply_translation(origin)


def paint(base: Array, *layers: tuple[Callable[[Array, Array, Array], Array], Array]) -> Painter:
    def painter(points: Array) -> Array:
        colour = np.tile(base, (len(points), 1))
        for where, layer in layers:
            colour[where(*points.T)] = layer
        return colour

    return painter


def star(u: Array, v: Array, radius: float) -> Array:
    stencil = Image.new("1", (256, 256))
    turn, reach = np.arange(10) * np.pi / 5, np.resize([120, 50], 10)
    ImageDraw.Draw(stencil).polygon(list(zip(128 + reach * np.sin(turn), 128 + reach * np.cos(turn), strict=True)), 1)
    return np.asarray(stencil)[tuple((128 + 120 * w / radius).astype(int).clip(0, 255) for w in (v, u))]


def wheel(side: int, z: float, radius: float) -> tuple[str, trimesh.Trimesh, Painter]:
    profile = [(0, 0), (radius, 0), (radius, 0.09), (0.8 * radius, 0.09), (0.76 * radius, 0.06), (0.07, 0.06)]
    shape = lathe([*profile, (0.06, 0.13), (0, 0.13)], "x" if side > 0 else "-x", (0.39 * side, radius, z))
    spokes = (lambda _, y, w: np.cos(8 * np.arctan2(y - radius, w - z)) > 0.55, CREAM)
    tyre = (lambda _, y, w: np.hypot(y - radius, w - z) > 0.78 * radius, COAL)
    return "wheel", shape, paint(RED, spokes, tyre, (lambda _, y, w: np.hypot(y - radius, w - z) < 0.075, GOLD))


def parts() -> Iterator[tuple[str, trimesh.Trimesh, Painter]]:
    yield "frame", box((0.76, 0.2, 2.0), (0, 0.38, 0)), paint(COAL)
    yield "footplate", box((0.78, 0.06, 2.1), (0, 0.5, 0)), paint(RED)
    boiler = lathe([(0, 0), (0.33, 0), (0.33, 1.2), (0.3, 1.24), (0.18, 1.3), (0, 1.32)], "z", (0, 0.85, -0.3))
    bands = (lambda x, y, z: np.abs((z + 0.1) % 0.36 - 0.18) > 0.155, GOLD)
    line = (lambda x, y, z: np.abs(y - 0.85) < 0.02, CREAM)
    yield "boiler", boiler, paint(GREEN, line, bands, (lambda x, y, z: z > 0.66, COAL))
    yield "lamp", lathe([(0, 0), (0.08, 0), (0.1, 0.1), (0, 0.13)], "z", (0, 0.87, 0.99)), paint(GOLD)
    funnel = [(0, 0), (0.1, 0), (0.1, 0.2), (0.19, 0.42), (0.19, 0.5), (0.13, 0.5), (0.1, 0.4), (0, 0.4)]
    yield "funnel", lathe(funnel, "y", (0, 1.12, 0.72)), paint(RED, (lambda x, y, z: y > 1.535, GOLD))
    dome = [(0, 0), (0.13, 0), *((0.13 * np.cos(a), 0.12 + 0.13 * np.sin(a)) for a in np.linspace(0, np.pi / 2, 8))]
    yield "dome", lathe(dome, "y", (0, 1.12, 0.15)), paint(GOLD)
    plate = (lambda x, y, z: (np.abs(x) > 0.38) & (np.hypot(y - 0.89, z + 0.66) < 0.19), CREAM)
    emblem = (lambda x, y, z: (np.abs(x) > 0.38) & star(z + 0.66, y - 0.89, 0.16), RED)
    yield "cab", box((0.77, 0.6, 0.72), (0, 0.83, -0.66)), paint(BLUE, plate, emblem)
    for side in (-1, 1):
        for z in (-0.34, -0.98):
            yield "post", box((0.07, 0.36, 0.07), (0.34 * side, 1.31, z)), paint(CREAM)
        yield from (wheel(side, z, radius) for z, radius in ((-0.62, 0.33), (0.12, 0.24), (0.68, 0.24)))
    arch = [
        (x, 1.6 - 0.4 * x * x + lift, z)
        for x in np.linspace(-0.48, 0.48, 13)
        for z in (-1.1, -0.2)
        for lift in (0, -0.04)
    ]
    yield "roof", trimesh.convex.convex_hull(arch), paint(RED)
    wedge = [(x, y, z) for x in (-0.42, 0.42) for y, z in ((0.12, 1.0), (0.46, 1.0), (0.46, 1.06), (0.12, 1.34))]
    yield "plough", trimesh.convex.convex_hull(wedge), paint(COAL, (lambda x, y, z: (np.abs(x) + y) % 0.2 < 0.1, GOLD))


def painted(name: str, shape: trimesh.Trimesh, painter: Painter) -> "mi.Mesh":
    fine = trimesh.graph.smooth_shade(shape, np.radians(30)).subdivide_to_size(0.06, 12)
    fine = trimesh.graph.smooth_shade(trimesh.Trimesh(fine.vertices, fine.faces), np.radians(30))
    while len(np.unique(painter(fine.vertices), axis=0)) > 1 and fine.edges_unique_length.max() > 0.01:
        fine = fine.subdivide()
    colour = {"type": "mesh_attribute", "name": "vertex_color"}
    settings = mi.Properties()
    plastic = {"type": "principled", "base_color": colour, "roughness": 0.55, "specular": 0.25}
    settings["bsdf"] = mi.load_dict({"type": "twosided", "inner": plastic})
    mesh = mi.Mesh(name, len(fine.vertices), len(fine.faces), props=settings)
    mesh.add_attribute("vertex_color", 3, np.array(painter(fine.vertices), np.float32).ravel())
    values = mi.traverse(mesh)
    values["vertex_positions"] = np.array(fine.vertices, np.float32).ravel()
    values["faces"] = np.array(fine.faces, np.uint32).ravel()
    values.update()
    return mesh


def coverage(scene: dict) -> np.ndarray:
    """[H, W]: how much of each pixel the locomotive covers."""
    film = scene["sensor"]["film"] | {"pixel_format": "rgba", "rfilter": {"type": "box"}}
    alone = {name: part for name, part in scene.items() if name not in ("sky", "table")}
    alone["sensor"] = scene["sensor"] | {"film": film}
    return np.array(mi.render(mi.load_dict(alone), spp=9))[..., 3]


def main() -> None:
    mi.set_variant("scalar_rgb")
    place = mi.ScalarTransform4f()
    boards = np.random.default_rng(0).random((12, 1, 1)).repeat(8, 0) * 0.05 + np.array([[[0.5, 0.47, 0.43]]])
    table = {"type": "bitmap", "bitmap": mi.Bitmap(boards.repeat(2, 1).astype(np.float32)), "raw": True}
    film = {"type": "hdrfilm", "width": 960, "height": 720}
    eye = place.look_at([4.3, 2.5, 3.9], [0, 0.72, 0.08], [0, 1, 0])
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 4},
        "sensor": {"type": "perspective", "fov": 32, "to_world": eye, "film": film, "sampler": {"type": "multijitter"}},
        "sky": {"type": "constant", "radiance": 0.6},
        "sun": {"type": "directional", "direction": [-0.7, -0.8, -0.25], "irradiance": 2.0},
        "table": {
            "type": "rectangle",
            "to_world": place.rotate([1, 0, 0], -90).scale(14),
            "bsdf": {"type": "diffuse", "reflectance": table},
        },
    }
    bare = trimesh.Scene()
    for number, (name, shape, painter) in enumerate(parts()):
        scene[f"part{number}"] = painted(f"part{number}", shape, painter)
        smooth = trimesh.graph.smooth_shade(shape, np.radians(30))
        bare.add_geometry(
            trimesh.Trimesh(smooth.vertices, smooth.faces, process=False), f"{name}_{number}", f"{name}_{number}"
        )
    bare.export(FOLDER / "locomotive.glb", include_normals=True)
    picture = np.array(mi.render(mi.load_dict(scene), spp=100))
    Image.fromarray(to_bytes(to_srgb(picture))).save(FOLDER / "locomotive.jpg", quality=92, subsampling=0)
    Image.fromarray(to_bytes(coverage(scene))).save(FOLDER / "locomotive_mask.png", optimize=True)


if __name__ == "__main__":
    main()
