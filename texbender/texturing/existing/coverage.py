"""The report's entries for a job that leaves most of the old look as it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texbender.assets.mesh import Mesh
from texbender.assets.subject.parts import area_shares
from texbender.geometry.surface import Surface
from texbender.material import COLUMNS
from texbender.texturing.bake import Canvas
from texbender.texturing.editing import Brush
from texbender.texturing.filling.filling import Fill

_SAMPLES = 4000


def described_stroke(surface: Surface, brush: Brush) -> dict[str, Any]:
    """`surface` and `finish`, where `brush` has painted on `surface`."""
    mesh = surface.mesh
    face, weights = mesh.scatter(np.flatnonzero(mesh.is_painted), _SAMPLES)
    points = ((mesh.points(face, weights) - mesh.centre) / mesh.radius).astype(np.float32)
    return _described(mesh, float(brush.stroke(Canvas([], [], face, face, weights, points))[:, 3].mean()))


def described_edit(mesh: Mesh, fills: Sequence[Fill], scene: Mesh) -> dict[str, Any]:
    """`surface` and `finish` for `mesh`, where nothing but `fills` on the faces of `scene` has changed it."""
    shares = area_shares(scene)
    return _described(mesh, float(sum(shares[fill.faces].sum() for fill in fills)))


def _described(mesh: Mesh, changed: float) -> dict[str, Any]:
    attributes = mesh.attributes(*mesh.scatter(np.arange(len(mesh.faces)), _SAMPLES))
    metal_rough = {name: round(float(attributes[:, COLUMNS[name]].mean()), 2) for name in ("metallic", "roughness")}
    shares = {"seen": round(changed, 3), "copied": 0.0, "invented": 0.0, "kept": round(1 - changed, 3)}
    return {"surface": shares | {"next_view": None}, "finish": metal_rough | {"kept": True}}
