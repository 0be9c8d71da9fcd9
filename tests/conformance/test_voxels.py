import numpy as np
import pytest

from texbender.voxels.dual_grid import dual_grid
from texbender.voxels.pbr import MipMap, VoxelMaterial, pbr_voxels
from texbender.voxels.sparse import Voxels


@pytest.mark.parametrize("shape", ["smooth", "sharp", "open"])
def test_dual_grid(vectors, shape):
    v = vectors(f"dual_grid_{shape}")
    grid = dual_grid(v["vertices"], v["faces"], int(v["resolution"]))
    np.testing.assert_array_equal(grid.coords, v["coords"])
    np.testing.assert_array_equal(grid.flags, v["flags"])
    assert (np.abs(grid.offsets - v["offsets"]).max(1) <= 0.005).mean() >= 0.99


def test_pbr_voxels(vectors):
    v = vectors("pbr_voxels")
    channels = {0: "base_color", 3: "metallic", 4: "roughness", 5: "alpha"}
    maps = {channel: MipMap(np.atleast_3d(v[f"tex_{name}"])) for channel, name in channels.items()}
    materials = [
        VoxelMaterial(factors, maps if number == 0 else {}, ("OPAQUE", "MASK", "BLEND")[mode])
        for number, (factors, mode) in enumerate(zip(v["factors"], v["alpha_mode"], strict=True))
    ]
    coords, attributes = pbr_voxels(v["vertices"], v["faces"], v["uv"], v["material"], materials, int(v["resolution"]))
    np.testing.assert_array_equal(coords, v["coords"])
    assert np.abs(attributes.astype(int) - v["attrs"]).max() <= 1


def test_trilinear(vectors, close):
    v = vectors("trilinear")
    values = v.tensor("feats").requires_grad_()
    output = Voxels.single(v.tensor("coords")).trilinear(v.tensor("points"))(values)
    output.square().sum().backward()
    close(output, v["output"], 1e-5)
    close(values.grad, v["grad"], 1e-5)
