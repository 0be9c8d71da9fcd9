"""Texture a 3D mesh from reference pictures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from texbender.errors import InputError

if TYPE_CHECKING:
    from texbender.assets.inspection import inspect
    from texbender.datasets.build import build_dataset
    from texbender.datasets.loading import Dataset
    from texbender.evaluation.run import evaluate
    from texbender.models.trellis import load_model
    from texbender.renderers.asset import render, turntable
    from texbender.renderers.camera import Camera
    from texbender.texturing.api import texture
    from texbender.texturing.batch.run import texture_many
    from texbender.texturing.result import Result
    from texbender.training.run import train

__version__ = "0.3.0"
__all__ = [
    "Camera",
    "Dataset",
    "InputError",
    "Result",
    "build_dataset",
    "evaluate",
    "inspect",
    "load_model",
    "render",
    "texture",
    "texture_many",
    "train",
    "turntable",
]

# Imported on first use, so that `--help` and the unwrapping child process do not wait for torch.
_HOMES = {
    "Camera": "renderers.camera",
    "Dataset": "datasets.loading",
    "build_dataset": "datasets.build",
    "Result": "texturing.result",
    "evaluate": "evaluation.run",
    "inspect": "assets.inspection",
    "load_model": "models.trellis",
    "render": "renderers.asset",
    "texture": "texturing.api",
    "texture_many": "texturing.batch.run",
    "train": "training.run",
    "turntable": "renderers.asset",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'texbender' has no attribute {name!r}")
    return getattr(import_module(f"texbender.{_HOMES[name]}"), name)
