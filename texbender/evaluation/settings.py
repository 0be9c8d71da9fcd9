"""What to evaluate, and how."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from texbender.configs import Config
from texbender.evaluation.perceptual import Learned
from texbender.evaluation.scores import REFERENCE


class MethodSettings(Config):
    """One method under comparison: a `[methods.NAME]` table of a config, which docs/evaluation.md describes."""

    method: Literal["open-loop", "guidance", "feedback", "project", "files"]
    model: str | None = None  # by default, the evaluation's
    adapter: Path | None = None
    folder: Path | None = None  # of another tool's GLB files
    steps: PositiveInt | None = None
    w: NonNegativeFloat | None = None  # by default, the adapter's
    t_thresh: float = Field(default=1.0, ge=0, le=1)
    cfg: float | None = None  # classifier-free guidance against a blank condition, at every step
    rate: NonNegativeFloat | None = None  # of guidance's step; by default the model's, or with feedback the adapter's
    largest_move: PositiveFloat | None = None
    polyak: bool = True  # if not, `rate` is plain SGD's on the summed error, as in the paper
    refine: bool = False
    other_rig: bool = False  # allow an adapter that was trained under another rig than the data set's
    analyse: bool = False  # the paper's §5.4 and Figure 6

    @model_validator(mode="after")
    def _fits_together(self) -> "MethodSettings":
        if (self.method == "files") != (self.folder is not None):
            raise ValueError("a folder goes with the method `files`, and with no other")
        if self.method != "feedback" and (self.w not in (None, 1) or self.t_thresh < 1 or self.analyse):
            raise ValueError("w, t_thresh and analyse are for feedback only")
        if self.t_thresh < 1 and (self.w not in (None, 1) or self.analyse):
            raise ValueError("w and analyse need a look-ahead at every step, so t_thresh must be 1")
        return self


class EvaluationSettings(Config):
    """The keys of an evaluation's config, which docs/evaluation.md describes."""

    model: str | None = None
    dinov3: Path | None = None
    split: str = "test"
    count: PositiveInt | None = None
    views: PositiveInt = 50
    lpips_views: PositiveInt | None = None  # LPIPS is slow on a CPU; by default it takes all the views
    size: int | None = Field(default=None, ge=16, le=2048)  # by default, the data set's
    cameras: Literal["true", "recovered"] = "true"
    reference: Literal["auto", "source", "latent"] = "auto"  # auto: latent if every result is a decoded latent
    metrics: tuple[Learned, ...] = get_args(Learned)
    precision: Literal["auto", "fastest"] = "auto"  # fastest: the transformer in bfloat16 on a CPU that has it
    seed: NonNegativeInt = 0
    baseline: str | None = None  # by default, the first method
    methods: dict[str, MethodSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_are_known(self) -> "EvaluationSettings":
        if REFERENCE in self.methods or self.baseline not in (None, *self.methods):
            raise ValueError(f"the baseline must be one of the methods, and none may be named {REFERENCE}")
        return self
