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

from texbender.datasets.images import TABLE_FILE
from texbender.errors import InputError
from texbender.files import claim_folder, held, write_bytes
from texbender.jobs.tables import read_table, write_table

_FAILURES_FILE = "failures.csv"
_TEST_SHARE = 0.2


def fetch_unsplash(
    tables: Path,
    output: Path,
    width: int = 1024,
    limit: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> tuple[int, int]:
    """`tables` is the unpacked archive. Returns how many are in `output`, and how many failed."""
    files = sorted(path for pattern in ("photos.tsv*", "photos.csv*") for path in tables.glob(pattern))
    if not files:
        raise InputError(f"{tables} has no photos.tsv000. Unpack the archive from https://unsplash.com/data there.")
    rows = [row for path in files for row in read_table(path, ["photo_image_url"])][:limit]
    claim_folder(output, _FAILURES_FILE, "copy of Unsplash")

    def fetch(row: dict[str, str]) -> str | None:
        """The cause, if it failed."""
        name, address = row.get("photo_id", ""), row.get("photo_image_url", "")
        if not re.fullmatch(r"[\w-]+", name) or not address.startswith(("https://", "http://")):
            return "Its id or address is malformed."
        if not (target := output / _file_name(name)).exists():
            try:
                with urlopen(f"{address}{'&' if '?' in address else '?'}w={width}&fm=jpg", timeout=60) as reply:
                    data = reply.read()
                Image.open(io.BytesIO(data)).load()
            except (OSError, ValueError, HTTPException, Image.DecompressionBombError) as error:
                return str(error)
            write_bytes(target, data)
        return None

    kept, failed = [], list[dict[str, str]]()
    with held(output, "download"), ThreadPoolExecutor(8) as pool:
        write_table(output / _FAILURES_FILE, ["photo_id", "cause"], failed)
        for done, (row, cause) in enumerate(zip(rows, pool.map(fetch, rows), strict=True), 1):
            failed += [row | {"cause": cause}] if cause else []
            kept += [] if cause else [_described(row)]
            if on_progress:
                on_progress(done, len(rows))
        write_table(output / TABLE_FILE, ["file", "split", "caption", "credit"], kept)
        write_table(output / _FAILURES_FILE, ["photo_id", "cause"], failed)
    return len(kept), len(failed)


def _file_name(photo_id: str) -> str:
    return f"photo_{photo_id}.jpg"  # an id may start with a minus, which a spreadsheet would take for a formula


def _described(row: dict[str, str]) -> dict[str, str]:
    is_test = hashlib.sha256(row["photo_id"].encode()).digest()[0] < 256 * _TEST_SHARE
    return {
        "file": _file_name(row["photo_id"]),
        "split": "test" if is_test else "train",
        "caption": row.get("ai_description") or row.get("photo_description", ""),
        "credit": f"{row.get('photographer_username', '')} {row.get('photo_url', '')}".strip(),
    }
