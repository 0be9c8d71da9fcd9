"""A whole step can be recorded and replayed. On a CPU, a recorder with a CUDA graph's limits stands in for one."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from texbender.datasets.loading import Dataset
from texbender.flow.capture import Captured
from texbender.flow.feedback import FeedbackKind
from texbender.flow.guidance import FlowChef
from texbender.flow.sampler import ClosedLoop, Descent, sample
from texbender.flow.schedule import sampling_times
from texbender.models.adapters import AdapterConfig, attach
from texbender.models.trellis import Condition
from texbender.renderers.rig import load_rig

# These read a value on the host, or send one from it.
NEEDS_THE_HOST = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "lift_fresh", "bincount"}


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        assert name not in NEEDS_THE_HOST
        assert not (
            name.startswith("index") and any(getattr(x, "dtype", None) == torch.bool for x in tree_leaves(args))
        )
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self):
        for operation, args, kwargs, result in self.calls:
            for kept, fresh in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if kept is not None:
                    kept.data.copy_(fresh)


def taped(work, device):
    with Tape() as tape:
        return work(), tape.replay


@pytest.mark.parametrize("method", ["guidance", "clean", "x_t"])
@torch.no_grad()
def test_a_replayed_step_equals_a_fresh_one(tiny, tiny_set, method):
    model = tiny(resolution=32)
    attach(model.dit, AdapterConfig(base_model="tiny", base_digest="", feedback="clean", rig="", rank=2))
    model.dit.requires_grad_(False).input_layer.weight.normal_(0, 0.1, generator=torch.manual_seed(0))
    model.decoder.compute_dtype = torch.float16
    example = Dataset(tiny_set)[2]
    tokens, shape, _ = example.latents
    operator = example.operator(0, model, load_rig())
    steering = FlowChef(operator, 1.0, 0.3)
    if method != "guidance":
        steering = ClosedLoop(operator, FeedbackKind(method), 2.0, descent=Descent(0.5, 0.5))
    velocity = model.velocity(Condition(tokens, shape, model.encode_image(example.picture(0))))
    runs = []
    for way in (steering, Captured(steering, taped)):
        steps = []
        x_1 = sample(velocity, model.noise(tokens, 0), sampling_times(3), model.path(tokens), way, steps.append)
        runs.append((x_1, [(step.t, step.x_1, step.signal.loss) for step in steps]))
    torch.testing.assert_close(*runs)
