"""Register a pose file's cameras to the mesh. They keep their places relative to each other, and their lenses."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from texbender.alignment.multiview.bundle import goals_and_matches, is_drawable, normal_equations, solved, triangulate
from texbender.alignment.multiview.cameras import ROTATION, TRANSLATION, UNKNOWNS
from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.growing import connect
from texbender.alignment.multiview.photoconsistency import SharedSurface
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.outlines import values_at
from texbender.arrays import Array, length
from texbender.renderers.camera import Camera

_PARTNERS = 4  # shots beside the seed, by which the scale is found
_SPAN = 128  # pixels across the object, at which scales are compared
_SCANS = (np.geomspace(0.4, 2.5, 27), np.geomspace(0.94, 1.06, 7))  # factors on the scale, coarse then fine
_FEWEST_MATCHES = 20  # from which their depths tell the scale
_ON_LINE = 2.0  # pixels from the epipolar line, for such a match
_REACHES = (5.0, 5.0, 4.0, 3.0, 2.0)  # pixels of a drawing within which edges are sought, in each round
_MOST_DRAWN = 16  # shots whose edges count; seven unknowns need no more
_STEPS = 3  # in a round
_LARGEST_STEP = 0.2


def register_poses(model: Reconstruction, posed: Mapping[int, Camera], seed: int) -> None:
    """Place the `posed` shots in `model`, which has a camera for the one numbered `seed`."""
    anchor = model.cameras[seed]

    def place(scale: float) -> None:
        cameras = {number: _beside(camera, posed[seed], anchor, scale) for number, camera in posed.items()}
        model.cameras = {number: camera for number, camera in cameras.items() if is_drawable(camera)}

    scale = float(length(anchor.position) / max(length(posed[seed].position - _looked_at(posed)), 1e-12))
    place(scale)
    if (factor := _by_matches(model, seed)) is not None:
        scale *= factor
    else:
        for factors in _SCANS:
            merits = []
            for factor in factors:
                place(scale * factor)
                merits.append(_likeness(model, seed))
            scale *= factors[np.argmax(merits)]
    place(scale)
    model.pairs = set()
    for number, reach in enumerate(_REACHES):
        if number % 2 == 0:
            connect(model, model.cameras)
        _adjust_together(model, reach)
    model.fixed = set(model.cameras)


def _beside(camera: Camera, seed: Camera, anchor: Camera, scale: float) -> Camera:
    """The pose file's `camera` in the unit frame, where its `seed` is at `anchor` and its lengths grow by `scale`."""
    relative = camera.mesh_to_camera @ np.linalg.inv(seed.mesh_to_camera)
    relative[:3, 3] *= scale
    return replace(camera, mesh_to_camera=relative @ anchor.mesh_to_camera)


def _looked_at(posed: Mapping[int, Camera]) -> Array:
    """[3]: the point nearest to all optical axes."""
    across = np.array([np.eye(3) - np.outer(camera.rotation[2], camera.rotation[2]) for camera in posed.values()])
    positions = np.array([camera.position for camera in posed.values()])
    return np.linalg.lstsq(across.sum(0), np.einsum("nij,nj->i", across, positions))[0]


def _by_matches(model: Reconstruction, seed: int) -> float | None:
    """The factor on the scale that brings the `seed`'s triangulated matches onto the mesh, if it has enough."""
    model.link(seed, model.nearest(model.cameras[seed], seed)[:_PARTNERS])
    if (transfer := triangulate(model)) is None:
        return None
    matches = transfer.matches
    at = matches.at[np.arange(len(matches)), (matches.shots[:, 1] == seed).astype(int)]
    camera = model.cameras[seed]
    ratios = model.scene.cast([(camera, at)]).distance / length(transfer.triangulated - camera.position)
    kept = np.isfinite(ratios) & transfer.is_in_front & (np.abs(transfer.across) < _ON_LINE)
    if seed in model.masks:
        kept &= values_at(model.masks[seed], at) > 127
    return float(np.median(ratios[kept])) if kept.sum() >= _FEWEST_MATCHES else None


def _likeness(model: Reconstruction, seed: int) -> float:
    """How well the mesh lies on the edges of the shots beside the `seed`, and on its texture."""
    own = Drawing.of(model, seed, span=_SPAN)
    others = [Drawing.of(model, number, span=_SPAN) for number in model.nearest(own.camera, seed)[:_PARTNERS]]
    return sum(SharedSurface.of(own, [other]).agreement + other.on_edges[0] for other in others)


def _adjust_together(model: Reconstruction, reach: float) -> None:
    """One round of bundle adjustment in which only the mesh moves: by a rotation, a shift and a scale."""
    numbers = sorted(model.cameras)
    drawn = {*numbers[:: len(numbers) // _MOST_DRAWN + 1], *model.masks}
    goals, matches = goals_and_matches(model, numbers, reach, drawn)
    for _ in range(_STEPS):
        by_shot = np.zeros((len(model.scene.shots), UNKNOWNS, 7))
        for number, camera in model.cameras.items():
            by_shot[number, ROTATION, :3] = camera.rotation
            by_shot[number, TRANSLATION, 3:6] = camera.rotation
            by_shot[number, TRANSLATION, 6] = -camera.translation
        basis = by_shot.reshape(-1, 7)
        matrix, gradient = normal_equations(model, matches, goals)
        step = solved(basis.T @ matrix @ basis, basis.T @ gradient)
        step *= _LARGEST_STEP / max(np.abs(step).max(), _LARGEST_STEP)
        moved = {number: _after(camera, step) for number, camera in model.cameras.items()}
        if not all(map(is_drawable, moved.values())):
            return
        model.cameras = moved


def _after(camera: Camera, step: Array) -> Camera:
    """`camera` after the mesh has taken a `step` [7]: a rotation vector, a shift, and a log scale."""
    pose = camera.mesh_to_camera @ np.r_[np.c_[cv2.Rodrigues(step[:3])[0], step[3:6]], [[0, 0, 0, 1]]]
    pose[:3, 3] *= np.exp(-step[6])
    return replace(camera, mesh_to_camera=pose)
