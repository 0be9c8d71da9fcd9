import numpy as np
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from texbender.models.autoencoder import shape_features
from texbender.training.augment import Variant
from texbender.training.batches import balanced, samples_at
from texbender.training.settings import LoopSettings
from texbender.training.state import TrainingState
from texbender.voxels.dual_grid import dual_grid


@given(st.integers(1, 30), st.integers(1, 9), st.integers(0, 5))
def test_each_epoch_takes_every_item_once(count, batch, seed):
    taken = [sample for step in range(2 * count) for sample in samples_at(step, batch, count, seed)]
    assert all(sorted(s.index for s in taken[start : start + count]) == list(range(count)) for start in (0, count))
    assert len({sample.seed for sample in taken}) == len(taken)


@given(st.lists(st.integers(1, 9000), min_size=1, max_size=20), st.integers(1, 8))
def test_groups_differ_by_at_most_one_items_tokens(costs, parts):
    groups = balanced(samples_at(0, len(costs), len(costs), 0), costs, parts)
    loads = [sum(costs[sample.index] for sample in group) for group in groups]
    assert sum(loads) == sum(costs) and min(loads) > 0 and max(loads) - min(loads) <= max(costs)


@given(st.booleans(), st.booleans(), st.booleans())
def test_a_turned_grid_is_the_turned_meshs_grid(flip_x, flip_y, swaps):
    shape = trimesh.creation.icosphere(2)
    vertices = shape.vertices * [0.31, 0.2, 0.4] + [0.083, -0.117, 0.011]
    turned = Variant((flip_x, flip_y), swaps).turned(dual_grid(vertices, shape.faces, 32), 32, torch.device("cpu"))
    moved = (vertices * [1 - 2 * flip_x, 1 - 2 * flip_y, 1])[:, [1, 0, 2] if swaps else [0, 1, 2]]
    grid = dual_grid(moved, shape.faces, 32)
    np.testing.assert_array_equal(turned.voxels.coords[:, 1:], grid.coords)
    expected = shape_features(torch.as_tensor(grid.offsets), torch.as_tensor(grid.flags))
    assert (turned.shape - expected).abs().max() < 0.02


def stepped(state, gradient):
    state.weights["weight"].grad = torch.full((1, 1), gradient)
    return state.advance()


def test_the_average_has_its_own_decay_from_the_start_and_a_bad_step_is_skipped():
    network = torch.nn.Linear(1, 1, bias=False)
    state = TrainingState(network, LoopSettings(learning_rate=0.1, weight_decay=0, ema=0.99))
    history = []
    for step in range(50):
        stepped(state, float("nan") if step == 20 else 1.0)
        history.append(network.weight.item())
    assert (history.pop(20), state.skipped_steps) == (history[19], 1)
    with state.averaged():
        assert abs(network.weight.item() - np.average(history, weights=0.99 ** np.arange(49)[::-1])) < 1e-4
    assert network.weight.item() == history[-1]


def test_clipping_adapts_after_a_thousand_steps():
    state = TrainingState(torch.nn.Linear(1, 1, bias=False), LoopSettings())
    state.norms.extend(np.linspace(0, 0.1, 999))
    assert state.clip_level == 1
    stepped(state, 0.1)
    assert stepped(state, 50.0) == 50
    assert abs(state.weights["weight"].grad.item() - 0.095) < 1e-3
