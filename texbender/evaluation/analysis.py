"""The paper's §5.4 and Figure 6, as one item's scores."""

from collections.abc import Sequence

import numpy as np

from texbender.flow import Batch, FeedbackKind, Operator, Step, correction_of, shortcut_similarity

ANALYSIS_LEGEND = {
    "correction_cosine": "Cosine between the learned correction and the way down the error, for t from 0.1 to 0.9.",
    "correction_share_along": "The share of the correction's energy that lies along that way.",
    "correction_share_across": "The share that lies across it. The paper reports about 0.8.",
    "shortcut_cosine_early": "Cosine between a step's feedback and the shortcut's, over the first half of the steps.",
    "shortcut_cosine_late": "The same, over the second half.",
}
_EARLIEST = 0.1  # the times of the paper's §5.4
_LATEST = 0.9


def analysed(
    steps: Sequence[Step], operator: Operator, kind: FeedbackKind, batch: Batch
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Analyse one item's sampling.

    Args:
        steps: A run with a look-ahead at every step.
        operator: The one that it ran with.
        kind: The feedback that it took. Of both kinds together, the gradient is analysed.
        batch: The item's layout.

    Returns:
        The values of ANALYSIS_LEGEND that apply, and the curves over time.
    """
    if len(steps) < 3:
        raise ValueError("The analysis needs at least three steps.")
    similarity = shortcut_similarity(steps, operator, kind, batch)["gradient" if kind.gradient else "residual"]
    cosines = similarity[:, 0].tolist()
    half = len(cosines) // 2
    curves = {"t": [step.t for step in steps[1:]], "shortcut_cosine": cosines}
    values = {"shortcut_cosine_early": np.mean(cosines[:half]), "shortcut_cosine_late": np.mean(cosines[half:])}
    if kind.gradient:
        corrections = [correction_of(step, batch) for step in steps[1:]]
        curves["correction_cosine"] = [float(correction.cosine) for correction in corrections]
        curves["correction_share_across"] = [1 - float(correction.share_along) for correction in corrections]
        counted = [_EARLIEST <= t <= _LATEST for t in curves["t"]]
        for name in ("correction_cosine", "correction_share_across"):
            values[name] = np.compress(counted, curves[name]).mean()
        values["correction_share_along"] = 1 - values["correction_share_across"]
    return {name: float(value) for name, value in values.items()}, curves
