"""Print pyproject.toml's lower bounds as exact pins, for `make test-lowest`."""

import re
import tomllib
from itertools import chain
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"
LOWER_BOUND = re.compile(r"(?P<name>[\w-]+)(\[.*\])?>=(?P<version>[\w.]+)")


def main() -> None:
    """Print one constraint for each requirement that has a lower bound."""
    project = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]
    for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
        if bound := LOWER_BOUND.match(requirement):
            print(f"{bound['name']}=={bound['version']}")


if __name__ == "__main__":
    main()
