"""A session, through the public API: corrections, what reruns, completers, and the manual's two scripts."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from photographs import on_background
from PIL import Image
from scenes import BLUE, camera_for, degrees_off, photograph, save, truck, truck_paint

import texbender
from texbender.texturing import tiles
from texbender.toolkit import paired_inputs

SHAPE = truck()
FRONT, BEHIND = (camera_for(SHAPE, azimuth, size=128) for azimuth in (55, 235))
PICTURE = photograph(SHAPE, FRONT, truck_paint)
QUICK = {"method": "project", "texture_size": 96}
SCRIPTS = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8"), re.S)


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    return save(SHAPE, tmp_path_factory.mktemp("mesh") / "truck.glb")


@pytest.fixture(scope="module")
def aligned(mesh):
    session = texbender.Session(mesh, **QUICK)
    assert session.add(PICTURE).verdict == "sure"
    return session


@pytest.fixture
def session(aligned):
    return aligned.copy()


def angle(camera, other):
    return degrees_off({"camera": camera.to_json()}, other)


@pytest.fixture
def manual(tmp_path, monkeypatch):
    """Runs one of the manual's scripts, and returns its names."""
    monkeypatch.chdir(tmp_path)
    save(SHAPE, tmp_path / "chair.glb")
    on_background(photograph(SHAPE, camera_for(SHAPE), truck_paint), "white").convert("RGB").save("front.jpg")

    def run(script):
        assert len(script.splitlines()) < 30
        exec(script, names := {})
        return names

    return run


def test_the_manuals_session_clicks_chooses_saves_and_gives_the_same_bytes(manual):
    names = manual(SCRIPTS[0])
    assert names["again"].to_glb() == Path("textured.glb").read_bytes()
    assert names["view"].state.is_pose_chosen and angle(names["view"].camera, camera_for(SHAPE)) < 3


def test_the_manuals_completer_works(manual):
    result = manual(SCRIPTS[1])["result"]
    assert result.report["completer"] == "NearestSeen" and result.report["views"][0]["shows_mesh"]
    assert np.median(result.maps[0].metallic_roughness[..., 1]) == pytest.approx(0.8 * 255, abs=12)


class Flat:
    def __init__(self, confidence=1.0, **material):
        self.answer = texbender.Completed(material, confidence)

    def complete(self, task):
        return self.answer


def test_a_completer_fills_only_the_unseen_side_and_only_as_far_as_it_is_sure(session):
    usual = session.texture().maps[0]
    blue = session.texture(completer=Flat(base_color=(0, 0, 1))).maps[0]
    assert (blue.base_colour[usual.seen == 0] == (0, 0, 255)).all(1).mean() > 0.99
    np.testing.assert_array_equal(blue.base_colour[usual.seen == 255], usual.base_colour[usual.seen == 255])
    unsure = session.texture(completer=Flat(0, base_color=(0, 0, 1), metallic=1)).maps[0]
    assert unsure.png == usual.png


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"completer": Flat(colour=0.5)}, "the channel colour"),
        ({"completer": Flat(base_color=np.zeros((5, 3)))}, "in the shape"),
        ({"completer": Flat(roughness=np.nan)}, "not finite"),
        ({"completer": object()}, "needs a method"),
        ({"completer": Flat(), "model": "mini"}, "takes the model's place"),
        ({"size": 64}, "no option size"),
    ],
)
def test_bad_completers_and_options_are_named(session, options, cause):
    with pytest.raises(texbender.InputError, match=cause):
        session.texture(**options)


def test_a_chosen_pose_outlives_the_brush_until_it_is_released(session):
    (view,) = session.views
    view.turn(around=9)
    chosen = view.camera
    assert angle(chosen, FRONT) == pytest.approx(9, abs=2)
    view.brush([(4, 4)], 3)
    assert view.draft.is_draft and angle(view.draft.camera, chosen) < 0.01
    assert view.mask[4, 4] == 255 and view.camera.to_json() == chosen.to_json()
    assert degrees_off(session.texture().report["views"][0], chosen) < 0.01
    view.brush([(4, 4)], 5, erase=True)
    view.release_pose()
    assert not view.state.is_pose_chosen and angle(view.camera, FRONT) < 3


def test_a_copy_changes_alone_and_undoing_restores_the_revision(session, aligned):
    (view,) = session.views
    view.set_camera(FRONT)
    view.select(mask=np.asarray(PICTURE)[..., 3])
    assert session.revision != aligned.revision and not aligned.views[0].state.is_corrected
    assert angle(view.camera, FRONT) < 0.01
    view.undo()
    view.undo()
    assert session.revision == aligned.revision and not view.can_undo


