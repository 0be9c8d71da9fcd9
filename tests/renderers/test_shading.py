import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from scenes import box, save

import texbender
from texbender.arrays import to_srgb
from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Environment, map_directions, studio
from texbender.renderers.rig import RenderSettings, load_rig
from texbender.renderers.still import Still
from texbender.renderers.view import prepare_view
from texbender.renderers.visibility import visibility_for

CPU = torch.device("cpu")


def view_of(path, size, light=None, dtype=torch.float32, **settings):
    mesh = load_asset(path).mesh
    camera = Camera.orbit(np.zeros(3), 4, 30, 20, 30, size)
    visibility = visibility_for(mesh.unit_vertices, mesh.faces, CPU)
    return prepare_view(
        mesh, visibility, camera, light or studio(), RenderSettings(**settings), CPU, dtype=dtype
    ), camera


@pytest.mark.parametrize("tone", ["neutral", "aces", "srgb"])
def test_material_gradients_match_finite_differences(tmp_path, tone):
    view, _ = view_of(save(trimesh.creation.icosphere(1), tmp_path / "a.glb"), 4, dtype=torch.float64, tone=tone)
    assert len(view.pixels) == 2
    attributes = 0.1 + 0.8 * torch.rand(len(view.n_dot_v), 6, dtype=torch.float64, generator=torch.manual_seed(0))
    assert torch.autograd.gradcheck(lambda x: view.render(x).colour, attributes.requires_grad_(), atol=1e-6)


@pytest.mark.parametrize("supersampling", [1, 2])
def test_a_still_in_numpy_matches_the_prepared_view(tmp_path, supersampling):
    shape = trimesh.creation.icosphere(2)
    colours = np.random.default_rng(0).random((len(shape.vertices), 4))
    material = {"pbrMetallicRoughness": {"metallicFactor": 0.4, "roughnessFactor": 0.33}, "alphaMode": "BLEND"}
    path = save(shape, tmp_path / "a.glb", material=material, COLOR_0=colours)
    view, camera = view_of(path, 40, supersampling=supersampling, occlusion_samples=0, tone="srgb")
    mesh = load_asset(path).mesh
    expected = view.render(torch.as_tensor(mesh.attributes(view.surface.face, view.surface.weights))).straight()
    visibility = visibility_for(mesh.unit_vertices, mesh.faces, CPU)
    still = Still.of(mesh, visibility, camera, studio(), supersampled=supersampling == 2).render(mesh)
    assert len(view.pixels) == 2
    np.testing.assert_allclose(still, expected, atol=1e-3)


def test_a_material_that_is_not_a_number_renders_as_such(tmp_path):
    view, _ = view_of(save(trimesh.creation.icosphere(1), tmp_path / "a.glb"), 4)
    assert view.render(torch.full((len(view.n_dot_v), 6), torch.nan)).colour.isnan().any()


@pytest.mark.parametrize("convex", ["sphere", "box"])
@pytest.mark.parametrize(("metallic", "roughness", "tolerance"), [(0, 0.5, 0.04), (1, 0.15, 0.04), (1, 0.4, 0.09)])
def test_shading_matches_mitsuba(tmp_path, convex, metallic, roughness, tolerance):
    """The tolerances are the split sum's own error, which grows with roughness."""
    mi = pytest.importorskip("mitsuba")
    mi.set_variant("scalar_rgb")
    shape = trimesh.creation.icosphere(3) if convex == "sphere" else box(np.full(3, 2 / 3**0.5))
    shape.export(tmp_path / "a.ply")
    x, y, z = map_directions(64).transpose(2, 0, 1)
    radiance = (0.3 + np.dstack([2 * x.clip(0) ** 4, 1.5 * y.clip(0) ** 2, z.clip(0) ** 3])).astype(np.float32)
    view, camera = view_of(save(shape, tmp_path / "a.glb"), 32, Environment(radiance), occlusion_samples=0, tone="srgb")
    colour = [0.7, 0.45, 0.25]
    attributes = torch.tensor([*to_srgb(np.array(colour)), metallic, roughness, 1]).float().expand(len(view.n_dot_v), 6)
    ours = view.composite(view.shade(attributes), attributes[:, 5])
    rgb = {"type": "rgb", "value": colour}
    # Mitsuba's principled diffuse lobe is not Lambertian, so the non-metal is built as a sum of two renders.
    lobes = [
        {
            "type": "principled",
            "base_color": rgb if metallic else {"type": "rgb", "value": 0.04},
            "metallic": 1.0,
            "roughness": roughness,
        }
    ]
    lobes += [] if metallic else [{"type": "diffuse", "reflectance": rgb}]
    place = mi.ScalarTransform4f()
    scene = {
        "type": "scene",
        "integrator": {"type": "direct", "hide_emitters": True},
        "sensor": {
            "type": "perspective",
            "fov": 30,
            "to_world": place.look_at(camera.position, [0, 0, 0], [0, 1, 0]),
            "film": {"type": "hdrfilm", "width": 32, "height": 32, "rfilter": {"type": "tent"}},
        },
        "light": {"type": "envmap", "bitmap": mi.Bitmap(radiance[:, ::-1].copy())},
    }
    solid = {"type": "ply", "filename": str(tmp_path / "a.ply"), "face_normals": True}
    theirs = sum(np.array(mi.render(mi.load_dict(scene | {"shape": solid | {"bsdf": b}}), spp=192)) for b in lobes)
    inside = ours.alpha.numpy() > 0.999
    assert np.abs(ours.colour.numpy() - theirs)[inside].mean() < tolerance * theirs[inside].mean()


