"""The cameras found so far, which every stage reads and improves, as in COLMAP. The mesh stands for the structure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from texbender.alignment.lens import ideal_rays
from texbender.alignment.multiview.features import SyntheticView, similarities
from texbender.alignment.multiview.shot import Shot
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.search import PoseFinder
from texbender.arrays import Array, unit
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

Pair = tuple[int, int]
"""Two shots' numbers, the lower one first."""


_NEXT_RANK = 0.3  # of all shots, by likeness; in a sequence, the next one is usually within this share


@dataclass(frozen=True)
class Attempt:
    """A try at placing a shot by its matches with some placed ones."""

    shot: int
    partners: tuple[int, ...]
    is_synthetic: bool = False  # with views that are made from theirs


@dataclass(frozen=True)
class Rays:
    """Rays through some pixels, and where they meet the mesh."""

    origins: Array  # [P, 3]
    directions: Array  # [P, 3], of unit length
    distance: Array  # [P], NaN for a miss
    normals: Array  # [P, 3], facing either way

    @property
    def points(self) -> Array:
        """[P, 3], NaN for a miss."""
        return self.origins + self.distance[:, None] * self.directions


@dataclass(frozen=True)
class Scene:
    """One mesh, and the shots that may show it."""

    surface: Surface
    finder: PoseFinder
    shots: Sequence[Shot]

    @cached_property
    def similarity(self) -> Array:
        """[N, N]: how alike two shots look; lowest of all for a shot and itself."""
        similarity = similarities(list(in_threads(lambda shot: shot.features, self.shots)))
        np.fill_diagonal(similarity, -np.inf)
        return similarity

    @cached_property
    def is_sequence(self) -> bool:
        """Whether the shots' order is that of a path, as in a video, or in photographs that were taken in turn."""
        similarity = self.similarity
        likelier = (similarity[:-1] > np.diagonal(similarity, 1)[:, None]).sum(1)
        return len(likelier) > 2 and bool(np.median(likelier) < _NEXT_RANK * len(likelier))

    def matches(self, first: int, second: int) -> Array:
        """[M, 2]: pairs of keypoints of the shots `first` and `second`."""
        if first > second:
            return self.matches(second, first)[:, ::-1]
        return self.shots[first].matches(self.shots[second])

    def cast(self, views: Sequence[tuple[Camera, Array]]) -> Rays:
        """The rays of all `views` in a row. Each is a camera, and pixels [P, 2] of its real picture."""
        origins = np.concatenate([np.broadcast_to(camera.position, (len(at), 3)) for camera, at in views])
        local = [np.c_[ideal_rays(at, camera), np.ones(len(at))] @ camera.rotation for camera, at in views]
        directions = unit(np.concatenate(local))
        hits = self.surface.caster.cast(origins, directions)
        distance = np.where(hits.face >= 0, hits.distance, np.nan)
        return Rays(origins, directions, distance, self.surface.normals[hits.face])


@dataclass
class Reconstruction:
    """Shots go by their numbers in the scene. Cameras are in the unit frame, and in their shot's pixels."""

    scene: Scene
    cameras: dict[int, Camera] = field(default_factory=dict)
    fixed: set[int] = field(default_factory=set)  # the user gave these cameras
    masks: dict[int, Array] = field(default_factory=dict)  # [h, w] bytes, in the real picture
    fits_distortion: bool = False
    # What a tracked shot must meet. These are tightened once matches have been found to mislead.
    most_deficit: float = 1.0  # in its outline
    least_turn: float = 0.0  # degrees from its partners
    pairs: set[Pair] = field(default_factory=set)  # whose feature matches count
    flow: dict[Pair, tuple[Array, Array]] = field(default_factory=dict)  # matching pixels [M, 2], by optical flow
    points: dict[int, Array] = field(default_factory=dict)  # [K, 3] for each keypoint: triangulated, or else NaN
    failures: set[Attempt] = field(default_factory=set)
    synthetic: dict[int, list[SyntheticView]] = field(default_factory=dict)

    def nearest(self, camera: Camera, besides: int) -> list[int]:
        """The placed shots, but for `besides`, by how nearly they look from where `camera` does."""
        towards = Pose.of(camera).towards_camera
        others = [number for number in sorted(self.cameras) if number != besides]
        return sorted(others, key=lambda number: -float(towards @ unit(self.cameras[number].position)))

    def degrees_to(self, camera: Camera, others: Iterable[int]) -> float:
        """By how much `camera` is turned from the nearest of the placed shots `others`."""
        angles = (float(degrees_between(camera.rotation, self.cameras[other].rotation)) for other in others)
        return min(angles, default=np.inf)

    def sharing_lens(self, number: int) -> list[int]:
        """The other placed shots that seem to have the lens of shot `number`."""
        shots = self.scene.shots
        return [other for other in sorted(self.cameras) if other != number and shots[other].lens == shots[number].lens]

    def usual_camera(self, number: int) -> Camera | None:
        """The camera of median focal length among those that share the lens of shot `number`, if any does."""
        cameras = sorted((self.cameras[other] for other in self.sharing_lens(number)), key=lambda own: own.K[0, 0])
        return cameras[len(cameras) // 2] if cameras else None

    def link(self, number: int, others: Sequence[int]) -> None:
        """Let the feature matches between shot `number` and the `others` count."""
        self.pairs |= {pair_of(number, other) for other in others}

    def drop(self, number: int) -> None:
        """Forget the camera of shot `number`, and all that rests on it."""
        del self.cameras[number]
        self.points.pop(number, None)
        self.synthetic.pop(number, None)
        if self.scene.shots[number].mask is None:
            self.masks.pop(number, None)
        self.pairs = {pair for pair in self.pairs if number not in pair}
        self.flow = {pair: found for pair, found in self.flow.items() if number not in pair}


def pair_of(first: int, second: int) -> Pair:
    """The shots `first` and `second`, in order."""
    return min(first, second), max(first, second)
