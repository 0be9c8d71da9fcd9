import re

import pytest

from texbender import flow


@pytest.fixture
def manual(request):
    return (request.config.rootpath / "docs" / "flow.md").read_text("utf-8")


def run(code):
    names = {}
    exec(code, names)
    return names


def test_the_manuals_examples_run_and_feedback_beats_standard_training(manual):
    first, *others = re.findall(r"```python\n(.*?)```", manual, re.S)
    names = run("\n".join([first, *others]))
    standard = first.replace("FeedbackObjective(kind)", "StandardObjective()")
    assert names["error"] < 0.7 * run(standard.replace("ClosedLoop(operator, kind)", "OpenLoop()"))["error"]
    assert names["correction"].cosine.shape == (1000,) and names["similarity"]["gradient"].shape == (11, 1000)
    assert names["batch_of_two"].shape == (8, 2)


def test_the_manual_lists_every_public_name_under_its_module(manual):
    listed = {
        name: module
        for module, names in re.findall(r"^\| `flow\.(\w+)` \|(.*)", manual, re.M)
        for name in re.findall(r"`(\w+)`", names)
    }
    assert listed.keys() == set(flow.__all__)
    assert all(getattr(getattr(flow, module), name) is getattr(flow, name) for name, module in listed.items())