@pytest.mark.parametrize(
    ("correct", "cause"),
    [
        (lambda view: view.select(at=(500, 5)), "lies outside"),
        (lambda view: view.select(), "just one"),
        (lambda view: view.brush([], 3), "list of points"),
        (lambda view: view.brush([(64, 64)], 500, erase=True), "must keep some"),
        (lambda view: view.choose_pose(99), "poses to choose from"),
        (lambda view: view.set_camera(FRONT.resized(128, 64)), "The camera is for"),
    ],
)
def test_a_bad_correction_changes_nothing(session, aligned, correct, cause):
    with pytest.raises(texbender.InputError, match=cause):
        correct(session.views[0])
    assert session.revision == aligned.revision


def test_a_warm_result_is_the_cold_one(session, mesh):
    session.texture(seed=3, roughness=0.3)
    back = photograph(SHAPE, BEHIND, truck_paint)
    extra = session.add(back, camera=BEHIND)
    session.views[0].turn(roll=2)
    assert [view["image"] for view in session.texture().report["views"]] == ["the picture", "picture 2"]
    session.remove(extra)
    warm = session.texture(roughness=None)
    assert "shape" not in session.texture().report["seconds"]
    cold = texbender.texture(mesh, PICTURE, cameras=session.views[0].camera, seed=3, **QUICK)
    assert warm.to_glb() == cold.to_glb() and warm.warnings == cold.warnings
    with pytest.raises(texbender.InputError, match="no longer in the session"):
        extra.refit()


def test_one_view_of_a_sheet_is_corrected_or_removed_alone(mesh, tmp_path):
    sheet = Image.new("RGBA", (420, 140))
    for place, azimuth in enumerate((55, 140, 235)):
        sheet.paste(photograph(SHAPE, camera_for(SHAPE, azimuth, size=128), truck_paint), (6 + 140 * place, 6))
    session = texbender.Session(mesh, **QUICK)
    first = session.add(sheet)
    _, second, third = session.views
    second.turn(around=5)
    session.remove(third)
    assert [view.state.is_corrected for view in session.views] == [False, True]
    assert first.state.name == session.views[0].state.name
    session.save(tmp_path / "sheet.texbender")
    assert texbender.Session.load(tmp_path / "sheet.texbender").texture().to_glb() == session.texture().to_glb()


def test_arrays_and_numpy_integers_are_taken_and_the_report_is_json(mesh):
    pixels = np.asarray(PICTURE)
    row, column = np.argwhere(pixels[..., 3] == 255)[2000]
    for at in ((column, row), np.array([column, row]), np.array([[column, row]])):
        (given,) = paired_inputs(pixels, None, None, at, None)
        assert given.frames()[0].at == (column, row)
    masked = texbender.texture(mesh, pixels[..., :3], masks=pixels[..., 3] > 127, cameras=FRONT, **QUICK)
    assert json.loads(json.dumps(masked.report)) == masked.report and masked.report["views"][0]["matte"] == "mask"
    assert masked.report.keys() == texbender.Report.__annotations__.keys()


def test_tiles_keep_the_pictures_detail_beyond_the_working_size(mesh, monkeypatch):
    camera = camera_for(SHAPE, size=384)
    picture = photograph(SHAPE, camera, lambda at: np.where(np.sin(60 * at[:, 1:2]) > 0, BLUE, 0.8), ambient=1)

    def base_colour(size):
        result = texbender.texture(mesh, picture, cameras=camera, method="project", texture_size=size)
        return result.maps[0].base_colour.astype(float), result.maps[0].seen

    whole, seen = base_colour(384)
    monkeypatch.setattr(tiles, "WORKING_TEXELS", 96**2)
    monkeypatch.setattr(tiles, "TILE_TEXELS", 384 * 50)
    tiled, _ = base_colour(384)
    error = np.abs(tiled - whole).max(2)
    assert tiled.shape == whole.shape and np.median(error[seen == 255]) <= 1 and (error[seen == 255] < 8).mean() > 0.7
    assert np.abs(tiled[seen == 0].mean(0) - whole[seen == 0].mean(0)).max() < 20


def test_the_provenance_map_says_where_each_colour_came_from(session, tmp_path):
    def provenance(**options):
        result = session.texture(**options)
        result.save(tmp_path / "out.glb", maps=tmp_path)
        return np.asarray(Image.open(tmp_path / "provenance.png"), int), result.maps[0].seen

    usual, seen = provenance()
    assert (usual[seen == 255, 0] == 255).all() and not usual[seen == 0, 0].any()
    assert np.abs(usual.sum(2) - 255).max() <= 1 and (usual[..., 1] > 200).mean() > 0.05
    replaced, _ = provenance(completer=Flat(base_color=0.5))
    assert (replaced[seen == 0] == (0, 0, 255)).all()
