"""Many frames of one object, placed together."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import trimesh
from photographs import Bench, clutter, on_background, printed
from PIL import Image
from scenes import RED, box, camera_for, photograph, plain, truck
from scipy.spatial.transform import Rotation

from texbender.alignment.lens import distorted
from texbender.alignment.multiview.reconstruction import Reconstruction, Scene
from texbender.alignment.multiview.shot import Shot
from texbender.alignment.multiview.unwinding import unwind
from texbender.alignment.searching import Searcher
from texbender.capture.frame import Frame
from texbender.progress import Progress

SIZE = 320
TURNS = range(0, 360, 30)
BOX = box((1.0, 1.4, 0.7))
CAN = trimesh.creation.cylinder(0.55, segment=[[0, -0.7, 0], [0, 0.7, 0]], sections=60)


def frames_of(shape, paint, cameras, backdrop="#b9bcc2"):
    pictures = [on_background(photograph(shape, camera, paint, ambient=0.7), backdrop) for camera in cameras]
    return [Frame.of(np.asarray(picture), name=f"{number}.jpg") for number, picture in enumerate(pictures)]


@cache
def walk_round_the_box():
    cameras = [camera_for(BOX, turn, 25 + 8 * np.sin(turn), size=SIZE) for turn in TURNS]
    return cameras, frames_of(BOX, printed(0, 4000), cameras)


def degrees_off(views, cameras):
    """After the one turn of the whole mesh that a symmetric shape leaves free."""
    turns = Rotation.from_matrix(
        [view.camera.rotation.T @ camera.rotation for view, camera in zip(views, cameras, strict=True)]
    )
    return np.degrees((turns * turns.mean().inv()).magnitude())


@pytest.fixture
def searches(monkeypatch):
    """The names of the frames whose pose was searched."""
    names = []
    search = Searcher.search

    def counted(self, frame, *args, **kwargs):
        names.append(frame.name)
        return search(self, frame, *args, **kwargs)

    monkeypatch.setattr(Searcher, "search", counted)
    return names


def test_one_search_places_a_walk_round_a_symmetric_box_in_any_order(searches):
    cameras, frames = walk_round_the_box()
    progress = Progress()
    views = Bench(BOX).aligner.align(frames, progress)
    assert len(searches) == 1 and not progress.warnings
    assert {view.verdict for view in views} == {"sure"}
    assert degrees_off(views, cameras).max() < 0.5
    assert views[0].camera.K[0, 0] == pytest.approx(cameras[0].K[0, 0], rel=0.03)

    order = np.random.default_rng(0).permutation(len(frames))
    shuffled = Bench(BOX).aligner.align([frames[index] for index in order], Progress())
    for index, view in zip(order, shuffled, strict=True):
        assert np.array_equal(view.camera.projection, views[index].camera.projection)


def test_frames_whose_names_tell_no_order_are_placed_too():
    cameras, frames = walk_round_the_box()
    names = np.random.default_rng(1).permutation(len(frames))
    renamed = [Frame.of(frame.picture.rgb, name=f"{name}.jpg") for frame, name in zip(frames, names, strict=True)]
    assert degrees_off(Bench(BOX).aligner.align(renamed, Progress()), cameras).max() < 0.5


def test_a_label_that_repeats_does_not_fold_the_back_of_a_can_onto_its_front():
    blots = printed(1, 4000)

    def twice_round(points):
        is_back = (points[:, :1] < 0) & (np.abs(points[:, 1:2]) < 0.69)
        return blots(np.where(is_back, points * [-1, 1, -1], points))

    cameras = [camera_for(CAN, turn, size=SIZE) for turn in TURNS]
    views = Bench(CAN).aligner.align(frames_of(CAN, twice_round, cameras), Progress())
    assert degrees_off(views, cameras).max() < 2


def test_a_walk_round_a_plain_crate_that_doubles_back_is_unwound():
    shape = box((1.0, 0.7, 1.0))
    bench = Bench(shape)

    def cameras_at(turns):
        return [
            camera_for(shape, turn, size=SIZE).to_unit_frame(bench.mesh.centre, bench.mesh.radius) for turn in turns
        ]

    cameras = cameras_at(range(10, 300, 40))
    shots = [
        Shot.of(frame)
        for frame in frames_of(shape, plain(RED), [camera_for(shape, turn, size=SIZE) for turn in range(10, 300, 40)])
    ]
    doubled_back = cameras_at([10, 50, 90, 40, 80, 120, 250, 290])
    model = Reconstruction(
        Scene(bench.aligner.surface, bench.aligner.finder, shots), dict(enumerate(doubled_back)), {0}
    )
    unwind(model)
    for number, camera in enumerate(cameras):
        assert model.cameras[number].position == pytest.approx(camera.position, abs=0.01)


def test_a_corrected_frame_anchors_the_rest_with_no_search(searches):
    """Behind a turntable, the room stands still."""
    cameras = [camera_for(BOX, turn, size=SIZE) for turn in TURNS[:8]]
    frames = frames_of(BOX, printed(0, 4000), cameras, clutter((SIZE, SIZE)))
    frames[3] = replace(frames[3], camera=cameras[3])
    bench = Bench(BOX)
    views = bench.aligner.align(frames, Progress())
    assert not searches
    assert max(bench.degrees_off(view, camera) for view, camera in zip(views, cameras, strict=True)) < 0.5


@pytest.mark.parametrize("is_blank", [False, True])
def test_a_frame_without_the_object_is_left_out_and_named(is_blank):
    cameras, frames = walk_round_the_box()
    wall = Image.new("RGB", (SIZE, SIZE), "#b9bcc2")
    if not is_blank:
        wall.paste(clutter((SIZE, SIZE // 2)))
    progress = Progress()
    *views, empty = Bench(BOX).aligner.align([*frames, Frame.of(np.asarray(wall), name="wall.jpg")], progress)
    assert empty.verdict == "not used"
    assert degrees_off(views, cameras).max() < 0.5
    assert len(progress.warnings) == 1 and "wall.jpg" in progress.warnings[0]


def test_a_plain_object_is_placed_by_its_outlines():
    shape = truck()
    cameras = [camera_for(shape, turn) for turn in range(20, 360, 50)]
    pictures = [photograph(shape, camera, plain(RED)) for camera in cameras]
    bench = Bench(shape)
    views = bench.align(pictures)
    assert max(bench.degrees_off(view, camera) for view, camera in zip(views, cameras, strict=True)) < 1.5
    assert {view.verdict for view in views} == {"sure"}


def test_the_distortion_of_a_shared_lens_is_found():
    cameras = [camera_for(BOX, turn, fov=65, size=SIZE).with_distortion([-0.2]) for turn in TURNS[:8]]
    straight = frames_of(BOX, printed(0, 4000), cameras)
    frames = [
        Frame.of(distorted(frame.picture.rgb, camera), name=frame.name)
        for frame, camera in zip(straight, cameras, strict=True)
    ]
    frames[0] = replace(frames[0], camera=cameras[0])
    view = Bench(BOX).aligner.align(frames, Progress())[5]
    assert view.camera.distortion[0] == pytest.approx(-0.2, abs=0.03)
    assert np.abs(view.rgb - straight[5].rgb)[view.mask > 0.5].mean() < 0.03


@pytest.mark.parametrize("scale", [1, 37], ids=["in the mesh's frame", "in another frame"])
def test_a_pose_file_is_registered_to_the_mesh(scale):
    cameras, frames = walk_round_the_box()
    elsewhere = np.eye(4) if scale == 1 else trimesh.transformations.rotation_matrix(2, [1, 2, 3], [4, 0, 1])
    posed = []
    for frame, camera in zip(frames, cameras, strict=True):
        pose = camera.mesh_to_camera @ elsewhere
        pose[:3, 3] *= scale
        posed.append(replace(frame, posed=replace(camera, mesh_to_camera=pose)))
    bench = Bench(BOX)
    views = bench.aligner.align(posed, Progress())
    assert degrees_off(views, cameras).max() < 1e-3
    for view, camera in zip(views, cameras, strict=True):
        assert view.verdict == "sure"
        assert np.abs(bench.camera(view).position) == pytest.approx(np.abs(camera.position), abs=0.05)
