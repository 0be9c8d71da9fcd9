"""Pictures whose truth is known, placed as a job would place them, for `calibrate_verdict.py`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.aligner import Aligner
from texbender.alignment.measures import FitMeasures, Overlay
from texbender.alignment.multiview.growing import polish
from texbender.alignment.multiview.reconstruction import Reconstruction, Scene
from texbender.alignment.multiview.shot import Shot
from texbender.alignment.multiview.verdict import supports
from texbender.alignment.placing import Placer
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.verdict import likeness_evidence, pose_evidence
from texbender.arrays import Array, dot, interpolate, to_bytes, to_linear, to_srgb, unit
from texbender.assets.mesh import Mesh
from texbender.assets.topology import area_vectors
from texbender.capture.frame import Frame
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster

Example = dict[str, Any]
"""The name of a model, its evidence, and whether the answer is yes."""

SIZE = 224  # pixels across a picture
LABEL_PIXELS = 200  # to a mesh radius, roughly
RIGHT_DEGREES = 5
WRONG_DEGREES = 15  # a pose between the two teaches nothing


@dataclass(frozen=True)
class Thing:
    """The real object, which differs from its mesh by smooth lumps, and has a grain of its own."""

    mesh: Mesh
    vertices: Array
    grain: float
    label: Array | None  # [h, w, 3] bytes: a picture that is printed on it
    random: np.random.Generator

    @classmethod
    def like(cls, mesh: Mesh, lumps: float, random: np.random.Generator, label: Array | None = None) -> "Thing":
        """An object like `mesh`, off by about `lumps` radii, drawn from `random`, and printed with any `label`."""
        waves = np.sin(mesh.unit_vertices @ random.normal(0, 3, (3, 6)) + random.uniform(0, 2 * np.pi, 6))
        vertices = mesh.unit_vertices + waves @ random.normal(0, lumps / 3, (6, 3))
        return cls(mesh, vertices, random.choice([0, 0.15, 0.4]), label, random)

    def photographed(self, camera: Camera, backdrop: Array) -> tuple[Array, Array]:
        """The bytes of a picture by `camera` before `backdrop`, under a lamp of its own; and its mask, as floats."""
        random = self.random
        rays = camera.resized(2 * SIZE, 2 * SIZE).rays(np.arange(4 * SIZE**2))
        caster = ray_caster(self.vertices, self.mesh.faces)
        hits = caster.cast(camera.position, rays)
        on = hits.face >= 0
        corners = self.vertices[self.mesh.faces[hits.face[on]]]
        points = interpolate(corners, hits.weights[on])
        normals = unit(area_vectors(corners))
        normals *= -np.sign(dot(normals, rays[on]))[:, None]
        lamp = unit(unit(camera.position) + random.normal([0, 0.7, 0], 0.5))
        direct = (normals @ lamp).clip(0) * ~caster.blocked(points + 1e-3 * normals, lamp)
        ambient = random.uniform(0.2, 0.9)
        speckle = np.sin(points @ np.random.default_rng(0).normal(0, 25, (3, 8))).mean(1)
        light = (ambient + (1 - ambient) * direct) * np.exp(3 * self.grain * speckle) * random.uniform(0.5, 1.2)
        samples = cv2.resize(backdrop, (2 * SIZE, 2 * SIZE)).reshape(-1, 3) / 255
        samples[on] = to_srgb(to_linear(self._paint(hits.face[on], hits.weights[on], points)) * light[:, None])
        pixels = np.c_[samples, on].reshape(SIZE, 2, SIZE, 2, 4).mean((1, 3)).astype(np.float32)
        rgb = cv2.GaussianBlur(pixels[..., :3], (0, 0), random.uniform(0.3, 1.2))
        return to_bytes(rgb + random.normal(0, 0.01, rgb.shape)), pixels[..., 3]

    def _paint(self, face: Array, weights: Array, points: Array) -> Array:
        if self.label is None:
            return self.mesh.attributes(face, weights)[:, :3]
        row, column = (points @ self.random.normal(0, LABEL_PIXELS, (3, 2))).astype(int).T
        return self.label[row % self.label.shape[0], column % self.label.shape[1]] / 255


def single_pictures(
    aligner: Aligner, others: list[Mesh], backdrop: Array, seed: int, label: Array | None
) -> Iterator[Example]:
    """Examples from pictures of `aligner`'s mesh and of the `others`, before `backdrop`, drawn by `seed`.

    With a `label`, things are as packaging and scans come: printed all over, and in any frame.
    """
    random = np.random.default_rng(seed)
    mesh = aligner.surface.mesh
    all_lumps = 0, random.uniform(0, 0.04), random.uniform(0.02, 0.08)
    things = [Thing.like(mesh, lumps, random, label) for lumps in all_lumps]
    for thing in things + [Thing.like(other, 0, random, label) for other in others]:
        camera = random_camera(random, random.uniform(0, 360), random.uniform(20, 55))
        if label is not None:
            camera = in_any_frame(camera, random)
        rgb, mask = thing.photographed(camera, backdrop)
        mask = _as_segmented(mask, random)
        if np.count_nonzero(mask > 0.5) < SIZE:
            continue
        frame = Frame.of(rgb)
        placing = Placer(frame, aligner.finder, lambda: aligner.segmenter(Progress()), Progress()).fitted(mask)
        if placing.tolerance != "whole":
            continue
        measures = FitMeasures.of(Overlay.of(frame.rgb, mask, aligner.finder.fine, placing.pose), mask)
        fit = placing.found.best
        is_own = thing.mesh is mesh
        is_right = is_own and aligner.finder.look_alike(Pose.of(camera), placing.pose)
        if is_right or not is_own:
            yield {"model": "likeness", "evidence": likeness_evidence(measures, fit), "yes": is_own}
        if is_own:
            yield {"model": "pose", "evidence": pose_evidence(measures, placing.found), "yes": is_right}


def tracked_frames(aligner: Aligner, backdrop: Array, seed: int) -> Iterator[Example]:
    """Examples of one frame between two others of `aligner`'s mesh, polished from right and wrong starts."""
    random = np.random.default_rng(seed)
    thing = Thing.like(aligner.surface.mesh, random.uniform(0, 0.05), random)
    azimuth, step, fov = random.uniform([0, 10, 20], [360, 60, 55])
    cameras = [random_camera(random, azimuth + turn * step, fov) for turn in (0, -1, 1)]
    shots = [Shot(thing.photographed(camera, backdrop)[0], (), None) for camera in cameras]
    scene = Scene(aligner.surface, aligner.finder, shots)
    for degrees in (1, 3, random.uniform(15, 40), random.uniform(40, 180)):
        # A wrong pose keeps one part in place, as one from a few matches does.
        pivot = aligner.surface.sample(1, int(random.integers(1 << 30))).points[0] * random.random()
        turn = Rotation.from_rotvec(degrees * unit(random.normal(size=3)), degrees=True).as_matrix()
        motion = np.r_[np.c_[turn, pivot - turn @ pivot], [[0, 0, 0, 1]]]
        start = replace(cameras[0], mesh_to_camera=cameras[0].mesh_to_camera @ motion)
        model = Reconstruction(scene, {0: start, 1: cameras[1], 2: cameras[2]}, fixed={1, 2})
        polish(model, [0])
        error = degrees_between(model.cameras[0].rotation, cameras[0].rotation)
        if not RIGHT_DEGREES < error < WRONG_DEGREES:
            yield {"model": "tracked", "evidence": supports(model, [0])[0].evidence, "yes": bool(error < RIGHT_DEGREES)}


