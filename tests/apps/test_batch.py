import base64
import copy
import csv
import inspect
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
from faults import run_in_this_process, snapshot, textured_obj
from lxml import html
from PIL import Image
from scenes import BLUE, RED, box, camera_for, photograph, plain, save

import texbender
from texbender.apps import batch_cli, cli
from texbender.assets.loading import load_asset
from texbender.jobs.folders import input_files
from texbender.texturing import completers
from texbender.texturing.batch import worker
from texbender.texturing.batch.folder import jobs_in_folder
from texbender.texturing.batch.table import jobs_in_table
from texbender.texturing.options import TextureOptions

SHAPE = box((1, 0.6, 0.3))
CAMERA = camera_for(SHAPE, size=96)
QUICK = {"method": "project", "texture_size": 64, "workers": 1}


def add_job(stem, colour=RED):
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    save(SHAPE, Path(f"{stem}.glb"))
    photograph(SHAPE, CAMERA, plain(colour)).save(f"{stem}.png")
    Path(f"{stem}_camera.json").write_text(json.dumps(CAMERA.to_json()))


def is_red(path):
    red, _, blue = load_asset(path).mesh.materials[0].textures["base_colour"].pixels[..., :3].mean((0, 1))
    return red > blue


@pytest.fixture(scope="module")
def textured_once():
    """`run_job`, which is slow and not what is tested here, run once for the same bytes under any options."""
    run_job = worker.run_job
    results = {}

    def remembered(asset, pictures, options, poses):
        files = [asset.path, *asset.side_files, *(file for picture in pictures for file in picture.files)]
        key = tuple((file.suffix, file.read_bytes()) for file in files), pictures[0].source.name
        if key not in results:
            results[key] = run_job(asset, pictures, options, poses)
        return replace(results[key], inputs=files, report=copy.deepcopy(results[key].report))

    return remembered


@pytest.fixture
def batch(tmp_path, monkeypatch, textured_once):
    """Runs a batch in a folder that has in/chair.glb and its picture. Returns the rows, and the names that it made."""
    monkeypatch.chdir(tmp_path)
    add_job("in/chair")
    calls = run_in_this_process(monkeypatch)
    monkeypatch.setattr(worker, "run_job", textured_once)

    def run(jobs="in", output="out", **options):
        calls.clear()
        rows = texbender.texture_many(jobs, output, **QUICK | options)
        return rows, [call[2].name for call in calls if call[0] == "run_one"]

    return run


