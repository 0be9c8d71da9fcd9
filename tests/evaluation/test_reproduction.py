import json
from pathlib import Path

import numpy as np
import pytest
from faults import run_in_this_process
from PIL import Image
from scenes import EXAMPLE

from texbender import InputError
from texbender.configs import read_config
from texbender.evaluation.reproduction import workshop
from texbender.evaluation.reproduction.catalogue import EXPERIMENTS
from texbender.evaluation.reproduction.claims import beats
from texbender.evaluation.reproduction.scales import SCALES
from texbender.evaluation.reproduction.terms import Scored
from texbender.jobs.presets import file_or_preset
from texbender.toolkit import paper_needs, reproduce
from texbender.training.run import RunConfig


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    picture = Image.open(EXAMPLE.with_suffix(".jpg")).resize((64, 48))
    for number in range(4):
        picture.rotate(40 * number).save(folder / f"{number}.png")
    (folder / "metadata.csv").write_text("file,split\n0.png,train\n1.png,train\n2.png,test\n3.png,test\n")
    return folder


def test_tables_and_figures_are_made_from_data_and_a_rerun_redoes_nothing(pictures, tmp_path, monkeypatch):
    scored = run_in_this_process(monkeypatch)
    trained = []
    names = ["figure1", "figure6", "table8", "single-pass-2d"]
    options = {"scale": "debug", "pictures": pictures, "device": "cpu", "on_status": trained.append}
    findings = reproduce(names, tmp_path, **options)
    assert all(np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 10 for name in names)
    calls = {
        k: own.get("network_calls")
        for k, own in json.loads((tmp_path / "table8.json").read_text())["means"]["jpeg"].items()
    }
    assert [calls[row] for row in ("standard", "standard + CFG 3", "residual + CFG 3")] == [3, 6, 6]
    assert " ± " in (tmp_path / "table8.md").read_text("utf-8").split("| standard |")[1].splitlines()[0]
    claims = (tmp_path / "claims.md").read_text("utf-8")
    assert all(finding.claim in claims for finding in findings) and "Not run yet: figure7, table1" in claims
    counts = len(scored), len(trained)
    assert reproduce(names, tmp_path, **options) == findings and (len(scored), len(trained)) == counts
    with pytest.raises(InputError, match="at the debug scale"):
        reproduce(["figure1"], tmp_path)


def test_the_correction_is_split_on_textures(toy_meshes, tmp_path, monkeypatch):
    run_in_this_process(monkeypatch)
    reproduce(["section5.4"], tmp_path, scale="debug", meshes=toy_meshes, changes={"adapter_steps": 2}, device="cpu")
    means = json.loads((tmp_path / "section5.4.json").read_text())["means"]["objaverse"]["feedback-clean"]
    assert 0 < means["correction_share_across"] < 1 and means["network_calls"] == 6


def test_what_is_missing_is_named_before_any_work(pictures, tmp_path):
    with pytest.raises(InputError, match="--meshes"):
        reproduce(["table2", "table4"], tmp_path / "out", pictures=pictures)
    with pytest.raises(InputError, match="taken for data"):
        reproduce(["table2"], pictures / "out", pictures=pictures)
    with pytest.raises(InputError, match="no experiment table12"):
        reproduce(["table12"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert "train 4 models" in paper_needs(["table4"])[0] and "toys4k" in paper_needs(["table4"])[-1]


@pytest.mark.parametrize(
    ("lead", "verdict"), [([1, 1.1, 0.9], "holds"), ([1, -1, 0.5], "within noise"), ([-1, -1.1, -0.9], "does not hold")]
)
def test_a_claim_is_judged_by_its_paired_interval(lead, verdict):
    theirs = np.array([5.0, 20, 40])
    samples = {"ours": {"psnr": theirs + lead, "lpips": theirs - lead}, "theirs": {"psnr": theirs, "lpips": theirs}}
    means = {row: {name: values.mean() for name, values in own.items()} for row, own in samples.items()}
    results = {"jpeg": Scored("", "pictures", means, samples)}
    assert {beats("jpeg", metric, "ours", "theirs")(results)[0] for metric in ("psnr", "lpips")} == {verdict}
    assert beats("jpeg", "frechet", "ours", "theirs")(results)[0] == "not measured"


def test_every_claim_names_rows_that_its_tables_have():
    class Any(dict):
        def __missing__(self, name):
            return 1.0

        def __contains__(self, name):
            return True

    for experiment in EXPERIMENTS.values():
        results = {}
        for table in experiment.tables:
            labels = [row.label for row in table.rows]
            assert len(set(labels)) == len(labels)
            results[table.task] = Scored("", "", {label: Any() for label in labels}, {label: {} for label in labels})
        assert all(claim.judge(results)[0] != "not measured" for claim in experiment.claims)


def test_the_papers_scale_trains_what_the_papers_presets_do(tmp_path, monkeypatch):
    def settings(preset, changes=None, **_):
        run = read_config(RunConfig, file_or_preset(preset, "configs"), "config", changes)
        return run.task.model_dump(), run.loop.model_dump(exclude={"sheet_items"})

    monkeypatch.setattr(workshop, "train", settings)
    shop = workshop.Workshop(
        tmp_path, SCALES["paper"], workshop.Sources(Path("data/unsplash")), "cpu", 1, print, None, None
    )
    shop._training_set = Path("data/objaverse")
    for table in (table for name in ("table1", "table2", "table4") for table in EXPERIMENTS[name].tables):
        prefix = "paper/" if table.task in ("objaverse", "toys4k") else f"images/paper/{table.task}-"
        for row in (row for row in table.rows if row.model):
            assert shop._export(table.task, row.model, 0) == settings(prefix + row.model.mode)
