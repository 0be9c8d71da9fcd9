"""What a correction does to the pose: of its own picture, and of a video's other frames."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenes import RED, box, camera_for, degrees_off, photograph, plain, save, truck, truck_paint
from videos import walk_round

import texbender
from texbender.alignment.lens import distorted
from texbender.alignment.outlines import overlap_of


def angle(camera, other):
    return degrees_off({"camera": camera.to_json()}, other)


def test_a_tool_that_fits_only_edge_on_is_named_but_not_chosen(shared):
    folder = shared / "assets" / "photos" / "needle_holder"
    view = texbender.Session(folder / "mesh.glb", device="cpu").add(folder / "image.jpg")
    (twins,) = (doubt for doubt in view.state.doubts if doubt.places)
    assert all(f"{x},{y}" in twins.reason for x, y in twins.places)
    left, top, right, bottom = Image.open(folder / "mask.png").convert("L").getbbox()
    assert [left < x < right and top < y < bottom for x, y in twins.places] == [True, False]


def test_the_outline_reaches_a_part_that_was_added(shared, tmp_path):
    folder = shared / "assets" / "photos" / "needle_holder"
    truth = np.asarray(Image.open(folder / "mask.png").convert("L")) > 127
    without_jaws = truth & (np.arange(truth.shape[1]) > 160)
    session = texbender.Session(folder / "mesh.glb", device="cpu")
    view = session.add(folder / "image.jpg", mask=Image.fromarray(without_jaws))

    def leftmost(state):
        cover = texbender.render(folder / "mesh.glb", camera=state.camera, channel="alpha", device="cpu")
        covered = np.asarray(cover)[..., 3] > 127
        assert overlap_of(covered, truth) > 0.45
        return np.nonzero(covered)[1].min()

    assert leftmost(view.state) > 125  # the jaws start at column 104
    view.brush([(110, 190), (150, 210)], 5)
    assert leftmost(view.state) < 115
    view.undo()
    view.add_part((130, 200))
    assert leftmost(view.state) < 115 and len(view.poses) > 1 and not view.state.is_pose_chosen
    session.save(tmp_path / "job.texbender")
    assert angle(texbender.Session.load(tmp_path / "job.texbender").views[0].camera, view.camera) < 0.01


def test_a_doubtful_fit_that_is_edge_on_says_so_and_gives_no_flattering_figure(tmp_path):
    session = texbender.Session(save(box((2, 1.5, 0.15)), tmp_path / "plate.glb"))
    stick = Image.new("RGBA", (200, 200), "#80808000")
    stick.paste("#804020", (20, 94, 180, 106))
    stick.paste("#804020", (150, 86, 170, 100))
    reasons = " ".join(doubt.reason for doubt in session.add(stick).state.doubts)
    assert "edge-on" in reasons and "overlap" not in reasons


def test_a_refit_comes_back_from_far_off_or_else_keeps_its_hint(tmp_path):
    shape = truck()
    camera = camera_for(shape, size=160)
    view = texbender.Session(save(shape, tmp_path / "truck.glb")).add(photograph(shape, camera, truck_paint))
    view.turn(15, 10, 30)
    view.refit()
    assert angle(view.camera, camera) < 2
    view.turn(0, 0, 180)
    view.refit()
    assert view.verdict == "check" and "pose" in [doubt.remedy for doubt in view.state.doubts]


@pytest.mark.parametrize("lens", [{"distortion": (-0.25, 0, 0, 0, 0)}, {"mirrored": True}], ids=str)
def test_a_refit_keeps_the_lens(tmp_path, lens):
    shape = truck()
    camera = replace(camera_for(shape, fov=60, size=200), **lens)
    picture = distorted(np.asarray(photograph(shape, camera, plain(RED))), camera)
    view = texbender.Session(save(shape, tmp_path / "truck.glb")).add(picture, camera=camera)
    view.turn(6)
    view.refit()
    assert view.camera.has_lens and angle(view.camera, camera) < 1.5 and view.state.overlap > 0.97


def test_a_correction_to_one_frame_carries_to_the_rest_and_is_saved_with_the_video(tmp_path):
    shape = box((1.0, 1.4, 0.7))
    session = texbender.Session(save(shape, tmp_path / "box.glb"), method="project", texture_size=64)
    session.add(walk_round(tmp_path / "walk.mp4", shape), name="walk.mp4")
    before = [view.camera for view in session.views]
    tracked = next(view for view in session.views if view.state._view.mask_source == "mesh")
    tracked.choose_pose(1)  # the box, turned half round
    assert len(before) > 6 and {view.verdict for view in session.views} == {"sure"}
    assert min(angle(view.camera, old) for view, old in zip(session.views, before, strict=True)) > 175

    session.save(tmp_path / "job.texbender")
    (tmp_path / "walk.mp4").unlink()
    again = texbender.Session.load(tmp_path / "job.texbender")
    assert [view.state.name for view in again.views] == [view.state.name for view in session.views]
    assert again.texture().to_glb() == session.texture().to_glb()
