"""metrics.json, a CSV of every item, and a page with contact sheets."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from texbender.arrays import Array
from texbender.assets.pictures import encode_png
from texbender.evaluation.metrics import frechet_distance, paired_difference
from texbender.evaluation.scores import REFERENCE, Scores
from texbender.files import atomic_folder, write_bytes
from texbender.jobs.tables import write_table

METRICS_FILE, TABLE_FILE, PAGE_FILE, SHEET_FOLDER = "metrics.json", "per_item.csv", "report.html", "sheets"
_MOST_SHEETS = 200


@dataclass(frozen=True)
class Heading:
    title: str
    settings: dict[str, Any]
    methods: dict[str, dict[str, Any]]  # each one's settings
    baseline: str
    legend: dict[str, str]  # what each metric is
    unavailable: dict[str, str]  # metrics that were asked for, each with the reason
    sheet_columns: list[str]


def write_report(folder: Path, heading: Heading, results: Iterable[tuple[str, dict[str, Scores]]]) -> dict[str, Any]:
    """Means are over the items on which every method succeeded, so that they compare."""
    rows, sheets, failures, compared = [], [], [], 0
    values: dict[str, dict[str, list[float]]] = {method: defaultdict(list) for method in heading.methods}
    features: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    with atomic_folder(folder / SHEET_FOLDER, replace=True) as sheet_folder:
        for number, (item, by_method) in enumerate(results):
            failed = {method: scores.failure for method, scores in by_method.items() if scores.failure}
            failures += [{"item": item, "method": method, "cause": cause} for method, cause in failed.items()]
            rows += [{"item": item, "method": m, "failure": failed.get(m)} | by_method[m].values for m in values]
            strips = {method: scores.strip for method, scores in by_method.items() if scores.strip is not None}
            if strips and number < _MOST_SHEETS:
                (sheet_folder / f"{number}.png").write_bytes(encode_png(np.vstack(list(strips.values()))))
                sheets.append({"item": item, "file": f"{SHEET_FOLDER}/{number}.png", "rows": list(strips)})
            if failed:
                continue
            compared += 1
            for method, scores in by_method.items():
                for name, value in scores.values.items():
                    values[method][name].append(value)
                for name, vectors in scores.features.items():
                    features[method][name].append(vectors)
    summary: dict[str, Any] = {
        "title": heading.title,
        "settings": heading.settings,
        "items": len(rows) // len(heading.methods),
        "compared": compared,
        "baseline": heading.baseline,
        "unavailable": heading.unavailable,
        "methods": {method: _summary(heading, method, values, features) for method in heading.methods},
        "failures": failures,
    }
    names = [name for name in heading.legend if any(name in row for row in rows)]
    write_table(folder / TABLE_FILE, ["item", "method", *names, "failure"], rows)
    shown = [
        n
        for n in heading.legend
        if n in heading.unavailable or any(n in m["mean"] for m in summary["methods"].values())
    ]
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    page = pages.get_template("report.html.jinja").render(**summary, heading=heading, metrics=shown, sheets=sheets)
    write_bytes(folder / PAGE_FILE, page.encode(errors="replace"))
    write_bytes(folder / METRICS_FILE, json.dumps(summary, indent=2).encode())
    return summary


def _summary(
    heading: Heading,
    method: str,
    values: dict[str, dict[str, list[float]]],
    features: dict[str, dict[str, list[Array]]],
) -> dict[str, Any]:
    own, baseline = values[method], {} if method == heading.baseline else values[heading.baseline]
    means = {name: float(np.mean(column)) for name, column in own.items()}
    for name, parts in features[method].items():
        if len(made := np.concatenate(parts)) > 1:
            means[name] = frechet_distance(made, np.concatenate(features[REFERENCE][name]))
    differences = {n: paired_difference(np.array(own[n]), np.array(baseline[n])) for n in own if n in baseline}
    return {"settings": heading.methods[method], "mean": means, "difference_from_baseline": differences}
