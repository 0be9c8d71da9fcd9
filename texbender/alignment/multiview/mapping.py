"""Place all the shots of a scene. The pose is searched in a few of them, and carried to the rest by matches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from texbender.alignment.multiview.audit import drop_misled, is_refuted
from texbender.alignment.multiview.bundle import adjust, is_drawable
from texbender.alignment.multiview.close_ups import track_close_up
from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.given_poses import register_poses
from texbender.alignment.multiview.growing import accept, connect, grow, polish
from texbender.alignment.multiview.photoconsistency import SharedSurface
from texbender.alignment.multiview.reconstruction import Attempt, Reconstruction, Scene
from texbender.alignment.multiview.seeds import Choice, Seed, choice_among, equal_fits, with_lens, with_usual_lens
from texbender.alignment.multiview.tracking import track
from texbender.alignment.multiview.unwinding import unwind
from texbender.alignment.multiview.verdict import Support, shape_fit, shows_other_texture, supports
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.refine import Fit
from texbender.arrays import Array
from texbender.renderers.camera import Camera

_MOST_STARTS = 6  # seeds that are tried, before a capture is taken to show something else
_CENTRAL_NEIGHBOURS = 3  # a shot that looks much like this many others makes a good start
_CENTRAL_WEIGHT = 0.2  # for that, against looking unlike the starts that were tried
_MOST_FAILURES = 5  # searches in a row that find nothing; the shots that remain look even less like the object
_SAME_DEGREES = 10  # between a searched pose and a tracked one
_SEED_REACH = 3.0  # pixels of a drawing
_FEW_PARTNERS = 4
_FEWEST_MATCHES = 12  # with fewer, one of a few pictures keeps the pose that its outline gave
_AUDITS = 3
_CLASH = 0.5  # of the shared surface


@dataclass
class Placement:
    """The cameras that were found, and why to believe them."""

    model: Reconstruction
    supports: dict[int, Support]
    is_registered: bool  # the cameras surely lie right on the mesh, and not just relative to each other
    told_by_texture: set[int]  # shots whose pose the others confirm
    guessed: set[int]  # shots that nothing told from their symmetric poses but their order
    seeds: dict[int, Seed]
    clashing: set[int] = field(default_factory=set)  # shots whose colours contradict those of the ones before them


@dataclass
class Mapper:
    """For one scene, whose shots are in the order that breaks ties.

    `search` finds a shot's mask and pose by itself, or None. It is slow, and called once for a shot at most.
    """

    scene: Scene
    search: Callable[[int], Seed | None]
    advance: Callable[[float], None] = lambda _: None
    _seeds: dict[int, Seed | None] = field(default_factory=dict)
    _told: set[int] = field(default_factory=set)
    _guessed: set[int] = field(default_factory=set)

    def place_capture(self, given: Mapping[int, Camera], posed: Mapping[int, Camera]) -> Placement:
        """Place many shots. The `given` cameras stay as they are, and the `posed` ones relative to each other."""
        model = self._anchored(given)
        is_registered = True
        if anchors := sorted(set(given) & set(posed)):
            register_poses(model, posed, anchors[0])
            model.cameras |= given
        elif not given and not (posed and self._adopt(model, posed)):
            model, is_registered = self._started(posed)
        if model.cameras and self._waiting(model):
            grow(model)
            self._join_the_rest(model)
        if not posed:
            unwind(model)
        polish(model, set(model.cameras) - model.fixed)
        found = supports(model, sorted(model.cameras))
        # A pose that the rest contradict gets another try, from the rest.
        for audit in range(_AUDITS):
            dropped = drop_misled(model, found, self._searched(model), self._seed)
            if not audit:
                dropped += self._drop_wrong(model, found)
            if not (dropped and model.cameras):
                break
            self._join_the_rest(model)
            before = dict(model.cameras)
            unwind(model)
            again = [number for number in before if number not in found or model.cameras[number] is not before[number]]
            polish(model, again)
            found |= supports(model, again)
        self._drop_wrong(model, found)
        return self._placement(model, found, is_registered)

    def place_few(self, given: Mapping[int, Camera], masks: Mapping[int, Array]) -> Placement:
        """Place a few pictures, each searched and of any lens. The `given` cameras, which have `masks`, stay."""
        model = Reconstruction(self.scene, dict(given), set(given), dict(masks))
        seeds = {number: seed for number in self._waiting(model) if (seed := self._seed(number))}
        for number in sorted(seeds, key=lambda number: not seeds[number].shows_mesh):
            seed = seeds[number]
            if not model.cameras:
                if seed.shows_mesh:
                    self._add(model, number, seed.pose.camera(*self.scene.shots[number].size))
                continue
            fits = equal_fits(model, number, seed)
            tracked = track(model, Attempt(number, tuple(sorted(model.cameras))))
            if not (tracked or seed.is_sure) and self._place_close_up(model, number):
                continue
            # A few matches give only a rough outline, so an unsure search refutes them only if they miss its mask.
            is_tested = tracked and (seed.is_sure or not seed.covers(self.scene.finder.medium, tracked.camera))
            if tracked and not (is_tested and is_refuted(model, number, tracked.camera, seed)):
                fits.append(replace(fits[0], pose=Pose.of(tracked.camera)))  # the mask may be wrong, so it has no say
            choice = choice_among(model, number, fits).without_repeats(model)
            if choice.is_told_by_texture:
                self._told.add(number)
                self._add(model, number, choice.cameras[choice.best])
            elif seed.shows_mesh:
                self._add(model, number, choice.cameras[0])
        found = {}
        if model.cameras and seeds:
            grow(model)
            by_outline = dict(model.cameras)
            polish(model, set(model.cameras) - model.fixed)
            found = supports(model, sorted(set(model.cameras) - model.fixed))
            model.cameras |= {number: by_outline[number] for number in found if found[number].matches < _FEWEST_MATCHES}
            self._drop_wrong(model, found)
        return replace(self._placement(model, found, True), clashing=_clashing(model))

    def _place_close_up(self, model: Reconstruction, number: int) -> bool:
        tracked = track_close_up(model, number)
        is_placed = bool(tracked and accept(model, number, tracked))
        if is_placed:
            self._told.add(number)
        return is_placed

    def _placement(self, model: Reconstruction, found: dict[int, Support], is_registered: bool) -> Placement:
        seeds = {number: seed for number, seed in self._seeds.items() if seed}
        return Placement(model, found, is_registered, self._told, self._guessed, seeds)

    def _anchored(self, given: Mapping[int, Camera]) -> Reconstruction:
        masks = {number: shot.mask for number, shot in enumerate(self.scene.shots) if shot.mask is not None}
        return Reconstruction(self.scene, dict(given), set(given), masks, fits_distortion=True)

    def _adopt(self, model: Reconstruction, posed: Mapping[int, Camera]) -> bool:
        """Give `model` the `posed` cameras as they are, if they lie in the mesh's own frame. Returns whether so."""
        if not all(map(is_drawable, posed.values())):
            return False
        trial = self._anchored(posed)
        connect(trial, trial.cameras)
        if not shape_fit(trial).is_exact:
            return False
        model.cameras = dict(posed)
        model.fixed = set(posed)
        return True

    def _seed(self, number: int) -> Seed | None:
        if number not in self._seeds:
            self._seeds[number] = self.search(number)
        return self._seeds[number]

    def _waiting(self, model: Reconstruction) -> list[int]:
        return [number for number in range(len(self.scene.shots)) if number not in model.cameras]

    def _add(self, model: Reconstruction, number: int, camera: Camera) -> None:
        """Place a searched shot. Its mask counts only if it is that of the mesh at this `camera`."""
        seed = self._seeds[number]
        assert seed is not None
        model.cameras[number] = camera
        if seed.covers(self.scene.finder.medium, camera):
            model.masks[number] = seed.mask
        model.link(number, model.nearest(camera, number)[:_FEW_PARTNERS])

    def _started(self, posed: Mapping[int, Camera]) -> tuple[Reconstruction, bool]:
        """The best reconstruction that grows from one seed, and whether it surely lies right on the mesh.

        From a wrong pose, the points that the shots share do not come to lie on the mesh, which gives it away.
        """
        best = self._anchored({})
        best_merit = 0.0
        for _ in range(min(_MOST_STARTS, len(posed or self.scene.shots))):
            number = self._next_start(list(posed) or range(len(self.scene.shots)))
            if (seed := self._seed(number)) is None:
                continue
            known = best.cameras.get(number)
            if known and seed.shows_mesh and self._is_same_pose(Pose.of(known), seed.pose):
                best.masks[number] = seed.mask
                return best, True
            model = self._anchored({})
            model.masks[number] = seed.mask
            camera = seed.pose.camera(*self.scene.shots[number].size)
            if posed:
                model.cameras[number] = with_lens(model, number, camera, posed[number])
                register_poses(model, posed, number)
            else:
                model.cameras[number] = with_usual_lens(model, number, camera)
                grow(model)
            fit = shape_fit(model)
            if (fit.is_convincing and seed.shows_mesh) or (fit.is_silent and seed.is_sure):
                return model, True
            if (merit := seed.shows_mesh + fit.merit * (seed.shows_mesh or fit.is_convincing)) > best_merit:
                best = model
                best_merit = merit
        return best, False

    def _next_start(self, among: Sequence[int]) -> int:
        """A shot that the user has marked; else one that looks like many, and unlike those that were tried."""
        similarity = self.scene.similarity
        merit = np.sort(similarity, 1)[:, -_CENTRAL_NEIGHBOURS:].sum(1)
        if tried := list(self._seeds):
            merit = _CENTRAL_WEIGHT * merit - similarity[:, tried].max(1)
        untried = [number for number in among if number not in self._seeds]
        return max(untried, key=lambda number: (self.scene.shots[number].is_marked, merit[number]))

    def _is_same_pose(self, first: Pose, second: Pose) -> bool:
        equal = first.rotation @ np.array([np.eye(3), *self.scene.finder.equivalents])
        return bool(degrees_between(equal, second.rotation).min() < _SAME_DEGREES)

    def _join_the_rest(self, model: Reconstruction) -> None:
        """Search the shots that no match leads to, likest first, and grow from each.

        One whose pose is left open by the mesh's symmetry waits, as the shots that come after may tell.
        """
        undecided: dict[int, list[Fit]] = {}
        tried = set()
        failures = 0
        while waiting := self._waiting(model):
            self.advance(1 - len(waiting) / len(self.scene.shots))
            fresh = [number for number in waiting if number not in tried and failures < _MOST_FAILURES]
            if fresh:
                likeness = self.scene.similarity[:, sorted(model.cameras)].max(1)
                number = max(fresh, key=lambda own: (own in self._seeds, likeness[own]))  # a search is never wasted
                tried.add(number)
                seed = self._seed(number)
                fits = equal_fits(model, number, seed) if seed else []
            elif open_ones := [number for number in waiting if number in undecided]:
                number = min(open_ones, key=lambda own: min(abs(own - other) for other in model.cameras))
                seed = self._seeds[number]
                fits = undecided.pop(number)
            else:
                break
            choice = choice_among(model, number, fits) if fits else None
            is_found = bool(seed and choice and (seed.shows_mesh or choice.is_told_by_texture))
            failures = 0 if is_found else failures + 1
            if not (choice and is_found):
                continue
            if fresh and not choice.is_clear:
                undecided[number] = fits
                continue
            self._add(model, number, with_usual_lens(model, number, self._chosen(model, number, choice)))
            adjust(model, [number], _SEED_REACH)
            grow(model)

    def _chosen(self, model: Reconstruction, number: int, choice: Choice) -> Camera:
        """The pose that shape and texture tell; else the one that lies nearest to the shot beside it in the order."""
        if choice.is_clear:
            return choice.cameras[choice.best]
        beside = model.cameras[min(sorted(model.cameras), key=lambda other: abs(other - number))]
        self._guessed.add(number)
        return min(choice.plausible, key=lambda camera: float(degrees_between(camera.rotation, beside.rotation)))

    def _searched(self, model: Reconstruction) -> set[int]:
        return {number for number, seed in self._seeds.items() if seed and seed.shows_mesh and number in model.masks}

    def _drop_wrong(self, model: Reconstruction, found: dict[int, Support]) -> list[int]:
        """Take the shots that the rest contradict out of `model` and `found`, and return them."""
        tracked = sorted(set(found) - self._searched(model) - model.fixed)
        wrong = [number for number in tracked if found[number].is_contradicted]
        # Any rectangle fits a box's outline, so a doubtful search with a guessed pose must show the object's texture.
        doubtful = [number for number in sorted(self._guessed) if (seed := self._seeds[number]) and not seed.is_sure]
        wrong += [number for number in doubtful if number not in wrong and shows_other_texture(number, found)]
        for number in wrong:
            model.drop(number)
            del found[number]
        return wrong


def _clashing(model: Reconstruction) -> set[int]:
    """The shots whose colours contradict those of the shots before them."""
    numbers = sorted(model.cameras)
    drawings = [Drawing.of(model, number) for number in numbers]
    shared = {number: SharedSurface.of(drawings[place], drawings[:place]) for place, number in enumerate(numbers)}
    return {number for number, own in shared.items() if own.evidence == 1 and own.clash > _CLASH}
