"""The extension, built, installed and run in Blender."""

from pathlib import Path

import numpy as np
from bpy_runner import run_in_blender
from PIL import Image
from scenes import psnr

from texbender.arrays import to_linear

EXTENSION = Path(__file__).parents[2] / "apps" / "blender"


def test_an_artist_textures_an_object_cancels_and_undoes(tmp_path, write_command):
    slow = write_command("slow", """echo '{"stage": "align", "fraction": 0.25}'; exec sleep 60""")
    found = run_in_blender(Path(__file__).with_name("use_extension.py"), tmp_path, EXTENSION, write_command(), slow)
    before = found["before"]
    assert "Cannot find" in found["error"]
    assert found["progress"] == ["align", 0.25] and found["cancelled"] == [before, -15, False]

    assert found["outcome"] == ["FINISHED"] and found["coat"] == 0.25
    materials = sorted([*before["materials"], "Fur TexBender"], key=str.lower)
    assert found["after"] == before | {"uvs": ["TexBender"], "material": "Fur TexBender", "materials": materials}
    assert found["undone"] == before

    wanted, result = (np.asarray(Image.open(tmp_path / name)) / 255 for name in ("picture.png", "result.png"))
    inside = wanted[..., 3] == 1
    assert psnr(to_linear(result[inside][:, :3]), to_linear(wanted[inside][:, :3])) > 22
