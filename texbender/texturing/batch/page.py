"""results.html: every job of a batch at a glance, with the doubtful ones first."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import jinja2

from texbender.jobs.outputs import Delivery, Inputs, Ledger, numbered

PAGE_FILE = "results.html"
_STATES = ("failed", "check", "warning", "sure")  # in the page's order
_MOST_EMBEDDED = 1000  # previews, of about 25 kB each; any further ones are linked


def write_page(folder: Path, rows: Sequence[Mapping[str, str]], previews: Sequence[Path], inputs: Inputs) -> None:
    """Write a batch's page. It needs no other file and no network, so it can be sent on.

    Args:
        folder: The batch's.
        rows: Those of results.csv.
        previews: For each row, its picture's file in that folder, which may be missing.
        inputs: What the page must not replace. If a file of the user's has its name, it takes another.
    """
    pairs = sorted(zip(rows, previews, strict=True), key=lambda pair: _STATES.index(_state(pair[0])))
    jobs = [
        {**row, "state": _state(row), "link": _link(row["output"]), "preview": _source(path, folder, number)}
        for number, (row, path) in enumerate(pairs)
    ]
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    text = pages.get_template("page.html.jinja").render(
        title=folder.name, jobs=jobs, counts=Counter(j["state"] for j in jobs)
    )
    delivery = Delivery(inputs)
    ledger = Ledger.read(folder, PAGE_FILE)
    names = chain([PAGE_FILE], (path.name for path in numbered(Path(PAGE_FILE))))
    name = next(name for name in names if delivery.is_free(ledger, name))
    delivery.add_recorded(ledger, {name: text.encode(errors="replace")})
    delivery.write()


def _state(row: Mapping[str, str]) -> str:
    if row["failure"]:
        return "failed"
    if set(row["verdict"].split(", ")) - {"sure", ""}:
        return "check"
    return "warning" if row["warnings"] else "sure"


def _link(name: str) -> str:
    return "./" + quote(name, errors="replace")


def _source(preview: Path, folder: Path, number: int) -> str:
    if not preview.is_file():
        return ""
    if number >= _MOST_EMBEDDED:
        return _link(preview.relative_to(folder).as_posix())
    return "data:image/jpeg;base64," + base64.b64encode(preview.read_bytes()).decode()
