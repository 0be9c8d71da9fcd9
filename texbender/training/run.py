"""`texbender train`: from a config file to a run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from texbender.configs import Config, read_config
from texbender.files import PathLike
from texbender.jobs.presets import file_or_preset
from texbender.training.autoencoders import AutoencoderSettings
from texbender.training.colour import ColourAutoencoderSettings
from texbender.training.flows import AdapterSettings, BaseSettings
from texbender.training.folder import train_task
from texbender.training.images import ImageSettings
from texbender.training.loop import Status
from texbender.training.settings import LoopSettings


class RunConfig(Config):
    """A whole training config."""

    output: Path
    task: Annotated[
        AutoencoderSettings | ColourAutoencoderSettings | BaseSettings | AdapterSettings | ImageSettings,
        Field(discriminator="kind"),
    ]
    loop: LoopSettings = LoopSettings()


def train(
    config: PathLike,
    *,
    output: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    device: str = "auto",
    on_status: Callable[[Status], None] | None = None,
    on_note: Callable[[str], None] | None = None,
) -> Path:
    """Train a model or an adapter, or resume that.

    Args:
        config: A .toml or .json file, as docs/training.md explains, or a preset's name, such as mini/base.
        output: The run's folder, in place of the config's.
        changes: Other keys to replace, dotted, as in {"loop.steps": 100}.
        device: auto, cpu, cuda, cuda:N or mps.
        on_status: Shown the curves as they are logged.
        on_note: Told of slow work between steps, such as a sample sheet.

    Returns:
        The folder of the trained model or adapter.
    """
    changes = {**(changes or {}), **({} if output is None else {"output": str(output)})}
    run = read_config(RunConfig, file_or_preset(config, "configs"), "training config", changes)
    return train_task(run.task, run.loop, run.output, device, on_status, on_note)
