from pathlib import Path

import pytest

from texbender import InputError
from texbender.datasets.recipe import read_recipe
from texbender.jobs.presets import copy_presets, file_or_preset, presets
from texbender.renderers.rig import load_rig


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_presets_are_named_from_any_folder(tmp_path):
    assert {"configs/images/paper/p_un-0.1", "datasets/objaverse", "renderers/mini"} <= set(presets())
    assert file_or_preset("images/paper/p_un-0.1", "configs").is_file()
    assert read_recipe("toys4k").source.path == tmp_path / "toys4k_blend_files.zip"
    assert load_rig("mini").settings.layers == 1


def test_a_missing_copy_is_not_replaced_by_the_preset():
    with pytest.raises(InputError, match=r"Did you mean the preset paper/standard\?"):
        file_or_preset("configs/paper/standard.toml", "configs")


def test_a_folder_of_presets_is_copied_and_a_changed_copy_is_kept():
    copies = copy_presets("configs/mini", "mine")
    assert {path.parent for path in copies} == {Path("mine/configs/mini")} and copy_presets("configs/mini", "mine")
    copies[-1].write_text("changed")
    copies[0].unlink()
    with pytest.raises(InputError, match="differs"):
        copy_presets("configs/mini", "mine")
    assert copies[-1].read_text() == "changed" and not copies[0].exists()
