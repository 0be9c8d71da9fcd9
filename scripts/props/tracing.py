"""Path-trace parts with Mitsuba, so that the pictures share no code with TexBender's renderer."""

from collections.abc import Iterable, Sequence
from typing import Any

import mitsuba as mi
import numpy as np
import trimesh
from PIL import Image

from props.parts import CREASE, Part
from texbender.arrays import Array, to_bytes, to_srgb

mi.set_variant("scalar_rgb")

Scene = dict[str, Any]
"""In the form that Mitsuba loads."""

_LONGEST_EDGE = 0.06
_LONGEST_PAINTED_EDGE = 0.01  # colours are kept at vertices, so this is about the width of a painted border
_MOST_HALVINGS = 12
_SPECULAR = 0.25  # half of a clear plastic's: satin paint
_COVERAGE_SAMPLES = 9


def stage(eye: Sequence[float], target: Sequence[float], degrees: float, size: tuple[int, int]) -> Scene:
    """An empty scene, seen from `eye` towards `target`, `degrees` wide, in a picture of this `size`."""
    width, height = size
    sensor = {
        "type": "perspective",
        "fov": degrees,
        "to_world": mi.ScalarTransform4f().look_at(eye, target, [0, 1, 0]),
        "film": {"type": "hdrfilm", "width": width, "height": height},
        "sampler": {"type": "multijitter"},
    }
    return {"type": "scene", "integrator": {"type": "path", "max_depth": 4}, "sensor": sensor}


def table(colours: Array, half_side: float) -> Scene:
    """A matte square at y = 0, of this `half_side`, that bears the linear `colours` [H, W, 3]."""
    bitmap = {"type": "bitmap", "bitmap": mi.Bitmap(colours.astype(np.float32)), "raw": True}
    return {
        "type": "rectangle",
        "to_world": mi.ScalarTransform4f().rotate([1, 0, 0], -90).scale(half_side),
        "bsdf": {"type": "diffuse", "reflectance": bitmap},
    }


def panorama(radiance: Array) -> Scene:
    """The light of a panorama of `radiance` [H, W, 3]."""
    return {"type": "envmap", "bitmap": mi.Bitmap(radiance.astype(np.float32))}


def meshes(parts: Iterable[Part], prefix: str, smooth: bool = True) -> Scene:
    """Each of `parts` as a mesh, named by `prefix` and its number. If `smooth`, those of one colour show no facets."""
    return {
        f"{prefix}{number}": _painted(f"{prefix}{number}", part, smooth and not part.layers)
        for number, part in enumerate(parts)
    }


def picture(scene: Scene, samples: int) -> Image.Image:
    """The sRGB picture of `scene`, from so many `samples` in each pixel."""
    return Image.fromarray(to_bytes(to_srgb(np.array(mi.render(mi.load_dict(scene), spp=samples)))))


def coverage(scene: Scene) -> Image.Image:
    """A grey picture of how much of each pixel the things in `scene` cover."""
    film = scene["sensor"]["film"] | {"pixel_format": "rgba", "rfilter": {"type": "box"}}
    with_alpha = scene | {"sensor": scene["sensor"] | {"film": film}}
    return Image.fromarray(to_bytes(np.array(mi.render(mi.load_dict(with_alpha), spp=_COVERAGE_SAMPLES))[..., 3]))


def _painted(name: str, part: Part, smooth: bool) -> "mi.Mesh":
    shape = trimesh.graph.smooth_shade(part.shape, CREASE) if smooth else _finely_cut(part)
    finish = {
        "type": "principled",
        "base_color": {"type": "mesh_attribute", "name": "vertex_color"},
        "metallic": part.metallic,
        "roughness": part.roughness,
        "specular": _SPECULAR,
    }
    settings = mi.Properties()
    settings["bsdf"] = mi.load_dict({"type": "twosided", "inner": finish})
    mesh = mi.Mesh(name, len(shape.vertices), len(shape.faces), props=settings, has_vertex_normals=smooth)
    mesh.add_attribute("vertex_color", 3, np.array(part.colours_at(shape.vertices), np.float32).ravel())
    values = mi.traverse(mesh)
    values["vertex_positions"] = np.array(shape.vertices, np.float32).ravel()
    values["faces"] = np.array(shape.faces, np.uint32).ravel()
    values.update()
    return mesh


def _finely_cut(part: Part) -> trimesh.Trimesh:
    shape = trimesh.graph.smooth_shade(part.shape, CREASE).subdivide_to_size(_LONGEST_EDGE, _MOST_HALVINGS)
    shape = trimesh.graph.smooth_shade(trimesh.Trimesh(shape.vertices, shape.faces), CREASE)
    while part.layers and shape.edges_unique_length.max() > _LONGEST_PAINTED_EDGE:
        shape = shape.subdivide()
    return shape
