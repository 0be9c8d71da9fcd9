"""One render and its gradient by the material, at 512²: on a prepared view, prepared anew, and by Mitsuba."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import trimesh
from measuring import Figure, bumpy, seconds_of

from texbender.assets.mesh import Mesh
from texbender.renderers.camera import Camera
from texbender.renderers.rig import load_rig
from texbender.renderers.view import PreparedView, prepare_view
from texbender.renderers.visibility import visibility_for

_FOV = 30.0  # degrees
_DISTANCE = 4.2  # mesh radii
_SIDE = 512  # pixels
_MITSUBA_SAMPLES = 16  # for each pixel


def prepared_view(folder: Path) -> Iterator[Figure]:
    """The prepared view's speed, against preparing it anew and against Mitsuba. Files go in `folder`."""
    shape = bumpy(trimesh.creation.icosphere(5))
    rig = load_rig()
    cpu = torch.device("cpu")
    mesh = Mesh.bare(np.array(shape.vertices), np.array(shape.faces), np.array(shape.vertex_normals))
    visibility = visibility_for(mesh.unit_vertices, mesh.faces, cpu)
    camera = Camera.orbit(np.zeros(3), _DISTANCE, 0, 0, _FOV, _SIDE)

    def prepare() -> PreparedView:
        return prepare_view(mesh, visibility, camera, rig.environment, rig.settings, cpu, mesh.see_through)

    view = prepare()
    material = torch.cat([0.2 + 0.6 * torch.rand(len(view.openness), 5), torch.ones(len(view.openness), 1)], 1)

    def gradient(view: PreparedView) -> None:
        own = material.detach().requires_grad_()
        torch.autograd.grad((view.render(own).colour - 0.5).square().sum(), own)

    ours = seconds_of(lambda: gradient(view), 7)
    anew = seconds_of(lambda: gradient(prepare()), 2)
    yield Figure(
        "Prepared view, faster than preparing anew", anew / ours, "×", least=5, detail=f"{ours:.3f} s, {anew:.2f} s"
    )
    theirs = _mitsuba_seconds(mesh, rig.environment.radiance, folder)
    yield Figure("Prepared view, faster than Mitsuba", theirs / ours, "×", least=10, detail=f"{theirs:.2f} s")


def _mitsuba_seconds(mesh: Mesh, light: np.ndarray, folder: Path) -> float:
    """Its differentiable CPU variant needs a recent LLVM, named in DRJIT_LIBLLVM_PATH. Version 15 aborts; 19 works."""
    import drjit as dr
    import mitsuba as mi

    mi.set_variant("llvm_ad_rgb")
    trimesh.Trimesh(mesh.unit_vertices, mesh.faces).export(folder / "shape.ply")
    maps = {
        name: {"type": "bitmap", "data": mi.TensorXf(np.full((_SIDE, _SIDE, width), 0.5, np.float32)), "raw": True}
        for name, width in (("base_color", 3), ("metallic", 1), ("roughness", 1))
    }
    scene = mi.load_dict(
        {
            "type": "scene",
            "integrator": {"type": "direct"},
            "light": {"type": "envmap", "bitmap": mi.Bitmap(light)},
            "sensor": {
                "type": "perspective",
                "fov": _FOV,
                "to_world": mi.ScalarTransform4f().look_at([0, 0, _DISTANCE], [0, 0, 0], [0, 1, 0]),
                "film": {"type": "hdrfilm", "width": _SIDE, "height": _SIDE, "rfilter": {"type": "tent"}},
            },
            "shape": {"type": "ply", "filename": str(folder / "shape.ply"), "bsdf": {"type": "principled", **maps}},
        }
    )
    parameters = mi.traverse(scene)
    keys = [f"shape.bsdf.{name}.data" for name in maps]

    def gradient() -> None:
        for key in keys:
            dr.enable_grad(parameters[key])
        parameters.update()
        dr.backward(dr.sum(dr.square(mi.render(scene, parameters, spp=_MITSUBA_SAMPLES) - 0.5), axis=None))
        dr.eval([dr.grad(parameters[key]) for key in keys])
        dr.sync_thread()

    return seconds_of(gradient, 3)
