"""The bundled configs against the values in the paper's Appendix A and its tables."""

from pathlib import Path

import pytest

from texbender.configs import read_config
from texbender.evaluation.images import ImageEvaluation
from texbender.evaluation.settings import EvaluationSettings
from texbender.training.flows import AdapterSettings
from texbender.training.run import RunConfig

CONFIGS = Path(__file__).parents[2] / "configs"


def runs_in(folder):
    return {p.stem: read_config(RunConfig, p, "config") for p in (CONFIGS / folder).glob("*") if "table" not in p.stem}


def has(config, **values):
    return {name: getattr(config, name) for name in values} == values


def test_texturing():
    runs = runs_in("paper")
    assert len(runs) == 4
    for name, run in runs.items():
        assert has(run.loop, steps=25_000, batch=16, learning_rate=1e-4, weight_decay=0.01, betas=(0.9, 0.95))
        assert has(run.loop, ema=0.9999, clip=1, warmup_steps=0, decay_share=0, precision="auto")
        assert has(run.task, rank=128, alpha=128, dropout=0.05, image_dropout=0 if "feedback" in name else 0.1)
        assert has(run.task.objective, mode=name, p_un=0.1, times="uniform", time_shift=1)
        assert has(run.task.objective, alignment_weight=5e-3, alignment_after=0.3) and not run.task.averages_error
    table = read_config(EvaluationSettings, CONFIGS / "paper" / "table4.toml", "config")
    assert has(table, views=50, size=512) and has(table.methods["guidance"], rate=0.1, polyak=False)


def test_an_alignment_weight_given_alone_is_on_the_mean():
    keys = {"kind": "adapter", "model": "mini", "data": {"dataset": "set"}}
    assert AdapterSettings(**keys, objective={"mode": "alignment", "alignment_weight": 5}).averages_error
    assert not AdapterSettings(**keys, objective={"mode": "alignment"}).averages_error


def test_pictures():
    runs = runs_in("images/paper")
    assert len(runs) == 27
    for name, run in runs.items():
        assert has(run.loop, steps=6250, batch=16, learning_rate=1e-5, weight_decay=0.01, warmup_steps=500)
        assert has(run.task, sampling_steps=40) and has(run.task.data, size=1024, crop=None)
        assert has(run.task.objective, time_shift=3, p_un=float(name[5:]) if name.startswith("p_un") else 0.1)
        if name.endswith("alignment"):
            assert has(run.task.objective, mode="alignment", alignment_weight=0.5, alignment_after=0.8)


@pytest.mark.parametrize(("task", "rate"), [("super-resolution", 0.5), ("depth", 0.001), ("edges", 0.01)])
def test_guidance_on_pictures(task, rate):
    table = read_config(ImageEvaluation, CONFIGS / "images" / "paper" / f"table1-{task}.toml", "config")
    assert has(table.methods["guidance"], guidance=rate, polyak=False)
