"""`texbender reproduce`: check what the experiments need, run them, and write their pages."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from texbender.configs import validated
from texbender.errors import InputError
from texbender.evaluation.reproduction.catalogue import EXPERIMENTS
from texbender.evaluation.reproduction.pages import Finding, claims_table, experiment_page
from texbender.evaluation.reproduction.scales import SCALES, Scale, ScaleName
from texbender.evaluation.reproduction.terms import MESH_TASKS
from texbender.evaluation.reproduction.workshop import Sources, Workshop
from texbender.extras import require_extra
from texbender.files import PathLike, read_bytes, write_bytes, write_files
from texbender.jobs.folders import JobKind, working_in
from texbender.training.loop import Status

CLAIMS_FILE = "claims.md"
_MARKER = ".reproduction"  # it holds the scale's name
_REPRODUCTION = JobKind("reproduction", lambda folder: os.path.isfile(folder / _MARKER))
_PAPER_NEEDS = {
    "pictures": "Unsplash Lite as --pictures, from `texbender image unsplash`; the diffusers extra; and access to the "
    "gated Stable Diffusion 3.5 Large. The paper took 38 to 61 A100 hours for each model.",
    "depth": "Depth Anything V2 Large, which is downloaded, and is for non-commercial use only.",
    "edges": "HED's weights, which are downloaded.",
    "meshes": "forest.exr as --light; TRELLIS.2, and access to the gated DINOv3; and 8,400 Objaverse assets, which are "
    "downloaded unless --meshes names another recipe. The paper took 34 hours on four RTX PRO 6000s for each adapter.",
    "toys4k": "toys4k_blend_files.zip in the working folder, and Blender.",
}


def experiments() -> dict[str, str]:
    """Return each experiment's title, by name."""
    return {name: experiment.title for name, experiment in EXPERIMENTS.items()}


def paper_needs(names: Sequence[str]) -> list[str]:
    """Return what the experiments with these `names` need at the paper's scale, in sentences."""
    tasks = _tasks(_chosen(names))
    kinds = tasks | {"meshes" if task in MESH_TASKS else "pictures" for task in tasks - {"spiral"}}
    tables = (table for name in _chosen(names) for table in EXPERIMENTS[name].tables if table.task != "spiral")
    models = {
        (table.task in MESH_TASKS or table.task, row.model, seed)
        for table in tables
        for row in table.rows
        for seed in range(SCALES["paper"].seeds if table.over_seeds else 1)
        if row.model
    }
    first = f"A large CUDA GPU, to train {len(models)} models." if models else "Only a CPU."
    return [first, *(text for kind, text in _PAPER_NEEDS.items() if kind in kinds)]


