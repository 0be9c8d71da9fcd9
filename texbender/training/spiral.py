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
from texbender.configs import Config
from texbender.files import PathLike, write_bytes
from texbender.flow.feedback import FeedbackKind
from texbender.flow.guidance import FlowChef
from texbender.flow.objectives import FeedbackObjective, StandardObjective, draw_for
from texbender.flow.sampler import ClosedLoop, OpenLoop, Steering, sample
from texbender.flow.schedule import Path as FlowPath
from texbender.flow.schedule import sampling_times
from texbender.imaging import spiral
from texbender.jobs.folders import SPIRAL, claim_folder
from texbender.training.folder import train_task
from texbender.training.loop import Status
from texbender.training.settings import LoopSettings
from texbender.training.task import Outcome, Sample

_WEIGHTS_FILE = "spiral.safetensors"
_SAMPLING_STEPS, _SAMPLES, _GUIDANCE_SCALE = 50, 10_000, 2.0
_KIND = FeedbackKind("clean", normalise=False)  # two values have no meaningful spread to divide by


class SpiralSettings(Config):
    kind: Literal["spiral"] = "spiral"
    feedback: bool
    points: PositiveInt = 1024  # in each sample

    def task(self, loop: LoopSettings, device: torch.device) -> "Spiral":
        return Spiral(self)


class Spiral:
    costs = (1,)

    def __init__(self, settings: SpiralSettings) -> None:
        self.settings, self.network = settings, spiral.SpiralNetwork(settings.feedback)
        self.objective = FeedbackObjective(_KIND) if settings.feedback else StandardObjective()

    def prepare(self, samples: list[Sample]) -> list[Sample]:
        return samples

    def loss(self, samples: list[Sample]) -> Outcome:
        generator, (mean, std) = samples[0].generator(), spiral.statistics()
        points, quarter = spiral.draw_points(self.settings.points * len(samples), generator)
        draw = draw_for((points - mean) / std, FlowPath(), generator)
        return Outcome(self.objective(self.network.velocity(quarter), spiral.BandLoss(quarter), FlowPath(), draw).total)

    def points(self, guided: bool = False, seed: int = 0) -> tuple[Tensor, Tensor]:
        quarter, noise = (
            torch.arange(_SAMPLES) % 4,
            torch.randn(_SAMPLES, 2, generator=torch.Generator().manual_seed(seed)),
        )
        steering: Steering = ClosedLoop(spiral.BandLoss(quarter), _KIND) if self.settings.feedback else OpenLoop()
        if guided:
            steering = FlowChef(spiral.BandLoss(quarter), _GUIDANCE_SCALE / _SAMPLING_STEPS)
        x_1 = sample(self.network.velocity(quarter), noise, sampling_times(_SAMPLING_STEPS), FlowPath(), steering)
        return spiral.to_plane(x_1), quarter

    def sheet(self) -> Array:
        return np.asarray(spiral.panel("Feedback" if self.settings.feedback else "Standard", *self.points()))

    def export(self, folder: Path) -> None:
        save_file(self.network.state_dict(), folder / _WEIGHTS_FILE)


def run_spiral(
    output: PathLike, steps: int = 50_000, seed: int = 0, on_status: Callable[[Status], None] | None = None
) -> dict[str, dict[str, float]]:
    """Returns what it writes to metrics.json. It runs on the CPU, where so small a network is quickest."""
    output = claim_folder(output, SPIRAL)
    loop = LoopSettings(
        steps=steps,
        batch=1,
        learning_rate=3e-4,
        betas=(0.9, 0.999),
        ema=0,
        clip=1e9,
        seed=seed,
        save_every=25_000,
        log_every=2500,
    )
    tasks = {}
    for name in ("standard", "feedback"):
        settings = SpiralSettings(feedback=name == "feedback")
        export = train_task(settings, loop, Path(output, f"{name}-{steps}-steps-seed-{seed}"), "cpu", on_status)
        tasks[name] = Spiral(settings)
        tasks[name].network.load_state_dict(load_file(export / _WEIGHTS_FILE))
    made = {
        "truth": spiral.draw_points(_SAMPLES, torch.Generator().manual_seed(seed)),
        "standard": tasks["standard"].points(seed=seed),
        "guidance": tasks["standard"].points(guided=True, seed=seed),
        "feedback": tasks["feedback"].points(seed=seed),
    }
    panels = {name: np.asarray(spiral.panel(name.capitalize(), *points)) for name, points in made.items()}
    for name, pixels in (panels | {"figure1": np.hstack(list(panels.values()))}).items():
        write_bytes(Path(output, f"{name}.png"), encode_png(pixels))
    metrics = {name: spiral.shares(*points) for name, points in made.items() if name != "truth"}
    write_bytes(Path(output, "metrics.json"), json.dumps(metrics, indent=2).encode())
    return metrics
