"""The paper's tables and figures, with what it claims of each, and two experiments of our own."""

from dataclasses import replace
from math import inf

from texbender.evaluation.reproduction.claims import beats, lies_within
from texbender.evaluation.reproduction.terms import FRECHET, Claim, Experiment, Row, Table, Task, Trained
from texbender.training.modes import Mode

STANDARD = Row("standard", Trained("standard"))
ALIGNMENT = Row("alignment", Trained("alignment"))
BY_X_T = Row("feedback-x_t", Trained("feedback-x_t"))
BY_CLEAN = Row("feedback-clean", Trained("feedback-clean"))
RESIDUAL = Row("residual", Trained("residual"))
COMBINED_X_T = Row("combined-x_t", Trained("combined-x_t"))
COMBINED_CLEAN = Row("combined-clean", Trained("combined-clean"))
GUIDED = Row("guidance", Trained("standard"), guidance=1)
PRE_TRAINED = Row("pre-trained", None)
PRE_TRAINED_GUIDED = Row("guidance", None, guidance=1)


def _with_cfg(row: Row) -> tuple[Row, ...]:
    """A feedback model's is free: its look-ahead is the unguided pass."""
    if row.model and row.model.mode == "standard":
        return tuple(replace(row, label=f"{row.label} + CFG {w}", cfg=w) for w in (3, 5))
    return tuple(replace(row, label=f"{row.label} + CFG {w}", w=w) for w in (3, 5))


def _twice(row: Row) -> Row:
    return replace(row, label=f"{row.label}, 2× steps", step_factor=2)


def _at_rate(row: Row, factor: float) -> Row:
    return replace(row, label=f"guidance, rate × {factor:g}", guidance=factor)


_MAIN = (STANDARD, ALIGNMENT, GUIDED, BY_X_T, BY_CLEAN, RESIDUAL, COMBINED_X_T, COMBINED_CLEAN)
_EXTENDED = (*_MAIN, *_with_cfg(STANDARD), _twice(STANDARD))
_TEXTURING = (STANDARD, PRE_TRAINED, PRE_TRAINED_GUIDED, ALIGNMENT, BY_X_T, BY_CLEAN)
_TEXTURING_EXTENDED = (
    *_TEXTURING,
    _twice(PRE_TRAINED_GUIDED),
    _at_rate(PRE_TRAINED_GUIDED, 5),
    *_with_cfg(STANDARD),
    _twice(STANDARD),
    *(Row(f"alignment, weight × {f:g}", Trained("alignment", alignment_factor=f)) for f in (0.2, 2)),
    *_with_cfg(BY_CLEAN),
)
_NULL_CHANCES = tuple(
    Row(f"p_un {p}", Trained("feedback-clean", p_un=None if p == 0.1 else p)) for p in (0.0, 0.1, 0.2, 0.3)
)
THRESHOLDS = (0.0, 0.25, 0.5, 0.75, 1.0)
_SHORTCUTS = tuple(
    replace(row, label=f"{row.label}, t_thresh {t:g}", t_thresh=t, analyse=t == 1)
    for row in (RESIDUAL, BY_CLEAN)
    for t in THRESHOLDS
)
SPIRAL_WIDTHS = (8, 16, 64)
SPIRAL_SHARES = (0.02, 0.06, 0.2)  # of the paper's steps
_SPIRAL_MODES: dict[str, Mode] = {"standard": "standard", "feedback": "feedback-clean"}
_SPIRAL_BUDGETS = tuple(
    Row(f"{name}, width {width}, {share:.0%} of the steps", Trained(mode, width=width, step_share=share))
    for width in SPIRAL_WIDTHS
    for share in SPIRAL_SHARES
    for name, mode in _SPIRAL_MODES.items()
)
_ONE_PASS = Trained("feedback-clean", single_pass=True)
_AIMED_COST = 0.6  # of two passes' training time
_CHEAP_PASS = f"single pass in {_AIMED_COST} of the time"
_PASSES = (
    replace(BY_CLEAN, label="two passes"),
    Row("two passes in equal time", Trained("feedback-clean", as_long_as=_ONE_PASS)),
    Row("single pass", _ONE_PASS),
    Row(_CHEAP_PASS, replace(_ONE_PASS, as_long_as=BY_CLEAN.model, step_share=_AIMED_COST)),
    Row("single pass, shortcut", _ONE_PASS, t_thresh=0),
)
_SAME_QUALITY_DB = 0.3
_FINE_TUNED = ("standard", "alignment")


