"""The paper's protocol for its 2D tasks. Each figure's name says whether it is against the original or through H."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from texbender.arrays import Array
from texbender.configs import Config, read_config, validated
from texbender.datasets.images import Photograph, list_photographs
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.evaluation import lpips, metrics, perceptual
from texbender.evaluation.analysis import ANALYSIS_LEGEND, analysed
from texbender.evaluation.report import Heading
from texbender.evaluation.runner import run_benchmark
from texbender.evaluation.scores import (
    COST_LEGEND,
    FRECHET_NAMES,
    REFERENCE,
    Scores,
    error_map,
    frechet_features,
    measured_cost,
    strip_of,
)
from texbender.extras import require_extra
from texbender.files import PathLike
from texbender.flow import Batch, Step
from texbender.imaging.model import GRID, ImageModel, Sampling
from texbender.imaging.run import as_batch
from texbender.jobs.done import contents_of
from texbender.jobs.presets import file_or_preset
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
    **COST_LEGEND,
    **ANALYSIS_LEGEND,
}
_PROTOCOL = 3  # raised when a metric's definition changes, so that stored scores are made again
_DEPTH_RATIO = 1.25  # the customary δ: depths within this factor count as equal
_PICTURE_SECONDS = 3600  # after which one picture's worker is taken to hang
_WITHOUT_MODEL = {"super-resolution": "bicubic", "jpeg": "untouched JPEG"}


class ImageMethod(Sampling):
    """A model's export folder, and how to sample it."""

    model: Path
    analyse: bool = False  # the paper's §5.4 and Figure 6


class ImageEvaluation(Config):
    """An evaluation's config, whose keys docs/images.md lists."""

    split: str = "test"
    count: PositiveInt | None = None
    size: int = Field(default=256, gt=0, multiple_of=GRID)
    operator: str | None = None  # a custom one, which must be named to be run
    metrics: tuple[perceptual.Learned, ...] = ("lpips", "fid", "dinov2")
    seed: NonNegativeInt = 42
    methods: dict[str, ImageMethod] = Field(min_length=1)  # the first is the baseline


@lru_cache(4)
def _model(folder: Path, operator: str | None, device: str, digest: str) -> ImageModel:
    """`digest` is of the folder's contents, so that a worker loads a model again once it has changed."""
    return ImageModel.load(folder, resolve_device(device), operator)


