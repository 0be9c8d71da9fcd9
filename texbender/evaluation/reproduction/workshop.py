"""Build the data, train the models and score the rows that a table needs. Whatever is done already is kept."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from texbender.datasets.build import build_dataset
from texbender.errors import InputError
from texbender.evaluation.images import evaluate_images
from texbender.evaluation.report import SHEET_FOLDER, TABLE_FILE
from texbender.evaluation.reproduction.scales import Scale
from texbender.evaluation.reproduction.terms import MESH_TASKS, Row, Scored, Table, Task, Trained
from texbender.evaluation.run import evaluate
from texbender.imaging import spiral
from texbender.jobs.tables import read_table
from texbender.training.loop import CHECKPOINT_FILE, Status
from texbender.training.run import train
from texbender.training.spiral import GUIDANCE_SCALE, Spiral, SpiralSettings, trained_spiral
from texbender.training.state import seconds_trained

# HED and Depth Anything would take a CPU days, so below the paper's scale these closed forms take their places.
_STAND_INS = {"edges": "sobel", "depth": "shading"}
_PAPER_RATES = {"super-resolution": 0.5, "depth": 0.001, "edges": 0.01, "objaverse": 0.1, "toys4k": 0.1}
_MINI_GUIDANCE = 1.5  # times Polyak's step, as in the preset mini/table
_MINI_LARGEST_MOVE = 0.3
# The alignment loss's weights, at the paper's scale and below it. The small models' errors are in smaller units.
_PICTURE_ALIGNMENT = {True: 0.5, False: 10.0}
_TEXTURE_ALIGNMENT = {True: 5e-3, False: 5.0}
_PICTURE_ALIGNMENT_AFTER = 0.8
_CONDITION_DROPOUT = 0.1  # of the small standard model, whose CFG needs it
_CROP = 64  # pixels, of the small models' training pictures
_VISITS = 2  # to each batch, in single-pass training
_WARM_UP_SHARE = 0.05
_SAVES = 10  # in a run


@dataclass(frozen=True)
class Sources:
    """The user's data."""

    pictures: Path | None = None
    meshes: Path | None = None
    light: Path | None = None


