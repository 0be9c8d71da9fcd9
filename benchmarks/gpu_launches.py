"""Count the kernels that a feedback step launches. It needs no GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from full_size import random_model
from gpu_bench import TINY_RESOLUTION, Bench, closed_loop
from measuring import Figure, seconds_of
from torch.utils._python_dispatch import TorchDispatchMode

from texbender.models import adapters, speedups
from texbender.models.layers import Recomputing

_REPEATS = 5


class Launches(TorchDispatchMode):
    """Counts the operations that would each launch at least one kernel."""

    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        self.count += not (operation.is_view or "empty" in name or name == "_unsafe_view")
        return operation(*args, **kwargs or {})


def zero_output(kernel: Any, programs: int, *arguments: Any, **options: Any) -> None:
    """One operation, in place of a Triton kernel."""
    arguments[kernel.arg_names.index("Y")].zero_()


@torch.no_grad()
def launches(bench: Bench) -> Iterator[Figure]:
    """They depend on the networks' depth, not their width. Triton's kernels are counted, and not run."""
    bench = Bench(bench.folder, torch.device("cpu"), tiny=True)
    ways = [
        ("plain torch, unmerged and recomputing", "none", False),
        ("the defaults", "convolution", True),
        ("fused norms too", "convolution,norms", True),
    ]
    seconds = []
    for what, names, is_tuned in ways:
        model = bench.model(512)
        if is_tuned:
            model.dit = random_model(bench.folder, TINY_RESOLUTION, "cpu", tiny=True).dit
            adapters.merge_adapter(model.dit, str(model.adapter_folder))
        model.dit.blocks.half()
        model.dit.compute_dtype = model.decoder.compute_dtype = torch.float16
        model.recompute(Recomputing.NOTHING if is_tuned else Recomputing.HIDDEN_LAYERS)
        subject, condition, steering = closed_loop(model, tiny=True)
        step = model.velocity(condition), model.path(condition.tokens), subject.x, 0.5, None
        counter = Launches()
        with (
            mock.patch.object(speedups, "in_use", lambda name, _: name in names),  # noqa: B023
            mock.patch.object(speedups.kernels().launching, "launch", zero_output),
        ):
            steering.step(*step)  # it makes the tables and the picture's keys
            with counter:
                steering.step(*step)
            seconds.append(seconds_of(partial(steering.step, *step), _REPEATS))
        yield Figure(f"Launches in a feedback step: {what}", counter.count / 1000, " thousand")
        yield Figure(
            "Its time on the host, to the first way's", seconds[-1] / seconds[0], "×", detail=f"{seconds[-1]:.3f} s"
        )
