"""The viewer's page. Events only tell the workspace what happened, and one function draws all that it holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from texbender.apps.viewer.alignment_panel import AlignmentPanel
from texbender.apps.viewer.compare_tab import CompareTab
from texbender.apps.viewer.endpoint import add_endpoint
from texbender.apps.viewer.form import SIDES, Form, Slot
from texbender.apps.viewer.inputs_panel import InputsPanel
from texbender.apps.viewer.result_panel import ResultPanel
from texbender.apps.viewer.runs_tab import RunsTab
from texbender.apps.viewer.visits import Visit, Visits
from texbender.apps.viewer.widgets import LATEST, Wiring

_TICK_SECONDS = 0.4  # between looks at a running job
_MOST_WAITING = 64  # events in Gradio's queue, beyond which it refuses more
# Runs in the browser, and puts its clock in the form's first value.
_WITH_TIMESTAMP = "(time, ...values) => [performance.now(), ...values]"


class _Page:
    """Lays out the tabs and panels, and connects their events."""

    def __init__(self, visits: Visits, runs: Path | None) -> None:
        self.wiring = Wiring(visits)
        self.timer = gr.Timer(_TICK_SECONDS, active=False)
        self.time = gr.Number(0, visible=False)  # requests can overtake each other, so each form says when it was sent
        gr.HTML(
            "<header><h1>TexBender</h1>"
            "<p>Drop in a mesh and a picture of it, and get the same mesh back, textured.</p></header>"
        )
        with gr.Tab("Texture") as texture_tab, gr.Row():
            with gr.Column(scale=2, min_width=300):
                self.inputs = InputsPanel(visits.resources)
            with gr.Column(scale=3, min_width=300), gr.Tabs() as self.steps:
                with gr.Tab("Alignment", id="alignment"):
                    self.alignment = AlignmentPanel(self.wiring)
                with gr.Tab("Result", id="result") as result_tab:
                    self.result = ResultPanel(self.wiring, [texture_tab, result_tab])
        with gr.Tab("Compare") as compare_tab:
            self.compare = CompareTab(self.wiring, compare_tab)
        if runs:
            with gr.Tab("Runs") as runs_tab:
                RunsTab(runs_tab, runs)
        self._connect()

    def _connect(self) -> None:
        wiring = self.wiring
        controls = [*self.inputs.controls, *self.compare.controls]
        form = [self.time, *controls]
        wiring.act([control.change for control in controls], self._form_action(), form, js=_WITH_TIMESTAMP)
        wiring.act([self.inputs.start.click], self._form_action("main"), form, each=True, js=_WITH_TIMESTAMP)
        wiring.act([self.compare.start.click], self._form_action(*SIDES), form, each=True, js=_WITH_TIMESTAMP)
        cancels = [self.inputs.cancel.click, self.compare.cancel.click]
        wiring.act(cancels, lambda visit, *_: visit.workspace.cancel(), each=True)
        outputs = [self.timer, self.steps]
        for panel in (self.inputs, self.alignment, self.result, self.compare):
            outputs += panel.outputs
        # A page has one of these under way at a time, so an older drawing never overtakes a newer one.
        gr.on([wiring.redraw_token.change, self.timer.tick], self._updates, None, outputs, **LATEST)

    def _form_action(self, *slots: Slot) -> Callable[[Visit, dict[Any, Any], gr.EventData], None]:
        """An action that hands over the whole form, and then asks for the results of `slots`, if there are any."""

        def action(visit: Visit, values: dict[Any, Any], _: gr.EventData) -> None:
            main = self.inputs.settings(values)
            sides = {side.slot: side.choice.applied(main, values) for side in self.compare.sides}
            if values[self.time] >= visit.form_time:
                visit.form_time = values[self.time]
                visit.workspace.set_form(Form(self.inputs.inputs(values), {"main": main, **sides}))
            if slots:
                visit.workspace.texture(*slots)

        return action

    def _updates(self, request: gr.Request) -> Any:
        """Updates for the components that should look otherwise than they were last told to."""
        visit = self.wiring.visit(request)
        snapshot = visit.workspace.snapshot()
        wanted = self.inputs.properties(snapshot) | self.alignment.properties(snapshot, visit)
        wanted |= self.result.properties(snapshot) | self.compare.properties(snapshot)
        wanted[self.timer] = {"active": bool(snapshot.jobs)}
        wanted[self.steps] = {"focus": snapshot.focus}
        updates = {}
        for component, properties in wanted.items():
            if visit.sent.get(component._id) == properties:
                continue
            visit.sent[component._id] = properties
            if component is self.steps:
                updates[component] = gr.update(selected=snapshot.focus[1])
            elif isinstance(component, gr.State):
                updates[component] = properties["value"]
            else:
                updates[component] = gr.update(**properties)
        return updates or gr.skip()


def _refusing_addresses(move: Callable[[Any], Any]) -> Callable[[Any], Any]:
    async def checked(source: Any) -> Any:
        if "://" in str(source):
            raise gr.Error("Upload the file itself: the viewer fetches no address.", print_exception=False)
        return await move(source)

    return checked


def build_page(visits: Visits, runs: Path | None) -> gr.Blocks:
    """The app for `visits`, ready to launch. It has a Runs tab if there is a folder of `runs`."""

    def on_leaving(request: gr.Request) -> None:
        visits.interrupt(request.session_hash)

    with gr.Blocks(title="TexBender", analytics_enabled=False) as app:
        _Page(visits, runs)
        add_endpoint(visits.resources)
        app.unload(on_leaving)
    for block in app.blocks.values():  # Gradio would download any address that is passed in place of a file
        block.async_move_resource_to_block_cache = _refusing_addresses(block.async_move_resource_to_block_cache)
    return app.queue(max_size=_MOST_WAITING, api_open=False)
