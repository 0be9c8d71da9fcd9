"""Two to six pictures, each de-lit by itself."""

import cv2
import numpy as np
import pytest
import trimesh
from materials import painted, sign
from PIL import Image
from scenes import BLUE, CREAM, RED, box, camera_for, photograph, plain, psnr, save, textured

from texbender.arrays import to_bytes, to_linear, to_srgb
from texbender.assets.loading import load_asset
from texbender.fusion.exposure import matching_gains
from texbender.fusion.palettes import palette_ratio

BOX = box((1.6, 0.6, 0.6))
WORD = sign("FRESH", RED, CREAM)


def lettered(points):
    return WORD(points[:, 0] / 1.6 + 0.5, points[:, 1] / 0.6 + 0.5)


def shot(azimuth, paint=lettered):
    camera = camera_for(BOX, azimuth, 10)
    return camera, np.asarray(photograph(BOX, camera, paint, ambient=1)) / 255


def front(shots):
    result = painted(BOX, shots, has_alpha=True, is_unlit=True)
    on = (result.normals[:, 2] > 0.9) & result.seen
    return result.points[on], result.paint.colour[on], result.evidence


@pytest.mark.parametrize("seed", range(5))
def test_gains_are_recovered_round_a_ring_of_pictures_despite_outliers(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(3, 9))
    gains = np.exp(random.uniform(-0.6, 0.6, (count, 1)) + random.uniform(-0.15, 0.15, (count, 3)))
    colours = random.uniform(0.2, 0.8, (2000, 3)) / gains[:, None]
    colours[random.random(colours.shape[:2]) < 0.1] = 0.9
    is_shown = (np.arange(2000) / 2000 * count - np.arange(count)[:, None]) % count < 1.6
    found = matching_gains(colours, is_shown)
    assert found / found[0] == pytest.approx(gains / gains[0], rel=0.05)


@pytest.mark.parametrize("shaken", [0, 1])
def test_the_sharp_picture_is_used_whichever_comes_first(shaken):
    shots = [shot(0), shot(12)]
    alone = front([shots[1 - shaken]])
    camera, rgba = shots[shaken]
    shots[shaken] = camera, np.dstack([cv2.blur(rgba[..., :3], (9, 1)), rgba[..., 3]])
    points, colours, evidence = front(shots)
    assert psnr(colours, lettered(points)) > psnr(alone[1], lettered(alone[0])) - 0.5
    assert evidence.uses[shaken][1].blur > 1.5 > evidence.uses[1 - shaken][1].blur


def test_of_two_pictures_that_clash_the_first_wins():
    def spotted(points):
        return np.where(np.abs(points[:, :1]) < 0.2, BLUE, CREAM)

    shots = [shot(25, spotted), shot(0, plain(CREAM))]
    for order, expected in (shots, BLUE), (shots[::-1], CREAM):
        points, colours, _ = front(order)
        assert colours[np.abs(points[:, 0]) < 0.15].mean(0) == pytest.approx(expected, abs=0.03)


def test_beyond_three_pictures_only_the_exposure_follows_the_order():
    shots = [shot(azimuth) for azimuth in (-40, -10, 20, 50)]
    assert front(shots)[1] == pytest.approx(front(shots[::-1])[1], abs=0.02)