def reproduce(
    names: Sequence[str],
    output: PathLike,
    *,
    scale: ScaleName = "small",
    pictures: PathLike | None = None,
    meshes: PathLike | None = None,
    light: PathLike | None = None,
    changes: Mapping[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    on_note: Callable[[str], None] | None = None,
    on_status: Callable[[Status], None] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> list[Finding]:
    """Make tables and figures of the FlowBender paper, or carry on doing so.

    Args:
        names: Of `experiments()`, or "all".
        output: The folder for all data sets, models, scores and pages. Experiments share what is in it.
        scale: small, paper, or debug to check a set-up.
        pictures: A folder of photographs, for the 2D tasks.
        meshes: A folder of textured meshes, or a recipe, for texturing.
        light: forest.exr, for texturing at the paper's scale.
        changes: Keys of the scale to replace, which docs/reproducing.md lists.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: How many local processes build data and score.
        on_note: Told of each stage.
        on_status: Shown each training run's curves.
        on_progress: Called with how many items of a build or an evaluation have ended, and how many there are.

    Returns:
        These experiments' claims, beside what was measured.
    """
    chosen = _chosen(names)
    if scale not in SCALES:
        raise InputError(f"The scale must be one of {', '.join(SCALES)}, not {scale}.")
    sizes = validated(Scale, dict(SCALES[scale]) | dict(changes or {}))
    sources = Sources(*(None if path is None else Path(path).absolute() for path in (pictures, meshes, light)))
    _check_sources(_tasks(chosen), sources, sizes, Path(output))
    require_extra("train", "Reproducing the paper")
    require_extra("metrics", "Reproducing the paper")
    note = on_note or (lambda message: None)
    findings = []
    with working_in(output, _REPRODUCTION) as folder:
        marker = folder / _MARKER
        if marker.exists() and (earlier := read_bytes(marker).decode()) != scale:
            raise InputError(f"{output} holds a reproduction at the {earlier} scale. Choose another folder.")
        write_bytes(marker, scale.encode())
        workshop = Workshop(folder, sizes, sources, device, workers, note, on_status, on_progress)
        for name in chosen:
            findings += _run(name, workshop, scale)
            note(f"Wrote {Path(output, name)}.md")
    return findings


def _chosen(names: Sequence[str]) -> list[str]:
    names = [names] if isinstance(names, str) else names
    if unknown := [name for name in names if name not in (*EXPERIMENTS, "all")]:
        raise InputError(f"There is no experiment {unknown[0]}. They are {', '.join(EXPERIMENTS)}, and all.")
    return list(EXPERIMENTS if "all" in names else dict.fromkeys(names))


def _tasks(names: Sequence[str]) -> set[str]:
    return {table.task for name in names for table in EXPERIMENTS[name].tables}


def _check_sources(tasks: set[str], sources: Sources, scale: Scale, output: Path) -> None:
    """Before any training, so that a long run does not stop halfway for want of one."""
    needed = {}
    if tasks - {"spiral", *MESH_TASKS}:
        needed["--pictures, a folder of photographs"] = sources.pictures
    if tasks & set(MESH_TASKS) and scale.is_paper:
        needed["--light, the file forest.exr"] = sources.light
    elif tasks & set(MESH_TASKS):
        needed["--meshes, a folder of textured meshes"] = sources.meshes
    if "toys4k" in tasks and scale.is_paper:
        needed["Toys4K's zip"] = Path("toys4k_blend_files.zip")
    for what, path in needed.items():
        if path is None or not path.exists():
            raise InputError(f"This needs {what}." + (f" There is no {path}." if path else ""))
        if output.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{output} is inside {path}, so its figures would be taken for data. Choose another.")


def _run(name: str, workshop: Workshop, scale: str) -> list[Finding]:
    from texbender.evaluation.reproduction.figures import drawn  # matplotlib comes with an extra

    experiment = EXPERIMENTS[name]
    folder = workshop.folder
    results = {table.task: workshop.scored(table) for table in experiment.tables}
    findings = []
    for claim in experiment.claims:
        verdict, measured = claim.judge(results)
        findings.append(Finding(name, claim.text, claim.paper, measured, verdict))
    record = {
        "scale": workshop.scale.model_dump(mode="json"),
        "means": {task: scored.means for task, scored in results.items()},
        "curves": {task: scored.curves for task, scored in results.items()},
        "claims": list(map(asdict, findings)),
    }
    write_files(
        {
            folder / f"{name}.png": drawn(experiment, results, workshop),
            folder / f"{name}.md": experiment_page(name, experiment, results, findings, scale).encode(),
            folder / f"{name}.json": json.dumps(record, indent=2).encode(),
        }
    )
    _write_claims(folder, scale)
    return findings


def _write_claims(folder: Path, scale: str) -> None:
    """Of every experiment that has been run in the folder, naming those that have not."""
    done = [name for name in EXPERIMENTS if (folder / f"{name}.json").exists()]
    findings = [Finding(**own) for name in done for own in json.loads(read_bytes(folder / f"{name}.json"))["claims"]]
    parts = [f"# The paper's claims, at the {scale} scale", claims_table(findings)]
    if missing := [name for name, experiment in EXPERIMENTS.items() if experiment.claims and name not in done]:
        parts.append(f"Not run yet: {', '.join(missing)}.")
    write_bytes(folder / CLAIMS_FILE, ("\n\n".join(parts) + "\n").encode())
