"""metrics.json, a CSV of every item, and a page with contact sheets."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from texbender.arrays import Array
from texbender.assets.pictures import encode_png
from texbender.evaluation.metrics import frechet_distance, frechet_pseudo_values, paired_difference
from texbender.evaluation.scores import REFERENCE, Scores
from texbender.files import write_bytes
from texbender.jobs.tables import write_table

METRICS_FILE = "metrics.json"
TABLE_FILE = "per_item.csv"
PAGE_FILE = "report.html"
SHEET_FOLDER = "sheets"
_MOST_SHEETS = 200  # more would make the page slow to open


@dataclass(frozen=True)
class Heading:
    """What a report says besides the scores."""

    title: str
    settings: dict[str, Any]
    methods: dict[str, dict[str, Any]]  # each one's settings
    baseline: str
    reference: str  # what results are compared with
    legend: dict[str, str]  # what each metric is
    unavailable: dict[str, str]  # metrics that were asked for, each with the reason
    sheet_columns: list[str]  # what each picture in a contact sheet's row shows


@dataclass
class _Tally:
    """Figures by method and metric, over the items on which every method succeeded, so that they compare."""

    compared: int = 0
    values: dict[str, dict[str, list[float]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    features: dict[str, dict[str, list[Array]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    curves: dict[str, dict[str, list[Any]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    jackknifed: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, by_method: dict[str, Scores]) -> None:
        self.compared += 1
        for method, scores in by_method.items():
            for name, value in scores.values.items():
                self.values[method][name].append(value)
            for name, vectors in scores.features.items():
                self.features[method][name].append(vectors)
            for name, curve in scores.curves.items():
                self.curves[method][name].append(curve)

    def summary(self, heading: Heading, method: str) -> dict[str, Any]:
        """The method's entry in metrics.json: its means and spreads, and its paired differences from the baseline."""
        own = self.values[method]
        means = {name: float(np.mean(column)) for name, column in own.items()}
        for name, parts in self.features[method].items():
            if len(made := np.concatenate(parts)) > 1:
                means[name] = frechet_distance(made, np.concatenate(self.features[REFERENCE][name]))
        pseudo_values = self._pseudo_values(method)
        ours = own | pseudo_values
        baseline = heading.baseline
        theirs = {} if method == baseline else self.values[baseline] | self._pseudo_values(baseline)
        differences = {n: paired_difference(np.array(ours[n]), np.array(theirs[n])) for n in ours if n in theirs}
        return {
            "settings": heading.methods[method],
            "mean": means,
            "std": {name: float(np.std(column, ddof=1)) for name, column in own.items() if len(column) > 1},
            "difference_from_baseline": differences,
            "pseudo_values": pseudo_values,
            "curves": {name: np.mean(curves, 0).tolist() for name, curves in self.curves[method].items()},
        }

    def _pseudo_values(self, method: str) -> dict[str, list[float]]:
        """Of each Fréchet distance. With an item left out, two must remain."""
        if method not in self.jackknifed:
            features = self.features[method] if self.compared > 2 else {}
            self.jackknifed[method] = {
                name: frechet_pseudo_values(parts, self.features[REFERENCE][name]).tolist()
                for name, parts in features.items()
            }
        return self.jackknifed[method]


def write_report(folder: Path, heading: Heading, results: Iterable[tuple[str, dict[str, Scores]]]) -> dict[str, Any]:
    """Write the table, the contact sheets, the page, and last of all metrics.json.

    Args:
        folder: Where to write.
        heading: The title, the settings and the methods.
        results: Each item's name, and its scores by method, the reference's included.

    Returns:
        The contents of metrics.json.
    """
    rows = []
    sheets = []
    failures = []
    tally = _Tally()
    for number in range(_MOST_SHEETS):
        (folder / _sheet_name(number)).unlink(missing_ok=True)
    for number, (item, by_method) in enumerate(results):
        failed = {method: scores.failure for method, scores in by_method.items() if scores.failure}
        failures += [{"item": item, "method": method, "cause": cause} for method, cause in failed.items()]
        rows += [{"item": item, "method": m, "failure": failed.get(m)} | by_method[m].values for m in heading.methods]
        strips = {method: scores.strip for method, scores in by_method.items() if scores.strip is not None}
        if strips and number < _MOST_SHEETS:
            write_bytes(folder / _sheet_name(number), encode_png(np.vstack(list(strips.values()))))
            sheets.append({"item": item, "file": _sheet_name(number), "rows": list(strips)})
        if not failed:
            tally.add(by_method)
    summary: dict[str, Any] = {
        "title": heading.title,
        "settings": heading.settings,
        "items": len(rows) // len(heading.methods),
        "compared": tally.compared,
        "baseline": heading.baseline,
        "reference": heading.reference,
        "sheet_columns": heading.sheet_columns,
        "unavailable": heading.unavailable,
        "methods": {method: tally.summary(heading, method) for method in heading.methods},
        "failures": failures,
    }
    names = [name for name in heading.legend if any(name in row for row in rows)]
    write_table(folder / TABLE_FILE, ["item", "method", *names, "failure"], rows)
    write_bytes(folder / PAGE_FILE, _page(heading, summary, sheets).encode(errors="replace"))
    write_bytes(folder / METRICS_FILE, json.dumps(summary, indent=2).encode())
    return summary


def _sheet_name(number: int) -> str:
    return f"{SHEET_FOLDER}/{number}.png"


def _page(heading: Heading, summary: dict[str, Any], sheets: list[Any]) -> str:
    measured = {name for method in summary["methods"].values() for name in method["mean"]}
    shown = [name for name in heading.legend if name in heading.unavailable or name in measured]
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return pages.get_template("report.html.jinja").render(**summary, heading=heading, metrics=shown, sheets=sheets)
