"""What the page's parts share: how events reach a workspace, and the 3D view."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from texbender.apps.viewer.visits import Visit, Visits
from texbender.errors import InputError

Properties = dict[Any, dict[str, Any]]
"""For each component, how it should now look."""

# Gradio's options for each kind of event. None waits for a job. Actions run one at a time, to keep their order.
QUICK: dict[str, Any] = {"concurrency_id": "look", "concurrency_limit": 1, "api_visibility": "private"}
SILENT: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
LATEST: dict[str, Any] = SILENT | {"trigger_mode": "always_last", "concurrency_id": "show", "concurrency_limit": 4}
_IN_ORDER: dict[str, Any] = SILENT | {"concurrency_id": "act", "concurrency_limit": 1}
_VIEW_HEIGHT = 400  # pixels
_VIEW_CAMERA = (55, 72, None)  # degrees around and down from the top, for a three-quarter view; the distance is fitted
_VIEW_BACKDROP = (0.85, 0.85, 0.85, 1)  # a light grey, against which white assets still show


class Wiring:
    """Connects events to their visitor's workspace. Each action changes `redraw_token`, which redraws the page."""

    def __init__(self, visits: Visits) -> None:
        self.visits = visits
        self.redraw_token = gr.State("")

    def act(
        self,
        triggers: Sequence[Any],
        action: Callable[[Visit, dict[Any, Any], Any], None],
        inputs: Sequence[Any] = (),
        each: bool = False,
        js: str | None = None,
    ) -> None:
        """Connect events to an action.

        Args:
            triggers: The events.
            action: Called with the visit, the values of `inputs` by component, and the event's own data.
            inputs: The components whose values it needs.
            each: Whether each of several events in quick succession counts, or only the last.
            js: A script that changes the values first, in the browser.
        """

        def acted(request: gr.Request, event: gr.EventData, *values: Any) -> str:
            action(self.visit(request), dict(zip(inputs, values, strict=True)), event)
            return uuid.uuid4().hex

        mode = "multiple" if each else "always_last"
        gr.on(triggers, acted, list(inputs), self.redraw_token, js=js, trigger_mode=mode, **_IN_ORDER)

    def visit(self, request: gr.Request) -> Visit:
        """The visit of the page that sent `request`."""
        return self.visits.of(request.session_hash)

    def draw_models(
        self, triggers: Sequence[Any], views: list[Any], chosen: Callable[..., list[Path | None]], inputs: list[Any]
    ) -> None:
        """On any of `triggers`, give the 3D `views` the files that are `chosen` from a snapshot and the `inputs`.

        Gradio's view stays blank if its file comes before it shows. So it gets an event of its own, and a new address.
        """

        def drawn(request: gr.Request, *values: Any) -> dict[Any, str | None]:
            paths = chosen(self.visit(request).workspace.snapshot(), *values)
            addresses = [self.visits.resources.served_anew(path) if path else None for path in paths]
            return dict(zip(views, addresses, strict=True))

        gr.on(triggers, drawn, inputs, views, **LATEST)
        gr.on(triggers, None, js="() => window.texbender.awaitModel()")


def model_view(label: str, elem_id: str) -> gr.Model3D:
    """A 3D view with this `label` and `elem_id`, for `Wiring.draw_models` to fill."""
    return gr.Model3D(
        label=label,
        interactive=False,
        height=_VIEW_HEIGHT,
        camera_position=_VIEW_CAMERA,
        clear_color=_VIEW_BACKDROP,
        elem_id=elem_id,
        elem_classes="model",
    )


def static_text(name: str) -> str:
    """The text of the page's script, style or template of this `name`."""
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


@contextmanager
def plain_errors(scrub: Callable[[str], str] = str) -> Iterator[None]:
    """Turn an InputError into one that Gradio shows, with its text passed through `scrub`."""
    try:
        yield
    except InputError as error:
        raise gr.Error(escape(scrub(str(error)), quote=False), print_exception=False) from error
