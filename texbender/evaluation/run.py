"""`texbender evaluate`: check what was asked for, before any slow step, and run it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from texbender.configs import read_config, validated
from texbender.datasets.loading import Dataset
from texbender.errors import InputError
from texbender.evaluation import perceptual
from texbender.evaluation.runner import run_benchmark
from texbender.evaluation.settings import EvaluationSettings, MethodSettings
from texbender.evaluation.textures import TextureBenchmark
from texbender.files import PathLike
from texbender.jobs.workers import Workers, default_count
from texbender.models import hub

_LATENT_ONLY = {"w", "t_thresh", "rate", "largest_move", "polyak", "analyse"}


def evaluate(
    dataset: PathLike,
    output: PathLike,
    *,
    config: PathLike | None = None,
    methods: Sequence[str] = (),
    adapter: PathLike | None = None,
    glbs: Sequence[PathLike] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    timeout: float = 3600,
    on_progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Returns the contents of metrics.json. `settings` replace the config's keys; docs/evaluation.md lists them."""
    named: dict[str, Any] = {
        name: {"method": name, "adapter": None if name == "project" else adapter} for name in methods
    }
    named |= {str(folder): {"method": "files", "folder": folder} for folder in glbs}
    if adapter and not methods:
        raise InputError("--adapter needs a --method. In a config, each method names its own adapter.")
    if not (named or config):
        raise InputError("Say what to evaluate, with --method, --glbs or --config.")
    changes = {key: value for key, value in settings.items() if value is not None}
    if config:
        written = read_config(EvaluationSettings, config, "evaluation config", changes)
        named, changes = written.methods | named, dict(written)
    chosen = validated(EvaluationSettings, changes | {"methods": named})
    data = Dataset(Path(dataset).absolute(), chosen.split).not_empty()
    chosen = _anchored(chosen, data)
    benchmark = TextureBenchmark(data, chosen, {}, Path(output).absolute(), "cpu")
    _check(benchmark)
    count = workers or default_count(data.layout.manifest.resolution, device, scheduler)
    benchmark = TextureBenchmark(data, chosen, perceptual.unavailable(chosen.metrics), benchmark.folder, device)
    return run_benchmark(benchmark, Path(output), Workers(count, scheduler, timeout, None), on_progress)


def _anchored(settings: EvaluationSettings, data: Dataset) -> EvaluationSettings:
    """With the model settled and paths made absolute, since a cluster's workers start elsewhere."""

    def paths(config: EvaluationSettings | MethodSettings) -> Mapping[str, Any]:
        changes: dict[str, Any] = {name: value.absolute() for name, value in config if isinstance(value, Path)}
        if config.model not in (None, "mini", "trellis2"):
            changes["model"] = str(Path(str(config.model)).absolute())
        return changes

    by_default = "trellis2" if data.layout.manifest.resolution >= 512 else "mini"
    methods = {name: method.model_copy(update=paths(method)) for name, method in settings.methods.items()}
    return settings.model_copy(update={"model": settings.model or by_default, **paths(settings), "methods": methods})


def _check(benchmark: TextureBenchmark) -> None:
    if benchmark.settings.model == "trellis2":
        hub.fetch_autoencoders()
    benchmark.dataset.require(benchmark.model_for())
    for name, method in benchmark.settings.methods.items():
        if method.folder and not any((method.folder / f"{item}.glb").exists() for item in benchmark.items):
            raise InputError(f"{method.folder} has no file named after an asset, such as {benchmark.items[0]}.glb.")
        if benchmark.goes_through_texture(method):
            if given := _LATENT_ONLY & method.model_dump(exclude_defaults=True).keys():
                raise InputError(f"{name} runs as `texbender texture` does, which has no setting {min(given)}.")
        elif method.method != "files":
            benchmark.dataset.require(benchmark.model_for(method))
        if method.method == "feedback" and not ((own := benchmark.model_for(method).adapter) and own.feedback):
            raise InputError(f"{name} needs an adapter that was trained with feedback.")
