"""Alignment's logistic models. `scripts/calibrate_verdict.py` and `scripts/fit_region_choice.py` fit their weights."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

WEIGHTS_FILE = Path(__file__).with_name("odds.json")

Evidence = Mapping[str, float]
"""Named features of one fit. A model has a weight for each, and a "bias"."""


def log_odds(model: str, evidence: Evidence) -> float:
    """What the `model` of that name makes of the `evidence`."""
    weights = _models()[model]
    return weights["bias"] + sum(weights[name] * value for name, value in evidence.items())


@cache
def _models() -> dict[str, dict[str, float]]:
    return json.loads(WEIGHTS_FILE.read_bytes())
