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
    "pictures": whole_command.six_pictures,
    "first": whole_command.first_job,
    "startup": whole_command.startup,
    "render": rendering.prepared_view,
    "model": full_size.networks,
    "bfloat16": full_size.bfloat16,
    "memory": full_size.recomputing,
    "scaling": whole_command.scaling,
    "viewer": whole_command.viewer_memory,
}


def main() -> None:
    """Run the parts that the command line names, and print their table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--scratch", type=Path, help="keep the meshes and the random checkpoint here, and reuse them")
    arguments = parser.parse_args()
    parts = [PARTS[name] for name in arguments.parts or PARTS]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.scratch or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        print_table(chain.from_iterable(part(folder) for part in parts))


if __name__ == "__main__":
    main()
