"""How large the experiments are: the paper's size, one for two cores, and one that only checks a set-up."""

from typing import Literal

from pydantic import PositiveInt

from texbender.configs import Config
from texbender.evaluation.perceptual import Learned

ScaleName = Literal["debug", "small", "paper"]


class Scale(Config):
    """docs/reproducing.md explains each key. One that is None is left as the presets have it."""

    is_paper: bool = False
    metrics: tuple[Learned, ...] = ("lpips", "dinov2")
    seeds: PositiveInt = 3
    spiral_steps: PositiveInt = 50_000

    picture_steps: PositiveInt = 2000
    picture_sampling_steps: PositiveInt = 20
    picture_size: PositiveInt = 128
    picture_count: PositiveInt | None = 32

    model: str = "mini"
    resolution: PositiveInt | None = 32  # half of mini's own: a quarter of the tokens, and a sixth of the time
    mesh_limit: PositiveInt | None = None
    adapter_steps: PositiveInt = 400
    adapter_batch: PositiveInt = 4
    asset_sampling_steps: PositiveInt = 12
    asset_count: PositiveInt | None = 30
    asset_size: PositiveInt = 64
    views: PositiveInt = 6


SCALES: dict[ScaleName, Scale] = {
    "debug": Scale(
        metrics=(),
        seeds=1,
        spiral_steps=50,
        picture_steps=4,
        picture_sampling_steps=3,
        picture_size=32,
        picture_count=2,
        adapter_steps=4,
        adapter_batch=1,
        asset_sampling_steps=3,
        asset_count=1,
        asset_size=32,
        views=1,
    ),
    "small": Scale(),
    "paper": Scale(
        is_paper=True,
        metrics=("lpips", "clip", "fid"),
        picture_steps=6250,
        picture_sampling_steps=40,
        picture_size=1024,
        picture_count=None,
        model="trellis2",
        resolution=None,
        adapter_steps=25_000,
        adapter_batch=16,
        asset_count=100,
        asset_size=512,
        views=50,
    ),
}
