"""Every CPU target, each as a ratio to a baseline in the same run. It needs the machine to itself, and 12 GB."""

import argparse
import tempfile
from itertools import chain
from pathlib import Path

import full_size
import rendering
import whole_command
from measuring import print_table

PARTS = {
    "command": whole_command.against_xatlas,
    "startup": whole_command.startup,
    "render": rendering.prepared_view,
    "model": full_size.networks,
    "memory": full_size.recomputing,
    "scaling": whole_command.scaling,
    "viewer": whole_command.viewer_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--scratch", type=Path, help="keep the random full-size checkpoint here, and reuse it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(chain.from_iterable(PARTS[part](arguments.scratch or Path(scratch)) for part in arguments.parts))


if __name__ == "__main__":
    main()
