"""Getting the segmenter, from a mirror of the hub on loopback; and doing without it."""

import errno
import json

import numpy as np
import pytest
import safetensors.numpy
from mirror import serving
from photographs import clutter, on_background
from scenes import camera_for, degrees_off, photograph, save, truck, truck_paint

from texbender import InputError
from texbender.alignment.segmentation import weights
from texbender.alignment.segmentation.segmenters import load_segmenter
from texbender.progress import Progress

CONTENTS = {weights.CONFIG_FILE: b'{"a": 1}', weights.WEIGHTS_FILE: safetensors.numpy.save({"a": np.ones(999)})}
FILES = {f"/{weights.REPOSITORY}/resolve/{weights.REVISION}/{name}": data for name, data in CONTENTS.items()}


def test_the_weights_download_once(tmp_path):
    with serving(FILES, tmp_path, weights.REVISION) as mirror:
        for _ in range(2):
            assert mirror.run("download", "matte").returncode == 0
            assert sorted(mirror.fetched) == sorted(FILES)


def test_damaged_weights_are_downloaded_again(tmp_path):
    whole = CONTENTS[weights.WEIGHTS_FILE]
    damages = [
        (weights.CONFIG_FILE, b""),
        (weights.WEIGHTS_FILE, whole[:-9]),
        (weights.WEIGHTS_FILE, whole[:-1] + b"x"),
    ]
    with serving(FILES, tmp_path, weights.REVISION) as mirror:
        mirror.run("download", "matte")
        for name, data in damages:
            (link,) = tmp_path.rglob(name)
            link.write_bytes(data)
            assert mirror.run("download", "matte").returncode == 0
            assert link.read_bytes() == CONTENTS[name]
        assert len(mirror.fetched) == len(FILES) + len(damages)


def test_without_the_weights_the_job_runs_by_grabcut_and_says_so(tmp_path):
    shape = truck()
    camera = camera_for(shape)
    on_background(photograph(shape, camera, truck_paint), clutter((256, 256))).save(tmp_path / "photo.png")
    arguments = [save(shape, tmp_path / "in.glb"), tmp_path / "photo.png", "-o", tmp_path / "out.glb"]
    with serving({}, tmp_path / "hub", weights.REVISION) as mirror:
        refused = mirror.run("download", "matte")
        done = mirror.run("texture", *arguments, "--report", tmp_path / "report.json", "--texture-size", 128)
    assert refused.returncode == 2 and "Cannot download" in refused.stderr
    assert done.returncode == 0 and "texbender download matte" in done.stderr
    view = json.loads((tmp_path / "report.json").read_text())["views"][0]
    assert (view["cut"], view["verdict"]) == ("grabcut", "check")
    assert degrees_off(view, camera) < 3


def test_a_cache_that_cannot_be_written_names_the_remedy(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda _: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(weights.DownloadError, match="Set HF_HOME"):
        weights.fetch_weights(lambda share: None)


def test_a_named_folder_must_hold_the_weights(tmp_path, monkeypatch):
    monkeypatch.setenv(weights.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match="does not hold"):
        load_segmenter("cpu", Progress())
    for name in weights.FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="damaged"):
        load_segmenter("cpu", Progress()).look(None, closely=False)
