import subprocess
import sys

from texbender.jobs.isolation import Sandbox


def test_a_workers_own_children_do_not_share_its_requests():
    reader = [sys.executable, "-c", "import sys; print(len(sys.stdin.read()))"]
    sandbox = Sandbox()
    try:
        assert sandbox.call(subprocess.check_output, (reader,), 60, 1e10).strip() == b"0"
        assert sandbox.call(len, ("still served",), 60, 1e10) == 12
    finally:
        sandbox.close()
