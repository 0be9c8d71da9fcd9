"""Browse the data sets and evaluations in one folder. Nothing in it is served as a file."""

import base64
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from texbender import Dataset
from texbender.apps.viewer import drawings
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


class Runs:
    """The runs below `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def found(self) -> dict[str, Path]:
        """The folder of each run, by its name."""
        runs = {}
        for top, folders, files in os.walk(self.root):
            relative = Path(top).relative_to(self.root)
            if is_run := MANIFEST_FILE in files or PAGE_FILE in files:
                runs[relative.as_posix() if relative.parts else self.root.name] = Path(top)
            folders[:] = [] if is_run or len(relative.parts) >= _DEEPEST else sorted(folders)
        return runs

    def described(self, name: str) -> dict[str, Any]:
        """What the page shows of the run with this `name`: a report, or a data set's assets and failures."""
        folder = self._folder(name)
        if (folder / PAGE_FILE).exists():
            return {"isReport": True}
        assets = [row["file_identifier"] for row in Dataset(folder).rows]
        failures = read_table(self._inside(folder / "failures.csv"), ["cause"])
        rows = [list(failures[0]), *(list(row.values()) for row in failures[:_MOST_FAILURES])] if failures else []
        summary = f"{len(assets)} assets were built, and {len(failures)} failed."
        return {"isReport": False, "assets": assets, "summary": summary, "failures": rows}

    def views(self, name: str, number: int) -> list[str]:
        """The views of the asset with this `number` in the data set called `name`, as data URLs."""
        dataset = Dataset(self._folder(name))
        if not 0 <= number < len(dataset.rows):
            raise InputError(f"That asset is no longer in {name}.")
        example = dataset[number]
        paths = sorted(example.layout.transforms(example.sha256).parent.glob("*.png"))
        pictures = [load_picture(self._inside(path)) for path in paths]
        flat = [own.rgb if own.alpha is None else drawings.on_grey(np.dstack([own.rgb, own.alpha])) for own in pictures]
        return [_data_url(drawings.jpeg(pixels), "jpeg") for pixels in flat]

    def report(self, name: str) -> str:
        """The page of the evaluation called `name`, with as many of its sheets as fit. A missing one is named."""
        folder = self._folder(name)
        bytes_left = _MOST_SHEET_BYTES

        def embedded(match: re.Match[str]) -> str:
            nonlocal bytes_left
            if bytes_left <= 0:
                return f"<p>{match[1]} is left out, to keep this page small.</p>"
            try:
                data = read_bytes(self._inside(folder / match[1]))
            except InputError:
                return f"<p>{match[1]} is missing.</p>"
            bytes_left -= len(data)
            return match[0].replace(match[1], _data_url(data, "png"), 1)

        page = read_bytes(self._inside(folder / PAGE_FILE)).decode(errors="replace")
        return re.sub(r'<img [^>]*?src="(sheets/\d+\.png)"[^>]*>', embedded, page) + f"<style>{_NARROW_STYLE}</style>"

    def scrubbed(self, text: str) -> str:
        """`text` without the root's path."""
        return text.replace(f"{self.root}{os.sep}", "")

    def _folder(self, name: str) -> Path:
        if (folder := self.found().get(name)) is None:
            raise InputError(f"{name} is no longer in the folder of runs.")
        return folder

    def _inside(self, path: Path) -> Path:
        """Returns `path`, unless it is a link that leads out of the root."""
        if not path.resolve().is_relative_to(self.root):
            raise InputError(f"{path.name} is a link that leads out of the folder of runs.")
        return path


def _data_url(data: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
