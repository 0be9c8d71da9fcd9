"""Which parts of a file are its subject, from the file alone."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import box, truck
from staging import GLASS, INK, NEW_COLOUR, Stage, paint, plane, saved, shell_of

import texbender
from texbender.assets.building import add_map
from texbender.assets.loading import open_asset
from texbender.assets.scene import flatten
from texbender.assets.subject.finding import SceneParts
from texbender.errors import InputError

HIDDEN = {"extensions": {"KHR_node_visibility": {"visible": False}}}
CRYSTAL = paint("crystal", extensions={"KHR_materials_transmission": {"transmissionFactor": 1}})


@pytest.fixture
def stage():
    stage = Stage()
    stage.add("truck", truck(), paint("body"))
    return stage


def certainties(stage):
    return [(extra.kind, extra.certainty) for extra in stage.parts().extras]


def colours_by_node(document):
    mesh = flatten(document, with_hidden=True)
    found = {}
    for placement in mesh.placements:
        colour = mesh.attributes(np.array([placement.faces.start]), np.full((1, 3), 1 / 3))[0, :3]
        found.setdefault(document.json["nodes"][placement.node]["name"], []).append(
            np.allclose(255 * colour, NEW_COLOUR, atol=1)
        )
    return found


@pytest.mark.parametrize(
    "name", ["UCX_a_00", "UBX_a", "USP_a_01", "a-colonly", "a-convcolonly.001", "a_COLONLY", "a_collider", "aCollider"]
)
def test_colliders_are_left_out(stage, name):
    stage.add(name, box((2, 2, 2)))
    assert stage.left_out() == {name: "collider"}


@pytest.mark.parametrize("name", ["a-col", "a-convcol", "column", "colony", "collider_ring", "UCXylophone"])
def test_visible_parts_with_like_names_stay_in(stage, name):
    stage.add(name, box((2, 2, 2)))
    assert stage.left_out() == {}


def test_a_name_never_takes_the_whole_file(stage):
    stage.group("Large_Hadron_Collider").update(HIDDEN)
    assert stage.left_out() == {}


@pytest.mark.parametrize("by_parent", [False, True])
def test_hidden_nodes_are_neither_shown_nor_painted(by_parent):
    stage = Stage()
    node = stage.add("spare", box((9, 9, 9)))
    (stage.group("group") if by_parent else node).update(HIDDEN)
    stage.add("truck", truck())
    assert len(flatten(stage.document).faces) == len(truck().faces)
    assert stage.left_out() == {"spare": "hidden"}
    assert stage.left_out(only=["spare"]) == {"truck": "not chosen"}


@given(st.floats(5, 500), st.floats(-0.6, -0.4), st.floats(-1e3, 1e3), st.floats(0.01, 100), st.booleans())
def test_a_wide_plane_is_a_floor_in_any_frame(side, level, shift, scale, z_up):
    stage = Stage()
    stage.add("truck", truck())
    stage.add("Object_9", plane(side, level))
    turn = [0.5**0.5, 0, 0, 0.5**0.5] if z_up else [0, 0, 0, 1]
    stage.group("all").update(translation=[shift] * 3, scale=[scale] * 3, rotation=turn)
    assert stage.left_out() == {"Object_9": "floor"}


def test_a_small_shadow_catcher_is_left_out_and_a_rug_is_only_in_doubt(stage):
    stage.add("Plane", plane(2.4, -0.5), paint("blob", (0, 0, 0, 0.6), alphaMode="BLEND"))
    assert stage.left_out() == {"Plane": "floor"}
    stage.tree["materials"][1] = paint("wool")
    assert stage.left_out() == {} and certainties(stage) == [("floor", "doubtful")]


def test_a_table_and_a_window_are_subjects():
    table = Stage()
    table.add("top", plane(3, 1))
    table.add("leg", box((0.2, 2, 0.2)))
    window = Stage()
    window.add("frame", box((1, 1, 0.1)))
    window.add("pane", box((0.9, 0.9, 0.01), (0, 0, 0.1)), GLASS)
    sign = Stage()
    sign.add("board", box((1, 1, 0.1)))
    sign.add("slate", box((0.9, 0.9, 0.01), (0, 0, 0.1)), INK)
    assert certainties(table) == certainties(sign) == certainties(window) == []


@pytest.mark.parametrize("tilt", [0, 0.05])
def test_a_rough_welded_floor_can_be_cut_off(tilt, tmp_path, assert_valid):
    ground = plane(6, 0, cuts=5)
    x, _, z = ground.vertices.T
    is_hill = np.hypot(x, z) < 0.8
    ground.vertices[:, 1] = 1.5 * is_hill + tilt * x + np.random.default_rng(0).normal(0, 0.005, len(x))
    stage = Stage()
    stage.add("generated", ground)
    parts = stage.parts()
    whole, cut = (parts.subject(guess) for guess in parts.guesses())
    assert len(whole.mesh.faces) == len(ground.faces)
    assert np.ptp(cut.mesh.vertices, axis=0).max() < 2.1
    assert len(flatten(cut.document).faces) == len(ground.faces)
    assert_valid(saved(cut.document, tmp_path / "cut.glb"))


@pytest.mark.parametrize("material", [GLASS, CRYSTAL])
@pytest.mark.parametrize("shape", ["box", "dome"])
def test_a_case_is_left_out(stage, material, shape):
    globe = trimesh.creation.icosphere(2, 1.6).apply_translation((0, -0.5, 0))
    globe.update_faces(globe.triangles_center[:, 1] > -0.6)
    stage.add("cover", box((1.3, 1.6, 2.2)) if shape == "box" else globe, material)
    assert stage.left_out() == {"cover": "glass"}


def test_a_bottle_with_wine_in_it_is_a_subject():
    stage = Stage()
    stage.add("bottle", trimesh.creation.cylinder(1, 6), GLASS)
    stage.add("wine", trimesh.creation.cylinder(0.95, 4))
    assert stage.left_out() == {}


def test_an_outline_is_left_out_but_a_lining_or_a_coat_is_not(stage):
    stage.add("hull", shell_of(truck()), INK)
    assert stage.left_out() == {"hull": "outline"}
    ball = trimesh.creation.icosphere(2)
    for other in (shell_of(ball, -0.02), ball.copy().apply_scale(1.02)):
        stage = Stage()
        stage.add("ball", ball, paint("skin", doubleSided=True))
        stage.add("other", other, INK)
        assert stage.left_out() == {}


def test_the_back_of_a_card_is_no_outline():
    stage = Stage()
    stage.add("front", plane(1, 0), paint("front"))
    stage.add("back", shell_of(plane(1, 0), 0), INK)
    assert stage.left_out() == {}


def test_an_outline_from_an_obj_becomes_one_sided(stage):
    stage.tree["asset"]["generator"] = "TexBender"
    stage.add("hull", shell_of(truck()), INK | {"doubleSided": True})
    assert not stage.repainted().json["materials"][1]["doubleSided"]
    assert stage.tree["materials"][1]["doubleSided"]


def test_only_and_except_choose_by_node_group_and_material(stage):
    stage.add("Seat [new]", box((1, 1, 1), (0, 2, 0)), paint("Cloth"))
    stage.add("UCX_truck", box((3, 3, 3)), 0)
    stage.group("Lorry")
    stage.add("Plane", plane(50, -0.5))
    usual = {"UCX_truck": "collider", "Plane": "floor"}
    assert stage.left_out(only=["lorry"]) == usual
    for pattern in ("cloth", "se*", "Seat [new]"):
        assert stage.left_out(only=[pattern]) == usual | {"truck": "not chosen"}
    assert stage.left_out(exclude=["body"]) == usual | {"truck": "not chosen"}
    assert stage.left_out(only=["Lorry", "Plane"]) == {"UCX_truck": "collider"}
    assert stage.left_out(only=["*"]) == {}
    assert [part.kept for part in stage.subject(only=["Cloth"]).mesh.placements] == [True, False]
    with pytest.raises(InputError, match=r"--only sofa names no part.*truck, Seat.*body, Cloth"):
        stage.parts(only=["sofa"])
    with pytest.raises(InputError, match="leave no surface"):
        stage.parts(exclude=["Lorry", "Plane"])


def test_parts_that_share_a_mesh_or_a_material_with_the_subject_keep_their_look(tmp_path, assert_valid):
    stage = Stage()
    old = {"pbrMetallicRoughness": {"baseColorTexture": add_map(stage.document, np.zeros((2, 2, 3), np.uint8))}}
    stage.add("truck", truck(), old, TEXCOORD_0=truck().vertices[:, :2])
    stage.add("crate", box((1, 1, 1), (3, 0, 0)), 0, TEXCOORD_0=np.zeros((8, 2)))
    stage.tree["scenes"][0]["nodes"].append(stage.document.add("nodes", {"name": "truck-colonly", "mesh": 0}))
    after = stage.repainted(exclude=["crate"])
    assert colours_by_node(after) == {"truck": [True], "crate": [False], "truck-colonly": [False]}
    assert_valid(saved(after, tmp_path / "out.glb"))


def test_inspect_says_what_is_left_out_and_why(stage, tmp_path):
    stage.add("Boden", plane(30, -0.5))
    facts = texbender.inspect(stage.save(tmp_path / "a.vrm"))
    why = "it is a floor under the object"
    assert facts["left_out"] == [{"node": "Boden", "material": None, "triangles": 2, "kind": "floor", "why": why}]
    assert facts["parts"] == [{"node": "truck", "material": "body"}, {"node": "Boden", "material": None}]


def test_no_part_of_any_real_asset_is_left_out(shared):
    paths = [*shared.glob("assets/corpus/*.glb"), *shared.glob("assets/photos/*/mesh.glb")]
    surveys = ((path, SceneParts.of(open_asset(path))) for path in paths)
    assert len(paths) > 1000
    assert [path for path, parts in surveys if parts.left_out(parts.guesses()[0])] == []


@pytest.mark.parametrize(("reach", "angles"), [(0.7, (0, 0, 0)), (0.9, (2.0, 0.4, 1.1))])
def test_a_scanners_scrap_of_table_may_be_narrower_than_the_object_and_lie_any_way(reach, angles):
    body = trimesh.util.concatenate([box((0.4, 1, 0.4), (0, 0.5, 0)), box((2, 0.3, 0.3), (0, 1.15, 0))])
    table = plane(2 * reach, 0, cuts=5)
    x, _, z = table.triangles_center.T
    table.update_faces(np.hypot(x - 0.1, z) < reach * (0.7 + 0.15 * np.sin(3 * np.arctan2(z, x))))
    table.vertices[:, 1] += 0.003 * np.sin(30 * table.vertices[:, 0])
    stage = Stage()
    stage.add("scan", (body + table).apply_transform(trimesh.transformations.euler_matrix(*angles)))
    (floor,) = stage.parts().extras
    assert (floor.kind, floor.certainty) == ("floor", "doubtful")
    assert floor.faces.tolist() == [False] * len(body.faces) + [True] * len(table.faces)