def test_a_batch_without_a_model_does_not_import_torch(tmp_path):
    add_job(tmp_path / "in" / "chair")
    code = (
        "import sys, texbender; "
        "[row] = texbender.texture_many('in', 'out', method='project', texture_size=64, device='cpu'); "
        "sys.exit(row['failure'] or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_a_table_is_resumed_and_one_failure_stops_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_job("my box")
    Path("broken.glb").write_bytes(b"glTF")
    rows = [
        "My jobs;;;",
        "Mesh;Image;Camera;Output",
        "broken.glb;my box.png;;",
        ";;;",
        "~old chair.glb;my box.png;;",
        ".\\my box.glb;my box.png;my box_camera.json;",
        "my box.glb;my box.png;my box_camera.json;sub/b.obj",
    ]
    Path("jobs.csv").write_text("\r\n".join(rows), "utf-8-sig", newline="")
    totals = []

    def run():
        return texbender.texture_many("jobs.csv", "out", on_progress=lambda _, total: totals.append(total), **QUICK)

    first = run()
    assert [row["output"] for row in first] == ["", "", "my box.glb", "sub/b.obj"]
    assert "truncated" in first[0]["failure"] and "No such file" in first[1]["failure"]
    names = snapshot(tmp_path).keys()
    Path("out/sub/b.obj").unlink()
    run_in_this_process(monkeypatch)
    assert run() == first and totals == [2, 2, 1] and snapshot(tmp_path).keys() == names
    with pytest.raises(texbender.InputError, match="never overwritten"):
        texbender.texture_many("jobs.csv", "nodir/..")


def test_a_job_is_done_until_an_input_or_a_setting_changes(batch):
    OpenEXR.File({}, {"RGB": np.ones((4, 8, 3), np.float32)}).write("sky.exr")
    assert batch()[1] == ["chair.glb"] and batch(device="cpu")[1] == []
    os.utime("in/chair.png")
    assert batch()[1] == []
    add_job("in/chair", BLUE)
    assert batch()[1] == ["chair.glb"] and not is_red("out/chair.glb")
    assert batch(light="sky.exr")[1] == ["chair.glb"] and batch(light="sky.exr")[1] == []
    OpenEXR.File({}, {"RGB": np.full((4, 8, 3), 2, np.float32)}).write("sky.exr")
    assert batch(light="sky.exr")[1] == ["chair.glb"]
    assert sorted(os.listdir("out")) == [
        ".lock",
        ".records",
        ".texbender",
        "chair.glb",
        "chair.glb.json",
        "results.csv",
        "results.html",
    ]


@pytest.mark.parametrize("supplied", ["paint.png", "textures/PAINT.png"])
def test_a_job_is_redone_when_its_missing_texture_is_supplied(batch, supplied):
    Path("in/chair.glb").unlink()
    textured_obj(Path("in/chair.obj"), "paint.png")
    assert "missing" in batch()[0][0]["warnings"] and batch()[1] == []
    Path("in/textures").mkdir()
    Image.new("RGB", (4, 4)).save(f"in/{supplied}")
    rows, made = batch()
    assert made == ["chair.glb"] and "missing" not in rows[0]["warnings"]


def test_a_picture_that_changes_while_its_job_runs_is_what_counts(batch, monkeypatch):
    run_job = worker.run_job

    def change_meanwhile(*arguments):
        result = run_job(*arguments)
        add_job("in/chair", BLUE)
        return result

    monkeypatch.setattr(worker, "run_job", change_meanwhile)
    batch()
    assert not is_red("out/chair.glb") and batch()[1] == []


@pytest.mark.parametrize(
    ("file_format", "name", "damage"),
    [
        ("glb", "chair.glb", lambda data: b""),
        ("glb", "chair.glb", lambda data: data[:-100]),
        ("glb", "chair.glb", lambda data: data[:-100] + bytes(100)),
        ("glb", "chair.glb.json", lambda data: b""),
        ("gltf", "chair.bin", lambda data: b""),
        ("gltf", "chair_0.png", lambda data: data[:60]),
        ("obj", "chair.obj", lambda data: data[: data.rindex(b"\nf ")]),
    ],
)
def test_a_result_that_is_not_whole_is_made_again(batch, file_format, name, damage):
    batch(file_format=file_format)
    path = Path("out", name)
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert batch(file_format=file_format)[1] == [f"chair.{file_format}"]
    assert is_red(f"out/chair.{file_format}") and batch(file_format=file_format)[1] == []
    assert not damaged or damaged in snapshot(Path("out")).values()


def test_a_result_that_the_user_has_edited_is_never_replaced(batch):
    batch()
    edited = save(SHAPE.subdivide(), Path("out/chair.glb")).read_bytes()
    rows, made = batch()
    assert not made and "has been edited" in rows[0]["warnings"]
    rows, made = batch(seed=1)
    assert not made and "Move or delete" in rows[0]["failure"] and Path("out/chair.glb").read_bytes() == edited


def test_another_tables_result_and_the_users_own_files_are_never_replaced(batch):
    for name in ("s1", "s2"):
        add_job(f"{name}/chair", RED if name == "s1" else BLUE)
        Path(f"{name}.csv").write_text(f"mesh,image,camera\n{name}/chair.glb,{name}/chair.png,{name}/chair_camera.json")
    Path("blue.csv").write_text("mesh,image,camera\ns1/chair.glb,s2/chair.png,s2/chair_camera.json")
    batch("s1.csv")
    Path("out/lamp.glb").write_text("the user's")
    add_job("s3/lamp")
    before = snapshot(Path("out"))
    for jobs, cause in (("s2.csv", "another job"), ("blue.csv", "another job"), ("s3", "not written by this batch")):
        with pytest.raises(texbender.InputError, match=cause):
            batch(jobs)
    assert snapshot(Path("out")) == before
    Path("s2.csv").write_text("mesh,image,camera,output\ns2/chair.glb,s2/chair.png,s2/chair_camera.json,blue")
    batch("s2.csv")
    with open("out/results.csv") as table:
        assert [row["output"] for row in csv.DictReader(table)] == ["chair.glb", "blue.glb"]


def test_a_project_that_was_moved_carries_on(batch):
    batch()
    Path("moved").mkdir()
    for name in ("in", "out"):
        shutil.move(name, "moved")
    assert batch("moved/in", "moved/out")[1] == []
    assert batch("moved/in", "moved/out", seed=1)[1] == ["chair.glb"]


def test_kept_masks_can_be_edited_and_passed_back(batch):
    batch()
    assert batch(keep="views")[1] == ["chair.glb"]
    mask = Path("views/chair/view1_mask.png")
    Image.open(mask).convert("L").point(lambda value: 255 * (value > 99)).save(mask)
    edited = mask.read_bytes()
    assert batch(keep="views")[1] == []
    Path("jobs.csv").write_text(f"mesh,image,camera,mask\nin/chair.glb,in/chair.png,in/chair_camera.json,{mask}")
    assert batch("jobs.csv", keep="views")[1] == ["chair.glb"] and batch("jobs.csv", keep="views")[1] == []
    assert mask.read_bytes() == edited


def test_a_batch_takes_every_option_of_texture_and_shows_each_verdict(batch, monkeypatch):
    one_job = {"mesh", "images", "mask", "camera", "at", "box", "poses", "report", "maps"}
    taken = inspect.signature(batch_cli.batch).parameters.keys()
    assert inspect.signature(cli.texture).parameters.keys() - one_job <= taken
    run_job = worker.run_job
    seen = []

    def watched(asset, pictures, options, poses):
        seen.append((pictures, options))
        without_points = [replace(picture, at=None) for picture in pictures]  # a cut-out picture takes none
        result = run_job(asset, without_points, TextureOptions(method="project", texture_size=64), poses)
        result.report["views"] = [{"verdict": "sure"}, {"verdict": "not used"}]
        return result

    monkeypatch.setattr(worker, "run_job", watched)
    monkeypatch.setattr(completers, "may_use_model", lambda _: False)  # feedback's options are only passed through here
    Path("jobs.csv").write_text("mesh,image,camera,at\nin/chair.glb,in/chair.png,in/chair_camera.json,48 48")
    chosen = {"only": ("seat",), "exclude": ("leg*",), "metallic": 1, "roughness": 0.2, "shortcut": 0.5}
    rows, _ = batch("jobs.csv", **chosen | {"only": "seat", "feedback_weight": 2})
    ((pictures, options),) = seen
    assert {field.name for field in fields(options)} - {"completer"} <= taken and pictures[0].at == (48, 48)
    assert options == TextureOptions(method="project", texture_size=64, feedback_weight=2, **chosen)
    assert rows[0]["verdict"] == "sure, not used"


@pytest.mark.parametrize("options", [{"feedback_weight": 2}, {"alpha": "generate"}])
def test_options_that_contradict_the_method_are_refused_before_any_job(batch, options):
    with pytest.raises(texbender.InputError, match="project"):
        batch(**options)
    assert not Path("out").exists()


def test_textures_and_earlier_results_in_a_folder_are_not_taken_for_jobs_or_pictures(batch):
    textured_obj(Path("in/chair_old.obj"), "chair_wear.png", "grey", key="map_Pr")
    textured_obj(Path("in/scan/scan.obj"), "scan.png", "grey", key="map_Pr")
    shutil.copy("in/chair.png", "in/scan/photo.png")
    shutil.copy("in/chair_camera.json", "in/scan/camera.json")
    batch(".", "v1")
    rows, made = batch(".", "v2")
    assert made == ["in/chair.glb", "in/scan/scan.glb"] and len(rows) == 3 and "no picture" in rows[1]["failure"]
    views = [json.loads(Path(f"v2/{name}.json").read_text())["views"] for name in made]
    assert [[Path(view["image"]).name for view in own] for own in views] == [["chair.png"], ["photo.png"]]


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        (
            "chair.glb chair_old.glb Chair.PNG chair_back.jpg chair_back_mask.png chair_old.png chairman.png",
            ["Chair.PNG chair_back.jpg+chair_back_mask.png", "chair_old.png"],
        ),
        ("mesh.glb image.png mask.png camera.json ._image.png __MACOSX/a.glb", ["image.png+mask.png+camera.json"]),
        ("gas_mask.glb gas_mask.png", ["gas_mask.png"]),
        ("gas.glb gas.png gas_mask.glb gas_mask.png gas_mask_mask.png", ["gas.png", "gas_mask.png+gas_mask_mask.png"]),
        ("rug.glb rug_damask.png rug_top.png rug_topMask.png", ["rug_damask.png rug_top.png+rug_topMask.png"]),
        ("chair.glb chair_front.jpg chair_mask.png", ["chair_front.jpg+chair_mask.png"]),
        ("chair.glb photo.jpg chair_mask.png chair_camera.json", ["photo.jpg+chair_mask.png+chair_camera.json"]),
        ("chair.glb chair_front.jpg chair-mask-front.png", ["chair_front.jpg+chair-mask-front.png"]),
        (
            "a.glb a_back.png a_front.png a_10.png a_2.png a_left.png a_Normal.png a_base_color.png",
            ["a_front.png a_2.png a_10.png a_left.png a_back.png"],
        ),
        ("chair.glb chair_front.jpg chair_back.jpg chair_mask.png", ["It is not clear which picture chair_mask.png"]),
        ("chair.glb chair.jpg chair_mask.png chair_mask.tif", ["chair.jpg has two masks"]),
    ],
)
def test_a_folders_files_go_to_the_mesh_and_the_picture_that_they_are_named_after(tmp_path, names, wanted):
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for job, text in zip(jobs_in_folder(tmp_path, input_files(tmp_path), ".glb"), wanted, strict=True):
        found = " ".join("+".join(file.name for file in picture.files) for picture in job.pictures)
        assert job.failure.startswith(text) if job.failure else found == text


