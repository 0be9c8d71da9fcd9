"""Grow a reconstruction from its placed shots, and polish it: the loop of incremental structure from motion."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from texbender.alignment.multiview.bundle import adjust, triangulate
from texbender.alignment.multiview.cameras import shown_at
from texbender.alignment.multiview.drawing import Drawing, drawings_of
from texbender.alignment.multiview.photoconsistency import SharedSurface
from texbender.alignment.multiview.reconstruction import Attempt, Pair, Reconstruction, Scene, pair_of
from texbender.alignment.multiview.tracking import Tracked, track
from texbender.arrays import Array, length, unit
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

_IN_SEQUENCE = 3  # shots to either side, among which partners are sought first
_LIKEST = 6  # shots, by their looks, among which they are sought next
_PARTNERS = 3  # that a shot is matched with
_LAST_PARTNERS = 10  # that it is matched with before it is given up
_SYNTHETIC_PARTNERS = 2
_SURE_INLIERS = 40  # with fewer, a pose is adjusted before it is judged
_WAVE_SHARE = 0.4  # of the most inliers that any shot has; a shot with fewer waits for nearer partners
_LEAST_AGREEMENT = 0.3  # of a shot's texture with its partners'
_DEFICIT_COST = 0.4  # what more it takes, if none of the outline lies on an edge
_QUICK_SPAN = 160  # pixels across the object, at which that is judged
_GROWTH = 1.4  # in shots, after which all are adjusted again
_WIDE_REACH = 4.0  # pixels of a drawing, within which edges are sought
_REACHES = (4.0, 3.0)  # the same, in the first rounds of polishing
_SETTLING_REACH = 2.0  # and in the others
_MOST_SETTLING_ROUNDS = 6
_SETTLED = 0.2  # pixels of a shot, in one round; choosing the edges anew moves it nearly so much
_NEIGHBOURS = 3  # nearest in direction, whose matches count for a shot
_BASELINES = np.radians([15, 30])  # and those of the shots about this far round, which tell depth
_FLOW_NEIGHBOURS = 2


@dataclass(frozen=True)
class _Stage:
    """One way of finding a shot's partners. A stage has its turn when those before it are stuck."""

    candidates: list[list[int]]  # for each shot, likeliest first
    partners: int
    is_synthetic: bool = False


def grow(model: Reconstruction) -> None:
    """Place every shot of `model` that feature matches lead to, surest first."""
    stages = _stages(model.scene)
    adjusted = len(model.cameras)
    while len(model.cameras) < len(model.scene.shots):
        attempts = next(filter(None, (_attempts(model, stage) for stage in stages)), None)
        if attempts is None:
            return
        if added := _add_wave(model, attempts):
            is_due = len(model.cameras) >= _GROWTH * adjusted
            adjusted = len(model.cameras) if is_due else adjusted
            moving = sorted(model.cameras) if is_due else added
            for _ in range(1 + is_due):
                adjust(model, moving, _WIDE_REACH, {*added, *model.masks})
            triangulate(model, moving)


def _stages(scene: Scene) -> list[_Stage]:
    """A sequence's order comes before looks, since a label that repeats looks more alike than the next frame does."""
    count = len(scene.shots)
    likest = np.argsort(-scene.similarity, 1, kind="stable")[:, :-1].tolist()
    stages = [
        _Stage([own[:_LIKEST] for own in likest], _PARTNERS),
        _Stage(likest, _LAST_PARTNERS),
        _Stage([own[:_LIKEST] for own in likest], _SYNTHETIC_PARTNERS, is_synthetic=True),
    ]
    if not scene.is_sequence:
        return stages
    steps = [sign * step for step in range(1, _IN_SEQUENCE + 1) for sign in (-1, 1)]
    beside = [[number + step for step in steps if 0 <= number + step < count] for number in range(count)]
    next_to = [[other for other in (number - 1, number + 1) if 0 <= other < count] for number in range(count)]
    return [_Stage(beside, _PARTNERS), _Stage(next_to, _SYNTHETIC_PARTNERS, is_synthetic=True), *stages]


def _attempts(model: Reconstruction, stage: _Stage) -> list[Attempt]:
    attempts = []
    for number, candidates in enumerate(stage.candidates):
        placed = [other for other in candidates if other in model.cameras]
        attempt = Attempt(number, tuple(sorted(placed[: stage.partners])), stage.is_synthetic)
        if number not in model.cameras and placed and attempt not in model.failures:
            attempts.append(attempt)
    return attempts


