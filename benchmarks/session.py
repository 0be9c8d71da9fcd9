"""What a session saves, and what the largest maps take: `python benchmarks/session.py [warm] [large]`.

Both use the included example, with no mask.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from measuring import Figure, print_table, run_command

import texbender

EXAMPLE = Path(texbender.__file__).parent / "example"
MESH = EXAMPLE / "locomotive.glb"
PICTURE = EXAMPLE / "locomotive.jpg"


def warm() -> Iterator[Figure]:
    """The CPU time of a job after a small change, to that of the first job in this process."""
    start = time.process_time()
    session = texbender.Session(MESH, method="project")
    view = session.add(PICTURE)
    session.texture().to_glb()
    cold = time.process_time() - start
    changes: dict[str, Callable[[], None]] = {
        "a turn of half a degree": lambda: view.turn(around=0.5),
        "a dab of the brush": lambda: view.brush([(5, 5)], 2),
        "another seed": lambda: session.configure(seed=1),
    }
    for name, change in changes.items():
        start = time.process_time()
        change()
        session.texture().to_glb()
        seconds = time.process_time() - start
        yield Figure(
            f"After {name} ({seconds:.1f} CPU s), to the first job ({cold:.1f})", seconds / cold, "×", most=0.2
        )


def large() -> Iterator[Figure]:
    """The peak memory of the command, with its child processes, at the largest texture size."""
    with tempfile.TemporaryDirectory() as folder:
        command = ("-m", "texbender", "texture", MESH, PICTURE, "--texture-size", 8192, "-o", Path(folder, "out.glb"))
        _, gigabytes = run_command(sys.executable, *command)
    yield Figure("Memory with 8192² maps", gigabytes, " GB", most=4)


if __name__ == "__main__":
    parts = {"warm": warm, "large": large}
    print_table(chain.from_iterable(parts[name]() for name in sys.argv[1:] or parts))
