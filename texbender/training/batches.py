"""Which samples each step takes, and how they are shared out."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from texbender.arrays import Array
from texbender.training.task import Sample


@lru_cache(2)
def _order(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(count)


def samples_at(step: int, batch: int, count: int, seed: int) -> list[Sample]:
    """Choose a step's samples. They depend on nothing else, so a run can resume anywhere.

    Args:
        step: From 0.
        batch: Samples in a step.
        count: Items in the data.
        seed: The run's.

    Returns:
        The samples. Each epoch takes every item once.
    """
    numbers = range(step * batch, (step + 1) * batch)
    return [Sample(int(_order(count, seed, n // count)[n % count]), (seed, n, 0)) for n in numbers]


def balanced(samples: list[Sample], costs: Sequence[int], parts: int) -> list[list[Sample]]:
    """Return the `samples` in so many `parts` of about equal cost, given each item's in `costs`.

    Each sample, from the largest down, joins the lightest group.
    """
    groups: list[list[Sample]] = [[] for _ in range(min(parts, len(samples)))]
    loads = [0] * len(groups)
    for sample in sorted(samples, key=lambda sample: -costs[sample.index]):
        lightest = loads.index(min(loads))
        groups[lightest].append(sample)
        loads[lightest] += costs[sample.index]
    return groups
