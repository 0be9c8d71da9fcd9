"""The node, against stand-ins for the few things that it uses of ComfyUI."""

import importlib.util
import io
import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from scenes import box, camera_for, photograph, psnr, save, score, truck, truck_paint

from texbender.arrays import to_linear

PACKAGE = Path(__file__).parents[2] / "apps" / "comfyui"


class File3D:
    def __init__(self, source, file_format=""):
        self.source = source
        self.format = file_format
        self.is_disk_backed = isinstance(source, str)

    def get_source(self):
        return self.source

    def get_bytes(self):
        return self.source.getvalue()


class InterruptedByUser(Exception):
    pass


def as_mesh(*shapes, **fields):
    """A MESH, with the fields of ComfyUI 0.24 and any others."""

    def padded(name, kind):
        return torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(np.array(getattr(s, name)), dtype=kind) for s in shapes], True
        )

    counts = {
        "vertex_counts": torch.tensor([len(shape.vertices) for shape in shapes]),
        "face_counts": torch.tensor([len(shape.faces) for shape in shapes]),
    }
    blank = dict.fromkeys(("uvs", "vertex_colors", "texture")) | {"unlit": False}
    return SimpleNamespace(
        vertices=padded("vertices", torch.float32), faces=padded("faces", torch.int64), **counts | blank | fields
    )


