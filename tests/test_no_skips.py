import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = "import pytest\n\ndef test_runs(): pass\n\ndef test_skips(): pytest.skip({!r})\n"


@pytest.mark.parametrize(
    ("source", "status"),
    [
        (SKIPPING.format("needs CUDA"), 0),
        (SKIPPING.format("needs Blender"), 1),
        ("import pytest\npytest.importorskip('no_such_library')\n", 1),
    ],
    ids=["for want of a GPU", "for want of a tool", "a whole file"],
)
def test_ci_fails_when_a_test_is_skipped(tmp_path, monkeypatch, source, status):
    (tmp_path / "test_one.py").write_text(source)
    (tmp_path / "test_other.py").write_text("def test_runs(): pass\n")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "xdist", "--numprocesses", "1", "-p", "no_skips"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and ("MUST NOT SKIP" in done.stdout) == bool(status), done.stdout