@dataclass(frozen=True)
class ImageBenchmark:
    """Scores each method on each photograph, for `run_benchmark`. `task` is the name of the models' operator."""

    photographs: list[Photograph]
    settings: ImageEvaluation
    task: str
    unavailable: dict[perceptual.Learned, str]
    device: str

    @property
    def items(self) -> list[str]:
        """The photographs' names."""
        return [photograph.path.name for photograph in self.photographs]

    @property
    def learned(self) -> list[perceptual.Learned]:
        """The learned metrics that were asked for and can be loaded."""
        return [name for name in self.settings.metrics if name not in self.unavailable]

    @property
    def heading(self) -> Heading:
        """What the report says besides the scores."""
        methods = {
            name: method.model_dump(mode="json", exclude_defaults=True)
            for name, method in self.settings.methods.items()
        }
        if self.task in _WITHOUT_MODEL:
            methods[_WITHOUT_MODEL[self.task]] = {}
        columns = {metric: [column] for metric, column in FRECHET_NAMES.items()}
        columns["lpips"] = ["lpips_operator", "lpips_original"]
        return Heading(
            title=f"Images: {self.task}",
            settings=self.settings.model_dump(mode="json", exclude={"methods"}, exclude_none=True),
            methods=methods,
            baseline=next(iter(methods)),
            reference="each clean picture, or its condition",
            legend=_LEGEND,
            unavailable={column: why for name, why in self.unavailable.items() for column in columns.get(name, [])},
            sheet_columns=["picture", "its error", "through H", "its error"],
        )

    def fingerprint(self, method: str, item: int) -> str:
        """Everything that the scores of `method` on photograph number `item` depend on, as text."""
        chosen = self.settings.methods.get(method)
        photograph = self.photographs[item]
        module = self.task.rpartition(":")[0]
        operator_file = Path(module) if module.endswith(".py") else None
        facts = [
            _PROTOCOL,
            self.task,
            self.settings.size,
            self.settings.seed + item,
            self.learned,
            photograph.caption,
            chosen.model_dump(mode="json") if chosen else method,
            contents_of(photograph.path, chosen.model if chosen else None, operator_file),
        ]
        return json.dumps(facts)

    def scorer(self, item: int) -> Callable[[str], Scores]:
        """A function that scores a method, given its name, on photograph number `item`."""
        baseline = self._model_for(next(iter(self.settings.methods.values())))
        operator = baseline.operator
        device = baseline.device
        original = as_batch(self.photographs[item].square(self.settings.size)).to(device)
        with torch.no_grad():
            y = operator.H(original)
        wanted = {"operator": _pixels(y), "original": _pixels(original)}
        wanted_lpips = None
        if "lpips" in self.learned and operator.restores:
            wanted_lpips = lpips.References(list(wanted.values()), device)

        @torch.no_grad()
        def score(name: str) -> Scores:
            method = self.settings.methods.get(name)
            picture, known = self._generated(method, y, item) if method else (operator.first_guess(y), Scores())
            picture = original if name == REFERENCE else picture
            made = {"operator": _pixels(operator.H(picture)), "original": _pixels(picture)}
            values = {} if name == REFERENCE else self._values(made, wanted, operator.restores)
            if values and wanted_lpips is not None:
                distances = wanted_lpips.distances(list(made.values()))
                values |= {f"lpips_{side}": distance for side, distance in zip(made, distances, strict=True)}
            tiles = []
            for side in ("original", "operator"):
                tiles += [made[side], error_map(made[side], wanted[side])]
            return Scores(values | known.values, self._features(picture, device), strip_of(tiles), curves=known.curves)

        return score

    def _model_for(self, method: ImageMethod) -> ImageModel:
        return _model(method.model, self.settings.operator, self.device, repr(contents_of(method.model)))

    def _generated(self, method: ImageMethod, y: Tensor, item: int) -> tuple[Tensor, Scores]:
        """What a model makes of the condition, and the scores that need no reference."""
        model = self._model_for(method)
        steps: list[Step] = []
        with measured_cost(model.network.core, model.device) as cost:
            caption = self.photographs[item].caption
            keep = steps.append if method.analyse else None
            picture = model.generate(y, caption, method, self.settings.seed + item, on_step=keep)
        if not (method.analyse and model.config.feedback):
            return picture, Scores(cost)
        values, curves = analysed(steps, model.error_against(y), model.config.feedback, Batch())
        return picture, Scores(cost | values, curves=curves)

    def _features(self, picture: Tensor, device: torch.device) -> dict[str, Array]:
        """For the Fréchet distances. FID takes the picture as the paper's clean-fid would."""
        features: dict[str, Array] = {}
        for name in self.learned:
            given = perceptual.resized_as_clean_fid(picture.float().cpu()) if name == "fid" else picture
            features |= frechet_features([_pixels(given)], [name], device)
        return features

    def _values(self, made: dict[str, Array], wanted: dict[str, Array], restores: bool) -> dict[str, float]:
        if not restores:
            return self._map_values(made["operator"], wanted["operator"])
        values = {}
        for side in _SIDES:
            values[f"psnr_{side}"] = metrics.psnr(made[side], wanted[side])
            values[f"ssim_{side}"] = metrics.gaussian_ssim(made[side], wanted[side])
        return values

    def _map_values(self, made: Array, wanted: Array) -> dict[str, float]:
        """For edges and depth."""
        values = {"mae_operator": float(np.abs(made - wanted).mean())}
        if self.task in ("edges", "sobel"):
            values["mse_operator"] = float(np.square(made - wanted).mean())
        if self.task in ("depth", "shading"):
            larger = np.maximum(made, wanted) + 1e-6
            smaller = np.minimum(made, wanted) + 1e-6
            values["delta_operator"] = float((larger < _DEPTH_RATIO * smaller).mean())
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
    """Score models of one task side by side, or carry on doing so.

    Args:
        folder: Clean pictures.
        output: The report's folder.
        models: Export folders. Unless `config` has methods, the first is the baseline.
        config: A .toml file of methods and settings, or a preset's name.
        workers: How many local processes. By default one for each core, as memory allows, or one on a GPU.
        scheduler: A Dask scheduler's address, in place of local processes.
        device: Each worker's device.
        on_progress: Called with how many pictures have ended, and how many there are to do.
        **settings: In place of the config's keys, which are the fields of `ImageEvaluation`.

    Returns:
        The contents of metrics.json.
    """
    require_extra("metrics", "Evaluation")
    chosen = _chosen(models, config, settings)
    photographs = list_photographs(Path(folder).absolute(), chosen.split)[: chosen.count]
    where = resolve_device("cpu" if scheduler else device)
    tasks = {
        _checked_task(method, chosen.operator, chosen.size, photographs, where) for method in chosen.methods.values()
    }
    if len(tasks) > 1:
        raise InputError(f"The models are for different tasks: {', '.join(sorted(tasks))}.")
    benchmark = ImageBenchmark(photographs, chosen, tasks.pop(), perceptual.unavailable(chosen.metrics), device)
    pool = Workers(workers or default_count(chosen.size, device, scheduler), scheduler, _PICTURE_SECONDS, None)
    return run_benchmark(benchmark, Path(output), pool, on_progress)


def _chosen(models: Sequence[PathLike], config: PathLike | None, settings: dict[str, Any]) -> ImageEvaluation:
    """With paths made absolute, since a cluster's workers start elsewhere."""
    if not (models or config or settings.get("methods")):
        raise InputError("Say what to evaluate, with --model or --config.")
    changes = {key: value for key, value in settings.items() if value is not None}
    written = changes
    if config:
        written = dict(read_config(ImageEvaluation, file_or_preset(config, "configs"), "evaluation config", changes))
    methods = written.get("methods", {}) | {str(model): ImageMethod(model=Path(model)) for model in models}
    chosen = validated(ImageEvaluation, written | {"methods": methods})
    absolute = {name: own.model_copy(update={"model": own.model.absolute()}) for name, own in chosen.methods.items()}
    return chosen.model_copy(update={"methods": absolute})


def _checked_task(
    method: ImageMethod, operator: str | None, size: int, photographs: list[Photograph], device: torch.device
) -> str:
    """The name of the method's operator. Its model is loaded, so that a fault shows before any worker starts."""
    model = ImageModel.load(method.model, device, operator)
    model.steering(torch.zeros(0), method)
    if method.analyse and not (model.config.feedback and method.t_thresh == 1 and size <= model.network.tile):
        raise InputError(f"analyse needs a model with feedback, t_thresh = 1, and a size up to {model.network.tile}.")
    model.network.prepare([photograph.caption for photograph in photographs] + [""] * (method.cfg != 1))
    return model.operator.name
