"""Where each asset's own textured file lies, so that results can be scored against it."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from texbender.assets.loading import load_asset
from texbender.assets.mesh import Mesh
from texbender.datasets.layout import Layout
from texbender.datasets.sources.folder import LocalFile
from texbender.errors import InputError
from texbender.files import sha256_of, write_bytes
from texbender.jobs.tables import Row

_REMEDY = "Run the set's `texbender dataset build` again, which redoes only what changed, or give --reference latent."


def _listing(layout: Layout) -> Path:
    return layout.root / "records" / "originals.json"


def record_originals(layout: Layout, files: Mapping[str, Path]) -> None:
    """Note the `files` of `layout`'s assets, by SHA-256. They are named from the set, so the two can move together."""

    def from_the_set(path: Path) -> str:
        with suppress(ValueError):  # Windows has no relative path to another drive
            return Path(os.path.relpath(path.resolve(), layout.root.resolve())).as_posix()
        return str(path.resolve())

    names = {sha256: from_the_set(path) for sha256, path in sorted(files.items())}
    write_bytes(_listing(layout), json.dumps(names, indent=1).encode())


def original_files(layout: Layout, rows: Sequence[Row]) -> list[Path]:
    """Return the file of each asset in `rows` of `layout`'s table. One that is not there is an InputError."""
    names = {}
    with suppress(OSError, ValueError):  # sets from before 0.4 have no such list
        names = json.loads(_listing(layout).read_bytes())
    files = []
    for row in rows:
        if row["sha256"] not in names:
            raise InputError(f"{layout.root} does not say where the source of {row['file_identifier']} is. {_REMEDY}")
        files.append((layout.root.resolve() / names[row["sha256"]]).resolve())
        if not files[-1].is_file():
            raise InputError(f"The source asset {files[-1]} is gone. {_REMEDY}")
    return files


def load_original(layout: Layout, row: Row) -> Mesh:
    """Return the textured mesh that one `row` of `layout`'s table was made from, in its file's frame."""
    (path,) = original_files(layout, [row])
    asset = load_asset(LocalFile(path).fetch(layout.raw))
    # An adopted asset is named by its main file alone.
    if row["sha256"] not in (sha256_of(asset.path, *asset.side_files), sha256_of(path)):
        raise InputError(f"The source asset {path} has changed since the set was built. {_REMEDY}")
    return asset.mesh
