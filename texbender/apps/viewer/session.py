"""A visitor's state, and running their slow steps so that they can be watched and cancelled."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from texbender.apps.viewer.studio import Studio
from texbender.apps.viewer.workspace import Workspace
from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.texturing.generation import Preview

# Every slow step runs here, one at a time, so users share the models and the memory safely.
WORKER = ThreadPoolExecutor(1)
QUEUED: dict[str, Any] = {"concurrency_id": "work", "concurrency_limit": 1, "api_visibility": "private"}
QUICK: dict[str, Any] = {"concurrency_id": "look", "concurrency_limit": 1, "api_visibility": "private"}

_STAGES = {
    "load": "Reading the files",
    "shape": "Studying the shape",
    "matte": "Cutting out the object",
    "camera": "Finding the camera",
    "light": "Finding the light",
    "unwrap": "Laying out UVs",
    "project": "Projecting the pictures",
    "complete": "Filling in the unseen sides",
    "voxelise": "Preparing the model's input",
    "encode": "Preparing the model's input",
    "sample": "Generating",
    "correct": "Applying the model's changes",
    "bake": "Baking the maps",
    "check": "Checking the result",
}


class CancelledError(InputError):
    pass


class _NotCopied(threading.Event):
    """Gradio makes each visitor's state by copying a first one, and a lock cannot be copied."""

    def __deepcopy__(self, memo: object) -> "_NotCopied":
        return _NotCopied()


@dataclass
class Session:
    workspace: Workspace | None = None
    textured: Mesh | None = None
    previews_3d: dict[str, Path] = field(default_factory=dict)
    cancelled: threading.Event = field(default_factory=_NotCopied)  # of the latest job that was asked for
    is_working: bool = False
    stage: tuple[str, float] = ("load", 0.0)
    previews: list[Preview] = field(default_factory=list)

    def opened(self, studio: Studio, meshes: list[str] | None, pictures: list[str] | None) -> Workspace:
        if self.workspace is None or self.workspace.uploads != (tuple(meshes or ()), tuple(pictures or ())):
            self.close()
            self.workspace = Workspace(studio, meshes, pictures)
        return self.workspace

    def close(self) -> None:
        if self.workspace:
            self.workspace.close()
        self.workspace = None

    def watched(self, work: Callable[[Callable[[str, float], None]], Any]) -> Iterator[Any]:
        """Runs `work` with a progress listener. Yields None while that goes on, and then its result."""
        cancelled = self.cancelled
        self.stage, self.previews, self.is_working = ("load", 0.0), [], True

        def listen(stage: str, fraction: float) -> None:
            if cancelled.is_set():
                raise CancelledError("Cancelled.")
            self.stage = stage, fraction

        def unless_cancelled() -> Any:
            listen("load", 0)
            return work(listen)

        future = WORKER.submit(unless_cancelled)
        try:
            while not wait([future], 0.25).done:
                yield None
        finally:
            self.is_working = False
            if not future.done():  # the visitor has left
                cancelled.set()
        yield future.result()

    def begin(self) -> str:
        self.cancelled = _NotCopied()
        return self.message_html("Waiting for its turn…")

    def cancel(self) -> Any:
        """A job that is running says so itself, once it has stopped."""
        self.cancelled.set()
        return gr.skip() if self.is_working else self.message_html("Cancelled.")

    def progress_html(self) -> str:
        stage, fraction = self.stage
        if self.cancelled.is_set():
            return self.message_html("Stopping…")
        return f'<p class="status">{_STAGES.get(stage, "Working")}… <progress value="{fraction:.2f}"></progress></p>'

    def message_html(self, text: str, notes: list[str] | None = None, kind: str = "status") -> str:
        lines = [(kind, text), *(("warning", note) for note in notes or [])]
        plain = self.workspace.scrubbed if self.workspace else str
        return "".join(f'<p class="{style}">{escape(plain(line))}</p>' for style, line in lines)

    def failure_html(self, error: InputError) -> str:
        return self.message_html(str(error), kind="status" if isinstance(error, CancelledError) else "failure")


@contextmanager
def plain_errors(scrub: Callable[[str], str] = str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise gr.Error(escape(scrub(str(error)), quote=False), print_exception=False) from error
