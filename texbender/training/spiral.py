"""`texbender image spiral`: train the toy problem with and without feedback, and draw the paper's Figure 1."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt
from safetensors.torch import load_file, save_file
from torch import Tensor

from texbender.arrays import Array
from texbender.assets.pictures import encode_png
from texbender.configs import Config, validated
from texbender.files import PathLike, write_bytes
from texbender.flow.feedback import FeedbackKind
from texbender.flow.guidance import FlowChef
from texbender.flow.objectives import FeedbackObjective, StandardObjective, draw_for
from texbender.flow.sampler import ClosedLoop, OpenLoop, Steering, Step, sample
from texbender.flow.schedule import Path as FlowPath
from texbender.flow.schedule import sampling_times
from texbender.imaging import spiral
from texbender.jobs.folders import SPIRAL, claim_folder
from texbender.training.folder import train_task
from texbender.training.loop import Status
from texbender.training.settings import LoopSettings
from texbender.training.task import Outcome, Sample

_WEIGHTS_FILE = "spiral.safetensors"
_SAMPLING_STEPS = 50
_SAMPLED_POINTS = 10_000  # enough to fix a share to about half a point
GUIDANCE_SCALE = 2.0  # FlowChef's rate, summed over the sampling steps
_KIND = FeedbackKind("clean", normalise=False)  # two values have no meaningful spread to divide by
# The paper's rate, with no averaging and no clipping. One sample holds a whole batch of points.
_LOOP = LoopSettings(
    batch=1, learning_rate=3e-4, betas=(0.9, 0.999), ema=0, clip=1e9, save_every=25_000, log_every=2500, sheet_items=0
)


class SpiralSettings(Config):
    """Whether the spiral's network takes feedback, and the size of its batches."""

    kind: Literal["spiral"] = "spiral"
    feedback: bool
    width: PositiveInt = spiral.WIDTH
    points: PositiveInt = 1024  # in each sample

    def task(self, loop: LoopSettings, device: torch.device) -> "Spiral":
        """The task. It runs on the CPU, and is the same for any `loop` and `device`."""
        return Spiral(self)


class Spiral:
    """Learns to draw points on the quarter of the spiral that it is asked for."""

    costs = (1,)

    def __init__(self, settings: SpiralSettings) -> None:
        self.settings = settings
        self.network = spiral.SpiralNetwork(settings.feedback, settings.width)
        self.objective = FeedbackObjective(_KIND) if settings.feedback else StandardObjective()

    def prepare(self, samples: list[Sample]) -> list[Sample]:
        """`samples` as they are, since there is nothing to load."""
        return samples

    def loss(self, samples: list[Sample]) -> Outcome:
        """The objective's loss on fresh points, so many for each of `samples`."""
        generator = samples[0].generator()
        mean, std = spiral.statistics()
        points, quarter = spiral.draw_points(self.settings.points * len(samples), generator)
        draw = draw_for((points - mean) / std, FlowPath(), generator)
        return Outcome(self.objective(self.network.velocity(quarter), spiral.BandLoss(quarter), FlowPath(), draw).total)

    def points(
        self, guidance: float = 0, seed: int = 0, on_step: Callable[[Step], None] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Sample the spiral.

        Args:
            guidance: The scale at which FlowChef steers; 0 is none.
            seed: Of the noise.
            on_step: Shown each step.

        Returns:
            Points [N, 2], and the quarters [N] that they were asked to lie in.
        """
        quarter = torch.arange(_SAMPLED_POINTS) % spiral.QUARTERS
        noise = torch.randn(_SAMPLED_POINTS, 2, generator=torch.Generator().manual_seed(seed))
        steering: Steering = ClosedLoop(spiral.BandLoss(quarter), _KIND) if self.settings.feedback else OpenLoop()
        if guidance:
            steering = FlowChef(spiral.BandLoss(quarter), guidance / _SAMPLING_STEPS)
        x_1 = sample(
            self.network.velocity(quarter), noise, sampling_times(_SAMPLING_STEPS), FlowPath(), steering, on_step
        )
        return spiral.to_plane(x_1), quarter

    def sheet(self, shown: int) -> Array:
        """The panel of its samples, as [H, W, 3] bytes."""
        return np.asarray(spiral.panel("Feedback" if self.settings.feedback else "Standard", *self.points()))

    def export(self, folder: Path) -> None:
        """Write the network's weights into `folder`."""
        save_file(self.network.state_dict(), folder / _WEIGHTS_FILE)


def trained_spiral(
    settings: SpiralSettings, folder: Path, steps: int, seed: int, on_status: Callable[[Status], None] | None = None
) -> Spiral:
    """Train one model, or resume that.

    Args:
        settings: Which.
        folder: Its run's folder is made in this one.
        steps: How long.
        seed: The run's.
        on_status: Called as training goes on.

    Returns:
        The task, with its trained network.
    """
    loop = validated(LoopSettings, _LOOP.model_dump(exclude_unset=True) | {"steps": steps, "seed": seed})
    name = f"{'feedback' if settings.feedback else 'standard'}-{steps}-steps-seed-{seed}"
    name += "" if settings.width == spiral.WIDTH else f"-width-{settings.width}"
    export = train_task(settings, loop, folder / name, "cpu", on_status)
    task = Spiral(settings)
    task.network.load_state_dict(load_file(export / _WEIGHTS_FILE))
    return task


def run_spiral(
    output: PathLike, steps: int = 50_000, seed: int = 0, on_status: Callable[[Status], None] | None = None
) -> dict[str, dict[str, float]]:
    """Train both models, or resume, and draw the figure. It runs on the CPU, where so small a network is quickest.

    Args:
        output: The folder for the runs, the panels and metrics.json.
        steps: Training steps for each model.
        seed: For training and sampling.
        on_status: Called as training goes on.

    Returns:
        The contents of metrics.json: each method's shares of points in band and on the spiral.
    """
    output = claim_folder(output, SPIRAL)
    open_loop = trained_spiral(SpiralSettings(feedback=False), output, steps, seed, on_status)
    closed_loop = trained_spiral(SpiralSettings(feedback=True), output, steps, seed, on_status)
    made = {
        "truth": spiral.draw_points(_SAMPLED_POINTS, torch.Generator().manual_seed(seed)),
        "standard": open_loop.points(seed=seed),
        "guidance": open_loop.points(GUIDANCE_SCALE, seed),
        "feedback": closed_loop.points(seed=seed),
    }
    pictures = {name: np.asarray(spiral.panel(name.capitalize(), *points)) for name, points in made.items()}
    pictures["figure1"] = np.hstack(list(pictures.values()))
    for name, pixels in pictures.items():
        write_bytes(Path(output, f"{name}.png"), encode_png(pixels))
    metrics = {name: spiral.accuracy(*points) for name, points in made.items() if name != "truth"}
    write_bytes(Path(output, "metrics.json"), json.dumps(metrics, indent=2).encode())
    return metrics
