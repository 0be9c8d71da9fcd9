"""Download Unsplash Lite's photographs into a folder that `list_photographs` reads."""

import hashlib
import io
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from PIL import Image

from texbender.datasets.metadata import TABLE_FILE
from texbender.errors import InputError
from texbender.files import write_bytes
from texbender.jobs.done import is_whole
from texbender.jobs.folders import UNSPLASH, working_in
from texbender.jobs.tables import Row, read_table, write_table

_FAILURES_FILE = "failures.csv"
_COLUMNS = ("file", "split", "caption", "credit")
_WIDTH_FILE = ".width"  # holds the width that the folder was downloaded at
_TEST_SHARE = 0.2  # of the photographs, chosen by a digest of their ids
_CONNECTIONS = 8  # downloads at a time
_TIMEOUT_SECONDS = 60  # of silence from the server, after which a photograph has failed


def fetch_unsplash(
    tables: Path,
    output: Path,
    width: int = 1024,
    limit: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> tuple[int, int]:
    """Download the photographs that are not there yet, and write metadata.csv and failures.csv.

    Args:
        tables: The folder into which Unsplash's archive of tables was unpacked.
        output: The folder for the photographs.
        width: Their width in pixels.
        limit: Take only the first so many, and any that the folder has already.
        on_progress: Called with how many have ended, and how many there are.

    Returns:
        How many of these photographs are in `output`, and how many failed.
    """
    files = sorted(path for pattern in ("photos.tsv*", "photos.csv*") for path in tables.glob(pattern))
    if not files:
        raise InputError(f"{tables} has no photos.tsv000. Unpack the archive from https://unsplash.com/data there.")
    listed = [row for path in files for row in read_table(path, ["photo_image_url"])]
    kept = []
    failed: list[dict[str, str]] = []
    with working_in(output, UNSPLASH) as folder, ThreadPoolExecutor(_CONNECTIONS) as pool:
        _check_width(folder, width)
        write_table(folder / _FAILURES_FILE, ["photo_id", "cause"], failed)
        # A smaller limit takes no photograph's caption and split away.
        present = {path.name for path in folder.iterdir()}
        rows = [row for n, row in enumerate(listed) if limit is None or n < limit or _file_name(row) in present]
        causes = pool.map(lambda row: _fetch(row, folder, width), rows)
        for done, (row, cause) in enumerate(zip(rows, causes, strict=True), 1):
            if cause:
                failed.append(row | {"cause": cause})
            else:
                kept.append(_metadata_row(row))
            if on_progress:
                on_progress(done, len(rows))
        write_table(folder / TABLE_FILE, _COLUMNS, [*_of_other_tables(folder, rows, present), *kept])
        write_table(folder / _FAILURES_FILE, ["photo_id", "cause"], failed)
    return len(kept), len(failed)


def _check_width(folder: Path, width: int) -> None:
    marker = folder / _WIDTH_FILE
    if marker.exists() and (earlier := marker.read_text()) != str(width):
        raise InputError(f"{folder} was downloaded at the width {earlier}, not {width}. Use that, or another folder.")
    write_bytes(marker, str(width).encode())


def _of_other_tables(folder: Path, rows: list[Row], present: set[str]) -> list[Row]:
    """The rows for photographs that came from another release of the archive."""
    earlier = read_table(folder / TABLE_FILE, ["file"]) if (folder / TABLE_FILE).exists() else []
    others = present - set(map(_file_name, rows))
    return [row for row in earlier if row.get("file") in others]


def _fetch(row: Row, folder: Path, width: int) -> str | None:
    """Download one photograph unless it is there. Returns the cause, if that failed."""
    address = row.get("photo_image_url", "")
    if not re.fullmatch(r"[\w-]+", row.get("photo_id", "")) or not address.startswith(("https://", "http://")):
        return "Its id or address is malformed."
    if is_whole(target := folder / _file_name(row)):
        return None
    try:
        with urlopen(f"{address}{'&' if '?' in address else '?'}w={width}&fm=jpg", timeout=_TIMEOUT_SECONDS) as reply:
            data = reply.read()
        Image.open(io.BytesIO(data)).load()
    except (OSError, ValueError, HTTPException, Image.DecompressionBombError) as error:
        return str(error)
    write_bytes(target, data)
    return None


def _file_name(row: Row) -> str:
    """An id may start with a minus, which a spreadsheet would take for a formula."""
    return f"photo_{row.get('photo_id', '')}.jpg"


def _metadata_row(row: Row) -> dict[str, str]:
    is_test = hashlib.sha256(row["photo_id"].encode()).digest()[0] < 256 * _TEST_SHARE
    return {
        "file": _file_name(row),
        "split": "test" if is_test else "train",
        "caption": row.get("ai_description") or row.get("photo_description", ""),
        "credit": f"{row.get('photographer_username', '')} {row.get('photo_url', '')}".strip(),
    }