def test_a_row_sets_any_option_and_only_its_own_job_is_redone(batch, monkeypatch):
    run_job = worker.run_job
    seen = []
    monkeypatch.setattr(worker, "run_job", lambda *job: seen.append(job[2]) or run_job(*job))
    header = "mesh;image;camera;output;Metallic;--texture-size;except;refine;up;for;format\n"
    start = "in/chair.glb;in/chair.png;in/chair_camera.json"
    table = f"{header}{start};a;;;;;;;\n{start};b;0,5;128;leg, left | arm*;No;Z;ar;\n{start};c;;;;;;unity;OBJ\n"
    Path("jobs.csv").write_text(table)
    assert batch("jobs.csv", metallic=1)[1] == ["a.glb", "b.usdz", "c.obj"]
    own = {"metallic": 0.5, "texture_size": 128, "exclude": ("leg, left", "arm*"), "refine": False, "up": "z"}
    assert seen[0] == seen[2] == TextureOptions(method="project", texture_size=64, metallic=1)
    assert seen[1] == replace(seen[0], **own)
    np.testing.assert_allclose(np.ptp(load_asset("out/b.usdz").mesh.bounds, axis=0), [1, 0.3, 0.6], atol=1e-5)
    assert Path("out/c_MaskMap.png").exists()
    assert batch("jobs.csv", metallic=1)[1] == []
    assert batch("jobs.csv", metallic=0)[1] == ["a.glb", "c.obj"]
    Path("jobs.csv").write_text(table.replace("unity", "unreal"))
    assert batch("jobs.csv", metallic=0)[1] == ["c.obj"]
    assert Path("out/T_c_ORM.png").exists() and not Path("out/c_MaskMap.png").exists()


