"""`texbender train`: from a config file to a run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from texbender.configs import Config, read_config
from texbender.files import PathLike
from texbender.training.autoencoders import AutoencoderSettings
from texbender.training.colour import ColourAutoencoderSettings
from texbender.training.flows import AdapterSettings, BaseSettings
from texbender.training.folder import train_task
from texbender.training.images import ImageSettings
from texbender.training.loop import Status
from texbender.training.settings import LoopSettings


class RunConfig(Config):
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
) -> Path:
    """Train, or resume. Returns the folder of the trained model or adapter. docs/training.md explains the config."""
    changes = {**(changes or {}), **({} if output is None else {"output": str(output)})}
    run = read_config(RunConfig, config, "training config", changes)
    return train_task(run.task, run.loop, run.output, device, on_status)