def face_colours(path):
    """Points all over a textured file, their faces' normals as wound, and their linear base colours."""
    mesh = load_asset(path).mesh
    face, weights = mesh.scatter(np.arange(len(mesh.faces)), 20_000)
    corners = mesh.vertices[mesh.faces[face]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return np.einsum("pk,pkc->pc", weights, corners), normals, to_linear(mesh.attributes(face, weights)[:, :3])


@pytest.mark.parametrize("has_back_picture", [True, False])
def test_sheets_back_to_back_each_take_their_own_picture(tmp_path, has_back_picture):
    corners = [[-1, -0.6, 0], [1, -0.6, 0], [1, 0.6, 0], [-1, 0.6, 0]]
    flag = trimesh.Trimesh(corners, [[0, 1, 2], [3, 2, 0], [0, 2, 3], [2, 1, 0]], process=False)
    cameras = [camera_for(flag, azimuth, 10) for azimuth in (15, 190)][: 1 + has_back_picture]
    pictures = [photograph(flag, c, plain(paint), ambient=1) for c, paint in zip(cameras, (RED, BLUE), strict=False)]
    path, _ = textured(tmp_path, flag, pictures, cameras=cameras)
    _, normals, colours = face_colours(path)
    is_red = colours[:, 0] > colours[:, 2]
    assert np.array_equal(is_red, (normals[:, 2] > 0) | (not has_back_picture))
    if has_back_picture:  # the two sides share no surface, so neither is white-balanced to the other
        assert colours[~is_red].mean(0) / colours[is_red].max() == pytest.approx(BLUE / RED.max(), abs=0.05)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_small_word_on_halves_that_share_uvs_reads_rightly_on_both(tmp_path, is_mirrored):
    corners = [[x, y, z] for x, z in ((-0.5, -1), (0, 1), (0.5, -1)) for y in (-1, 1)]
    fold = trimesh.Trimesh(corners, [[0, 2, 3], [0, 3, 1], [2, 4, 5], [2, 5, 3]], process=False)
    uv = 0.5 + 0.48 * np.array(corners)[:, [2, 1]]

    def on_board(points):
        return (np.abs(points[:, 1]) < 0.2) & (np.abs(points[:, 2]) < 0.6)

    def paint(points):
        x, y, z = points.T
        across = z if is_mirrored else -np.sign(x) * z
        return np.where(on_board(points)[:, None], WORD(across / 1.2 + 0.5, y / 0.4 + 0.5), CREAM)

    cameras = [camera_for(fold, azimuth, 10, size=384) for azimuth in (70, -65)]
    pictures = [photograph(fold, camera, paint, ambient=1) for camera in cameras]
    path, result = textured(tmp_path, None, pictures, mesh=save(fold, tmp_path / "fold.glb", uv), cameras=cameras)
    points, _, colours = face_colours(path)
    assert psnr(colours[on_board(points)], paint(points[on_board(points)])) > 19
    assert result.report["maps"][0]["uv"] == ("kept" if is_mirrored else "new")


def test_opposite_pictures_are_white_balanced_by_a_roof_that_both_see_at_a_glancing_angle(tmp_path):
    cameras = [camera_for(BOX, azimuth, 14) for azimuth in (20, 200)]
    paints = CREAM, CREAM * [0.72, 0.55, 0.36]
    pictures = [photograph(BOX, camera, plain(paint), ambient=1) for camera, paint in zip(cameras, paints, strict=True)]
    _, normals, colours = face_colours(textured(tmp_path, BOX, pictures, cameras=cameras)[0])
    front, back = (np.median(colours[side * normals[:, 2] > 0.9], 0) for side in (1, -1))
    assert back == pytest.approx(front, rel=0.08)


@pytest.mark.parametrize("is_cast", [True, False])
def test_a_backdrop_tells_a_colour_cast_from_a_back_of_another_colour(tmp_path, is_cast):
    gain = np.array([0.72, 0.55, 0.36])
    cameras = [camera_for(BOX, azimuth, 0) for azimuth in (0, 180)]
    pictures, masks = [], []
    for camera, paint, backdrop in zip(cameras, (1, gain), (1, gain if is_cast else 1), strict=True):
        rgba = np.asarray(photograph(BOX, camera, plain(paint * CREAM), ambient=1))
        behind = to_bytes(to_srgb(backdrop * np.array([0.2, 0.25, 0.3])))
        pictures.append(Image.fromarray(np.where(rgba[..., 3:] > 127, rgba[..., :3], behind)))
        masks.append(Image.fromarray(rgba[..., 3]))
    _, normals, colours = face_colours(textured(tmp_path, BOX, pictures, cameras=cameras, masks=masks)[0])
    front, back = (np.median(colours[side * normals[:, 2] > 0.9], 0) for side in (1, -1))
    blueness = (back[2] / back[0]) / (front[2] / front[0])
    assert blueness == pytest.approx(1 if is_cast else 0.5, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_a_white_balance_is_found_from_shared_materials_but_never_from_one_colour(seed):
    random = np.random.default_rng(seed)
    materials = random.uniform(0.05, 0.8, (5, 3))
    front, back = (materials[random.choice(5, 900, p=random.dirichlet([3] * 5))] for _ in range(2))
    gain = np.array([0.72, 0.55, 0.36])
    assert np.exp(palette_ratio(front, back * gain)) == pytest.approx(1 / gain, rel=0.03)
    assert palette_ratio(front, back) is None
    assert palette_ratio(materials[:1], materials[:1] * gain) is None