def _add_wave(model: Reconstruction, attempts: list[Attempt]) -> list[int]:
    """Make the `attempts`, and place the shots that are surest. Returns them."""
    outcomes = list(in_threads(lambda attempt: track(model, attempt), attempts))
    most = max((tracked.inliers for tracked in outcomes if tracked), default=0)
    added = []
    for attempt, tracked in zip(attempts, outcomes, strict=True):
        if tracked and tracked.inliers < min(_WAVE_SHARE * most, 2 * _SURE_INLIERS):
            continue
        is_placed = bool(tracked and accept(model, attempt.shot, tracked))
        if tracked and not is_placed and not attempt.is_synthetic:
            # The backdrop may have outvoted an object that was moved.
            tracked = track(model, attempt, object_only=True)
            is_placed = bool(tracked and accept(model, attempt.shot, tracked))
        if is_placed:
            added.append(attempt.shot)
        else:
            model.failures.add(attempt)
    return added


def accept(model: Reconstruction, number: int, tracked: Tracked) -> bool:
    """Place shot `number` in `model` as it was `tracked`, if its pixels then agree with its partners'."""
    model.cameras[number] = tracked.camera
    model.link(number, tracked.partners)
    if tracked.inliers < _SURE_INLIERS:
        for _ in range(2):
            _add_flow(model, [pair_of(number, partner) for partner in tracked.partners[:_PARTNERS]])
            adjust(model, [number], _WIDE_REACH)
    partners = [other for other in model.nearest(tracked.camera, number) if other in tracked.partners]
    own, *others = (Drawing.of(model, each, span=_QUICK_SPAN) for each in (number, *partners[:_FLOW_NEIGHBOURS]))
    # One part may agree at a pose that is wrong for the rest, which the outline shows.
    deficit = own.outline.deficit(max(other.on_edges[0] for other in others))
    least = _LEAST_AGREEMENT + _DEFICIT_COST * deficit**2
    has_turned = model.degrees_to(model.cameras[number], partners) >= model.least_turn
    if has_turned and min(deficit, 1) <= model.most_deficit and SharedSurface.of(own, others).agreement > least:
        return True
    model.drop(number)
    return False


def connect(model: Reconstruction, shots: Collection[int]) -> None:
    """Match each of `shots` with its neighbours in `model`, by features and by optical flow. This closes loops."""
    pairs = set()
    for number in shots:
        if not (nearest := model.nearest(model.cameras[number], number)):
            continue
        positions = unit(np.array([model.cameras[other].position for other in nearest]))
        angles = np.arccos((positions @ unit(model.cameras[number].position)).clip(-1, 1))
        further = [nearest[np.abs(angles - baseline).argmin()] for baseline in _BASELINES]
        model.link(number, nearest[:_NEIGHBOURS] + further)
        pairs |= {pair_of(number, other) for other in [*nearest[:_FLOW_NEIGHBOURS], further[-1]]}
    _add_flow(model, sorted(pairs))


def _add_flow(model: Reconstruction, pairs: list[Pair]) -> None:
    drawn = drawings_of(model)

    def match(pair: Pair) -> tuple[Array, Array]:
        first, second = map(drawn, pair)
        ours, theirs = SharedSurface.of(first, [second]).tracked()
        return first.to_shot(ours), second.to_shot(theirs)

    model.flow |= zip(pairs, in_threads(match, pairs), strict=True)


def polish(model: Reconstruction, shots: Collection[int]) -> None:
    """Adjust the cameras of `shots` in `model` on all that bears on them."""
    connect(model, shots)
    for reach in _REACHES:
        adjust(model, shots, reach)
    # Edges and matches are chosen anew in each round, so a capture slides as a whole into place only by degrees.
    for _ in range(_MOST_SETTLING_ROUNDS):
        before = dict(model.cameras)
        adjust(model, shots, _SETTLING_REACH)
        if _usual_move(model, before, shots) < _SETTLED:
            break


def _usual_move(model: Reconstruction, before: dict[int, Camera], shots: Collection[int]) -> float:
    """By how many pixels the mesh has moved in the median one of `shots`, since `model` had the cameras `before`."""
    points = model.scene.finder.rough.vertices
    moves = (shown_at(model.cameras[number], points) - shown_at(before[number], points) for number in shots)
    return float(np.median([np.median(length(move)) for move in moves] or [0]))
