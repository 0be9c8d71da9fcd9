"""The .texbender file holds all that a job needs, and may come from a stranger."""

import json
import shutil
import zipfile
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import camera_for, photograph, truck, truck_paint

import texbender

SHAPE = truck()
CAMERAS = [camera_for(SHAPE, azimuth, size=96) for azimuth in (55, 235)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A session on an OBJ with side files, whose inputs have all been deleted since."""
    inputs = tmp_path_factory.mktemp("inputs")
    lines = ["mtllib truck.mtl", "vt 0.5 0.5", *(f"v {x} {y} {z}" for x, y, z in SHAPE.vertices), "usemtl body"]
    faces = [f"f {a}/1 {b}/1 {c}/1" for a, b, c in SHAPE.faces + 1]
    (inputs / "truck.obj").write_text("\n".join([*lines, *faces[:24], "usemtl wheels", *faces[24:]]))
    (inputs / "truck.mtl").write_text("newmtl body\nKd 1 1 1\nnewmtl wheels\nmap_Kd rubber.png\n")
    Image.new("RGB", (4, 4), "purple").save(inputs / "rubber.png")
    cv2.imwrite(
        str(inputs / "room.hdr"),
        np.linspace(2, 0.5, 8, dtype=np.float32)[:, None, None] * np.ones((8, 16, 3), np.float32),
    )
    front, back = (photograph(SHAPE, camera, truck_paint) for camera in CAMERAS)
    front.convert("RGB").save(inputs / "front.jpg")
    front.getchannel("A").save(inputs / "mask.png")
    options = {"method": "project", "texture_size": 64, "exclude": "wheels", "light": inputs / "room.hdr"}
    session = texbender.Session(inputs / "truck.obj", seed=np.int64(5), **options)
    view = session.add(inputs / "front.jpg", mask=inputs / "mask.png", camera=CAMERAS[0])
    session.add(np.asarray(back), camera=CAMERAS[1])
    view.turn(around=2)
    view.brush([(3, 3)], 2)
    result = session.texture()
    path = tmp_path_factory.mktemp("saved") / "job.texbender"
    session.save(path)
    shutil.rmtree(inputs)
    return SimpleNamespace(path=path, result=result)


def edited(saved, path, change=lambda manifest: None, compression=zipfile.ZIP_STORED, **members):
    with zipfile.ZipFile(saved.path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(manifest := json.loads(files["session.json"]))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in (files | {"session.json": json.dumps(manifest)} | members).items():
            archive.writestr(name, data)
    return path


def test_it_opens_without_its_inputs_and_gives_the_same_bytes(saved, tmp_path):
    session = texbender.Session.load(saved.path)
    result = session.texture()
    assert result.to_glb() == saved.result.to_glb()
    assert result.report["views"] == saved.result.report["views"] and result.warnings == saved.result.warnings
    assert session.views[0].state.is_pose_chosen and session.options.seed == 5
    session.save(tmp_path / "again.texbender")
    assert (tmp_path / "again.texbender").read_bytes() == saved.path.read_bytes()


def test_a_failed_save_leaves_the_old_file(saved, tmp_path):
    path = shutil.copy(saved.path, tmp_path / "job.texbender")
    session = texbender.Session.load(path, light=tmp_path / "gone.hdr")
    with pytest.raises(texbender.InputError, match=r"gone\.hdr"):
        session.save(path)
    with pytest.raises(texbender.InputError, match=r"must end in \.texbender"):
        session.save(tmp_path / "job.glb")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == saved.path.read_bytes()


def test_a_completer_is_never_dropped_silently(saved, tmp_path):
    completer = SimpleNamespace(complete=lambda task: texbender.Completed({}))
    texbender.Session.load(saved.path, completer=completer).save(tmp_path / "own.texbender")
    with pytest.raises(texbender.InputError, match="Pass completer="):
        texbender.Session.load(tmp_path / "own.texbender")
    assert texbender.Session.load(tmp_path / "own.texbender", completer=completer).options.completer is completer


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format_version=2), "needs a newer TexBender"),
        (lambda manifest: manifest["options"].update(light="room.hdr"), "unknown option light"),
        (lambda manifest: manifest["options"].update(seed="many"), "option seed is not valid"),
        (lambda manifest: manifest["options"].update(texture_size=10**6), "texture size must be"),
        (lambda manifest: manifest["options"].update(model="\\\\host\\share"), "another computer"),
        (lambda manifest: manifest["views"][0].update(picture="../front.jpg"), "damaged"),
        (lambda manifest: manifest["views"][0]["camera"].update(K=[]), "is not a camera"),
        (lambda manifest: manifest["views"][1].update(number=0), "same number"),
        (lambda manifest: manifest.update(views=200 * manifest["views"][:1]), "overlap"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(saved, tmp_path, change, cause):
    with pytest.raises(texbender.InputError, match=cause):
        texbender.Session.load(edited(saved, tmp_path / "bad.texbender", change))


def test_it_unpacks_nothing_and_reads_no_other_file(saved, tmp_path):
    with pytest.raises(texbender.InputError, match="compressed"):
        texbender.Session.load(edited(saved, tmp_path / "bad.texbender", compression=zipfile.ZIP_DEFLATED))
    (tmp_path / "private.bin").write_bytes(bytes(64))
    mesh = json.dumps({"asset": {"version": "2.0"}, "buffers": [{"uri": str(tmp_path / "private.bin")}]})
    with pytest.raises(texbender.InputError, match="outside its folder"):
        texbender.Session.load(edited(saved, tmp_path / "bad.texbender", **{"mesh.glb": mesh}))


@given(place=st.floats(0, 1), is_cut=st.booleans())
def test_damage_anywhere_is_harmless_or_a_plain_error(saved, tmp_path_factory, place, is_cut):
    data = bytearray(saved.path.read_bytes())
    at = int(place * (len(data) - 1))
    data[at] ^= 0xFF
    path = tmp_path_factory.mktemp("damaged") / "job.texbender"
    path.write_bytes(data[:at] if is_cut else data)
    try:
        session = texbender.Session.load(path)
    except texbender.InputError as error:
        assert "job.texbender" in str(error)
    else:
        session.save(path)
        assert path.read_bytes() == saved.path.read_bytes()


def test_poses_are_stored_and_their_file_is_protected(saved, tmp_path):
    photograph(SHAPE, CAMERAS[0], truck_paint).save(tmp_path / "side.png")
    frame = {"file_path": "side.png", "transform_matrix": np.eye(4).tolist()}
    (tmp_path / "transforms.json").write_text(json.dumps({"camera_angle_x": 0.7, "frames": [frame]}))
    session = texbender.Session.load(saved.path)
    session.add(tmp_path / "side.png")
    session.set_poses(tmp_path / "transforms.json")
    with pytest.raises(texbender.InputError, match="one of the inputs"):
        session.check_outputs(tmp_path / "out.glb", report=tmp_path / "transforms.json")
    session.save(tmp_path / "posed.texbender")
    texbender.Session.load(tmp_path / "posed.texbender").save(tmp_path / "again.texbender")
    with zipfile.ZipFile(tmp_path / "again.texbender") as archive:
        views = json.loads(archive.read("session.json"))["views"]
    assert [view["posed"] is not None for view in views] == [False, False, True]