def test_even_light_gives_back_exactly_the_base_colour(tmp_path):
    view, _ = view_of(
        save(trimesh.creation.icosphere(2), tmp_path / "a.glb"), 16, Environment(np.ones((8, 16, 3), np.float32))
    )
    np.testing.assert_allclose(view.diffuse, 1, atol=1e-4)
    np.testing.assert_allclose(view.specular, 1, atol=1e-4)
    assert view.openness[: len(view.pixels[0])].min() == 1  # a convex shape does not occlude itself


def test_occlusion_darkens_an_inside_corner(tmp_path):
    step = trimesh.util.concatenate([box((2, 0.2, 2)), box((2, 1, 0.2), (0, 0.6, 0))])
    view, _ = view_of(save(step, tmp_path / "a.glb"), 96, layers=1)
    y, z = view.surface.points[:, 1:].T * 1.536 + [[0.5], [0]]
    assert view.openness[np.hypot(y - 0.1, z - 0.1) < 0.04].mean() < 0.9 < view.openness[z > 0.5].mean()


@pytest.mark.parametrize("factor", [2, 3])
def test_layers_blend_front_to_back_and_downsample_as_torch_does(tmp_path, factor):
    view, _ = view_of(save(box((1, 1, 1)), tmp_path / "a.glb"), 12, supersampling=factor)
    front, back = (len(pixel) for pixel in view.pixels)
    frame = view.composite(torch.tensor([[1.0, 0]] * front + [[0, 1.0]] * back), torch.full((front + back,), 0.6))
    cover = torch.zeros((12 * factor) ** 2).index_fill(0, view.pixels[0], 1).view(1, 1, 12 * factor, -1)
    cover = F.interpolate(cover, (12, 12), mode="bilinear", antialias=True)[0, 0]
    torch.testing.assert_close(frame.colour, cover[..., None] * torch.tensor([0.6, 0.24]))
    torch.testing.assert_close(frame.alpha, 0.84 * cover)


@pytest.mark.parametrize("tangents", [False, True])
def test_a_normal_map_bends_right_and_up(tmp_path, tangents):
    sheet = trimesh.Trimesh([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    frames = {"NORMAL": np.tile([0.0, 0, 1], (4, 1))} | (
        {"TANGENT": np.tile([1.0, 0, 0, 1], (4, 1))} if tangents else {}
    )
    bent = np.full((2, 2, 3), [164, 200, 226], np.uint8)
    path = save(
        sheet,
        tmp_path / "a.glb",
        sheet.vertices[:, :2] * [0.5, -0.5] + 0.5,
        lambda d: {"normalTexture": add_map(d, bent)},
        **frames,
    )
    np.testing.assert_allclose(
        np.asarray(texbender.render(path, channel="normal", size=16))[8, 8, :3], bent[0, 0], atol=1
    )


def test_rig_files_equal_the_presets(shared, request):
    forest = shared / "assets" / "hdri" / "forest.exr"
    folder = request.config.rootpath / "renderers"
    assert load_rig(folder / "preview.toml").digest == load_rig("preview").digest
    assert (
        load_rig(folder / "paper.toml", forest).digest
        == load_rig("paper", forest).digest
        != load_rig("preview", forest).digest
    )
    with pytest.raises(texbender.InputError, match="ninomaru_teien"):
        load_rig("paper")
