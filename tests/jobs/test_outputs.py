"""A command replaces only the paths that the user named, or files that it can show it wrote, and never an input."""

import json
import os
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from faults import snapshot, textured_obj
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scenes import BLUE, RED, box, camera_for, photograph, plain, save

import texbender
from texbender.apps.cli import main
from texbender.assets.loading import load_asset
from texbender.files import atomic_folder
from texbender.jobs.outputs import Delivery, Inputs

SHAPE = box((1, 0.6, 0.3))
CAMERA = camera_for(SHAPE, size=96)
QUICK = "photo.png --camera camera.json --method project --texture-size 64"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The box in red, and in blue."""
    mesh = save(SHAPE, tmp_path_factory.mktemp("box") / "box.glb")
    pictures = [photograph(SHAPE, CAMERA, plain(colour)) for colour in (RED, BLUE)]
    return [texbender.texture(mesh, p, cameras=CAMERA, method="project", texture_size=64) for p in pictures]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(SHAPE, tmp_path / "mesh.glb")
    photograph(SHAPE, CAMERA, plain(RED)).save("photo.png")
    Path("camera.json").write_text(json.dumps(CAMERA.to_json()))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["texbender", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return command


def is_red(path):
    asset = load_asset(path)
    assert not asset.lost_textures
    red, _, blue = asset.mesh.materials[0].textures["base_colour"].pixels[..., :3].mean((0, 1))
    return red > blue


@pytest.mark.parametrize(
    ("output", "theirs"),
    [
        ("box.gltf", ["box_0.png", "box_1.png"]),
        ("box.gltf", ["box.bin", "box-2_0.png"]),
        ("mine.obj", ["mine.mtl"]),
        ("mine.obj", ["mine_roughness.png"]),
    ],
)
def test_side_files_leave_unrelated_files_alone_and_a_rerun_replaces_its_own(results, tmp_path, output, theirs):
    for name in theirs:
        (tmp_path / name).write_text("the user's")
    results[0].save(tmp_path / output)
    first = snapshot(tmp_path)
    assert is_red(tmp_path / output)
    results[1].save(tmp_path / output)
    assert not is_red(tmp_path / output) and snapshot(tmp_path).keys() == first.keys()
    assert all((tmp_path / name).read_text() == "the user's" for name in theirs)


def test_a_side_file_that_was_edited_or_serves_a_renamed_result_is_kept(results, tmp_path):
    results[0].save(tmp_path / "box.gltf")
    (tmp_path / "box.gltf").rename(tmp_path / "red.gltf")
    results[1].save(tmp_path / "box.gltf")
    assert is_red(tmp_path / "red.gltf") and not is_red(tmp_path / "box.gltf")
    painted = next(path for path in load_asset(tmp_path / "box.gltf").side_files if path.suffix == ".png")
    Image.new("RGB", (4, 4), "green").save(painted)
    results[0].save(tmp_path / "box.gltf")
    assert is_red(tmp_path / "box.gltf") and is_red(tmp_path / "red.gltf") and Image.open(painted).size == (4, 4)


def test_maps_and_side_files_of_one_name_stay_apart(results, tmp_path):
    results[0].save(tmp_path / "metallic.obj", maps=tmp_path)
    assert (tmp_path / "metallic_roughness.png").read_bytes() == results[0].map_files()["metallic_roughness.png"]
    assert tmp_path / "metallic_roughness.png" not in load_asset(tmp_path / "metallic.obj").side_files


def test_maps_replace_only_our_own(results, tmp_path):
    for result in results:
        result.save(tmp_path / "out.glb", maps=tmp_path / "maps")
    assert (tmp_path / "maps/base_color.png").read_bytes() == results[1].map_files()["base_color.png"]
    (tmp_path / "maps/base_color.png").write_text("painted over")
    before = snapshot(tmp_path)
    with pytest.raises(texbender.InputError, match="has been changed since"):
        results[0].save(tmp_path / "out.glb", maps=tmp_path / "maps")
    assert snapshot(tmp_path) == before


def test_a_kept_mask_that_was_edited_or_is_an_input_is_never_lost(results, tmp_path):
    mask = tmp_path / "views" / "view1_mask.png"
    passed_back = replace(results[1], inputs=[*results[1].inputs, mask])
    assert results[0].save(tmp_path / "out.glb", keep=mask.parent) == []
    ours = mask.read_bytes()
    mask.write_text("edited")
    for result, words in ((results[0], "has been changed"), (passed_back, "is an input")) * 2:
        (warning,) = result.save(tmp_path / "out.glb", keep=mask.parent)
        assert words in warning and mask.read_text() == "edited"
    assert sorted(path.name for path in mask.parent.glob("*mask*")) == ["view1_mask.png", "view1_mask_2.png"]
    assert mask.with_name("view1_mask_2.png").read_bytes() == ours


def test_a_mask_can_be_passed_back_into_its_own_folder_again_and_again(run):
    assert run(f"texture mesh.glb {QUICK} -o out.glb --keep views")[0] == 0
    mask = Path("views/view1_mask.png").read_bytes()
    for _ in range(2):
        assert run(f"texture mesh.glb {QUICK} -o out.glb --keep views --mask views/view1_mask.png")[0] == 0
        assert Path("views/view1_mask.png").read_bytes() == mask


@pytest.mark.parametrize("name", ["chair_roughness.png", "Chair_Roughness.PNG", None])
def test_every_file_that_an_input_names_is_an_input(run, tmp_path, name):
    textured_obj(tmp_path / "scan.obj", "chair_roughness.png", key="map_Pr")
    if name:
        Image.new("L", (4, 4)).save(name)
    before = snapshot(tmp_path)
    assert run(f"texture scan.obj {QUICK} -o chair.obj")[0] == 0
    assert before.items() <= snapshot(tmp_path).items() and is_red(tmp_path / "chair.obj")
    assert Path("chair_roughness.png").exists() == (name == "chair_roughness.png")
    assert run(f"render scan.obj -o {name or 'chair_roughness.png'}")[0] == 2


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ("-o nodir/../mesh.glb", "never overwritten"),
        ("-o out.glb --report nodir/../camera.json", "never overwritten"),
        ("-o out.glb --adapter adapter --report adapter/adapter.json", "never overwritten"),
        ("-o photo.png/out.glb", "Not a directory"),
        (f"-o {'long' * 70}.glb", "too long"),
        ("-o out.glb --maps photo.png", "Not a directory"),
        ("-o out.glb --keep photo.png/views", "Not a directory"),
        ("-o out.glb --maps out.glb", "both a file and a folder"),
        ("-o out.glb --keep views --report views/view1_camera.json", "Two outputs"),
        ("-o out.glb --maps adapter", "not written by TexBender"),
    ],
)
def test_outputs_are_checked_before_the_slow_work(run, tmp_path, monkeypatch, outputs, cause):
    monkeypatch.setattr("texbender.Session.texture", lambda *_: pytest.fail("the job began"))
    Path("adapter").mkdir()
    for name in ("adapter.json", "base_color_1.png"):
        Path("adapter", name).write_text("the user's")
    before = sorted(tmp_path.rglob("*"))
    code, said = run(f"texture mesh.glb {QUICK} {outputs}")
    assert code == 2 and cause in said and sorted(tmp_path.rglob("*")) == before


def linked_tree(root):
    """Inputs, and every kind of link to them. Returns the inputs as a user might spell them, with their bytes."""
    (root / "in" / "deep").mkdir(parents=True)
    (root / "elsewhere").mkdir()
    for name in ("in/mesh.gltf", "in/mesh.bin", "in/deep/mesh_0.png", "elsewhere/real.png"):
        (root / name).write_text(name)
    links = {"link": "in", "up": "in/deep", "in/loop": ".", "alias.gltf": "in/mesh.gltf", "gone": "nowhere"}
    links |= {"in/mesh_1.png": "../middle.png", "middle.png": "elsewhere/real.png"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.link(root / "in/mesh.gltf", root / "elsewhere/mesh.gltf")
    inputs = [root / name for name in ("link/mesh.gltf", "up/../mesh.bin", "in/deep/mesh_0.png", "in/mesh_1.png")]
    return {path: path.read_bytes() for path in inputs}


def spellings(names):
    """Paths that wander through real, linked, absent and dangling folders, and never leave the tree."""
    steps = [
        "in",
        "link",
        "up",
        "deep",
        "loop",
        "elsewhere",
        "gone",
        ".",
        "",
        "nodir/..",
        "in/..",
        "up/..",
        "a/b/../..",
    ]
    folders = st.lists(st.sampled_from(steps), max_size=3)
    return st.builds(lambda parts, name: "/".join([".", *parts, name]), folders, st.sampled_from(names))


@settings(max_examples=300)
@given(spellings(["mesh.gltf", "mesh.bin", "mesh_0.png", "mesh_1.png", "alias.gltf", "middle.png", "real.png"]))
def test_no_spelling_of_a_path_reaches_an_input(tmp_path_factory, path):
    root = tmp_path_factory.mktemp("links") / "a" / "b" / "c"
    inputs = linked_tree(root)
    delivery = Delivery(Inputs(inputs))
    try:
        delivery.add(f"{root}/{path}", b"output")
        delivery.write()
    except texbender.InputError as error:
        assert "never overwritten" in str(error)
        assert Path(os.path.realpath(root / path)).read_bytes() in inputs.values()  # nothing else is refused
    else:
        assert Path(os.path.realpath(root / path)).read_bytes() == b"output"
    assert {path: path.read_bytes() for path in inputs} == inputs


@settings(max_examples=100)
@given(spellings(["mesh.gltf", "mesh.obj", "alias.gltf"]), spellings(["."]), spellings(["."]))
def test_no_spelling_lets_a_result_or_its_side_files_reach_an_input(results, tmp_path_factory, path, maps, keep):
    root = tmp_path_factory.mktemp("links") / "a" / "b" / "c"
    inputs = linked_tree(root)
    result = replace(results[0], inputs=list(inputs))
    try:
        result.save(f"{root}/{path}", maps=f"{root}/{maps}", keep=f"{root}/{keep}")
    except texbender.InputError as error:
        assert "never overwritten" in str(error)
    assert {path: path.read_bytes() for path in inputs} == inputs


def test_filling_a_folder_again_keeps_what_else_is_in_it(tmp_path):
    for text in ("first", "second"):
        with atomic_folder(tmp_path / "export", replace=True) as scratch:
            (scratch / "ckpts").mkdir()
            (scratch / "ckpts" / "weights").write_text(text)
        (tmp_path / "export" / "ckpts" / f"{text}.blend").write_text("the user's")
    assert snapshot(tmp_path / "export") == {
        "ckpts/weights": b"second",
        "ckpts/first.blend": b"the user's",
        "ckpts/second.blend": b"the user's",
    }


@pytest.mark.parametrize("line", [f"texture mesh.glb {QUICK} -o out.glb", "render mesh.glb -o out.mp4 --size 32"])
def test_a_full_disk_is_a_plain_error(run, tmp_path, line):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512))

    before = snapshot(tmp_path)
    command = [sys.executable, "-B", "-m", "texbender", *line.split()]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert snapshot(tmp_path) == before