def _table1_claims(task: Task, metric: str, best: str, fidelity: str, plausibility: str) -> tuple[Claim, ...]:
    """`best` is the variant of feedback that the paper's table has ahead."""
    return (
        Claim(
            f"{task}: feedback fits the condition better than fine-tuning",
            fidelity,
            beats(task, metric, best, *_FINE_TUNED),
        ),
        Claim(
            f"{task}: feedback is more plausible than any baseline",
            plausibility,
            beats(task, FRECHET, best, *_FINE_TUNED, "guidance"),
        ),
    )


def _table4_claims(task: Task, given: str, others: str, fid: str) -> tuple[Claim, ...]:
    baselines = ("pre-trained", "guidance", *_FINE_TUNED)
    return (
        Claim(
            f"{task}: feedback leads on the given view", given, beats(task, "masked_psnr", "feedback-clean", *baselines)
        ),
        Claim(
            f"{task}: feedback leads on other views",
            others,
            beats(task, "mv_masked_psnr", "feedback-clean", *baselines),
        ),
        Claim(f"{task}: feedback is the most plausible", fid, beats(task, FRECHET, "feedback-clean", *baselines)),
    )


def _extended_claims(task: Task, tricks: str, free_cfg: str) -> tuple[Claim, ...]:
    helped = ("standard + CFG 3", "standard + CFG 5", "standard, 2× steps")
    return (
        Claim(
            f"{task}: CFG and more steps do not close the gap",
            tricks,
            beats(task, "masked_psnr", "feedback-clean", *helped),
        ),
        Claim(
            f"{task}: feedback's own CFG adds fidelity",
            free_cfg,
            beats(task, "masked_psnr", "feedback-clean + CFG 3", "feedback-clean"),
        ),
    )


def _single_pass_claims(task: Task, metric: str) -> tuple[Claim, ...]:
    return (
        Claim(
            f"{task}: a single pass is as good as two, to {_SAME_QUALITY_DB} dB",
            "left open",
            beats(task, metric, "single pass", "two passes", by=-_SAME_QUALITY_DB),
        ),
        Claim(
            f"{task}: a single pass wins in equal time",
            "left open",
            beats(task, metric, "single pass", "two passes in equal time"),
        ),
        Claim(
            f"{task}: a single pass is as good as two in {_AIMED_COST} of their time",
            "left open",
            beats(task, metric, _CHEAP_PASS, "two passes", by=-_SAME_QUALITY_DB),
        ),
    )


def _pictures(title: str, *tables: Table) -> Experiment:
    return Experiment(title, tuple(replace(table, count=4) for table in tables))


