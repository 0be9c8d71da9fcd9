"""`fill`: flat colours and tiled swatches, on parts that are named as nodes, materials or loose shells."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import box, camera_for, colours_seen, photograph, save, truck, truck_paint
from staging import Stage, paint

import texbender
from texbender.arrays import to_bytes, to_srgb
from texbender.assets.loading import load_asset
from texbender.texturing.filling.swatches import SWATCH_SPAN, tileable
from texbender.texturing.filling.values import fills_in

LEGS = paint("Wood", (0.3, 0.1, 0.05, 1))


@pytest.fixture(scope="module")
def stool(tmp_path_factory):
    stage = Stage()
    stage.add("Seat", box((2, 0.2, 2)), paint("Cloth"))
    stage.add("Leg", box((0.2, 1, 0.2), (0, -0.6, 0)), LEGS)
    return stage.save(tmp_path_factory.mktemp("fill") / "stool.glb")


def stripes(width, period, fall_off=0.0):
    x = np.arange(width)
    row = (0.55 + 0.3 * np.sin(2 * np.pi * x / period)) * (1 - fall_off * x / width)
    return to_bytes(np.broadcast_to(row[None, :, None] * [1, 0.5, 0.3], (width, width, 3)))


def filled(mesh, folder, fill, **options):
    result = texbender.texture(mesh, fill=fill, **{"texture_size": 128} | options)
    result.save(folder / "out.glb")
    return folder / "out.glb"


def face_colours(path):
    mesh = load_asset(path).mesh
    where = np.arange(len(mesh.faces)), np.full((len(mesh.faces), 3), 1 / 3)
    return mesh.points(*where), to_bytes(mesh.attributes(*where)[:, :3])


@pytest.mark.parametrize("fill", ["Seat=#8b1a1a", ["*=navy", "cloth=#8b1a1a"], {"Seat": (139, 26, 26)}])
def test_a_colour_needs_no_picture_and_the_later_fill_wins(stool, tmp_path, fill, assert_valid):
    out = filled(stool, tmp_path, fill)
    points, colours = face_colours(out)
    assert (colours[np.abs(points[:, [0, 2]]).max(1) > 0.2] == (139, 26, 26)).all()
    if isinstance(fill, list):
        assert (colours[points[:, 1] < -0.2] == (0, 0, 128)).all()
    else:
        assert LEGS in load_asset(out).document.json["materials"]
    assert_valid(out)


def test_a_swatch_repeats_over_the_part_at_the_objects_scale(stool, tmp_path):
    Image.fromarray(stripes(100, 23)).save(tmp_path / "cloth.png")
    out = filled(stool, tmp_path, {"Seat": tmp_path / "cloth.png"}, texture_size=512)
    points, colours = colours_seen(out, camera_for(box((2, 0.2, 2)), 0, 80, size=128))
    top = points[:, 1] > 0.099
    red = to_srgb(colours[top, 0]) - 0.55
    # One unbroken wave explains the whole top only if no copy is out of step with the next.
    periods = 0.23 * SWATCH_SPAN * load_asset(stool).mesh.radius * np.linspace(0.98, 1.02, 9)
    waves = np.exp(2j * np.pi * points[top][:, [0, 2], None] / periods)
    assert 2 * np.abs((red[:, None, None] * waves).mean(0)).max() > 0.27


@given(st.integers(40, 120), st.floats(6, 14), st.floats(0, 0.3))
def test_a_tile_has_no_larger_step_at_its_edge_than_inside(width, period, fall_off):
    tile = to_srgb(tileable(stripes(width, period, fall_off)))
    assert np.abs(tile[:, 0] - tile[:, -1]).max() < 1.3 * np.abs(np.diff(tile, axis=1)).max()
    assert tile.shape[1] >= width // 2 and np.abs(tile[0] - tile[-1]).max() < 0.02


def test_shells_are_listed_and_filled_over_what_a_picture_gives(tmp_path, assert_valid):
    mesh = save(truck(), tmp_path / "in.glb")
    shells = texbender.inspect(mesh)["shells"]
    assert [shell["triangles"] for shell in shells] == [12, 12, 56, 56, 56, 56] and shells[1]["name"] == "shell:2"
    camera = camera_for(truck(), size=128)
    out = filled(mesh, tmp_path, "shell:[3-6]=black", images=photograph(truck(), camera, truck_paint), cameras=camera)
    points, colours = face_colours(out)
    is_wheel = np.abs(points[:, 0]) > 0.405
    assert not colours[is_wheel].any() and colours[~is_wheel].max(1).min() > 60
    assert_valid(out)


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        ("Seat", "must be PART=COLOUR"),
        ("Arm=red", "names no part of the mesh. Nodes: Seat, Leg"),
        ("shell:3=red", "The last is shell:2"),
        ("Seat=redd", "neither a file nor a colour"),
        ((), "at least one picture, or a fill"),
    ],
)
def test_a_bad_fill_is_refused_with_its_cause(stool, fill, cause):
    with pytest.raises(texbender.InputError, match=cause):
        texbender.texture(stool, fill=fill)


@given(st.lists(st.tuples(st.text("aB:*", min_size=1), st.text("#a=/.", min_size=1))))
def test_fills_read_alike_as_texts_and_as_pairs(pairs):
    assert fills_in([f"{name}={value}" for name, value in pairs]) == fills_in(pairs) == tuple(pairs)
