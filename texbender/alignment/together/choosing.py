"""Of poses that fit a picture's outline equally, choose the one in which its print meets that of other pictures."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Fit, Tolerance, measure, refine
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.pose.target import Target
from texbender.alignment.together.adjusting import adjusted
from texbender.alignment.together.shared_surface import PosedPicture
from texbender.arrays import dot, length, unit
from texbender.geometry.symmetry import Symmetry
from texbender.parallel import in_threads

_REFIT_STEPS = 6  # of Gauss-Newton, from each start
_OVERLAP_ALLOWANCE = 0.02  # a pose that overlaps the object this much less is not its equal
_ROUND_TURNS = 6  # a shape with this many turns about one axis counts as round
_ROUND_STEP = np.radians(6)  # between the turns of a round shape that are tried
_ROUND_ERROR = 0.02  # mesh radii
_SAME_AXIS = 0.995  # cosine
_SAME_VIEW = np.cos(np.radians(12))  # a closer direction repeats a picture
_LEAST_AGREEMENT = 0.3  # a lower correlation may be chance
_IN_REGISTER = 0.5  # agreement
_MOST_ADJUSTED = 4  # poses that are slid onto the print, if none is in register
_LEAST_GAIN = 0.15  # in agreement, for one pose to be clearly better
_MOST_REFITTED = 3  # of a round shape's turns
_ALONG_AXIS = 1e-3  # a singular value under this is that of the axis, along which the centre is free


def best_agreeing(
    picture: PosedPicture,
    others: Sequence[PosedPicture],
    target: Target,
    alternatives: Sequence[Pose],
    tolerance: Tolerance,
    finder: PoseFinder,
) -> Pose | None:
    """Choose the pose whose print clearly agrees best with other pictures'.

    Args:
        picture: With its present pose. That is tried, and so are those that the mesh's symmetries relate to it.
        others: The pictures to agree with.
        target: The object in the picture.
        alternatives: More poses to try.
        tolerance: How much of the outlines must meet.
        finder: For the mesh.

    Returns:
        The pose, in the whole picture's pixels; or None, if the print does not tell.
    """
    own = picture.pose.out_of(picture.window)
    own_fit = measure(own, finder.medium, target)

    def agreement(pose: Pose) -> float:
        # Nobody gives one view twice: that would be the like front and back of a symmetric object.
        is_repeat = any(pose.towards_camera @ other.pose.towards_camera > _SAME_VIEW for other in others)
        if is_repeat and pose is not own:
            return 0.0
        return picture.posed(pose.into(picture.window)).as_others_show_it(others).agreement

    def refitted(start: Pose) -> Fit:
        pose = refine(start, finder.medium, target, _REFIT_STEPS, start.slant, tolerance=tolerance)
        return measure(pose, finder.medium, target)

    round_turns = _round_turns(finder.turns)
    turns = [turn for turn in finder.turns_from(own_fit) if not _is_among(turn, round_turns)]
    starts = [own, *map(own.through, turns), *alternatives]
    if round_turns:
        flipped = starts[1:2]  # a can may also be upside down
        spun = [start.through(turn) for start in (own, *flipped) for turn in round_turns]
        likeliest = np.argsort(list(in_threads(agreement, spun)), kind="stable")[-_MOST_REFITTED:]
        starts = [own, *alternatives, *(spun[index] for index in likeliest)]
    fits = in_threads(refitted, starts[1:])
    equals = [fit.pose for fit in fits if fit.overlap > own_fit.overlap - _OVERLAP_ALLOWANCE]
    scores = np.array(list(in_threads(agreement, (own, *equals))))
    if scores.max() < _IN_REGISTER:  # an outline alone can leave a bottle some way off, and then no pose agrees
        for index, pose in enumerate((own, *equals[:_MOST_ADJUSTED])):
            if closer := adjusted(picture.posed(pose.into(picture.window)), others, target, tolerance):
                scores[index] = agreement(closer)
    best = int(scores.argmax())
    if scores[best] < _LEAST_AGREEMENT:
        return None
    if scores[best] > scores[0] + _LEAST_GAIN:
        return equals[best - 1]
    return own if np.all(scores[1:] < scores[0] - _LEAST_GAIN) else None


def _round_turns(turns: list[Symmetry]) -> list[Symmetry]:
    """Small steps all the way round, if the mesh is a can or a bottle."""
    close = [turn for turn in turns if turn.error < _ROUND_ERROR]
    vectors = [Rotation.from_matrix(turn.linear).as_rotvec() for turn in close]
    for turn, vector in zip(close, vectors, strict=True):
        if (
            sum(abs(dot(unit(vector), unit(other))) > _SAME_AXIS for other in vectors) >= _ROUND_TURNS
            and length(vector) > 1
        ):
            centre = np.linalg.lstsq(np.eye(3) - turn.linear, turn.shift, rcond=_ALONG_AXIS)[0]
            angles = np.arange(_ROUND_STEP, 2 * np.pi, _ROUND_STEP)
            steps = Rotation.from_rotvec(angles[:, None] * unit(vector)).as_matrix()
            return [Symmetry(step, centre - step @ centre) for step in steps]
    return []


def _is_among(turn: Symmetry, turns: list[Symmetry]) -> bool:
    return any(np.sum(turn.linear * other.linear) > 1 + 2 * np.cos(_ROUND_STEP) for other in turns)
