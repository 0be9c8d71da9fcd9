import json
import os
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from scenes import camera_for, photograph, save, truck, truck_paint

from texbender.apps.cli import main
from texbender.renderers.camera import Camera


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds a mesh, its picture and its camera."""
    shape = truck()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("texbender.models.hub.missing_files", lambda *_: ["everything"])
    save(shape, tmp_path / "truck.glb")
    photograph(shape, camera_for(shape, size=96), truck_paint).save("[red]truck.png")
    (tmp_path / "camera.json").write_text(json.dumps(camera_for(shape, size=96).to_json()), "utf-8-sig")

    def command(line):
        monkeypatch.setattr(sys, "argv", ["texbender", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return command


def test_texture_writes_the_asset_its_maps_and_a_report(run, tmp_path):
    code, _, said = run(
        "texture truck.glb [red]truck.png -o new/out.glb --camera camera.json --report r.json --maps maps "
        "--texture-size 128"
    )
    assert code == 0 and "Method: project" in said and "[red]truck.png" in said
    report = json.loads((tmp_path / "r.json").read_text())
    assert {"model", "method", "seconds", "warnings", "views"} <= report.keys()
    np.testing.assert_allclose(
        report["views"][0]["camera"]["mesh_to_camera"], Camera.load("camera.json").mesh_to_camera, atol=1e-9
    )
    assert Image.open("maps/base_color.png").size == Image.open("maps/metallic_roughness.png").size == (128, 128)
    assert json.loads(run("inspect new/out.glb --json")[1])["triangles"] == len(truck().faces)


def test_render_gives_stills_channels_and_turntables(run):
    assert run("render truck.glb -o still.png --camera camera.json --channel depth")[0] == 0
    drawn, shot = (np.asarray(Image.open(name))[..., 3] > 127 for name in ("still.png", "[red]truck.png"))
    assert (drawn != shot).mean() < 0.003
    for name in ("turn.gif", "turn.mp4"):
        assert run(f"render truck.glb -o {name} --size 32 --frames 3")[0] == 0
    assert Image.open("turn.gif").n_frames == imageio_ffmpeg.count_frames_and_secs("turn.mp4")[0] == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("texture absent.glb [red]truck.png -o out.glb", "No such file"),
        ("texture truck.glb camera.json -o out.glb", "not a picture"),
        ("texture truck.glb blank.png -o out.glb", "blank"),
        ("texture truck.glb [red]truck.png --mask blank.png -o out.glb", "empty"),
        ("texture truck.glb [red]truck.png -o truck.glb", "never overwritten"),
        ("texture truck.glb [red]truck.png -o out.max", "must end in .glb"),
        ("texture truck.glb [red]truck.png blank.png --camera camera.json -o out.glb", "one camera for each"),
        ("texture truck.glb [red]truck.png --camera truck.glb -o out.glb", "not a valid camera file"),
        ("texture truck.glb [red]truck.png --light blank.png -o out.glb", ".exr or .hdr"),
        ("texture truck.glb [red]truck.png --device abacus -o out.glb", "Cannot use the device"),
        ("texture truck.glb [red]truck.png --texture-size 3 -o out.glb", "texture size"),
        ("texture truck.glb [red]truck.png --alpha generate -o out.glb", "need trellis2"),
        ("texture truck.glb [red]truck.png --model nowhere -o out.glb", "no model nowhere"),
        ("render truck.glb --rig paper -o out.png", "forest.exr"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_changes_nothing(run, tmp_path, line, cause):
    Image.new("RGB", (96, 96)).save("blank.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, _, said = run(line)
    assert code == 2 and cause in said and said.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_does_not_import_torch():
    code = "import sys, texbender.apps.cli; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_job_without_a_model_or_a_segmenter_does_not_import_torch(run, tmp_path):
    code = (
        "import sys, texbender, texbender.apps.cli; "
        "texbender.texture('truck.glb', '[red]truck.png', texture_size=64).save('out.glb', report='r.json', keep='k'); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")})
