"""What to evaluate, and how."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from texbender.configs import Config
from texbender.evaluation.perceptual import Learned
from texbender.evaluation.scores import REFERENCE
from texbender.texturing.generation import GUIDANCE_RATE, LARGEST_MOVE


class MethodSettings(Config):
    method: Literal["open-loop", "guidance", "feedback", "project", "files"]
    model: str | None = None  # by default, the evaluation's
    adapter: Path | None = None
    folder: Path | None = None  # of another tool's GLB files
    steps: PositiveInt | None = None
    w: float = 1.0
    t_thresh: float = Field(default=1.0, ge=0, le=1)
    cfg: float | None = None  # classifier-free guidance against a blank condition, at every step
    rate: PositiveFloat = GUIDANCE_RATE
    largest_move: PositiveFloat = LARGEST_MOVE
    polyak: bool = True  # if not, `rate` is plain SGD's on the summed error, as in the paper
    refine: bool = False
    other_rig: bool = False  # allow an adapter that was trained under another rig than the data set's
    analyse: bool = False  # the paper's §5.4 and Figure 6

    @model_validator(mode="after")
    def _fits_together(self) -> "MethodSettings":
        if (self.method == "files") != (self.folder is not None):
            raise ValueError("a folder goes with the method `files`, and with no other")
        if self.method != "feedback" and (self.w != 1 or self.t_thresh < 1 or self.analyse):
            raise ValueError("w, t_thresh and analyse are for feedback only")
        if self.t_thresh < 1 and (self.w != 1 or self.analyse):
            raise ValueError("w and analyse need a look-ahead at every step, so t_thresh must be 1")
        return self


class EvaluationSettings(Config):
    model: str | None = None
    dinov3: Path | None = None
    split: str = "test"
    count: PositiveInt | None = None
    views: PositiveInt = 50
    lpips_views: PositiveInt | None = None  # LPIPS is slow on a CPU; by default it takes all the views
    size: int | None = Field(default=None, ge=16, le=2048)  # by default, the data set's
    cameras: Literal["true", "recovered"] = "true"
    metrics: tuple[Learned, ...] = get_args(Learned)
    seed: NonNegativeInt = 0
    baseline: str | None = None  # by default, the first method
    methods: dict[str, MethodSettings] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_are_known(self) -> "EvaluationSettings":
        if REFERENCE in self.methods or self.baseline not in (None, *self.methods):
            raise ValueError(f"the baseline must be one of the methods, and none may be named {REFERENCE}")
        return self


@lru_cache(64)
def _digest(path: Path, _: tuple[int, int]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def contents_of(*places: Path | None) -> list[str]:
    """Digests of files, and of the models in folders, so that scores are made anew when these change."""
    files = [
        path
        for place in places
        if place
        for path in (sorted(place.rglob("*")) if place.is_dir() else [place])
        if path.is_file() and (path == place or path.suffix in (".json", ".safetensors"))
    ]
    return [_digest(path, (path.stat().st_mtime_ns, path.stat().st_size)) for path in files]