@dataclass
class Workshop:
    """One reproduction's folder, in which experiments share their data sets, models and scores."""

    folder: Path
    scale: Scale
    sources: Sources
    device: str
    workers: int | None
    on_note: Callable[[str], None]
    on_status: Callable[[Status], None] | None
    on_progress: Callable[[int, int], None] | None
    _exports: dict[tuple[str, Trained, int], Path] = field(default_factory=dict)
    _spirals: dict[tuple[Trained, int], Spiral] = field(default_factory=dict)

    def scored(self, table: Table) -> Scored:
        """Return the `table`'s results, doing whatever they still need."""
        score = self._spiral_scores if table.task == "spiral" else self._scores
        if not table.over_seeds:
            return score(table, 0)
        return _over_seeds([score(table, seed) for seed in reversed(range(self.scale.seeds))])

    def spiral(self, model: Trained, seed: int) -> Spiral:
        """Return the spiral's `model`, trained from `seed`."""
        if (model, seed) not in self._spirals:
            settings = SpiralSettings(feedback=model.mode != "standard", width=model.width or spiral.WIDTH)
            steps = max(round(model.step_share * self.scale.spiral_steps), 1)
            self.on_note(f"Training the spiral: {model.mode}, width {settings.width}, {steps} steps, seed {seed}")
            folder = self.folder / "runs" / "spiral"
            self._spirals[model, seed] = trained_spiral(settings, folder, steps, seed, self.on_status)
        return self._spirals[model, seed]

    def _spiral_scores(self, table: Table, seed: int) -> Scored:
        means = {}
        for row in table.rows:
            assert row.model is not None
            points = self.spiral(row.model, seed).points(row.guidance * GUIDANCE_SCALE, seed)
            means[row.label] = spiral.accuracy(*points)
        return Scored("The spiral", "seeds", means, {})

    def _scores(self, table: Table, seed: int) -> Scored:
        task = table.task
        exports = {row.label: self._export(task, row.model, seed) for row in table.rows if row.model}
        methods = {row.label: self._method(task, row, exports.get(row.label)) for row in table.rows}
        report = self.folder / "scores" / task
        summary = (self._evaluate_textures if task in MESH_TASKS else self._evaluate_pictures)(table, methods, report)
        if not summary["compared"]:
            raise InputError(f"Nothing could be scored for {task}: {summary['failures'][0]['cause']}")
        scored = _read_report(report, summary, "assets" if task in MESH_TASKS else "pictures")
        for label, export in exports.items():
            scored.means[label]["training_seconds"] = seconds_trained(export.parent / CHECKPOINT_FILE)
        return replace(scored, title=self._title(task))

    def _title(self, task: Task) -> str:
        if self.scale.is_paper:
            return task
        splits = {"objaverse": "your meshes' test split", "toys4k": "your meshes' validation split"}
        stand_in = (_STAND_INS | splits).get(task)
        return f"{stand_in}, in place of {task}" if stand_in else task

    def _method(self, task: Task, row: Row, export: Path | None) -> dict[str, Any]:
        """A row, as an entry in an evaluation's [methods]."""
        scale = self.scale
        steps = scale.asset_sampling_steps if task in MESH_TASKS else scale.picture_sampling_steps
        method = {"steps": steps * row.step_factor, "w": row.w, "t_thresh": row.t_thresh, "analyse": row.analyse}
        fixed_rate = row.guidance * _PAPER_RATES.get(task, 0)
        if task not in MESH_TASKS:
            rate = fixed_rate if scale.is_paper else row.guidance
            return method | {"model": export, "cfg": row.cfg, "guidance": rate or None, "polyak": not scale.is_paper}
        has_feedback = row.model is not None and row.model.mode.startswith("feedback")
        name = "guidance" if row.guidance else "feedback" if has_feedback else "open-loop"
        own: dict[str, Any] = {"method": name, "adapter": export, "cfg": None if row.cfg == 1 else row.cfg}
        if row.guidance and scale.is_paper:
            own |= {"rate": fixed_rate, "polyak": False}
        elif row.guidance:
            own |= {"rate": row.guidance * _MINI_GUIDANCE, "largest_move": _MINI_LARGEST_MOVE}
        return method | own

    def _evaluate_pictures(self, table: Table, methods: dict[str, Any], report: Path) -> dict[str, Any]:
        assert self.sources.pictures is not None
        self.on_note(f"Scoring {len(methods)} rows on {table.task}")
        return evaluate_images(
            self.sources.pictures,
            report,
            methods=methods,
            size=self.scale.picture_size,
            count=_fewest(table.count, self.scale.picture_count),
            metrics=[name for name in self.scale.metrics if name != "clip"],
            **self._running,
        )

    def _evaluate_textures(self, table: Table, methods: dict[str, Any], report: Path) -> dict[str, Any]:
        is_second = table.task == "toys4k"
        dataset = self._toys4k if is_second and self.scale.is_paper else self._training_set
        self.on_note(f"Scoring {len(methods)} rows on {table.task}")
        return evaluate(
            dataset,
            report,
            methods=methods,
            model=self.scale.model,
            split="validation" if is_second and not self.scale.is_paper else "test",
            count=_fewest(table.count, self.scale.asset_count),
            size=self.scale.asset_size,
            views=self.scale.views,
            lpips_views=None if self.scale.is_paper else 2,
            metrics=self.scale.metrics,
            precision="fastest",
            **self._running,
        )

    @property
    def _running(self) -> dict[str, Any]:
        return {"device": self.device, "workers": self.workers, "on_progress": self.on_progress}

    @cached_property
    def _training_set(self) -> Path:
        if self.scale.is_paper:
            return self._built("objaverse", self.sources.meshes or "objaverse", light=self.sources.light)
        assert self.sources.meshes is not None
        return self._built("meshes", self.sources.meshes, views=1, view_size=self.scale.asset_size, rig="mini")

    @cached_property
    def _toys4k(self) -> Path:
        return self._built("toys4k", "toys4k", light=self.sources.light)

    def _built(self, name: str, source: Path | str, **options: Any) -> Path:
        folder = self.folder / "data" / name
        self.on_note(f"Building {folder}")
        options |= {"model": self.scale.model, "resolution": self.scale.resolution, "limit": self.scale.mesh_limit}
        build_dataset(source, folder, **options, **self._running)
        return folder

    def _export(self, task: Task, model: Trained, seed: int) -> Path:
        """The trained model's folder. Both mesh tasks use the same adapters."""
        kind = "textures" if task in MESH_TASKS else task
        if (kind, model, seed) not in self._exports:
            steps = self._steps(task, model, seed)
            preset, changes = self._texture_config(model) if task in MESH_TASKS else self._picture_config(task, model)
            changes |= {"loop.steps": steps, "loop.seed": seed, "loop.sheet_items": 0} | _objective_changes(model)
            if not self.scale.is_paper:
                saves = max(steps // _SAVES // _VISITS, 1) * _VISITS
                changes |= {"loop.warmup_steps": int(_WARM_UP_SHARE * steps), "loop.save_every": saves}
            folder = self.folder / "runs" / kind / f"{_name_of(model)}-{steps}-steps-seed-{seed}"
            self.on_note(f"Training {folder}")
            self._exports[kind, model, seed] = train(
                preset, output=folder, changes=changes, device=self.device, on_status=self.on_status
            )
        return self._exports[kind, model, seed]

    def _steps(self, task: Task, model: Trained, seed: int) -> int:
        steps = self.scale.adapter_steps if task in MESH_TASKS else self.scale.picture_steps
        if model.as_long_as is not None:
            allowed, needed = (
                seconds_trained(self._export(task, other, seed).parent / CHECKPOINT_FILE)
                for other in (model.as_long_as, replace(model, as_long_as=None, step_share=1.0))
            )
            steps = round(steps * model.step_share * allowed / needed)
        visits = _VISITS if model.single_pass else 1
        return max(steps // visits, 1) * visits

    def _picture_config(self, task: Task, model: Trained) -> tuple[str, dict[str, Any]]:
        scale = self.scale
        assert self.sources.pictures is not None
        changes: dict[str, Any] = {
            "task.operator": task if scale.is_paper else _STAND_INS.get(task, task),
            "task.data.folder": str(self.sources.pictures),
            "task.data.size": scale.picture_size,
            "task.sampling_steps": scale.picture_sampling_steps,
        }
        if model.mode == "alignment":
            changes["task.objective.alignment_weight"] = _PICTURE_ALIGNMENT[scale.is_paper] * (
                model.alignment_factor or 1
            )
            changes["task.objective.alignment_after"] = _PICTURE_ALIGNMENT_AFTER
        if scale.is_paper:
            return "images/paper/super-resolution-standard", changes
        changes["task.data.crop"] = min(_CROP, scale.picture_size)
        changes["task.condition_dropout"] = _CONDITION_DROPOUT if model.mode == "standard" else 0.0
        if task in _STAND_INS:  # nearly all of the picture is to be invented, so it takes all the noise
            changes["task.temperature"] = 1.0
        return "images/small/super-resolution-standard", changes

    def _texture_config(self, model: Trained) -> tuple[str, dict[str, Any]]:
        scale = self.scale
        changes: dict[str, Any] = {
            "task.model": scale.model,
            "task.data.dataset": str(self._training_set),
            "loop.batch": scale.adapter_batch,
        }
        if model.mode == "alignment":
            changes["task.objective.alignment_weight"] = _TEXTURE_ALIGNMENT[scale.is_paper] * (
                model.alignment_factor or 1
            )
        if not scale.is_paper:
            changes["task.data.batched.view_size"] = scale.asset_size
        return f"{'paper' if scale.is_paper else 'mini'}/{model.mode}", changes


def _objective_changes(model: Trained) -> dict[str, Any]:
    given = {"mode": model.mode, "p_un": model.p_un, "alignment_after": model.alignment_after}
    changes: dict[str, Any] = {f"task.objective.{key}": value for key, value in given.items() if value is not None}
    return changes | ({"task.objective.single_pass": True, "loop.visits": _VISITS} if model.single_pass else {})


def _name_of(model: Trained) -> str:
    """Its mode, and whatever else is unusual. The steps, which the folder's name also has, stand for `as_long_as`."""
    unusual = [own.name for own in fields(model)[1:] if getattr(model, own.name) != own.default]
    return "-".join([model.mode, *(f"{name}-{getattr(model, name)}" for name in unusual if name != "as_long_as")])


def _fewest(*counts: int | None) -> int | None:
    return min(filter(None, counts), default=None)


def _read_report(report: Path, summary: dict[str, Any], unit: str) -> Scored:
    rows = read_table(report / TABLE_FILE, ["item", "method"])
    failed = {row["item"] for row in rows if row.get("failure")}
    items = list(dict.fromkeys(row["item"] for row in rows))
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in (row for row in rows if row["item"] not in failed):
        for name in summary["methods"][row["method"]]["mean"]:
            if row.get(name):
                values[row["method"]][name].append(float(row[name]))
    sheets = [report / SHEET_FOLDER / f"{number}.png" for number, item in enumerate(items) if item not in failed]
    notes = [f"{summary['compared']} of {summary['items']} {unit} were compared with {summary['reference']}."]
    notes += [f"{name} is unavailable. {reason}" for name, reason in summary["unavailable"].items()]
    return Scored(
        summary["title"],
        unit,
        {label: dict(method["mean"]) for label, method in summary["methods"].items()},
        {label: {name: np.array(column) for name, column in own.items()} for label, own in values.items()},
        {label: method["curves"] for label, method in summary["methods"].items()},
        [sheet for sheet in sheets if sheet.exists()],
        tuple(summary["sheet_columns"]),
        notes,
        {
            label: {name: np.array(column) for name, column in method["pseudo_values"].items()}
            for label, method in summary["methods"].items()
        },
    )


def _over_seeds(by_seed: list[Scored]) -> Scored:
    """Each seed's means are one sample. The sheets on disk are the last one's."""
    last = by_seed[-1]
    samples = {
        label: {name: np.array([scored.means[label][name] for scored in by_seed]) for name in own}
        for label, own in last.means.items()
    }
    means = {label: {name: float(column.mean()) for name, column in own.items()} for label, own in samples.items()}
    return replace(last, unit="seeds", means=means, samples=samples, notes=[*last.notes, f"Seeds: {len(by_seed)}."])
