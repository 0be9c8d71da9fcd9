"""Each experiment's picture."""

import io
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from texbender.evaluation.reproduction.catalogue import SPIRAL_SHARES, SPIRAL_WIDTHS, THRESHOLDS
from texbender.evaluation.reproduction.terms import FRECHET, Experiment, Results, Row, Scored, Table
from texbender.evaluation.reproduction.workshop import Workshop
from texbender.flow import Step
from texbender.imaging import spiral
from texbender.training.spiral import GUIDANCE_SCALE

_PANEL_INCHES = 3.6
_TILE_INCHES = 0.9  # of one picture in a contact sheet
_TILES_ACROSS = 16
_DPI = 140
_PAPER_SHARE_ACROSS = 0.8
_SHOWN_QUARTER = 2  # the green one, as in the paper
_SHOWN_TIME = 0.7
_TRAJECTORIES = 6


def drawn(experiment: Experiment, results: Results, workshop: Workshop) -> bytes:
    """Return the PNG of an `experiment` with these `results`. The spiral's models come from the `workshop`."""
    table = experiment.tables[0]
    scored = results[table.task]
    match experiment.drawing:
        case "sheets":
            figure = _sheets(list(results.values()))
        case "shortcut":
            figure = _shortcut(scored)
        case "correction":
            figure = _correction(scored)
        case "budgets":
            figure = _budgets(table, scored, workshop.scale.spiral_steps)
        case "trajectories" | "guidance scales":
            figure = _spirals(table, workshop, with_steps=experiment.drawing == "trajectories")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    return png.getvalue()


