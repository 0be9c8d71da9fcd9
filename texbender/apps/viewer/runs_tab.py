"""Browse the data sets and evaluations in one folder. Nothing in it is served as a file."""

import base64
import os
import re
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np

from texbender import Dataset
from texbender.apps.viewer.drawings import on_grey
from texbender.apps.viewer.widgets import QUICK, plain_errors
from texbender.errors import InputError
from texbender.files import read_bytes
from texbender.toolkit import MANIFEST_FILE, PAGE_FILE, load_picture, read_table

_DEEPEST = 3  # folders below the root that are searched for runs
_MOST_SHEET_BYTES = 24 << 20  # of contact sheets put into one report's page; more would stall the browser
_MOST_FAILURES = 500  # rows of a data set's table that are shown
_NARROW_STYLE = (
    "table, figure { max-width: 100%; overflow-x: auto } html table { display: block }"
    "@media (max-width: 600px) { html body { margin: .5rem } }"
)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class RunsTab:
    """A choice of the runs below `root`, and the chosen one's views or report."""

    def __init__(self, tab: gr.Tab, root: Path) -> None:
        self.root = root.resolve()
        self.run = gr.Dropdown([], label="Data set or evaluation", elem_id="run")
        self.asset = gr.Dropdown([], label="Asset", visible=False)
        self.views = gr.Gallery(label="Views", columns=6, visible=False, buttons=[], elem_id="views")
        self.page = gr.HTML(elem_id="report")
        outputs = [self.asset, self.views, self.page]
        listed = tab.select(self._listed, self.run, self.run, **QUICK)
        listed.then(self._opened, [self.run, self.asset], outputs, **QUICK)
        self.run.input(self._opened, self.run, outputs, trigger_mode="always_last", **QUICK)
        self.asset.input(self._views, [self.run, self.asset], self.views, trigger_mode="always_last", **QUICK)

    def found(self) -> dict[str, Path]:
        """The folder of each run, by its name."""
        runs = {}
        for top, folders, files in os.walk(self.root):
            relative = Path(top).relative_to(self.root)
            if is_run := MANIFEST_FILE in files or PAGE_FILE in files:
                runs[relative.as_posix() if relative.parts else self.root.name] = Path(top)
            folders[:] = [] if is_run or len(relative.parts) >= _DEEPEST else sorted(folders)
        return runs

    def _inside(self, path: Path) -> Path:
        """Returns `path`, unless it is a link that leads out of the root."""
        if not path.resolve().is_relative_to(self.root):
            raise InputError(f"{path.name} is a link that leads out of the folder of runs.")
        return path

    def _listed(self, chosen: str | None) -> gr.Dropdown:
        names = list(self.found())
        return gr.Dropdown(names, value=chosen if chosen in names else next(iter(names), None))

    def _opened(self, name: str | None, number: int | None = None) -> list[Any]:
        hidden = [gr.Dropdown(value=None, visible=False), gr.Gallery(visible=False)]
        if (folder := self.found().get(name or "")) is None:
            return [*hidden, "<p>The folder has no data set or evaluation yet.</p>"]
        with plain_errors(lambda text: text.replace(f"{self.root}{os.sep}", "")):
            if (folder / PAGE_FILE).exists():
                return [*hidden, self._report(folder)]
            assets = [(row["file_identifier"], number) for number, row in enumerate(Dataset(folder).rows)]
            failures = read_table(self._inside(folder / "failures.csv"), ["cause"])
        rows = [list(failures[0]), *(row.values() for row in failures[:_MOST_FAILURES])] if failures else []
        cells = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
        number = number if number is not None and number < len(assets) else 0
        return [
            gr.Dropdown(assets, value=number if assets else None, visible=True),
            gr.Gallery(self._views(name, number) if assets else None, visible=True),
            f"<p>{len(assets)} assets were built, and {len(failures)} failed.</p>"
            f'<div class="wide" tabindex="0"><table>{cells}</table></div>',
        ]

    def _views(self, name: str | None, number: int) -> list[np.ndarray]:
        with plain_errors():
            example = Dataset(self.found()[name or ""])[number]
            paths = sorted(example.layout.transforms(example.sha256).parent.glob("*.png"))
            pictures = [load_picture(self._inside(path)) for path in paths]
        return [p.rgb if p.alpha is None else on_grey(np.dstack([p.rgb, p.alpha])) for p in pictures]

    def _report(self, folder: Path) -> str:
        """The report in a frame that may run no script and load nothing, with as many of its sheets as fit."""
        bytes_left = _MOST_SHEET_BYTES

        def embedded(match: re.Match[str]) -> str:
            nonlocal bytes_left
            data = read_bytes(self._inside(folder / match[1])) if bytes_left > 0 else b""
            bytes_left -= len(data)
            return f'src="data:image/png;base64,{base64.b64encode(data).decode()}"'

        page = read_bytes(self._inside(folder / PAGE_FILE)).decode(errors="replace")
        page = re.sub(r'src="(sheets/\d+\.png)"', embedded, page)
        page = f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><style>{_NARROW_STYLE}</style>{page}'
        return f'<iframe sandbox title="Report" style="width:100%;height:80vh" srcdoc="{escape(page)}"></iframe>'
