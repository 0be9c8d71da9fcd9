"""Bundle adjustment against a known mesh: iteratively reweighted Gauss-Newton on matches, edges and the lens."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.linalg import solve

from texbender.alignment.multiview.cameras import FOCAL, POSE, RADIAL, ROTATION, TRANSLATION, UNKNOWNS, stepped
from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.edge_term import EdgeGoals
from texbender.alignment.multiview.lens_term import lens_equations
from texbender.alignment.multiview.match_term import Matches, Transfer
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.arrays import Array
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

_STEPS = 4  # in a round, between which matches and edges are chosen anew
_LARGEST_STEP = 0.2  # in radians, and in log focal length
_POSE_DAMPING = 100.0  # for a step of one radian or mesh radius; it steadies what the data leave open
_SETTLED = 2e-4  # radians, of a round's last step
_NEAREST_ORIGIN = 0.05  # mesh radii before the camera; drawings need that


def adjust(
    model: Reconstruction, shots: Collection[int], reach: float, edges_of: Collection[int] | None = None
) -> None:
    """Move some cameras to where they best explain the matches and edges. This is one round.

    Args:
        model: Its cameras change.
        shots: Those that may move, unless the user fixed them.
        reach: How far from the mesh's lines an edge is sought, in a drawing's pixels.
        edges_of: The shots whose edges count; by default, all that move.
    """
    free = sorted(set(shots) - model.fixed)
    if not free:
        return
    goals, matches = goals_and_matches(model, free, reach, free if edges_of is None else edges_of)
    count = UNKNOWNS if model.fits_distortion else RADIAL.start
    unknowns = (np.array(free)[:, None] * UNKNOWNS + np.arange(count)).ravel()
    steps = np.zeros((len(free), UNKNOWNS))
    for _ in range(_STEPS):
        matrix, gradient = normal_equations(model, matches, goals)
        steps[:, :count] = solved(matrix[np.ix_(unknowns, unknowns)], gradient[unknowns]).reshape(-1, count)
        largest = max(np.abs(steps[:, ROTATION]).max(), np.abs(steps[:, FOCAL]).max())
        for number, step in zip(free, steps * _LARGEST_STEP / max(largest, _LARGEST_STEP), strict=True):
            moved = stepped(model.cameras[number], step)
            if is_drawable(moved):
                model.cameras[number] = moved
        if largest < _SETTLED:
            break


def goals_and_matches(
    model: Reconstruction, shots: Sequence[int], reach: float, edges_of: Collection[int]
) -> tuple[list[EdgeGoals], Matches]:
    """What one round fits. The arguments `model`, `shots`, `reach` and `edges_of` are as for `adjust`."""
    matches = Matches.of(model, set(shots))
    if len(matches):
        matches = Transfer.of(model.scene, all_cameras(model), matches).chosen()
    drawn = [number for number in shots if number in edges_of]
    return list(in_threads(lambda number: EdgeGoals.of(number, Drawing.of(model, number), reach), drawn)), matches


def normal_equations(model: Reconstruction, matches: Matches, goals: Sequence[EdgeGoals]) -> tuple[Array, Array]:
    """JᵀWJ, damped, and JᵀWr: of `matches`, `goals` and the lens priors, over the unknowns of all `model`'s shots."""
    scene = model.scene
    cameras = all_cameras(model)
    matrix, gradient = lens_equations(scene.shots, model.cameras)
    terms = [EdgeGoals.joined(goals).residuals(cameras)] if goals else []
    if len(matches):
        terms.append(Transfer.of(scene, cameras, matches).residuals())
    for term in terms:
        own_matrix, own_gradient = term.normal_equations(len(cameras))
        matrix += own_matrix
        gradient += own_gradient
    damping = np.zeros((len(cameras), UNKNOWNS))
    damping[:, POSE] = _POSE_DAMPING
    damping[:, TRANSLATION] /= np.array([max(camera.translation[2], 1) for camera in cameras])[:, None] ** [0, 0, 2]
    return matrix + np.diag(damping.ravel()), gradient


def solved(matrix: Array, gradient: Array) -> Array:
    """The Gauss-Newton step for a normal `matrix` and a `gradient`, whose unknowns have very different units."""
    scale = 1 / np.sqrt(np.diag(matrix))
    balanced = matrix * np.outer(scale, scale) + 1e-10 * np.eye(len(scale))
    return -scale * solve(balanced, scale * gradient, assume_a="pos", check_finite=False)


def triangulate(model: Reconstruction, shots: Collection[int] | None = None) -> Transfer | None:
    """Renew `model`'s points from the matches of `shots`, or of all. Returns how those fit, or None for no matches."""
    matches = Matches.of(model, set(model.cameras if shots is None else shots))
    if not len(matches):
        return None
    transfer = Transfer.of(model.scene, all_cameras(model), matches)
    for number in model.cameras if shots is None else shots:
        model.points.pop(number, None)
    transfer.store_points(model)
    return transfer


def all_cameras(model: Reconstruction) -> list[Camera]:
    """One camera for each of `model`'s shots. That of a shot which is not placed is a stand-in, and never read."""
    stand_in = next(iter(model.cameras.values()))
    return [model.cameras.get(number, stand_in) for number in range(len(model.scene.shots))]


def is_drawable(camera: Camera) -> bool:
    """Whether `camera` is finite, and has the mesh's origin before it."""
    return bool(np.isfinite(camera.projection).all() and camera.translation[2] > _NEAREST_ORIGIN)