def _panels(rows: int, columns: int) -> tuple[Figure, Any]:
    figure = Figure((columns * _PANEL_INCHES, rows * _PANEL_INCHES), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _sheets(tables: list[Scored]) -> Figure:
    """For each table, a few items side by side, with a row for the reference and for each method."""
    heights = [len(scored.means) + 2 for scored in tables]
    figure = Figure(((_TILES_ACROSS + 3) * _TILE_INCHES, sum(heights) * _TILE_INCHES), layout="constrained")
    panels: Any = figure.subplots(len(tables), squeeze=False, height_ratios=heights)
    for scored, (axes,) in zip(tables, panels, strict=True):
        shown = scored.sheets[: _TILES_ACROSS // len(scored.sheet_columns)]
        labels = ["reference", *scored.means]
        columns = scored.sheet_columns * len(shown)
        axes.imshow(
            np.hstack([np.asarray(Image.open(path)) for path in shown]), extent=(0, len(columns), len(labels), 0)
        )
        axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns, fontsize="small")
        axes.tick_params(length=0)
        axes.set_title(scored.title)
    return figure


def _shortcut(scored: Scored) -> Figure:
    figure, ((zero_order, first_order, *by_threshold),) = _panels(1, 5)
    for axes, mode in ((zero_order, "residual"), (first_order, "feedback-clean")):
        curves = scored.curves[f"{mode}, t_thresh 1"]
        axes.plot(curves["t"], curves["shortcut_cosine"])
        axes.set(title=mode, xlabel="t", ylabel="cosine with the shortcut's feedback")
    for axes, metric in zip(by_threshold, (scored.metric(FRECHET), "psnr_operator", "network_calls"), strict=True):
        axes.set(xlabel="t_thresh", ylabel=metric)
        if metric not in scored.means["standard"]:
            axes.set_title("not measured")
            continue
        for mode in ("residual", "feedback-clean"):
            axes.plot(
                THRESHOLDS, [scored.means[f"{mode}, t_thresh {t:g}"][metric] for t in THRESHOLDS], "o-", label=mode
            )
        axes.axhline(scored.means["standard"][metric], color="grey", linestyle="--", label="standard")
        axes.legend()
    return figure


def _correction(scored: Scored) -> Figure:
    figure, ((share, cosine),) = _panels(1, 2)
    (curves,) = scored.curves.values()
    share.plot(curves["t"], curves["correction_share_across"], "o-", label="here")
    share.axhline(_PAPER_SHARE_ACROSS, color="grey", linestyle="--", label="the paper")
    share.set(xlabel="t", ylabel="share of the correction across the gradient", ylim=(0, 1.02))
    share.legend()
    cosine.plot(curves["t"], curves["correction_cosine"], "o-")
    cosine.set(xlabel="t", ylabel="cosine with the way down the error")
    return figure


def _budgets(table: Table, scored: Scored, full_steps: int) -> Figure:
    figure, panels = _panels(2, len(SPIRAL_WIDTHS))
    for metric, row_of_panels in zip(("in_band", "on_spiral"), panels, strict=True):
        for width, axes in zip(SPIRAL_WIDTHS, row_of_panels, strict=True):
            for name in ("standard", "feedback"):
                rows = [r for r in table.rows if r.model and r.model.width == width and r.label.startswith(name)]
                by_seed = np.array([scored.samples[row.label][metric] for row in rows])
                steps = full_steps * np.array(SPIRAL_SHARES)
                axes.plot(steps, by_seed.mean(1), "o-", label=name)
                axes.fill_between(steps, by_seed.min(1), by_seed.max(1), alpha=0.2)
            axes.set(title=f"width {width}", xscale="log", xlabel="training steps", ylabel=metric, ylim=(0, 1.02))
    panels[0][0].legend()
    return figure


def _spirals(table: Table, workshop: Workshop, with_steps: bool) -> Figure:
    figure, panels = _panels(1 + with_steps, 1 + len(table.rows))
    truth = spiral.draw_points(10_000, torch.Generator().manual_seed(0))
    panels[0][0].imshow(spiral.panel("truth", *truth))
    for number, row in enumerate(table.rows, 1):
        assert row.model is not None
        steps: list[Step] = []
        points, quarter = workshop.spiral(row.model, 0).points(row.guidance * GUIDANCE_SCALE, 0, steps.append)
        panels[0][number].imshow(spiral.panel(row.label, points, quarter))
        if with_steps:
            chosen = (quarter == _SHOWN_QUARTER).nonzero()[:_TRAJECTORIES, 0]
            panels[1][number].plot(*truth[0][truth[1] == _SHOWN_QUARTER].T, ",", color="0.6")
            _trajectories(panels[1][number], row, steps, points, chosen)
    for axes in (*panels[0], panels[-1][0]):
        axes.set_axis_off()
    if with_steps:
        panels[1][0].legend(
            *panels[1][-1].get_legend_handles_labels(), loc="center", title=f"Arrows at t = {_SHOWN_TIME}"
        )
    return figure


def _trajectories(axes: Any, row: Row, steps: list[Step], ends: torch.Tensor, chosen: torch.Tensor) -> None:
    """The `chosen` points' paths. Each arrow is a velocity, drawn as far as it would lead in the time that is left."""
    colour = spiral.COLOURS[_SHOWN_QUARTER]
    paths = torch.stack([*(spiral.to_plane(step.x_t[chosen]) for step in steps), ends[chosen]])
    axes.plot(paths[..., 0], paths[..., 1], color=colour, linewidth=0.7)
    axes.plot(*ends[chosen].T, "o", color=colour)
    before, step = next(pair for pair in pairwise(steps) if pair[1].t >= _SHOWN_TIME)
    elapsed = step.t - before.t
    moved = (step.x_t - before.x_t) / elapsed - before.v  # by guidance, which changes x_t and not v
    first = step.v if step.v_look_ahead is None else step.v_look_ahead
    arrows = {"first pass": (first, "grey"), "correction": (step.v + moved - first, "purple")}
    start = spiral.to_plane(step.x_t[chosen])
    for label, (velocity, shade) in (arrows | {"step taken": (step.v + moved, colour)}).items():
        reach = spiral.to_plane((step.x_t + (1 - step.t) * velocity)[chosen]) - start
        axes.quiver(*start.T, *reach.T, color=shade, angles="xy", scale_units="xy", scale=1, width=0.007, label=label)
    axes.set(title=row.label, aspect="equal", xlim=(-9, 7), ylim=(-12, 4))
