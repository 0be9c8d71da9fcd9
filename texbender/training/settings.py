"""The loop's own settings, the same for everything that it trains."""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from texbender.configs import Config
from texbender.devices import has_bfloat16


class LoopSettings(Config):
    """The defaults are the paper's for texturing."""

    steps: PositiveInt = 25_000
    batch: PositiveInt = 16  # over all processes
    micro_batches: PositiveInt = 1  # the batch is cut into this many, and at least one for each process
    visits: PositiveInt = 1  # steps running that take the same batch, which is prepared only once
    learning_rate: PositiveFloat = 1e-4
    warmup_steps: NonNegativeInt = 0
    decay_share: float = Field(default=0, ge=0, le=1)  # the last part of the run, in which the rate falls to zero
    optimiser: Literal["adamw", "muon"] = "adamw"
    betas: tuple[float, float] = (0.9, 0.95)
    weight_decay: NonNegativeFloat = 0.01
    ema: float = Field(default=0.9999, ge=0, lt=1)
    clip: PositiveFloat = 1.0
    precision: Literal["auto", "float32", "fastest"] = "auto"  # bfloat16: on a GPU, nowhere, or on a CPU too
    loader_threads: NonNegativeInt | None = None  # by default none on a CPU, and up to 8 beside a GPU
    activation_checkpointing: bool | Literal["auto"] = False  # auto: a texture flow decides by the free memory
    seed: NonNegativeInt = 0
    save_every: PositiveInt = 1000
    log_every: PositiveInt = 50
    sheet_every: PositiveInt = 1000  # and at the end; a sheet costs as much as dozens of steps
    sheet_items: NonNegativeInt = 8

    @model_validator(mode="after")
    def _saves_between_batches(self) -> "LoopSettings":
        if self.save_every % self.visits or self.steps % self.visits:  # or resuming would lose a batch's feedback
            raise ValueError("steps and save_every must be multiples of visits")
        return self

    def uses_bfloat16(self, device: torch.device) -> bool:
        """Whether the run computes in bfloat16 on `device`."""
        is_wanted = self.precision == "fastest" or (self.precision == "auto" and device.type == "cuda")
        return is_wanted and has_bfloat16(device)

    def rate_at(self, step: int) -> float:
        """Return the learning rate at `step`, counted from 0."""
        rising = (step + 1) / (self.warmup_steps + 1)
        falling = (self.steps - step) / max(self.decay_share * self.steps, 1)
        return self.learning_rate * min(rising, falling, 1)
