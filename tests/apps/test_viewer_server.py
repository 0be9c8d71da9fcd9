"""What the viewer's server checks before it starts, and what it cleans up."""

import os

import pytest

from texbender.apps.viewer.server import ServerSettings, remove_stale, serve
from texbender.errors import InputError


def test_another_address_needs_a_password():
    with pytest.raises(InputError, match="TEXBENDER_PASSWORD"):
        serve(ServerSettings(host="0.0.0.0"), {})


def test_only_stale_files_are_removed(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / "old", (0, 0))
    remove_stale(tmp_path, 60)
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
