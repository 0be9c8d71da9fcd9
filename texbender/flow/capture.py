"""Record a sampling step once as a CUDA graph, and replay it, so that its thousands of launches become one."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from texbender.flow.feedback import Velocity
from texbender.flow.sampler import Steering, Step
from texbender.flow.schedule import Path

Recorder = Callable[[Callable[[], Step], torch.device], tuple[Step, Callable[[], None]]]
"""Records some work. Returns its result, and a function that does the same work again into the same tensors."""


def cuda_graph(work: Callable[[], Step], device: torch.device) -> tuple[Step, Callable[[], None]]:
    """Record `work` on a CUDA `device`. Returns its result's tensors, and a function that fills them."""
    graph = torch.cuda.CUDAGraph()
    # By default, recording would fail any other thread that used the GPU meanwhile, as the viewer's do.
    recording = torch.cuda.graph(graph, stream=torch.cuda.Stream(device), capture_error_mode="thread_local")
    with torch.cuda.device(device), recording:
        result = work()
    return result, graph.replay


@dataclass
class Captured:
    """A steering whose step is recorded once, and then replayed.

    It serves one run, whose steps must all do the same work: no shortcut, and no interval of guidance. The first step
    runs as usual, and so fills every cache. The second is recorded.
    """

    inner: Steering
    record: Recorder = cuda_graph
    _replay: Callable[[Tensor, float], Step] | None = None

    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        """See `Steering.step`."""
        if previous is None:
            self._replay = None
            return self.inner.step(velocity, path, x_t, t, None)
        if self._replay is None:
            self._replay = self._recorded(velocity, path, x_t)
        return self._replay(x_t, t)

    def _recorded(self, velocity: Velocity, path: Path, like: Tensor) -> Callable[[Tensor, float], Step]:
        place = like.clone()
        time: Any = like.new_zeros(())  # a number would be fixed in the recording
        result, replay = self.record(lambda: self.inner.step(velocity, path, place, time, None), like.device)

        def step(x_t: Tensor, t: float) -> Step:
            place.copy_(x_t)
            time.fill_(t)
            replay()
            return replace(_copied(result), t=t)

        return step


def _copied(value: Any) -> Any:
    """The next replay will overwrite the original's tensors."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _copied(getattr(value, field.name)) for field in fields(value)})
    return value.clone() if isinstance(value, Tensor) else value
