"""Ways to judge a claim from the scores."""

from collections.abc import Callable

from texbender.evaluation.metrics import paired_difference
from texbender.evaluation.reproduction.terms import Results, Task, Verdict

Judge = Callable[[Results], tuple[Verdict, str]]
_LOWER_IS_BETTER = ("lpips", "mae", "mse", "fid", "frechet", "seconds")


def beats(task: Task, metric: str, winner: str, *others: str, by: float = 0.0) -> Judge:
    """Judge whether one row is better than some others.

    Args:
        task: The table's.
        metric: What they are compared in.
        winner: The label of the row that should be best.
        *others: It is compared with the best of these.
        by: The lead that it needs. Below zero, it may be that much behind.

    Returns:
        The judge. Its verdict is "within noise" if the paired 95% interval has that lead inside it.
    """

    def judge(results: Results) -> tuple[Verdict, str]:
        scored = results[task]
        name = scored.metric(metric)
        if any(name not in scored.means[label] for label in (winner, *others)):
            return "not measured", f"no {name}"
        sign = -1 if any(word in name for word in _LOWER_IS_BETTER) else 1
        rival = max(others, key=lambda label: sign * scored.means[label][name])
        ours, theirs = (scored.means[label][name] for label in (winner, rival))
        figures = f"{name}: {ours:.4g} for {winner}, {theirs:.4g} for {rival}"
        if name in scored.paired(winner):
            lead = paired_difference(sign * scored.paired(winner)[name], sign * scored.paired(rival)[name])
            if lead["low"] is not None and lead["high"] is not None and lead["low"] <= by <= lead["high"]:
                return "within noise", figures
        return "holds" if sign * (ours - theirs) > by else "does not hold", figures

    return judge


def lies_within(
    task: Task, metric: str, label: str, low: float, high: float, over: tuple[str, str] | None = None
) -> Judge:
    """Judge whether a figure is in a range.

    Args:
        task: The table's.
        metric: The figure's.
        label: Its row's.
        low: The least that it may be.
        high: The most.
        over: The metric and the label of a figure to divide it by first.

    Returns:
        The judge.
    """

    def judge(results: Results) -> tuple[Verdict, str]:
        means = results[task].means
        value = means[label][metric]
        figures = f"{metric}: {value:.4g} for {label}"
        if over:
            divisor = means[over[1]][over[0]]
            figures += f", and {over[0]}: {divisor:.4g} for {over[1]}"
            value = value / divisor if divisor else float("nan")
        return "holds" if low <= value <= high else "does not hold", figures

    return judge
