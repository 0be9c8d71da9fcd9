import json
import shutil

import pytest
from PIL import Image
from scenes import box, camera_for, photograph, save, truck, truck_paint

import texbender
from texbender.apps.jobs import jobs_in_folder, jobs_in_table


def test_a_table_is_resumed_and_one_failure_stops_nothing(tmp_path):
    save(truck(), tmp_path / "my truck.glb")
    (tmp_path / "broken.glb").write_bytes(b"glTF")
    photograph(truck(), camera_for(truck(), size=96), truck_paint).save(tmp_path / "a.png")
    (tmp_path / "a.json").write_text(json.dumps(camera_for(truck(), size=96).to_json()))
    rows = [
        "My jobs;;;",
        "Mesh;Image;Camera;Output",
        "broken.glb;a.png;;",
        ";;;",
        ".\\my truck.glb;a.png;a.json;",
        "my truck.glb;a.png;a.json;sub/b.obj",
    ]
    (tmp_path / "jobs.csv").write_text("\r\n".join(rows), "utf-8-sig", newline="")
    totals = []

    def run():
        options = {"method": "project", "texture_size": 64, "workers": 1}
        return texbender.texture_many(
            tmp_path / "jobs.csv", tmp_path / "out", on_progress=lambda _, total: totals.append(total), **options
        )

    first = run()
    assert [row["output"] for row in first] == ["", "my truck.glb", "sub/b.obj"] and "truncated" in first[0]["failure"]
    (tmp_path / "out" / "sub" / "b.obj").unlink()
    assert run() == first and totals == [3, 3, 3, 2, 2]
    with pytest.raises(texbender.InputError, match="never overwritten"):
        texbender.texture_many(tmp_path / "jobs.csv", tmp_path)


def test_a_folders_pictures_go_to_the_mesh_that_they_are_named_after(tmp_path):
    (tmp_path / "lamp").mkdir()
    for name in ("chair.glb", "chair_old.glb", "lamp/mesh.glb"):
        save(box((1, 1, 1)), tmp_path / name)
    Image.new("L", (1, 1)).save(tmp_path / "Chair.PNG")
    for name in (
        "chair_back.jpg",
        "chair_back_mask.png",
        "chair_old.png",
        "chairman.png",
        "lamp/image.png",
        "lamp/mask.png",
    ):
        shutil.copy(tmp_path / "Chair.PNG", tmp_path / name)
    found = {
        job.name: [path and path.name for path in job.images + job.masks]
        for job in jobs_in_folder(tmp_path, tmp_path / "out")
    }
    assert found == {
        "chair.": ["Chair.PNG", "chair_back.jpg", None, "chair_back_mask.png"],
        "chair_old.": ["chair_old.png", None],
        "lamp/mesh.": ["image.png", "mask.png"],
    }


def test_a_table_cannot_write_outside_the_output_folder(tmp_path):
    (tmp_path / "jobs.csv").write_text("mesh,image,output\na.glb,a.png,../a.glb")
    with pytest.raises(texbender.InputError, match=r"Row 1 .* not inside"):
        jobs_in_table(tmp_path / "jobs.csv")
