"""From a mask to a camera: many rough poses, a few careful ones, one choice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.spatial import cKDTree

from texbender.alignment.edges import Lines, PictureEdges
from texbender.alignment.pose.coarse import Templates, is_distinct
from texbender.alignment.pose.model import PERSPECTIVE_RANGE, Pose, degrees_between, tilt
from texbender.alignment.pose.refine import Fit, measure, refine
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import Target
from texbender.arrays import Array
from texbender.capture.window import bounds_of
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry
from texbender.parallel import in_background, in_threads

ROUGH_SPAN = 96  # pixels across the object, at each stage
_MEDIUM_SPANS = (128, 192)  # between these, the object keeps its own size
_FINE_SPANS = (192, 400)  # the same, at the last stage
_PROXY_FACES = (4000, 20_000, 120_000)  # at most, at each stage

_ROUGH_POSES = 42  # that are refined at each stage
_MEDIUM_POSES = 12
_FINE_POSES = 6
_FINE_MARGIN = 0.8  # nats; a pose that trails by more is not refined further
_MOST_CANDIDATES = 8  # poses that a user can choose from
_EDGE_ON_BREADTH = 0.35
_SAME_DEGREES = 4  # closer poses have slid into one another
_OTHER_DEGREES = 20  # a pose this far off is another choice

_LEAST_TURN_COVERAGE = 0.6  # of the surface, for a turn to suggest another pose
_EQUIVALENT_COVERAGE = 0.97  # for two poses to look alike
_MIRROR_COVERAGE = 0.99  # with less, a lopsided part shows which way round a picture is
_EQUIVALENT_ERROR = 0.008  # mesh radii
_ROUGH_TURNS = 3  # that are still tried from an exact fit
_EXACT_SYMMETRY = 1e-5  # mesh radii; only rounding is left
_EXACT_VERTICES = 1e-3  # mesh radii by which any vertex may then miss

_RIVAL_MARGIN = 0.25  # nats by which a rival may trail
_TIE_MARGIN = 0.5  # nats
_CREASE_WEIGHT = 3  # nats, for creases that all lie on edges
_FRONT_PREFERENCE = 0.12  # nats; people mostly show the front
_EXACT_ERROR = 0.001  # an outline error, as a share of the object's size, that no other framing would improve
_LAST_INNER_WEIGHT = 0.05  # of all inner edges, against an exact outline's 1
_LOOSE_ERROR = 0.002  # an outline error that leaves room for another pose
_FAR_OFF_AXIS = 0.1  # tangent; at this off-axis angle an outline has visibly changed
_FREE_OFF_AXIS_MARGIN = 0.15  # nats that two more free numbers must gain
_FREE_OFF_AXIS_GAIN = 3e-4  # and in outline error; less is about a tenth of a pixel, which rounding explains

# The most Gauss-Newton steps that a pose takes.
_ROUGH_STEPS = 9
_MEDIUM_STEPS = 10
_FINE_STEPS = 8
_SYMMETRIC_STEPS = 4  # from a symmetric pose, which starts close
_SYMMETRIC_OFF_AXIS_STEPS = 6
_FREE_STEPS = 10  # after the mask has changed, or off-axis angle was set free
_DONE_AFTER = {"rough": 0.4, "medium": 0.6, "symmetric": 0.8}  # shares of the time, for progress


@dataclass(frozen=True)
class Found:
    """The result of a search."""

    best: Fit
    rivals: list[Fit]  # other poses that fit nearly as well, and that no symmetry explains
    others: list[Pose]  # the next best that differ from it, for a user to choose from
    margin: float = np.inf  # nats by which the best of those trails; infinite where no others were tried


class PoseFinder:
    """Holds what the search needs to know about one mesh, for any number of pictures.

    Pictures are `rgb` [H, W, 3] and `mask` [H, W], both floats from 0 to 1.
    """

    def __init__(self, surface: Surface, symmetries: Callable[[], list[Symmetry]], up: Array | None = None) -> None:
        """`symmetries` gives those of the whole `surface`, best first. It is called only when they are needed.

        Poses that are upright are preferred. `up` [3] says which those are, if the user has named it.
        """
        triangles = surface.opaque_triangles()
        self.rough, self.medium, self.fine = in_threads(lambda most: Proxy.of(*triangles, most, up), _PROXY_FACES)
        self._symmetries = symmetries
        self._templates: Callable[[], Templates] | None = None

    def start_templates(self) -> Callable[[], Templates]:
        """Begin to draw the templates, unless that has begun, and return a function that waits for them."""
        self._templates = self._templates or in_background(lambda: Templates(self.rough))
        return self._templates

    @property
    def templates(self) -> Templates:
        """Small drawings of the mesh from all round."""
        return self.start_templates()()

    @cached_property
    def turns(self) -> list[Symmetry]:
        """The rotations that carry much of the mesh onto itself, best first."""
        return [turn for turn in self._symmetries() if not turn.mirrors and turn.coverage > _LEAST_TURN_COVERAGE]

    @cached_property
    def equivalent_turns(self) -> list[Symmetry]:
        """Those after which the mesh looks the same."""
        return [turn for turn in self.turns if turn.error < _EQUIVALENT_ERROR and turn.coverage > _EQUIVALENT_COVERAGE]

    @cached_property
    def equivalents(self) -> list[Array]:
        """Their rotations [3, 3]."""
        return [turn.linear for turn in self.equivalent_turns]

    @cached_property
    def has_mirror(self) -> bool:
        """Whether the mesh is its own mirror image."""
        close = (symmetry for symmetry in self._symmetries() if symmetry.error < _EQUIVALENT_ERROR)
        return any(symmetry.mirrors and symmetry.coverage > _MIRROR_COVERAGE for symmetry in close)

    def turns_from(self, fit: Fit) -> list[Symmetry]:
        """The turns that may lead from `fit` to a pose that fits as well.

        A lumpy, roundish mesh has dozens of rough ones, and beside an exact fit only the best few stand any chance.
        """
        if fit.outline_error >= _EXACT_ERROR:
            return self.turns
        return [turn for rank, turn in enumerate(self.turns) if turn.error < _EQUIVALENT_ERROR or rank < _ROUGH_TURNS]

    def breadth(self, pose: Pose) -> float:
        """The area of the mesh's silhouette in `pose`, as a share of about the largest that it can have."""
        return self._silhouette_area(pose.rotation) / self._broadest

    def is_edge_on(self, pose: Pose) -> bool:
        """Whether the silhouette in `pose` is so narrow that it would fit almost any thin thing."""
        return self.breadth(pose) < _EDGE_ON_BREADTH

    @cached_property
    def _broadest(self) -> float:
        axes = np.linalg.eigh(np.cov(self.rough.vertices.T))[1].T
        rotations = [np.roll(basis, shift, 0) for basis in (axes, np.eye(3)) for shift in range(3)]
        return max(map(self._silhouette_area, rotations))

    def _silhouette_area(self, rotation: Array) -> float:
        centred = Pose(rotation, np.full(2, ROUGH_SPAN / 2), ROUGH_SPAN / 2, PERSPECTIVE_RANGE[0])
        return float(self.rough.cover(centred, (ROUGH_SPAN,) * 2).mean())

    def rough_fits(self, rgb: Array, mask: Array, count: int, starts: Sequence[Pose] = ()) -> list[Fit]:
        """Fit the mesh quickly, at a low resolution.

        Args:
            rgb: The picture.
            mask: Of the object.
            count: How many of the likeliest templates to start from.
            starts: More poses to start from.

        Returns:
            The distinct fits, best first.
        """
        target = Target(rgb, mask, ROUGH_SPAN)
        poses = [*starts, *(self.templates.candidates(target, count, self.equivalents) if count else [])]
        return _ranked(in_threads(lambda pose: _polished(pose, self.rough, target, _ROUGH_STEPS), poses))

    def find(
        self,
        rgb: Array,
        mask: Array,
        taken: Sequence[Array] = (),
        advance: Callable[[float], None] = lambda _: None,
        starts: Sequence[Pose] = (),
    ) -> Found:
        """Search all poses, coarse to fine.

        Args:
            rgb: The picture.
            mask: Of the object.
            taken: Earlier pictures' directions. Where symmetry leaves a choice, this one looks elsewhere.
            advance: Told the share that is done.
            starts: Poses to try besides the templates'.

        Returns:
            The best pose, and its rivals.
        """

        def preference(fit: Fit) -> float:
            towards = fit.pose.towards_camera
            away = max(float(towards @ earlier) for earlier in taken) if len(taken) else -float(towards[2])
            return fit.cost + _FRONT_PREFERENCE * (1 + away) / 2 * (2 if len(taken) else 1)

        medium = _target(rgb, mask, _MEDIUM_SPANS)
        fine = fine_target(rgb, mask)
        fits = self.rough_fits(rgb, mask, _ROUGH_POSES, starts)[:_MEDIUM_POSES]
        advance(_DONE_AFTER["rough"])
        shortlist = _ranked(in_threads(lambda fit: _polished(fit.pose, self.medium, medium, _MEDIUM_STEPS), fits))
        advance(_DONE_AFTER["medium"])
        fits = sorted(self._with_symmetric_poses(shortlist, shortlist[:2], medium, False), key=preference)
        advance(_DONE_AFTER["symmetric"])
        compared = fits = self._with_ties_broken(fits, preference, rgb, mask)
        close = [fit for fit in fits[:_FINE_POSES] if preference(fit) < preference(fits[0]) + _FINE_MARGIN]
        fits = sorted(in_threads(lambda fit: _polished(fit.pose, self.fine, fine, _FINE_STEPS), close), key=preference)
        # An exact fit has nothing to gain from another framing, but a rough one may change places with a rival.
        contenders = 1 if fits[0].outline_error < _EXACT_ERROR else _FINE_POSES
        framed = in_threads(lambda fit: self._with_best_framing(fit, fine, mask.shape), fits[:contenders])
        fits[:contenders] = sorted(framed, key=preference)
        # In a crop from far off the optical axis, the right pose only stands out once the off-axis angle is known.
        far_off_axis = [fit for fit in fits[:3] if np.abs(fit.pose.off_axis).max() > _FAR_OFF_AXIS]
        if fits[0].outline_error > _LOOSE_ERROR and far_off_axis:
            others = sorted(self._with_symmetric_poses([], far_off_axis, medium, True), key=preference)[:2]
            fits = sorted(
                fits + [_polished(fit.pose, self.fine, fine, _FINE_STEPS, True) for fit in others], key=preference
            )
            fits = sorted(fits + self._with_opposite_off_axis(fits[:3], fine), key=preference)
        fits = self._with_ties_broken(fits, preference, rgb, mask)
        best = self._canonical(fits[0], preference)
        alternatives = self._alternatives(best, [*fits, *shortlist])
        return Found(best, self._rivals(best, fits), alternatives, self._margin(best, compared))

    def refit(self, rgb: Array, mask: Array, pose: Pose) -> Fit:
        """The best fit near `pose`, after the object's `mask` in `rgb` has changed."""
        target = fine_target(rgb, mask)
        return self._with_best_framing(_polished(pose, self.fine, target, _FREE_STEPS), target, mask.shape)

    def look_alike(self, first: Pose, second: Pose) -> bool:
        """Whether the poses `first` and `second` are close, or related by a symmetry of the mesh."""
        same = first.rotation @ np.array([np.eye(3), *self.equivalents])
        return bool(degrees_between(same, second.rotation).min() <= _OTHER_DEGREES)

    def _with_symmetric_poses(
        self, fits: list[Fit], leaders: list[Fit], target: Target, free_off_axis: bool
    ) -> list[Fit]:
        """A shape that is nearly symmetric fits nearly as well in each of its symmetric poses."""
        known = [fit.pose for fit in fits]
        turns = self.turns_from(leaders[0])
        for leader in leaders:
            starts: list[Pose] = []
            for pose in map(leader.pose.through, turns):
                if is_distinct(pose, known + starts, _SAME_DEGREES + 1):
                    starts.append(pose)
            steps = _SYMMETRIC_OFF_AXIS_STEPS if free_off_axis else _SYMMETRIC_STEPS
            polish = partial(_polished, proxy=self.medium, target=target, steps=steps, free_off_axis=free_off_axis)
            fits = [*fits, *in_threads(polish, starts)]
            known = [fit.pose for fit in fits]
        return _ranked(fits)

    def _with_ties_broken(self, fits: list[Fit], cost: Callable[[Fit], float], rgb: Array, mask: Array) -> list[Fit]:
        """The `fits`, with the close ones ordered by their creases too, line by line.

        The correlation in a fit's cost knows no direction, so texture detail can stand in for a can's rim.
        """
        close = [fit for fit in fits if cost(fit) < cost(fits[0]) + _TIE_MARGIN]
        if all(self.look_alike(fits[0].pose, fit.pose) for fit in close):
            return fits
        edges = PictureEdges.around(rgb, bounds_of(mask))

        def with_creases(fit: Fit) -> float:
            lines = Lines.of(self.medium, fit.pose.into(edges.window), edges.visible)
            return cost(fit) - _CREASE_WEIGHT * edges.beyond_chance(lines)[1]

        return sorted(close, key=with_creases) + fits[len(close) :]

    def _with_opposite_off_axis(self, fits: list[Fit], target: Target) -> list[Fit]:
        """Opposite off-axis angles stretch an outline nearly alike, so a fit may have slid to the wrong one."""
        starts = [fit.pose.moved_off_axis(-fit.pose.off_axis) for fit in fits]
        return list(in_threads(lambda pose: _polished(pose, self.fine, target, 2 * _FREE_STEPS, True), starts))

    def _rivals(self, best: Fit, fits: list[Fit]) -> list[Fit]:
        rivals: list[Fit] = []
        for fit in fits[1:]:
            is_new = not any(self.look_alike(known.pose, fit.pose) for known in (best, *rivals))
            if is_new and fit.cost < fits[0].cost + _RIVAL_MARGIN:
                rivals.append(fit)
        return rivals

    def _margin(self, best: Fit, fits: list[Fit]) -> float:
        """How far the best of `fits` that differs from `best` trails the best that does not."""
        alike = np.array([self.look_alike(best.pose, fit.pose) for fit in fits])
        costs = np.array([fit.cost for fit in fits])
        return float(costs[~alike].min(initial=np.inf) - costs[alike].min(initial=costs.max()))

    def _alternatives(self, best: Fit, fits: list[Fit]) -> list[Pose]:
        poses = [best.pose]
        for pose in [fit.pose for fit in fits] + [best.pose.through(turn) for turn in self.turns]:
            if len(poses) < _MOST_CANDIDATES and is_distinct(pose, poses, _OTHER_DEGREES):
                poses.append(pose)
        return poses[1:]

    def _canonical(self, fit: Fit, preference: Callable[[Fit], float]) -> Fit:
        """Of the poses that an exact symmetry makes equal, the upright one that is preferred."""
        poses = [fit.pose, *map(fit.pose.through, self._exact_turns)]
        equal = [replace(fit, pose=pose, tilt=float(tilt(pose.rotation, self.fine.up))) for pose in poses]
        return min(equal, key=lambda option: preference(option) + option.tilt)

    @cached_property
    def _exact_turns(self) -> list[Symmetry]:
        close = [turn for turn in self.turns if turn.error < _EXACT_SYMMETRY and turn.coverage == 1]
        if not close:
            return []
        tree = cKDTree(self.fine.vertices)
        return [turn for turn in close if tree.query(turn.move(self.fine.vertices))[0].max() < _EXACT_VERTICES]

    def _with_best_framing(self, fit: Fit, target: Target, shape: tuple[int, ...]) -> Fit:
        """The optical axis may pass through the object, through the picture's middle, or, in a crop, anywhere."""
        pose = fit.pose
        off_centre = (pose.centre - (np.array(shape[1::-1]) - 1) / 2) * pose.perspective / pose.scale
        uncropped = measure(refine(pose, self.fine, target, _FINE_STEPS, off_centre), self.fine, target)
        fit = min(fit, uncropped, key=lambda option: option.data_cost)
        anywhere = _polished(fit.pose, self.fine, target, _FREE_STEPS, free_off_axis=True)
        is_closer = anywhere.outline_error < fit.outline_error - _FREE_OFF_AXIS_GAIN
        fit = anywhere if is_closer and anywhere.data_cost < fit.data_cost - _FREE_OFF_AXIS_MARGIN else fit
        if fit.outline_error >= _EXACT_ERROR:
            return fit
        # Creases snap to nearby texture detail. With an exact outline, they only settle what that leaves open.
        pose = refine(fit.pose, self.fine, target, _FINE_STEPS, fit.pose.off_axis, inner_weight=_LAST_INNER_WEIGHT)
        return replace(fit, pose=pose)


def fine_target(rgb: Array, mask: Array) -> Target:
    """The object `mask` in `rgb`, at the resolution of the search's last stage."""
    return _target(rgb, mask, _FINE_SPANS)


def _target(rgb: Array, mask: Array, spans: tuple[int, int]) -> Target:
    return Target(rgb, mask, int(np.clip(max(bounds_of(mask)[2:]), *spans)))


def _polished(pose: Pose, proxy: Proxy, target: Target, steps: int, free_off_axis: bool = False) -> Fit:
    off_axis = pose.off_axis if free_off_axis else None
    return measure(refine(pose, proxy, target, steps, off_axis, free_off_axis), proxy, target)


def _ranked(fits: Iterable[Fit]) -> list[Fit]:
    """Best first, without those that slid into one another."""
    kept: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: fit.cost):
        if is_distinct(fit.pose, [other.pose for other in kept], _SAME_DEGREES):
            kept.append(fit)
    return kept
