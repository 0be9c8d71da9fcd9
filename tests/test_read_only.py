"""A read-only install with a read-only home, as in a container."""

import os
import subprocess
import sys

import pytest

LOOP = "from texbender.arrays import compiled\n\n\n@compiled\ndef twice(x):\n    return 2 * x\n"


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="Windows always has a cache folder")
@pytest.mark.parametrize("is_shared", [False, True], ids=["private", "writable by others"])
def test_loops_compile_where_no_usual_cache_can_be_written(tmp_path, request, is_shared):
    # A file where a folder should be stops even root.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "loop.py").write_text(LOOP)
    cache = tmp_path / "tmp" / f"texbender-cache-{os.getuid()}"
    cache.mkdir(parents=True)
    cache.chmod(0o777 if is_shared else 0o700)
    places = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "home", "TMPDIR": cache.parent}
    places["PYTHONPATH"] = request.config.rootpath
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {name: str(path) for name, path in places.items()}
    command = [sys.executable, "-c", "import loop; print(loop.twice(21))"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "42\n"
    assert any(cache.rglob("*.nbi")) != is_shared
