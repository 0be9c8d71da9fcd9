"""`texbender evaluate`: check what was asked for, before any slow step, and run it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from texbender.configs import read_config, validated
from texbender.datasets.loading import Dataset
from texbender.datasets.recipe import FULL_RESOLUTION
from texbender.errors import InputError
from texbender.evaluation import perceptual
from texbender.evaluation.runner import run_benchmark
from texbender.evaluation.settings import EvaluationSettings, MethodSettings
from texbender.evaluation.textures import TextureBenchmark
from texbender.extras import require_extra
from texbender.files import PathLike
from texbender.jobs.folders import EVALUATION, claim_folder
from texbender.jobs.presets import file_or_preset
from texbender.jobs.workers import Workers, default_count
from texbender.models import bundled


def evaluate(
    dataset: PathLike,
    output: PathLike,
    *,
    config: PathLike | None = None,
    methods: Sequence[str] | Mapping[str, Any] = (),
    adapter: PathLike | None = None,
    glbs: Sequence[PathLike] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    timeout: float = 3600,
    on_progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Score texturing methods side by side, or carry on doing so.

    Args:
        dataset: A folder made by `build_dataset`.
        output: The report's folder.
        config: A .toml file of methods and settings, or a preset's name.
        methods: Any of open-loop, guidance, feedback and project; or by name, entries as in a config's [methods].
        adapter: An adapter's folder: for feedback if that is among `methods`, and otherwise for each that runs a model.
        glbs: Folders of other tools' results.
        workers: How many local processes. By default one for each core, as memory allows, or one on a GPU.
        scheduler: A Dask scheduler's address, in place of local processes.
        device: Each worker's device.
        timeout: Seconds that one asset may take.
        on_progress: Called with how many assets have ended, and how many there are to do.
        **settings: In place of the config's keys, which docs/evaluation.md lists.

    Returns:
        The contents of metrics.json.
    """
    require_extra("metrics", "Evaluation")
    if not all(value is None or value > 0 for value in (workers, timeout)):
        raise InputError("workers and timeout must be above zero.")
    chosen = _merged_settings(config, methods, adapter, glbs, settings)
    folder = claim_folder(output, EVALUATION)
    data = Dataset(Path(dataset).absolute(), chosen.split).not_empty()
    chosen = _resolved(chosen, data)
    trial = TextureBenchmark(data, chosen, {}, folder, "cpu")
    trial.check()
    chosen = chosen.model_copy(update={"reference": trial.reference})
    count = workers or default_count(data.layout.manifest.resolution, device, scheduler)
    benchmark = TextureBenchmark(data, chosen, perceptual.unavailable(chosen.metrics), folder, device)
    return run_benchmark(benchmark, folder, Workers(count, scheduler, timeout, None), on_progress)


def _merged_settings(
    config: PathLike | None,
    methods: Sequence[str] | Mapping[str, Any],
    adapter: PathLike | None,
    glbs: Sequence[PathLike],
    settings: Mapping[str, Any],
) -> EvaluationSettings:
    """The config's settings and methods, with those that the arguments name over them."""
    adapted = {"feedback"} if "feedback" in methods else set(methods) - {"project"}  # the others are its baselines
    named: dict[str, Any] = {
        name: {"method": name, "adapter": adapter if name in adapted else None} for name in methods
    }
    if isinstance(methods, Mapping):
        adapted = set()
        named = dict(methods)
    named |= {str(folder): {"method": "files", "folder": folder} for folder in glbs}
    if adapter and not adapted:
        raise InputError("--adapter needs a --method that runs a model. In a config, each method names its own.")
    if not (named or config):
        raise InputError("Say what to evaluate, with --method, --glbs or --config.")
    changes = {key: value for key, value in settings.items() if value is not None}
    if config:
        written = read_config(EvaluationSettings, file_or_preset(config, "configs"), "evaluation config", changes)
        named = written.methods | named
        changes = dict(written)
    return validated(EvaluationSettings, changes | {"methods": named})


def _resolved(settings: EvaluationSettings, data: Dataset) -> EvaluationSettings:
    """`settings` with the model settled and paths made absolute, since a cluster's workers start elsewhere."""

    def paths(config: EvaluationSettings | MethodSettings) -> Mapping[str, Any]:
        changes: dict[str, Any] = {name: value.absolute() for name, value in config if isinstance(value, Path)}
        if config.model not in (None, *bundled.NAMES, "trellis2"):
            changes["model"] = str(Path(str(config.model)).absolute())
        return changes

    by_default = "trellis2" if data.layout.manifest.resolution >= FULL_RESOLUTION else "mini"
    methods = {name: method.model_copy(update=paths(method)) for name, method in settings.methods.items()}
    return settings.model_copy(update={"model": settings.model or by_default, **paths(settings), "methods": methods})
