import numpy as np
import trimesh
from photographs import Bench, alpha_of, on_background
from PIL import Image
from scenes import RED, box, camera_for, photograph, plain

from texbender.alignment.registration import register


def fence(bars):
    rails = [box((2, 0.5, 0.1), (0, y, 0)) for y in (-0.75, 0.75)]
    return trimesh.util.concatenate(
        [*rails, *(box((0.05, 1, 0.1), (x, 0, 0)) for x in np.linspace(-0.975, 0.975, bars))]
    )


def trusted_white(mesh, shown, paint):
    """The share of the white pixels on the mesh that are trusted, with a mask that fills the whole square."""
    camera = camera_for(mesh, azimuth=0, elevation=0, size=400)
    mask = Image.fromarray(alpha_of(photograph(box((2, 2, 0.1)), camera, plain(RED))) > 0.5)
    bench = Bench(mesh)
    (alignment,) = bench.align(on_background(photograph(shown, camera, paint, ambient=1)), mask, camera)
    registered = register(bench.aligner.surface, bench.aligner.visibility, alignment, 512)
    white = (registered.picture.min(2) > 0.95) & (registered.raster.cover > 0.5)
    assert white.sum() > 1000
    return (registered.trust[white] > 0.1).mean()


def test_the_backdrop_between_bars_is_not_trusted_where_the_mask_fills_them():
    assert trusted_white(fence(20), fence(17), plain(RED)) < 0.02


def test_print_in_the_backdrops_colour_is_trusted_on_a_solid_thing():
    def label(points):
        return np.where(np.abs(points[:, :2]).max(1, keepdims=True) < 0.6, 1.0, RED)

    assert trusted_white(box((2, 2, 0.1)), box((2, 2, 0.1)), label) > 0.98
