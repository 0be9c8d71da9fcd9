"""Texture a 3D mesh from reference pictures."""

from typing import TYPE_CHECKING

from texbender.errors import InputError
from texbender.lazy import on_first_use

if TYPE_CHECKING:
    from texbender.assets.inspection import inspect
    from texbender.assets.subject.parts import MeshPart
    from texbender.completion.completer import Completed, Completer, CompletionTask
    from texbender.datasets.build import build_dataset
    from texbender.datasets.loading import Dataset
    from texbender.evaluation.run import evaluate
    from texbender.exports.api import export
    from texbender.exports.pictures import render_file
    from texbender.models.trellis import load_model
    from texbender.renderers.asset import render, turntable
    from texbender.renderers.camera import Camera
    from texbender.texturing.api import texture
    from texbender.texturing.batch.run import texture_many
    from texbender.texturing.options import TextureOptions
    from texbender.texturing.preview import Preview
    from texbender.texturing.report import Report
    from texbender.texturing.result import Result
    from texbender.texturing.session.session import Session
    from texbender.texturing.session.states import ViewState
    from texbender.texturing.session.views import SessionView
    from texbender.training.run import train

__version__ = "0.4.0"
__all__ = [
    "Camera",
    "Completed",
    "Completer",
    "CompletionTask",
    "Dataset",
    "InputError",
    "MeshPart",
    "Preview",
    "Report",
    "Result",
    "Session",
    "SessionView",
    "TextureOptions",
    "ViewState",
    "build_dataset",
    "evaluate",
    "export",
    "inspect",
    "load_model",
    "render",
    "render_file",
    "texture",
    "texture_many",
    "train",
    "turntable",
]

_HOMES = {
    "Camera": "renderers.camera",
    "Completed": "completion.completer",
    "Completer": "completion.completer",
    "CompletionTask": "completion.completer",
    "Dataset": "datasets.loading",
    "MeshPart": "assets.subject.parts",
    "Preview": "texturing.preview",
    "Report": "texturing.report",
    "Result": "texturing.result",
    "Session": "texturing.session.session",
    "SessionView": "texturing.session.views",
    "TextureOptions": "texturing.options",
    "ViewState": "texturing.session.states",
    "build_dataset": "datasets.build",
    "evaluate": "evaluation.run",
    "export": "exports.api",
    "inspect": "assets.inspection",
    "load_model": "models.trellis",
    "render": "renderers.asset",
    "render_file": "exports.pictures",
    "texture": "texturing.api",
    "texture_many": "texturing.batch.run",
    "train": "training.run",
    "turntable": "renderers.asset",
}
__getattr__ = on_first_use(__name__, _HOMES)
