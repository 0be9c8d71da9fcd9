"""The list of kernels that the first job compiles on other cores."""

import json
import os
import subprocess
import sys

from texbender.texturing import precompiling

KERNEL = "texbender.alignment.outlines:_sweep"


def test_the_list_holds_what_a_job_calls(request, tmp_path):
    script = request.config.rootpath / "scripts" / "list_kernels.py"
    subprocess.run([sys.executable, script, tmp_path / "kernels.json"], check=True)
    called = json.loads((tmp_path / "kernels.json").read_text())
    assert called == precompiling.listed_kernels(), "run scripts/list_kernels.py"


def test_a_job_loads_what_a_helper_compiled(tmp_path):
    job = (
        "import numpy as np; from texbender.alignment import outlines; from texbender.texturing import precompiling; "
        "print(precompiling._is_missing(outlines._sweep)); "
        "outlines.nearest(np.eye(2), np.eye(2)); "
        "print(len(outlines._sweep.stats.cache_hits))"
    )

    def run(cache, *arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True).split()

    assert run("alone", "-c", job) == ["True", "0"]
    run("helped", "-m", precompiling.__name__, KERNEL)
    assert run("helped", "-c", job) == ["False", "1"]