def random_camera(random: np.random.Generator, azimuth: float, fov: float) -> Camera:
    """Some cut the object off."""
    distance = random.uniform(0.8, 1.3) / np.sin(np.radians(fov / 2))
    camera = Camera.orbit(np.zeros(3), distance, azimuth, random.uniform(0, 45), fov, SIZE)
    roll = Rotation.from_euler("z", random.normal(0, 8) if random.random() < 0.9 else 90, degrees=True).as_matrix()
    turned = Camera.from_pose(SIZE, SIZE, camera.K, roll @ camera.rotation, camera.translation)
    return turned.cropped(*random.normal(0, 0.08 * SIZE, 2).astype(int), SIZE, SIZE)


def in_any_frame(camera: Camera, random: np.random.Generator) -> Camera:
    """`camera`, as it would be if the mesh's file had Z up, or no axis at all."""
    turn = Rotation.from_euler("x", -90, degrees=True) if random.random() < 0.5 else Rotation.random(rng=random)
    return Camera.from_pose(SIZE, SIZE, camera.K, camera.rotation @ turn.as_matrix(), camera.translation)


def _as_segmented(mask: Array, random: np.random.Generator) -> Array:
    """`mask` with a segmenter's faults: a soft, wandering edge, and sometimes a part that is hidden."""
    wander = cv2.resize(random.normal(0, 0.12, (16, 16)).astype(np.float32), mask.shape, interpolation=cv2.INTER_CUBIC)
    soft = cv2.GaussianBlur(mask, (0, 0), random.uniform(0.3, 1.2))
    rough = ((soft + wander.clip(-0.3, 0.3) - 0.5) * 4 + 0.5).clip(0, 1)
    if random.random() < 0.25 and len(inside := np.argwhere(rough > 0.5)):
        row, column = inside[(inside @ random.normal(size=2)).argmax()]
        cv2.circle(rough, (int(column), int(row)), int(random.uniform(0.2, 0.5) * np.sqrt(len(inside))), 0, -1)
    return rough
