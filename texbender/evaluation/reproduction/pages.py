"""Results as Markdown: a page for each experiment, and one table of all claims."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from texbender.evaluation.reproduction.terms import FRECHET, Experiment, Results, Scored, Table, Task, Verdict

_COSTS = ("seconds", "network_calls", "training_seconds")
_RESTORATION = ("psnr_operator", "ssim_operator", "lpips_operator", FRECHET, "psnr_original", "lpips_original", *_COSTS)
_ONE_VIEW = ("masked_psnr", "ssim", "lpips", "clip")
_TEXTURES = (*_ONE_VIEW, *(f"mv_{name}" for name in _ONE_VIEW), FRECHET, *_COSTS)
_COLUMNS: dict[Task, tuple[str, ...]] = {
    "super-resolution": _RESTORATION,
    "jpeg": _RESTORATION,
    "edges": ("mae_operator", "mse_operator", FRECHET, *_COSTS),
    "depth": ("mae_operator", "delta_operator", FRECHET, *_COSTS),
    "objaverse": _TEXTURES,
    "toys4k": _TEXTURES,
    "spiral": ("in_band", "on_spiral"),
}


@dataclass(frozen=True)
class Finding:
    """One claim, beside what was measured."""

    experiment: str
    claim: str
    paper: str
    measured: str
    verdict: Verdict


def experiment_page(
    name: str, experiment: Experiment, results: Results, findings: Sequence[Finding], scale: str
) -> str:
    """Write up one experiment.

    Args:
        name: Its name, which its picture has too.
        experiment: What was run.
        results: What came of it.
        findings: Its claims, judged.
        scale: The scale's name.

    Returns:
        Markdown.
    """
    parts = [f"# {name}: {experiment.title}", f"At the {scale} scale."]
    for table in experiment.tables:
        scored = results[table.task]
        notes = " ".join([*scored.notes, f"± is the standard deviation over {scored.unit}."])
        parts += [f"## {scored.title}", _scores(table, scored), notes]
    parts += ["## Claims", claims_table(findings)] if findings else []
    return "\n\n".join([*parts, f"![{experiment.title}]({name}.png)"]) + "\n"


def claims_table(findings: Iterable[Finding]) -> str:
    """Return the `findings` as a Markdown table."""
    rows = ([own.experiment, own.claim, own.paper, own.measured, own.verdict] for own in findings)
    return _markdown(["From", "Claim", "The paper", "Measured", "Verdict"], rows)


def _scores(table: Table, scored: Scored) -> str:
    wanted = map(scored.metric, table.columns or _COLUMNS[table.task])
    columns = [name for name in wanted if any(name in own for own in scored.means.values())]

    def cell(label: str, name: str) -> str:
        if name not in scored.means[label]:
            return ""
        samples = scored.samples[label].get(name)
        spread = 0 if samples is None or len(samples) < 2 else samples.std(ddof=1)
        return f"{scored.means[label][name]:.4g}" + (f" ± {spread:.2g}" if spread else "")

    return _markdown(["Method", *columns], ([label, *(cell(label, n) for n in columns)] for label in scored.means))


def _markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
