"""What an experiment is made of: trained models, rows, tables and claims; and the scores that come of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from texbender.arrays import Array
from texbender.training.modes import Mode

Task = Literal["super-resolution", "jpeg", "edges", "depth", "objaverse", "toys4k", "spiral"]
MESH_TASKS = ("objaverse", "toys4k")
FRECHET = "frechet"  # stands for FID, or for the DINOv2 distance at a scale that has that in its place


@dataclass(frozen=True)
class Trained:
    """A model, as a change from its task's usual config."""

    mode: Mode
    p_un: float | None = None
    alignment_after: float | None = None
    alignment_factor: float | None = None  # on the usual weight
    single_pass: bool = False
    as_long_as: "Trained | None" = None  # it gets the steps that fit in that one's time
    width: int | None = None  # of the spiral's network
    step_share: float = 1.0  # of the spiral's usual steps, or of those that fit in `as_long_as`


@dataclass(frozen=True)
class Row:
    """One way to make samples."""

    label: str
    model: Trained | None  # None is the pre-trained texture model
    w: float = 1.0
    t_thresh: float = 1.0
    cfg: float = 1.0
    step_factor: int = 1
    guidance: float = 0.0  # FlowChef's rate, as a multiple of the one in the paper's main table
    analyse: bool = False


@dataclass(frozen=True)
class Table:
    """Rows that are scored on one task. The first is the baseline."""

    task: Task
    rows: tuple[Row, ...]
    columns: tuple[str, ...] = ()  # by default, the task's usual ones
    count: int | None = None  # of items, if fewer than the scale's
    over_seeds: bool = False  # train each model once for each of the scale's seeds


@dataclass(frozen=True)
class Scored:
    """A table's results. Each dictionary is by row and then by metric."""

    title: str
    unit: str  # what the spreads are over: pictures, assets or seeds
    means: dict[str, dict[str, float]]
    samples: dict[str, dict[str, Array]]  # one value for each unit, in the same order for every row
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    sheets: list[Path] = field(default_factory=list)  # each has the reference, and then the rows
    sheet_columns: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    pseudo_values: dict[str, dict[str, Array]] = field(default_factory=dict)  # stand for a Fréchet distance's samples

    def paired(self, label: str) -> dict[str, Array]:
        """The values of the row with this `label` that pair with other rows', by metric."""
        return self.pseudo_values.get(label, {}) | self.samples.get(label, {})

    def metric(self, name: str) -> str:
        """Return the metric that `name` stands for here."""
        if name != FRECHET:
            return name
        return "fid" if any("fid" in own for own in self.means.values()) else "frechet_dinov2"


Results = Mapping[Task, Scored]
Verdict = Literal["holds", "does not hold", "within noise", "not measured"]


@dataclass(frozen=True)
class Claim:
    """Something that the paper says, or that we aim for, and how to tell whether it is so here."""

    text: str
    paper: str
    judge: Callable[[Results], tuple[Verdict, str]]  # also gives the figures that it went by


Drawing = Literal["sheets", "shortcut", "correction", "trajectories", "guidance scales", "budgets"]


@dataclass(frozen=True)
class Experiment:
    """One table or figure."""

    title: str
    tables: tuple[Table, ...]
    claims: tuple[Claim, ...] = ()
    drawing: Drawing = "sheets"
