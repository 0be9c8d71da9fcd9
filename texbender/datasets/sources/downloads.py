"""Files of data sets on Hugging Face's hub, with retries and hash checks."""

import gzip
import json
import re
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree
from typing import Any

from texbender.errors import InputError, OutputError
from texbender.files import sha256_of, write_bytes
from texbender.jobs.tables import Row, read_table

TRELLIS_500K = "JeffreyXiang/TRELLIS-500K"
_WAITS = (1, 4, 16)  # seconds before each further attempt


def _retried(repository: str, name: str, attempt: Callable[[], Path]) -> Path:
    """The result of `attempt`, which is tried again after a fault of the network. The names are for messages."""
    from huggingface_hub import constants, errors

    for wait in (*_WAITS, None):
        try:
            return attempt()
        except (errors.RemoteEntryNotFoundError, errors.RepositoryNotFoundError) as error:
            raise InputError(f"{repository} has no {name} ({error.response.status_code}).") from error
        except OutputError:
            raise
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            if wait is None or constants.HF_HUB_OFFLINE:
                raise InputError(f"Cannot download {name} from {repository}: {error.__cause__ or error}") from error
            time.sleep(wait)
    raise AssertionError


def cached_file(repository: str, name: str) -> Path:
    """The local path of the file `name` of the data set `repository`, downloaded once into the hub's cache."""
    from huggingface_hub import hf_hub_download

    return _retried(repository, name, lambda: Path(hf_hub_download(repository, name, repo_type="dataset")))


def cached_json(repository: str, name: str) -> Any:
    """The contents of the gzipped JSON file `name` of the data set `repository`."""
    path = cached_file(repository, name)
    try:
        return json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path.resolve()} is damaged ({error}). Delete it, and run the command again.") from error


def trellis_table(name: str) -> list[Row]:
    """The rows of TRELLIS-500K's table `name`."""
    return read_table(cached_file(TRELLIS_500K, name), ["file_identifier"])


def _stated_sha256(repository: str, name: str) -> str | None:
    """The hub's tag for a large file is its SHA-256. Only a cache with symlinks would show it in a file's name."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    tag = get_hf_file_metadata(hf_hub_url(repository, name, repo_type="dataset")).etag or ""
    return tag if re.fullmatch("[0-9a-f]{64}", tag) else None


def download(repository: str, name: str, target: Path, sha256: str | None) -> None:
    """Download a file of a data set, outside the hub's shared cache.

    Args:
        repository: The data set.
        name: The file's path in it.
        target: Where to write it.
        sha256: Its expected digest. Without one, the digest that the hub states is checked.
    """
    from huggingface_hub import hf_hub_download

    def attempt() -> Path:
        scratch = target.with_name(f".{uuid.uuid4().hex}")
        try:
            path = Path(hf_hub_download(repository, name, repo_type="dataset", cache_dir=scratch))
            wanted = sha256 or _stated_sha256(repository, name)
            if wanted and wanted != (found := sha256_of(path)):
                raise InputError(f"its SHA-256 is {found}, and should be {wanted}")
            write_bytes(target, path.read_bytes())
        finally:
            rmtree(scratch, ignore_errors=True)
        return target

    _retried(repository, name, attempt)