def test_a_rows_pictures_may_be_a_folder_or_a_video(batch):
    Path("shots").mkdir()
    shutil.copy("in/chair.png", "shots/1.png")
    Path("jobs.csv").write_text("mesh,pictures_front,video\nin/chair.glb,shots,\nother.glb,,walk.MOV\n")
    assert [[own.source.name for own in job.pictures] for job in jobs_in_table(Path("jobs.csv"), ".glb")] == [
        ["shots"],
        ["walk.MOV"],
    ]
    assert batch("jobs.csv")[1] == ["chair.glb"] and is_red("out/chair.glb")
    assert batch("jobs.csv")[1] == []
    photograph(SHAPE, CAMERA, plain(BLUE)).save("shots/1.png")
    assert batch("jobs.csv")[1] == ["chair.glb"] and not is_red("out/chair.glb")


def test_a_rows_poses_are_passed_on_and_count_as_an_input(batch, monkeypatch):
    run_job = worker.run_job
    seen = []
    monkeypatch.setattr(worker, "run_job", lambda *job: seen.append(job[3]) or run_job(*job[:3], None))
    Path("jobs.csv").write_text(
        "mesh,image,camera,poses\nin/chair.glb,in/chair.png,in/chair_camera.json,transforms.json"
    )
    for frames, made in (("[]", ["chair.glb"]), ("[]", []), ("[{}]", ["chair.glb"])):
        Path("transforms.json").write_text(f'{{"frames": {frames}}}')
        assert batch("jobs.csv")[1] == made
    assert seen == [Path("transforms.json").resolve()] * 2


