"""Bundle adjustment's priors on intrinsics. They are robust, so a shot that was zoomed breaks free."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from texbender.alignment.multiview.cameras import FOCAL, UNKNOWNS, coefficients_of
from texbender.alignment.multiview.residuals import cauchy_weights
from texbender.alignment.multiview.shot import Shot
from texbender.arrays import Array
from texbender.renderers.camera import Camera

# Standard deviations of: log focal length, and of how far k1 and k2 move a corner, in its distance from the middle.
_WITHIN_LENS = np.array([3e-4, 3e-4, 3e-4])  # between shots of one lens
_OF_LENS = np.array([0.5, 0.005, 0.001])  # of the lens itself, around the usual one
_EXIF_FOCAL = 0.03
_USUAL_FOCAL = 1.2  # picture widths


def lens_equations(shots: Sequence[Shot], cameras: Mapping[int, Camera]) -> tuple[Array, Array]:
    """JᵀWJ and JᵀWr over the unknowns of all `shots`, for those that have `cameras`."""
    matrix = np.zeros((len(shots) * UNKNOWNS,) * 2)
    gradient = np.zeros(len(matrix))
    lenses = defaultdict(list)
    for number in sorted(cameras):
        lenses[shots[number].lens].append(number)
    for numbers in lenses.values():
        shot = shots[numbers[0]]
        side = max(shot.size)
        values = np.array([_intrinsics(cameras[number]) for number in numbers])
        typical = np.sort(values, 0)[len(values) // 2]
        corner = float(shot.middle @ shot.middle) / np.exp(2 * typical[0])  # its squared tangent
        units = np.array([1, 1 / corner, 1 / corner**2])
        # A picture hardly tells k2, so it follows k1 as in Fitzgibbon's division model (2001).
        usual = np.r_[np.log(shot.focal or _USUAL_FOCAL * side), 0, typical[1] ** 2]
        sigma = units * np.r_[_EXIF_FOCAL if shot.focal else _OF_LENS[0], _OF_LENS[1:]]
        weights = cauchy_weights(values - typical, units * _WITHIN_LENS)
        prior = cauchy_weights(typical - usual, sigma)
        # The lens's own value is an unknown too. It is eliminated here, as the weighted mean of all that bear on it.
        total = weights.sum(0) + prior
        shared = ((weights * values).sum(0) + prior * usual) / total
        for column, own in enumerate(weights.T):
            rows = np.array(numbers) * UNKNOWNS + FOCAL + column
            matrix[np.ix_(rows, rows)] = np.diag(own) - np.outer(own, own) / total[column]
            gradient[rows] = own * (values[:, column] - shared[column])
    return matrix, gradient


def _intrinsics(camera: Camera) -> Array:
    return np.r_[np.log(camera.K[0, 0]), coefficients_of(camera)[:2]]
