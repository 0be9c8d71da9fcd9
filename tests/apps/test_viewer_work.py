"""The viewer's real work, without a browser: aligning, correcting and texturing."""

import io
import json
import re
import shlex
import sys
import zipfile
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from photographs import clutter, on_background
from PIL import Image, ImageDraw
from scenes import (
    CREAM,
    RED,
    box,
    camera_for,
    colours_seen,
    degrees_off,
    photograph,
    plain,
    save,
    trace,
    truck,
    truck_paint,
)

import texbender
from texbender.alignment import placing
from texbender.alignment.aligner import Aligner
from texbender.alignment.outlines import overlap_of
from texbender.alignment.segmentation.grabcut import GrabCut
from texbender.alignment.segmentation.regions import Region
from texbender.alignment.verdict import ADVICE, Doubt
from texbender.apps import cli
from texbender.apps.viewer import drawings, page, wording
from texbender.apps.viewer.corrections import Brush, Click, Refit, Turn, Undo
from texbender.apps.viewer.files import file_in
from texbender.apps.viewer.form import SIDES, SLOTS, Form, Inputs, Settings
from texbender.apps.viewer.meshes import first_hit
from texbender.apps.viewer.products import CommandFiles, SavedSession, Turntable, ViewToPaint
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.uploads import Upload
from texbender.apps.viewer.workspace import Workspace
from texbender.assets.building import add_object, add_primitive, new_document
from texbender.assets.loading import load_asset
from texbender.errors import InputError
from texbender.texturing import pipeline

LOADING = {"model": "auto", "adapter": None, "resolution": None, "dinov3": None, "device": "cpu"}
SMALL = Settings("project", texture_size=128)


def text_of(lines):
    return " ".join(line["text"] for line in lines)


def status_of(snapshot):
    return text_of(page.described(snapshot)["status"])


class Visitor:
    """Each action's jobs are run to their end before the page is looked at."""

    def __init__(self, folder):
        self.waiting = []
        (folder / "server").mkdir()
        resources = SharedResources(LOADING, folder / "server")
        resources.worker = SimpleNamespace(submit=lambda *call: self.waiting.append(call))
        self.space = Workspace(resources)
        self.upload = cache(lambda path: resources.private_folder().written(path.name, path.read_bytes()))
        self.named = cache(lambda upload, taken: upload.renamed(taken))

    def look(self):
        while self.waiting:
            work, *arguments = self.waiting.pop(0)
            work(*arguments)
        return self.space.snapshot()

    def give(self, meshes, pictures, settings=SMALL, **parts):
        uploads = []
        for path in pictures:
            uploads.append(
                self.named(self.upload(path), tuple(upload.name for upload in uploads if upload.name == path.name))
            )
        inputs = Inputs(tuple(map(self.upload, meshes)), tuple(uploads), **parts)
        self.space.change(lambda _: Form(inputs, dict.fromkeys(SLOTS, settings)))
        return self.look()

    def correct(self, *corrections):
        for correction in corrections:
            self.space.correct(self.space.snapshot().scene.shots[0].name, correction)
        return self.look().scene.shots[0]

    def texture(self, slot="main"):
        self.space.texture(slot)
        assert slot in self.look().outcomes, status_of(self.look())
        return self.look().outcomes[slot]

    def make(self, order):
        self.space.make(order)
        products = {own.kind: product for own, product in self.look().products}
        assert order.kind in products, status_of(self.look())
        return products[order.kind]


