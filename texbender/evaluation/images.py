"""The paper's protocol for its 2D tasks. Each figure's name says whether it is against the original or through H."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from texbender.arrays import Array
from texbender.configs import Config, read_config, validated
from texbender.datasets.images import Photograph, list_photographs
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.evaluation import metrics, perceptual
from texbender.evaluation.report import Heading
from texbender.evaluation.runner import run_benchmark
from texbender.evaluation.scores import (
    FRECHET_NAMES,
    REFERENCE,
    Scores,
    embedded,
    error_map,
    frechet_features,
    strip_of,
)
from texbender.extras import require_extra
from texbender.files import PathLike
from texbender.imaging.model import GRID, ImageModel, Sampling
from texbender.imaging.operators import SCALE
from texbender.imaging.run import as_batch
from texbender.jobs.done import contents_of
from texbender.jobs.workers import Workers, default_count

_SIDES = {"operator": "through the operator, against the condition", "original": "against the original"}
_NAMES = {"psnr": "PSNR in dB", "ssim": "SSIM with a Gaussian window", "lpips": "LPIPS-VGG (lower is better)"}
_LEGEND = {
    **{f"{name}_{side}": f"{text}, {where}." for side, where in _SIDES.items() for name, text in _NAMES.items()},
    "mae_operator": f"Mean absolute error, {_SIDES['operator']}.",
    "mse_operator": f"Mean squared error, {_SIDES['operator']}.",
    "delta_operator": f"The share of depths within a factor of 1.25, {_SIDES['operator']}.",
    "fid": "FID against the originals (lower is better).",
    "frechet_dinov2": "Fréchet distance on DINOv2-S features against the originals (lower is better). It is not FID.",
}
_PROTOCOL = 2  # raised when a metric's definition changes, so that stored scores are made again
_WITHOUT_MODEL = {"super-resolution": "bicubic", "jpeg": "untouched JPEG"}


class ImageMethod(Sampling):
    model: Path


class ImageEvaluation(Config):
    split: str = "test"
    count: PositiveInt | None = None
    size: int = Field(default=256, gt=0, multiple_of=GRID)
    operator: str | None = None  # a custom one, which must be named to be run
    metrics: tuple[perceptual.Learned, ...] = tuple(n for n in get_args(perceptual.Learned) if n != "clip")
    seed: NonNegativeInt = 42
    methods: dict[str, ImageMethod] = Field(min_length=1)  # the first is the baseline


@lru_cache(4)
def _model(folder: Path, operator: str | None, device: str, _: str) -> ImageModel:
    return ImageModel.load(folder, resolve_device(device), operator)


@dataclass(frozen=True)
class ImageBenchmark:
    photographs: list[Photograph]
    settings: ImageEvaluation
    task: str
    unavailable: dict[perceptual.Learned, str]
    device: str

    @property
    def items(self) -> list[str]:
        return [photograph.path.name for photograph in self.photographs]

    @property
    def learned(self) -> list[perceptual.Learned]:
        return [name for name in self.settings.metrics if name not in self.unavailable]

    @property
    def heading(self) -> Heading:
        methods = {name: m.model_dump(mode="json", exclude_defaults=True) for name, m in self.settings.methods.items()}
        columns = {"lpips": ["lpips_operator", "lpips_original"]} | {k: [name] for k, name in FRECHET_NAMES.items()}
        return Heading(
            title=f"Images: {self.task}",
            settings=self.settings.model_dump(mode="json", exclude={"methods"}, exclude_none=True),
            methods=methods | ({_WITHOUT_MODEL[self.task]: {}} if self.task in _WITHOUT_MODEL else {}),
            baseline=next(iter(methods)),
            legend=_LEGEND,
            unavailable={column: why for name, why in self.unavailable.items() for column in columns.get(name, [])},
            sheet_columns=["picture", "its error", "through H", "its error"],
        )

    def fingerprint(self, method: str, item: int) -> str:
        own, photograph = self.settings.methods.get(method), self.photographs[item]
        source = Path(self.task.rpartition(":")[0]) if self.task.rpartition(":")[0].endswith(".py") else None
        facts = [_PROTOCOL, self.task, self.settings.size, self.settings.seed + item, self.learned, photograph.caption]
        facts += [
            own.model_dump(mode="json") if own else method,
            contents_of(photograph.path, own.model if own else None, source),
        ]
        return json.dumps(facts)

    def model_for(self, method: ImageMethod) -> ImageModel:
        return _model(method.model, self.settings.operator, self.device, repr(contents_of(method.model)))

    def scorer(self, item: int) -> Callable[[str], Scores]:
        first, photograph = self.model_for(next(iter(self.settings.methods.values()))), self.photographs[item]
        original, operator = as_batch(photograph.square(self.settings.size)).to(first.device), first.operator
        with torch.no_grad():
            y = operator.H(original)
        wanted = {"operator": _pixels(y), "original": _pixels(original)}
        perceived = (
            embedded("lpips", list(wanted.values()), first.device)
            if "lpips" in self.learned and operator.restores
            else None
        )

        @torch.no_grad()
        def score(name: str) -> Scores:
            if method := self.settings.methods.get(name):
                picture = self.model_for(method).generate(y, photograph.caption, method, self.settings.seed + item)
            elif name == "bicubic":
                picture = F.interpolate(y[..., ::SCALE, ::SCALE], scale_factor=SCALE, mode="bicubic").clamp(0, 1)
            else:
                picture = original if name == REFERENCE else y
            made = {"operator": _pixels(operator.H(picture)), "original": _pixels(picture)}
            strip = strip_of(
                [tile for s in ("original", "operator") for tile in (made[s], error_map(made[s], wanted[s]))]
            )
            values = {} if name == REFERENCE else self._values(made, wanted, operator.restores)
            if values and perceived is not None:
                distances = (embedded("lpips", list(made.values()), first.device) - perceived).square_().sum(1)
                values |= {f"lpips_{side}": float(distance) for side, distance in zip(made, distances, strict=True)}
            return Scores(values, self._features(picture, first.device), strip)

        return score

    def _features(self, picture: Tensor, device: torch.device) -> dict[str, Array]:
        """For the Fréchet distances. FID takes the picture as the paper's clean-fid would."""
        features: dict[str, Array] = {}
        for name in self.learned:
            given = perceptual.resized_as_clean_fid(picture.float().cpu()) if name == "fid" else picture
            features |= frechet_features([_pixels(given)], [name], device)
        return features

    def _values(self, made: dict[str, Array], wanted: dict[str, Array], restores: bool) -> dict[str, float]:
        values: dict[str, float] = {}
        for side in _SIDES if restores else ():
            pair = made[side], wanted[side]
            values |= {f"psnr_{side}": metrics.psnr(*pair), f"ssim_{side}": metrics.gaussian_ssim(*pair)}
        a, b = made["operator"], wanted["operator"]
        if not restores:
            values["mae_operator"] = float(np.abs(a - b).mean())
        if self.task == "edges":
            values["mse_operator"] = float(np.square(a - b).mean())
        if self.task == "depth":
            values["delta_operator"] = float((np.maximum(a, b) + 1e-6 < 1.25 * (np.minimum(a, b) + 1e-6)).mean())
        return values


