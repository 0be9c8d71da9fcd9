"""On the first job after installing, compile the later stages' kernels on other cores while the earlier stages run.

numba keeps each kernel on disk, where the job finds it. A kernel that is not there yet, the job compiles itself, so
nothing depends on these helpers. `scripts/list_kernels.py` writes the list of kernels, and a test keeps it current.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from texbender.interrupts import end_child, start_python
from texbender.parallel import thread_count

KERNELS_FILE = Path(__file__).with_name("kernels.json")

_MOST_HELPERS = 3  # each spends a second importing, which more would not win back


@contextmanager
def precompiling() -> Iterator[None]:
    """Within this block, child processes compile any kernels that are not on disk. They end with the block."""
    # The job compiles from the first kernel onwards, so the helpers start from the last.
    missing = [name for name in reversed(listed_kernels()) if _is_missing(_kernel(name))]
    count = min(thread_count() - 1, _MOST_HELPERS, len(missing))
    with ExitStack() as helpers:
        for number in range(count):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            helpers.callback(end_child, start_python(["-m", __name__, *missing[number::count]], {}, **streams))
        yield


def listed_kernels() -> dict[str, str]:
    """The argument types of each `module:function` that a job calls, in the order of their first use."""
    return json.loads(KERNELS_FILE.read_bytes())


def compile_kernels(names: list[str]) -> None:
    """Compile the listed kernels that have these `names`, and leave them on disk."""
    from numba.core.sigutils import normalize_signature

    listed = listed_kernels()
    for name in names:
        _kernel(name).compile(normalize_signature(listed[name])[0])


def _kernel(name: str) -> Any:
    module, function = name.split(":")
    return getattr(import_module(module), function, None)


def _is_missing(kernel: Any) -> bool:
    """Whether it could be on disk, but is not. One that is there but outdated, the job compiles itself."""
    if not hasattr(kernel, "stats") or kernel.signatures or kernel.stats.cache_path is None:
        return False
    module = kernel.py_func.__module__.rpartition(".")[2]
    return not any(Path(kernel.stats.cache_path).glob(f"{module}.{kernel.__name__}-*.nbi"))


if __name__ == "__main__":
    compile_kernels(sys.argv[1:])