@pytest.fixture
def visitor(tmp_path):
    return Visitor(tmp_path)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A truck in two nodes, and two pictures of it that have one name."""
    folder = tmp_path_factory.mktemp("files")
    shape = truck()
    document = new_document()
    for name, faces in (("body", shape.faces[:24]), ("wheels", shape.faces[24:])):
        add_object(document, name, [add_primitive(document, {"POSITION": np.asarray(shape.vertices)}, faces, None)])
    (folder / "truck.glb").write_bytes(document.to_glb())
    for side, azimuth in (("front", 55), ("back", 215)):
        (folder / side).mkdir()
        photograph(shape, camera_for(shape, azimuth, size=128), truck_paint).save(folder / side / "image.png")
    return SimpleNamespace(mesh=folder / "truck.glb", front=folder / "front/image.png", back=folder / "back/image.png")


def check_command(visitor, folder, monkeypatch, slot="main"):
    """The command that is shown gives the same file, from nothing but the download beside it."""
    outcome = visitor.texture(slot)
    files = visitor.make(CommandFiles(slot=slot))
    folder.mkdir()
    monkeypatch.chdir(folder)
    words = shlex.split(outcome.command.text)
    if words[0] == "python":
        (folder / files.name).write_bytes(files.data)
        exec(words[2])
    else:
        zipfile.ZipFile(io.BytesIO(files.data)).extractall(folder)
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as ending:
            cli.main()
        assert not ending.value.code
    assert (folder / outcome.name).read_bytes() == outcome.result.to_glb()


def test_a_turn_is_used_and_outlives_other_pictures_parts_and_meshes(visitor, files, tmp_path, monkeypatch):
    found = visitor.give([files.mesh], [files.front]).scene.shots[0].state.camera
    visitor.correct(Turn((3, 0, 0)), Turn((8, 0, 0)))
    assert visitor.correct(Undo()).state.camera.to_json() == found.to_json()
    visitor.correct(Turn((3, 0, 0)))
    turned = visitor.correct(Turn((8, 0, 0))).state.camera

    shots = visitor.give([files.mesh], [files.front, files.back]).scene.shots
    assert [shot.name for shot in shots] == ["image.png", "image_2.png"] and shots[0].turn == (8, 0, 0)
    outcome = visitor.texture()
    assert degrees_off(outcome.result.report["views"][0], turned) < 0.01
    assert degrees_off(outcome.result.report["views"][0], found) == pytest.approx(8, abs=0.1)
    assert outcome.command.text.startswith("texbender texture truck.glb image.png image_2.png --camera camera_1.json")
    check_command(visitor, tmp_path / "shell", monkeypatch)
    assert "--" not in status_of(visitor.look()) and str(tmp_path) not in str(outcome.result.report)

    (tmp_path / "bad.png").write_bytes(b"not a picture")
    assert "Cannot read bad.png" in status_of(visitor.give([files.mesh], [files.front, tmp_path / "bad.png"]))
    assert visitor.give([files.mesh], [files.front], exclude=("wheels",)).scene.shots[0].turn == (8, 0, 0)
    outcome = visitor.texture()
    assert [entry["node"] for entry in outcome.result.report["left_out"]] == [
        "wheels"
    ] and "--except wheels" in outcome.command.text
    assert degrees_off(outcome.result.report["views"][0], turned) < 0.01

    visitor.give([], [files.front])
    now = visitor.give([save(truck(), tmp_path / "other.glb")], [files.front])
    assert "corrected pictures kept their masks" in status_of(now) and not now.scene.shots[0].state.is_pose_chosen
    assert visitor.correct(Turn((8, 0, 0)), Refit()).state.overlap > 0.97


def test_a_small_change_repeats_few_stages_and_gives_the_commands_file(visitor, files, tmp_path, monkeypatch):
    now = visitor.give([files.mesh], [files.front])
    assert now.mesh.session.part_names == ["body", "wheels"] and now.scene.shots[0].state.verdict == "sure"
    ran = []
    for owner, name in ((Aligner, "align"), (pipeline, "gather_evidence"), (pipeline, "preparing_atlas")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, name=name, real=real: ran.append(name) or real(*given))
    first = visitor.texture()
    assert re.search(r"show \d+% of the surface.*Take it from behind", wording.coverage(first.result.report, now.scene))
    monkeypatch.setattr(drawings, "_TURNTABLE_FRAMES", 2)
    assert b"ftyp" in visitor.make(Turntable()).data[:12]

    ran.clear()
    visitor.give([files.mesh], [files.front], replace(SMALL, metallic=1.0, roughness=0.2))
    metal = visitor.texture().result.preview_asset().mesh.attributes(np.array([0]), np.full((1, 3), 1 / 3))[0, 3:5]
    assert ran == ["gather_evidence"] and metal == pytest.approx([1, 0.2], abs=0.01)

    ran.clear()
    visitor.give([files.mesh], [files.front], replace(SMALL, metallic=1.0, roughness=0.2, seed=4))
    sides = [visitor.texture(slot) for slot in SIDES]
    assert not ran and [side.name for side in sides] == ["truck_textured_A.glb", "truck_textured_B.glb"]
    check_command(visitor, tmp_path / "shell", monkeypatch, "B")


def test_swatches_zips_and_corrected_folders_have_commands_and_outlive_a_save(visitor, files, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.write(files.mesh, "inner/truck.glb")
    visitor.give([tmp_path / "model.zip"], [])
    visitor.space.change(lambda form: form.with_fill("body", visitor.upload(files.back)).with_fill("wheels", "#00ff00"))
    assert "model.zip -o" in visitor.texture().command.text
    check_command(visitor, tmp_path / "fills", monkeypatch)

    visitor.space.change(lambda form: form.with_pictures([Upload("front", files.front.parent)]))
    visitor.look()
    visitor.correct(Turn((8, 0, 0)))
    check_command(visitor, tmp_path / "folder", monkeypatch)

    before = visitor.texture().result.to_glb()
    (tmp_path / "job.texbender").write_bytes(visitor.make(SavedSession()).data)
    visitor.space.open(visitor.upload(tmp_path / "job.texbender"))
    assert visitor.look().earlier == "model.zip" and visitor.texture().result.to_glb() == before
    visitor.space.change(lambda form: form.with_mesh_files([visitor.upload(files.mesh)]))
    assert visitor.texture().result.report["views"][0]["image"] == "front/image.png"


def test_a_painted_view_is_known_when_it_comes_back_and_changes_only_its_paint(visitor, files, tmp_path, monkeypatch):
    monkeypatch.setattr("texbender.apps.viewer.products._PAINT_SIDE", 300)
    visitor.give([files.mesh], [], replace(SMALL, texture_size=256, fill=(("*", "#ff0000"),)))
    visitor.texture()
    cameras = [camera_for(truck(), azimuth, 0, size=48) for azimuth in (90, 270)]
    views = [visitor.make(ViewToPaint(of="result", camera=camera.to_json())) for camera in cameras]
    pictures = [Image.open(io.BytesIO(view.data)) for view in views]
    for picture, colour in zip(pictures, ("lime", "blue"), strict=True):
        ImageDraw.Draw(picture).ellipse([120, 120, 180, 180], colour)
    pictures[0].convert("RGB").save(tmp_path / views[0].name.replace(".png", " copy.jpg"), quality=95)
    pictures[1].save(tmp_path / "untitled.png")
    pictures[0].crop((0, 0, 200, 300)).save(tmp_path / views[0].name)
    for path, cause in ((tmp_path / views[0].name, "has been cropped"), (files.front, "not one of the views")):
        visitor.space.touch_up(visitor.upload(path))
        assert cause in status_of(visitor.look())
    for path in (*tmp_path.glob("*copy.jpg"), tmp_path / "untitled.png"):
        visitor.space.touch_up(visitor.upload(path))
        visitor.look()
    check_command(visitor, tmp_path / "shell", monkeypatch)
    (glb,) = (tmp_path / "shell").glob("*_textured.glb")
    for camera, channel in zip(cameras, (1, 2), strict=True):
        shares = np.bincount(colours_seen(glb, camera)[1].argmax(1), minlength=3)
        assert 0.05 < shares[channel] / shares.sum() < 0.25 and shares[3 - channel] == 0


def test_the_page_marks_a_doubts_pixels_and_what_no_picture_shows(visitor, files):
    now = visitor.give([files.mesh], [files.front])
    state = now.scene.shots[0].state
    state._view.doubts.append(Doubt("The thing at 31,63.", "point", ((31, 63),)))
    (place,) = page.described(now)["shots"][0]["places"]
    assert place["label"] == "31,63" and place["at"] == pytest.approx([0.25, 0.5], abs=0.01)
    on_ends = np.abs(np.abs(now.scene.unseen[..., 2]) - truck().bounds[1, 2]).max(1) < 1e-4
    assert on_ends.any() and (now.scene.unseen[on_ends, :, 2] < 0).all()  # the picture is of the front
    ray = ",".join(map(str, [*state.camera.position, *-state.camera.position]))
    parts = json.loads(file_in(now, now.mesh.id, "parts.json", {"ray": ray}))
    assert [(part["kind"], part["name"]) for part in parts] == [("shell", "shell:1"), ("node", "body")]


@given(st.integers(0, 10**6))
def test_a_click_meets_the_face_that_the_ray_caster_finds(seed):
    shape = truck()
    dice = np.random.default_rng(seed)
    camera = camera_for(shape, *dice.uniform([0, -80], [360, 80]), size=5)
    _, on, face, _, _ = trace(shape.vertices, shape.faces, camera)
    hits = [first_hit(np.asarray(shape.triangles), camera.position, ray) for ray in camera.rays(np.arange(25))]
    assert [hit for hit in hits if hit is not None] == list(face) and np.any(on)


def test_bad_files_are_named_as_the_visitor_knows_them(visitor, files, tmp_path):
    (tmp_path / "broken.zip").write_bytes(b"PK\x03\x04 and no more")
    (tmp_path / "notes.txt").write_text("beside it")
    for names, message in (
        (["broken.zip", "notes.txt"], "Cannot read the upload: broken.zip is damaged"),
        (["broken.zip"], "Cannot read broken.zip: it is damaged"),
        (["notes.txt"], "Cannot read notes.txt as a mesh"),
    ):
        assert message in status_of(visitor.give([tmp_path / name for name in names], []))
    now = visitor.give([files.mesh], [])
    assert "Add a picture" in status_of(now)
    now = visitor.give([files.mesh], [], only=("<b>",))
    assert "“Texture only this” <b> names no part" in status_of(now) and now.mesh.session.part_names == [
        "body",
        "wheels",
    ]


def test_painting_the_whole_can_turns_the_mesh_and_renews_the_poses(visitor, shared, tmp_path):
    folder = shared / "assets" / "photos" / "hope_alphabet_soup"
    can = np.asarray(Image.open(folder / "mask.png").convert("L")) > 127
    picture = Image.open(folder / "image.png").convert("RGB")
    picture.putalpha(Image.fromarray(can & (np.arange(len(can))[:, None] > np.nonzero(can)[0].mean())))
    picture.save(tmp_path / "half.png")
    visitor.give([folder / "mesh.glb"], [tmp_path / "half.png"])

    radius = 3
    inner = cv2.erode(can.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))
    rows = [(row, np.flatnonzero(line)) for row, line in enumerate(inner) if line.any()]
    zigzag = (np.array([(own[end], row) for row, own in rows for end in (0, -1)]) + 0.5) / can.shape[::-1]
    state = visitor.correct(Brush(tuple(map(tuple, zigzag)), radius / can.shape[1], adds=True)).state

    mesh = load_asset(folder / "mesh.glb")
    renders = [texbender.render(mesh, camera=camera, channel="alpha", device="cpu") for camera in state.poses]
    overlaps = [overlap_of(np.asarray(render)[..., 3] / 255, can) for render in renders]
    assert overlaps[0] > 0.93 and len(overlaps) > 1 and min(overlaps) > 0.75


class ByColour:
    """A segmenter that finds the patch of flat colour at a point, and counts the pictures that it takes in."""

    name = "by colour"
    looks = 0

    def look(self, rgb, closely):
        self.looks += 1

        def select(prompt):
            x, y = map(int, prompt.inside[0]) if prompt.inside else (0, 0)
            return [Region(np.abs(rgb - rgb[y, x]).max(2) < 0.1, 1.0)]

        return SimpleNamespace(select=select)


@pytest.fixture
def nothing_found(monkeypatch):
    placed = placing.Placer.placed

    def fail(placer, given):
        if placer.frame.mask_source:
            return placed(placer, given)
        raise InputError(f"No object stands out from the background of {placer.frame.name}.")

    monkeypatch.setattr(placing.Placer, "placed", fail)


def test_clicks_select_add_remove_and_undo_with_one_encoding(visitor, tmp_path, monkeypatch, nothing_found):
    segmenter = ByColour()
    monkeypatch.setattr("texbender.alignment.aligner.load_segmenter", lambda *_: segmenter)
    shape = truck()
    camera = camera_for(shape, size=160)
    picture = photograph(shape, camera, lambda at: np.where(at[:, 1:2] > 0.2505, CREAM, RED), ambient=1)
    whole = np.asarray(picture)[..., 3] / 255
    on_background(picture, "navy").save(tmp_path / "truck.png")
    body, cab = (tuple((camera.project(np.array([at]))[0, :2] + 0.5) / 160) for at in ([0.4, 0, 0], [0.35, 0.5, 0.45]))

    now = visitor.give([save(shape, tmp_path / "truck.glb")], [tmp_path / "truck.png"])
    assert "click the object" in text_of(wording.verdict(now.scene.shots[0].state))
    visitor.space.texture("main")
    assert "No picture is placed" in status_of(visitor.look())

    both = visitor.correct(Click(body, "select"), Click(cab, "add"))
    assert overlap_of(both.state.mask / 255, whole) > 0.94 and not both.state.is_draft
    assert degrees_off({"camera": both.state.camera.to_json()}, camera) < 3
    assert visitor.correct(Click(cab, "add")).state is both.state and "already part" in status_of(visitor.look())
    assert overlap_of(visitor.correct(Click(cab, "remove")).state.mask / 255, whole) < 0.85
    assert (visitor.correct(Undo()).state.mask == both.state.mask).all() and segmenter.looks == 1
    assert (visitor.correct(Brush(((0.5, 0.5),), 2, adds=False)).state.mask == both.state.mask).all()
    assert "must keep some of the object" in status_of(visitor.look())


def test_a_click_works_without_sam_and_says_so(visitor, tmp_path, monkeypatch, nothing_found):
    monkeypatch.setattr("texbender.alignment.aligner.load_segmenter", lambda *_: GrabCut())
    shape = box((1, 2, 3))
    picture = photograph(shape, camera_for(shape, size=100), plain(RED))
    on_background(picture, clutter((160, 160), seed=1).convert("L"), (30, 30)).save(tmp_path / "box.png")
    visitor.give([save(shape, tmp_path / "box.glb")], [tmp_path / "box.png"])
    state = visitor.correct(Click((0.5, 0.5), "select")).state
    assert overlap_of(state.mask / 255, np.pad(np.asarray(picture)[..., 3] / 255, 30)) > 0.9
    assert "by colour alone" in text_of(wording.verdict(state))


@pytest.mark.parametrize("remedy", ADVICE)
def test_verdicts_need_no_jargon(remedy):
    doubted = SimpleNamespace(verdict="check", doubts=[Doubt("Why.", remedy)], rivals=[SimpleNamespace(degrees=90)])
    assert not re.search("matte|dB|--|texbender ", text_of(wording.verdict(doubted)))
