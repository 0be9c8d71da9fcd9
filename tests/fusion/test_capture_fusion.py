"""Many frames of a printed can, with their true cameras. Some frames are spoiled, and the result must not be."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
import trimesh
from scenes import BLUE, CREAM, RED, camera_for, photograph, psnr

from texbender.alignment.aligner import Aligner
from texbender.alignment.view import View, silhouette_of
from texbender.arrays import to_bytes, to_linear, to_srgb
from texbender.assets.mesh import Mesh
from texbender.capture.frame import Frame
from texbender.fusion import capture
from texbender.texturing.delighting import gather_evidence
from texbender.texturing.options import TextureOptions

CAN = trimesh.creation.cylinder(0.5, 1.2, 48, transform=trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
LABEL = np.array([CREAM, CREAM, RED, BLUE])[np.random.default_rng(0).integers(4, size=(48, 18))]
FRAMES = 12


def label(points):
    x, y, z = points.T
    return LABEL[((np.arctan2(x, z) / np.pi + 1) * 24).astype(int) % 48, ((y + 0.6) * 15).astype(int).clip(0, 17)]


@pytest.fixture(scope="module")
def aligner():
    vertices = np.asarray(CAN.vertices, np.float32)
    return Aligner(Mesh.bare(vertices, np.asarray(CAN.faces), 0 * vertices), "cpu")


@pytest.fixture(scope="module")
def views(aligner):
    mesh = aligner.surface.mesh
    views = []
    for azimuth in np.arange(FRAMES) * 360 / FRAMES:
        camera = camera_for(CAN, azimuth, 15, size=200)
        rgba = np.asarray(photograph(CAN, camera, label, ambient=1, exposure=0.6))
        rgb = np.where(rgba[..., 3:] > 127, rgba[..., :3], np.uint8([30, 200, 40]))
        camera = camera.to_unit_frame(mesh.centre, mesh.radius)
        views.append(View(Frame.of(rgb), partial(silhouette_of, aligner.visibility, camera), "mesh", camera, 1.0, True))
    return views


def fused(aligner, views):
    return gather_evidence(aligner, views, None, TextureOptions(texture_size=256))


def wall(aligner, evidence):
    """Points of the wall that the first frame faces, and what the evidence shows there."""
    surface = aligner.surface
    samples = surface.sample(30_000)
    samples = samples[(samples.normals[:, 2] > 0.8) & (np.abs(samples.points[:, 1]) < 0.7)]
    return samples.points * surface.mesh.radius, evidence.look_up(
        samples.points, samples.normals, surface.patch[samples.face]
    )


def score(aligner, evidence):
    points, seen = wall(aligner, evidence)
    assert seen.confidence.min() > 0.7
    return psnr(seen.colour, label(points))


def changed(view, change):
    return replace(view, frame=Frame.of(change(view.reduced(200))))


@pytest.fixture(scope="module")
def clean(aligner, views):
    return fused(aligner, views)


def test_every_frame_gives_its_share_and_few_are_de_lit(aligner, views, clean):
    assert score(aligner, clean) > 19
    uses = [clean.use_of(view) for view in views]
    assert {use.role for use in uses} == {"texture"} and max(use.voted_out for use in uses) < 0.03
    assert [use.share for use in uses] == pytest.approx([1 / FRAMES] * FRAMES, abs=0.03)
    assert len(clean.observations) == 4


def test_the_order_of_the_frames_changes_nothing(aligner, views, clean):
    shuffled = fused(aligner, [views[number] for number in np.random.default_rng(1).permutation(FRAMES)])
    assert np.array_equal(wall(aligner, shuffled)[1].colour, wall(aligner, clean)[1].colour)


def hand(rgb):
    return cv2.ellipse(rgb.copy(), (100, 110), (22, 40), 20, 0, 360, (120, 70, 45), -1)


def glare(rgb):
    return cv2.circle(rgb.copy(), (100, 100), 20, (255, 255, 255), -1)


def dim_and_warm(rgb):
    return to_bytes(to_srgb(to_linear(rgb / 255) * [0.5, 0.4, 0.3]))


@pytest.mark.parametrize(
    ("spoil", "is_reported"),
    [
        (hand, lambda use: use.voted_out > 0.1),
        (glare, lambda use: use.voted_out > 0.03),
        (dim_and_warm, lambda use: use.exposure == pytest.approx(1.28, abs=0.15) and use.role == "texture"),
        (lambda rgb: cv2.blur(rgb, (9, 1)), lambda use: use.role == "blurred"),
        (lambda rgb: rgb[::-1].copy(), lambda use: use.share < 0.01),
    ],
    ids=["hand", "glare", "exposure", "shake", "misplaced"],
)
def test_a_spoiled_frame_does_no_harm(aligner, views, clean, spoil, is_reported):
    spoiled = changed(views[0], spoil)
    evidence = fused(aligner, [spoiled, *views[1:]])
    assert score(aligner, evidence) > score(aligner, clean) - 0.7
    assert is_reported(evidence.use_of(spoiled))


def test_frames_that_are_slightly_off_are_warped_together(aligner, views, monkeypatch):
    off = [changed(view, partial(np.roll, shift=2 * (number % 2), axis=0)) for number, view in enumerate(views)]

    def doubled():
        colour = wall(aligner, fused(aligner, off))[1].colour
        red = colour[:, 0] / np.quantile(colour[:, 0], 0.75)
        return np.mean((red > 0.2) & (red < 0.55))  # between blue and red, where no paint is

    warped = doubled()
    monkeypatch.setattr(capture, "matching_shifts", lambda sources: [source.shift for source in sources])
    assert warped < 0.85 * doubled()


def test_of_very_many_frames_enough_are_kept_to_go_all_round(aligner, views, monkeypatch):
    monkeypatch.setattr(capture, "_MOST_SOURCES", 7)
    crowded = [replace(views[0]) for _ in range(8)] + views[::2]
    evidence = fused(aligner, crowded)
    assert all(evidence.use_of(view).role == "texture" for view in views[2::2])
    assert sum(evidence.use_of(view).role == "spare" for view in crowded) == len(crowded) - 7


def test_frames_that_show_a_sliver_or_nothing_are_borne(aligner, views):
    def aside(view, columns):
        camera = view.camera.cropped(columns, 0, 200, 200)
        return replace(changed(view, partial(np.roll, shift=-columns, axis=1)), camera=camera)

    away = [aside(view, 900) for view in views[1:7]]
    evidence = fused(aligner, [views[0], *away])
    assert score(aligner, evidence) > 17 and evidence.use_of(away[0]).role == "spare"
    slivers = [aside(view, columns) for view, columns in zip(views[1:], range(110, 170, 10), strict=False)]
    assert score(aligner, fused(aligner, [views[0], *slivers])) > 17
    assert not fused(aligner, away + away).observations


def test_a_mesh_that_is_fatter_than_the_object_gets_none_of_the_backdrop(aligner, views):
    def thinner(rgb):
        return cv2.warpAffine(rgb, np.array([[0.92, 0, 8], [0, 0.92, 8]]), (200, 200), borderMode=cv2.BORDER_REPLICATE)

    evidence = fused(aligner, [changed(view, thinner) for view in views])
    surface = aligner.surface
    samples = surface.sample(30_000)
    seen = evidence.look_up(samples.points, samples.normals, surface.patch[samples.face])
    red, green, blue = seen.colour[seen.confidence > 0.5].T
    assert len(green) > 15_000
    assert (green > 2 * np.maximum(red, blue)).mean() < 0.002
