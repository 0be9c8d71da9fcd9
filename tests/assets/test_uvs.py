import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import box, save, truck

from texbender.arrays import interpolate
from texbender.assets import unwrap
from texbender.assets.atlas import preparing_atlas
from texbender.assets.box_unwrap import box_unwrap
from texbender.assets.loading import load_asset
from texbender.assets.texels import rasterise_uv
from texbender.assets.uv_check import check_keepable, plan_pages, signed_areas
from texbender.errors import InputError
from texbender.progress import Progress


def assert_usable(uv):
    assert uv.min() >= 0 and uv.max() <= 1
    texels = rasterise_uv(uv, np.arange(len(uv)), 256, layers=2)
    assert len(np.unique(texels.index)) > max(0.995 * len(texels.index), 0.1 * 256**2)


@given(st.integers(0, 10**6))
def test_texels_map_back_to_their_centres(seed):
    uv = np.random.default_rng(seed).uniform(0, 1, (1, 3, 2)) + np.array([2, -1])
    texels = rasterise_uv(uv, np.arange(1), 64)
    centres = (np.c_[texels.index % 64, texels.index // 64] + 0.5) / 64
    np.testing.assert_allclose(interpolate(uv[texels.face], texels.weights) % 1, centres, atol=1e-5)
    assert len(texels.index) == pytest.approx(abs(signed_areas(uv)[0]) * 64**2, abs=40)
    assert len(rasterise_uv(uv, np.arange(1), 64, margin=1.5).index) > len(texels.index)


@pytest.mark.parametrize("problem", [None, "missing", "tiling", "palette", "overlapping"])
def test_uvs_are_judged(tmp_path, problem):
    cube = box((1, 1, 1))
    good = box_unwrap(cube.vertices, cube.faces, 256).reshape(-1, 2)
    across = np.abs(cube.face_normals).argmax(1)[:, None, None] + [1, 2]
    every_side_everywhere = np.take_along_axis(cube.triangles, across % 3, 2).reshape(-1, 2) + 0.5
    uv = {None: good, "tiling": 8 * good, "palette": 0 * good + 0.3, "overlapping": every_side_everywhere}.get(problem)
    cube.unmerge_vertices()
    mesh = load_asset(save(cube, tmp_path / "cube.glb", uv)).mesh
    plan = plan_pages(mesh, "auto")
    assert (plan.problems, bool(plan.new)) == ([problem] if problem else [], bool(problem))
    assert plan_pages(mesh, "new").new
    if problem == "missing":
        with pytest.raises(InputError, match="--uv keep needs UVs"):
            check_keepable(mesh)
    else:
        assert not plan_pages(mesh, "keep").new


@pytest.mark.parametrize("seconds", [120, 0])
def test_unwrapping_falls_back_at_its_time_limit_and_says_so(tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(unwrap, "TIME_LIMIT_SECONDS", seconds)
    progress = Progress()
    with preparing_atlas(load_asset(save(truck(), tmp_path / "a.glb")).mesh, "auto", 256) as finished:
        assert_usable(finished(progress).corner_uv)
    assert any("box projection" in warning for warning in progress.warnings) == (seconds == 0)


def test_box_projection_peels_a_spiral_apart():
    turn = np.linspace(0, 10 * np.pi, 200)
    vertices = np.concatenate([np.c_[r * np.cos(turn), turn / 60, r * np.sin(turn)] for r in (0.3, 0.8)])
    step = np.arange(199)
    ramp = trimesh.Trimesh(vertices, np.r_[np.c_[step, step + 200, step + 1], np.c_[step + 1, step + 200, step + 201]])
    assert_usable(box_unwrap(np.asarray(ramp.vertices), np.asarray(ramp.faces), 256))
