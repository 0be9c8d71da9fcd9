"""Quick ways into the light and completion stages, with no unwrapping, baking or camera search."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import photograph

from texbender.alignment.view import View
from texbender.appearance.lamps import Lamps
from texbender.appearance.metallic_roughness import KnownMetalRough
from texbender.appearance.observation import observe_all
from texbender.arrays import Array, to_bytes, to_linear, to_srgb
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import Picture
from texbender.capture.frame import Frame
from texbender.completion.completer import CompletionTask
from texbender.completion.inpainter import Inpainter
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import whole_symmetries
from texbender.renderers.visibility import RayVisibility
from texbender.texturing.bake import Canvas
from texbender.texturing.projection import read_pictures


@dataclass
class Paint:
    colour: Array
    metallic: Array
    roughness: Array
    copied: Array
    report: dict


@dataclass
class Painted:
    points: Array  # in the shape's own frame
    normals: Array
    seen: Array
    paint: Paint
    evidence: Evidence


def painted(shape, shots, has_alpha=False, is_unlit=False, points=20_000, **finish):
    """From (camera, RGBA floats) pairs, at points spread over the shape."""
    vertices = np.asarray(shape.vertices, np.float32)
    surface = Surface(Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices))
    mesh = surface.mesh
    views = [
        View(
            frame=Frame(Picture("picture", to_bytes(rgba[..., :3]), None)),
            stored_mask=rgba[..., 3].astype(np.float32),
            mask_source="alpha" if has_alpha else "mask",
            camera=camera.to_unit_frame(mesh.centre, mesh.radius),
            overlap=1.0,
            shows_mesh=True,
        )
        for camera, rgba in shots
    ]
    known = KnownMetalRough(**finish)
    light = Lamps(surface) if is_unlit else None
    observations = observe_all(surface, RayVisibility(surface.caster), views, 256, light, known)
    evidence = Evidence.matched(surface, observations, known)
    samples = surface.sample(points)
    canvas = Canvas([], [], np.arange(points), samples.face, None, samples.points.astype(np.float32))
    seen = read_pictures(surface, canvas, evidence)
    symmetries = whole_symmetries(surface) if is_unlit else []
    task = CompletionTask(surface, canvas.face, None, canvas.points, seen, evidence, views, lambda: symmetries)
    done = Inpainter().complete(task)
    paint = Paint(*map(done.material.get, ("base_color", "metallic", "roughness")), done.confidence, done.report)
    return Painted(samples.points * mesh.radius + mesh.centre, samples.normals, seen.confidence > 0.7, paint, evidence)


def completed(shape, camera, paint):
    """From a picture of the true base colours."""
    rgba = np.asarray(photograph(shape, camera, paint, ambient=1)) / 255
    return painted(shape, [(camera, rgba)], has_alpha=True, is_unlit=True, points=40_000)


def sign(word, ink, ground):
    """A function from positions (across, up), each 0 to 1, to the linear colours of a sign."""
    sheet = np.zeros((100, 340), np.uint8)
    cv2.putText(sheet, word, (12, 76), cv2.FONT_HERSHEY_SIMPLEX, 2.2, 255, 6)

    def colours(across, up):
        inked = sheet[(100 * (1 - up)).astype(int).clip(0, 99), (340 * across).astype(int).clip(0, 339)] > 127
        return np.where(inked[:, None], ink, ground)

    return colours


def path_traced(shape, camera, bsdf, lamp=(-3, 4, 2), floor=(0.55, 0.3, 0.12), depth=3, turn=None):
    """RGBA floats from Mitsuba: on a chequered floor, under a dim sky and two soft boxes, with any `turn`."""
    mi = pytest.importorskip("mitsuba")
    mi.set_variant("scalar_rgb")
    place = mi.ScalarTransform4f
    eye = camera.position

    def soft_box(where, size, radiance):
        to_world = (
            place()
            .look_at((np.array(where) if turn is None else turn.apply(where)).tolist(), [0, 0, 0], [0, 1, 0])
            .scale(size)
        )
        return {"type": "rectangle", "to_world": to_world, "emitter": {"type": "area", "radiance": rgb(radiance)}}

    tiles = {"type": "checkerboard", "color0": rgb(floor), "color1": rgb(np.multiply(floor, 0.4))}
    with tempfile.TemporaryDirectory() as folder:
        shape.export(Path(folder, "shape.ply"))
        scene = {
            "type": "scene",
            "integrator": {"type": "path", "max_depth": depth},
            "sensor": {
                "type": "perspective",
                "fov": float(np.degrees(2 * np.arctan(camera.width / 2 / camera.K[0, 0]))),
                "to_world": place().look_at(eye.tolist(), (eye + camera.rotation[2]).tolist(), [0, 1, 0]),
                "film": {"type": "hdrfilm", "width": camera.width, "height": camera.height, "pixel_format": "rgb"},
                "sampler": {"type": "multijitter", "sample_count": 36},
            },
            "sky": {"type": "constant", "radiance": rgb([0.3, 0.33, 0.4])},
            "key": soft_box(lamp, 1.0, [14, 13, 11]),
            "fill": soft_box((4, 3, -1), 0.7, [6, 6, 7]),
            "floor": {
                "type": "rectangle",
                "to_world": place().translate([0, shape.bounds[0, 1], 0]).rotate([1, 0, 0], -90).scale(4),
                "bsdf": {"type": "diffuse", "reflectance": tiles | {"to_uv": place().scale(5)}},
            },
            "shape": {"type": "ply", "filename": str(Path(folder, "shape.ply")), "bsdf": {"type": "principled"} | bsdf},
        }
        light = np.array(mi.render(mi.load_dict(scene), seed=0))
    picture = cv2.bilateralFilter(to_srgb(light).astype(np.float32), 5, 0.06, 1.5)
    return np.dstack([picture, np.asarray(photograph(shape, camera, np.ones_like, ambient=1))[..., 3] / 255])


def rgb(colour):
    return {"type": "rgb", "value": [float(channel) for channel in colour]}


def pasted(camera, rgba, points):
    """The picture's own linear colours at points."""
    column, row, _ = camera.project(points).round().astype(int).T
    return to_linear(rgba[row, column, :3])