@pytest.fixture
def comfy(monkeypatch, write_command):
    host = SimpleNamespace(progress=[], is_interrupted=False)

    def check():
        if host.is_interrupted and host.progress:
            raise InterruptedByUser

    modules = {
        "comfy.model_management": SimpleNamespace(throw_exception_if_processing_interrupted=check),
        "comfy.utils": SimpleNamespace(ProgressBar=lambda _: SimpleNamespace(update_absolute=host.progress.append)),
        "comfy_api.latest": SimpleNamespace(Types=SimpleNamespace(File3D=File3D)),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("TEXBENDER_COMMAND", str(write_command()))
    spec = importlib.util.spec_from_file_location("custom_node", PACKAGE / "__init__.py")
    sys.modules["custom_node"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    host.node = package.NODE_CLASS_MAPPINGS["TexBender"]()
    host.run = getattr(host.node, host.node.FUNCTION)
    yield host
    for name in [name for name in sys.modules if name.startswith("custom_node")]:
        del sys.modules[name]


def test_a_generators_mesh_comes_back_textured(comfy, tmp_path, assert_valid):
    camera = camera_for(truck())
    picture = torch.tensor(np.array(photograph(truck(), camera, truck_paint)))[None] / 255
    mesh = as_mesh(truck())
    made, (file,), warnings = comfy.run(
        mesh, picture[..., :3], texture_size=256, invert_mask=True, mask=1 - picture[..., 3]
    )
    assert mesh.texture is None and isinstance(warnings, str) and comfy.progress
    assert made.texture.shape == (1, 256, 256, 3) and made.uvs.shape[:2] == made.vertices.shape[:2]
    torch.testing.assert_close(made.vertices[0][made.faces[0]], mesh.vertices[0][mesh.faces[0]])
    (tmp_path / "out.glb").write_bytes(file.get_bytes())
    assert_valid(tmp_path / "out.glb")
    assert score(tmp_path / "out.glb", camera, truck_paint) > 22
    # The MESH's own UVs and texture show the same, with v pointing down.
    corners = made.vertices[0][made.faces[0]].numpy()
    columns, rows = (made.uvs[0][made.faces[0]].mean(1) * 256).long().T
    roof = (corners[..., 1] > 0.7).all(1)
    assert psnr(to_linear(made.texture[0, rows, columns].numpy()[roof]), truck_paint(corners.mean(1)[roof])) > 20


@pytest.fixture
def recorded(write_command, monkeypatch, tmp_path):
    """A command whose `texture` only converts the mesh, and the arguments of each such call."""
    log = tmp_path / "calls"
    real = shlex.quote(str(write_command()))
    line = f"""[ "$1" = inspect ] && exec {real} "$@"
echo "$@" >> {shlex.quote(str(log))}; mesh=$2
while [ "$1" != -o ]; do shift; done
echo '{{"warnings": ["Look."]}}' > "$4"; exec {real} export "$mesh" -o "$2" """
    monkeypatch.setenv("TEXBENDER_COMMAND", str(write_command("recorder", line)))
    return lambda: log.read_text().splitlines()


def test_a_padded_batch_with_every_map_survives_the_trip_and_is_matched(comfy, recorded):
    random = torch.Generator().manual_seed(0)
    maps = {
        name: torch.randint(256, (2, 4, 4, 3), generator=random) / 255
        for name in ("texture", "metallic_roughness", "normal_map")
    }
    mesh = as_mesh(truck(), box((1, 2, 3)), **maps, occlusion_in_mr=True, material={"double_sided": False})
    mesh.uvs = mesh.vertices[..., :2].abs() / 2
    made, files, warnings = comfy.run(mesh, torch.zeros(2, 8, 8, 3), mask=torch.zeros(1, 64, 64))
    for name in ("vertices", "faces", "uvs", "vertex_counts", "face_counts", *maps):
        torch.testing.assert_close(getattr(made, name), getattr(mesh, name))
    assert len(files) == 2 and warnings == "Look.\nLook." and made.material["double_sided"] is False
    for number, call in enumerate(recorded(), 1):
        assert "--existing match" in call and f"image_{number}.png" in call and "--mask" not in call


def test_a_mesh_with_vertex_colours_is_matched_and_stays_matte(comfy):
    shape = truck()
    shape.unmerge_vertices()
    old = np.repeat(truck_paint(shape.triangles_center), 3, 0) * [0.6, 0.8, 1]
    mesh = as_mesh(shape, vertex_colors=torch.tensor(old, dtype=torch.float32)[None], material=None)
    picture = torch.tensor(np.array(photograph(shape, camera_for(shape, size=128), truck_paint)))[None] / 255
    made, _, _ = comfy.run(mesh, picture[..., :3], texture_size=128, mask=picture[..., 3])
    assert made.vertex_colors is None and made.texture.shape == (1, 128, 128, 3)
    assert made.metallic_roughness is None and made.material == {"metallic_factor": 0, "roughness_factor": 0.5}


def test_a_bare_file_takes_all_the_pictures_and_comes_back_as_a_file(comfy, recorded, tmp_path):
    data = save(truck(), tmp_path / "a.glb").read_bytes()
    made, _, _ = comfy.run(File3D(io.BytesIO(data), "glb"), torch.zeros(2, 8, 8, 3))
    (call,) = recorded()
    assert "image_1.png" in call and "image_2.png" in call and "--existing" not in call
    assert made.format == "glb" and made.get_bytes().startswith(b"glTF")


def test_cancel_ends_the_command_and_its_errors_reach_the_user(comfy, write_command, monkeypatch, tmp_path):
    arguments = File3D(str(tmp_path / "a.glb")), torch.zeros(1, 8, 8, 3), "replace"
    monkeypatch.setenv("TEXBENDER_COMMAND", str(write_command("bad", "echo 'Error: No faces.' >&2; exit 2")))
    with pytest.raises(RuntimeError, match=r"TexBender: No faces\.$"):
        comfy.run(*arguments)
    slow = write_command(
        "slow", f"""echo $$ > {tmp_path}/pid; echo '{{"stage": "a", "fraction": 0.25}}'; exec sleep 60"""
    )
    monkeypatch.setenv("TEXBENDER_COMMAND", str(slow))
    comfy.is_interrupted = True
    with pytest.raises(InterruptedByUser):
        comfy.run(*arguments)
    assert comfy.progress == [25] and not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_the_example_workflow_fits_the_node(comfy):
    workflow = json.loads((PACKAGE / "example_workflows" / "texture_a_mesh.json").read_text())
    (node,) = (node for node in workflow["nodes"] if node["type"] == "TexBender")
    declared = {name: kind[0] for group in comfy.node.INPUT_TYPES().values() for name, kind in group.items()}
    assert all(declared.pop(socket["name"]) == socket["type"] for socket in node["inputs"])
    assert len(node["widgets_values"]) == len(declared)
    assert tuple(socket["type"] for socket in node["outputs"]) == comfy.node.RETURN_TYPES