def _pixels(picture: Tensor) -> Array:
    return picture[0].permute(1, 2, 0).float().cpu().numpy()


def evaluate_images(
    folder: PathLike,
    output: PathLike,
    *,
    models: Sequence[PathLike] = (),
    config: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    on_progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Returns the contents of metrics.json. `settings` replace the config's keys."""
    require_extra("metrics", "Evaluation")
    if not (models or config):
        raise InputError("Say what to evaluate, with --model or --config.")
    changes = {key: value for key, value in settings.items() if value is not None}
    written = dict(read_config(ImageEvaluation, config, "evaluation config", changes)) if config else changes
    methods = written.get("methods", {}) | {str(model): ImageMethod(model=Path(model)) for model in models}
    methods = {name: method.model_copy(update={"model": method.model.absolute()}) for name, method in methods.items()}
    chosen = validated(ImageEvaluation, written | {"methods": methods})
    photographs = list_photographs(Path(folder).absolute(), chosen.split)[: chosen.count]
    tasks = set()
    for method in chosen.methods.values():
        model = ImageModel.load(method.model, resolve_device("cpu" if scheduler else device), chosen.operator)
        model.steering(torch.zeros(0), method)
        model.network.prepare([photograph.caption for photograph in photographs])
        tasks.add(model.operator.name)
        del model
    if len(tasks) > 1:
        raise InputError(f"The models are for different tasks: {', '.join(sorted(tasks))}.")
    benchmark = ImageBenchmark(photographs, chosen, tasks.pop(), perceptual.unavailable(chosen.metrics), device)
    pool = Workers(workers or default_count(chosen.size, device, scheduler), scheduler, 3600, None)
    return run_benchmark(benchmark, Path(output), pool, on_progress)