_SR: Task = "super-resolution"
EXPERIMENTS = {
    "figure1": Experiment(
        "The spiral, and how each method steps",
        (Table("spiral", (STANDARD, GUIDED, replace(BY_CLEAN, label="feedback")), over_seeds=True),),
        (
            Claim(
                "Feedback keeps to the class better than standard training",
                "in the picture",
                beats("spiral", "in_band", "feedback", "standard"),
            ),
            Claim(
                "Feedback keeps to the spiral better than standard training",
                "in the picture",
                beats("spiral", "on_spiral", "feedback", "standard"),
            ),
            Claim(
                "Guidance drives samples off the spiral",
                "in the picture",
                beats("spiral", "on_spiral", "standard", "guidance"),
            ),
        ),
        "trajectories",
    ),
    "figure3": _pictures("Depth and edges to pictures", Table("depth", _MAIN), Table("edges", _MAIN)),
    "figure4": _pictures("Textures", Table("objaverse", _TEXTURING), Table("toys4k", _TEXTURING)),
    "figure5": _pictures("Feedback's own CFG", Table("edges", (COMBINED_CLEAN, *_with_cfg(COMBINED_CLEAN)))),
    "figure6": Experiment(
        "The shortcut: similarity, quality and network calls",
        (Table(_SR, (STANDARD, *_SHORTCUTS)),),
        (
            Claim(
                "The shortcut's feedback grows more alike with time",
                "in the picture",
                lies_within(
                    _SR,
                    "shortcut_cosine_late",
                    "residual, t_thresh 1",
                    1,
                    inf,
                    ("shortcut_cosine_early", "residual, t_thresh 1"),
                ),
            ),
            Claim(
                "With no look-ahead, feedback still beats standard training",
                "in the picture",
                beats(_SR, "psnr_operator", "residual, t_thresh 0", "standard"),
            ),
        ),
        "shortcut",
    ),
    "figure7": Experiment(
        "Guidance scales on the spiral",
        (
            Table(
                "spiral",
                tuple(Row(f"scale {2 * f:g}", STANDARD.model, guidance=f) for f in (0.25, 1, 2)),
                over_seeds=True,
            ),
        ),
        (
            Claim(
                "A small scale fails to enforce the class",
                "in the picture",
                beats("spiral", "in_band", "scale 2", "scale 0.5"),
            ),
            Claim(
                "A large scale leaves the spiral", "in the picture", beats("spiral", "on_spiral", "scale 2", "scale 4")
            ),
        ),
        "guidance scales",
    ),
    "figure8": _pictures("JPEG restoration", Table("jpeg", (STANDARD, RESIDUAL))),
    "figure9": _pictures("Depth to pictures", Table("depth", _MAIN)),
    "figure10": _pictures("Super-resolution, with errors", Table(_SR, _MAIN)),
    "figure11": _pictures(
        "Guidance at rising rates",
        *(Table(task, tuple(_at_rate(GUIDED, f) for f in (0.1, 1, 10))) for task in ("depth", "edges")),
    ),
    "figure12": _pictures(
        "Textures, from the given view and others (also Figure 13)",
        Table("objaverse", _TEXTURING),
        Table("toys4k", _TEXTURING),
    ),
    "table1": Experiment(
        "Image to image",
        (Table(_SR, _MAIN), Table("depth", _MAIN), Table("edges", _MAIN)),
        (
            *_table1_claims(_SR, "psnr_operator", "residual", "39.25 against 35.21 dB", "FID 3.36 against 3.93"),
            *_table1_claims(
                "depth", "mae_operator", "feedback-x_t", "MAE 0.0747 against 0.0834", "FID 14.57 against 17.57"
            ),
            *_table1_claims(
                "edges", "mae_operator", "combined-clean", "MAE 0.0408 against 0.0501", "FID 13.68 against 13.98"
            ),
            Claim(
                "Guidance pays for fidelity in plausibility",
                "FID 18.96 against 3.93",
                beats(_SR, FRECHET, "standard", "guidance"),
            ),
        ),
    ),
    "table2": Experiment(
        "JPEG restoration",
        (Table("jpeg", (STANDARD, RESIDUAL)),),
        (
            Claim(
                "Residual feedback works through a black box",
                "28.86 against 26.29 dB",
                beats("jpeg", "psnr_operator", "residual", "standard"),
            ),
            Claim("It is more plausible too", "FID 3.80 against 4.35", beats("jpeg", FRECHET, "residual", "standard")),
        ),
    ),
    "table3": Experiment(
        "The chance of null feedback",
        (Table(_SR, _NULL_CHANCES),),
        (
            Claim(
                "p_un = 0.1 is best",
                "39.21 against 38.55 dB",
                beats(_SR, "psnr_operator", "p_un 0.1", "p_un 0.0", "p_un 0.2", "p_un 0.3"),
            ),
        ),
    ),
    "table4": Experiment(
        "Mesh texturing",
        (Table("objaverse", _TEXTURING), Table("toys4k", _TEXTURING)),
        (
            *_table4_claims("objaverse", "26.39 against 25.86 dB", "26.53 against 23.05 dB", "FID 6.64 against 8.74"),
            *_table4_claims("toys4k", "27.26 against 26.82 dB", "27.21 against 24.38 dB", "FID 6.66 against 8.30"),
            Claim(
                "The gradient by the clean estimate beats that by x_t",
                "26.39 against 25.26 dB",
                beats("objaverse", "masked_psnr", "feedback-clean", "feedback-x_t"),
            ),
        ),
    ),
    "table5": Experiment(
        "When the alignment loss starts",
        (
            Table(
                "depth",
                (replace(ALIGNMENT, label="t_min 0.8"), Row("t_min 0.5", Trained("alignment", alignment_after=0.5))),
            ),
        ),
        (
            Claim(
                "A later start is more plausible",
                "FID 17.57 against 21.31",
                beats("depth", FRECHET, "t_min 0.8", "t_min 0.5"),
            ),
        ),
    ),
    "table6": Experiment(
        "Super-resolution, in full",
        (
            Table(
                _SR,
                (
                    *_EXTENDED,
                    _twice(ALIGNMENT),
                    _at_rate(GUIDED, 0.2),
                    _twice(GUIDED),
                    *_with_cfg(RESIDUAL),
                    *_with_cfg(BY_CLEAN),
                    *_with_cfg(COMBINED_X_T),
                ),
            ),
        ),
        (
            Claim(
                "super-resolution: CFG and more steps do not close the gap",
                "39.25 against 34.65 dB",
                beats(_SR, "psnr_operator", "residual", "standard + CFG 3", "standard + CFG 5", "standard, 2× steps"),
            ),
            Claim(
                "super-resolution: feedback's own CFG adds fidelity",
                "45.25 against 39.25 dB",
                beats(_SR, "psnr_operator", "residual + CFG 3", "residual"),
            ),
        ),
    ),
    "table7": Experiment(
        "Depth to pictures, in full",
        (Table("depth", (*_EXTENDED, _at_rate(GUIDED, 0.1), _at_rate(GUIDED, 10), *_with_cfg(BY_X_T))),),
        (
            Claim(
                "depth: feedback's own CFG adds fidelity",
                "MAE 0.0616 against 0.0747",
                beats("depth", "mae_operator", "feedback-x_t + CFG 3", "feedback-x_t"),
            ),
        ),
    ),
    "table8": Experiment(
        "JPEG restoration, in full",
        (Table("jpeg", (STANDARD, *_with_cfg(STANDARD), _twice(STANDARD), RESIDUAL, *_with_cfg(RESIDUAL))),),
        (
            Claim(
                "jpeg: feedback's own CFG adds fidelity",
                "29.79 against 28.86 dB",
                beats("jpeg", "psnr_operator", "residual + CFG 3", "residual"),
            ),
        ),
    ),
    "table9": Experiment(
        "Edges to pictures, in full",
        (Table("edges", (*_EXTENDED, _at_rate(GUIDED, 0.1), *_with_cfg(COMBINED_CLEAN))),),
        (
            Claim(
                "edges: feedback's own CFG adds fidelity",
                "MAE 0.0322 against 0.0408",
                beats("edges", "mae_operator", "combined-clean + CFG 3", "combined-clean"),
            ),
        ),
    ),
    "table10": Experiment(
        "Mesh texturing on Objaverse, in full",
        (Table("objaverse", _TEXTURING_EXTENDED),),
        _extended_claims("objaverse", "26.40 against 21.68 dB", "27.02 against 26.40 dB"),
    ),
    "table11": Experiment(
        "Mesh texturing on Toys4K, in full",
        (Table("toys4k", _TEXTURING_EXTENDED),),
        _extended_claims("toys4k", "27.26 against 22.66 dB", "28.30 against 27.26 dB"),
    ),
    "section5.4": Experiment(
        "Is feedback guidance in disguise?",
        (
            Table(
                "objaverse",
                (replace(BY_CLEAN, analyse=True),),
                ("correction_share_across", "correction_cosine"),
                count=20,
            ),
        ),
        (
            Claim(
                "Most of the correction lies across the gradient",
                "80%",
                lies_within("objaverse", "correction_share_across", "feedback-clean", 0.5, 1),
            ),
            Claim(
                "Yet the correction follows the gradient",
                "cosine 0.42 ± 0.11",
                lies_within("objaverse", "correction_cosine", "feedback-clean", 0.1, 1),
            ),
        ),
        "correction",
    ),
    "spiral-budgets": Experiment(
        "The spiral, over network size and training steps",
        (Table("spiral", _SPIRAL_BUDGETS, over_seeds=True),),
        drawing="budgets",
    ),
    "single-pass-2d": Experiment(
        "Single-pass training, on super-resolution",
        (Table(_SR, _PASSES, over_seeds=True),),
        _single_pass_claims(_SR, "psnr_operator"),
    ),
    "single-pass-3d": Experiment(
        "Single-pass training, on textures",
        (Table("objaverse", _PASSES, over_seeds=True),),
        _single_pass_claims("objaverse", "masked_psnr"),
    ),
}