def test_the_page_shows_each_job_with_the_doubtful_ones_first(batch, monkeypatch):
    add_job("in/x<b>#1", BLUE)
    add_job("in/z")
    Path("in/z.glb").write_text("broken")
    run_job = worker.run_job

    def judged(asset, pictures, options, poses):
        result = run_job(asset, pictures, options, poses)
        result.report["views"][0]["verdict"] = "sure" if asset.path.stem == "chair" else "check"
        return result

    def articles(name="results.html"):
        return html.fromstring(Path("out", name).read_bytes()).findall(".//article")

    def tile_colours(article):
        strip = np.asarray(Image.open(io.BytesIO(base64.b64decode(article.find("img").get("src").partition(",")[2]))))
        return [
            "rgb"[tile[len(strip) // 2].mean(0).argmax()] for tile in np.hsplit(strip, strip.shape[1] // len(strip))
        ]

    monkeypatch.setattr(worker, "run_job", judged)
    batch()
    failed, doubtful, sure = articles()
    assert "z.glb" in failed.text_content() and tile_colours(failed) == ["r"]
    assert doubtful.find(".//a").text == "x<b>#1.glb" and doubtful.find(".//a").get("href") == "./x%3Cb%3E%231.glb"
    assert tile_colours(doubtful) == ["b"] * 5 and tile_colours(sure) == ["r"] * 5

    for preview in Path("out/.records").glob("*.jpg"):  # as in a folder that an earlier release left
        preview.unlink()
    Path("out/results.html").write_text("my notes")
    assert batch()[1] == [] and Path("out/results.html").read_text() == "my notes"
    assert tile_colours(articles("results_2.html")[2]) == ["r"] * 5
