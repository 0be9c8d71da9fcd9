"""Find the segmenter's weights on disk, or fetch them once."""

import errno
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from textwrap import shorten
from typing import Any

from safetensors import SafetensorError, safe_open

from texbender.errors import InputError
from texbender.files import sha256_of
from texbender.models.hub import cache_folder

REPOSITORY = "facebook/sam2.1-hiera-tiny"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
FILES = (CONFIG_FILE, WEIGHTS_FILE)
MEGABYTES = 156
FOLDER_VARIABLE = "TEXBENDER_SAM"
_BYTES = MEGABYTES * 10**6


class DownloadError(InputError):
    """The weights are not on disk, and cannot be fetched now."""


def weights_on_disk(thoroughly: bool = False) -> Path | None:
    """The folder that the environment names, or else the one in Hugging Face's cache. This never uses the network.

    Damaged files in the cache count as absent, since `fetch_weights` replaces them. See `damaged_files` for
    `thoroughly`.
    """
    if named := os.environ.get(FOLDER_VARIABLE):
        if not all(Path(named, name).is_file() for name in FILES):
            raise InputError(f"{FOLDER_VARIABLE} is {named}, which does not hold SAM 2.1's {' and '.join(FILES)}.")
        if damaged := damaged_files(Path(named)):
            raise InputError(f"{Path(named, damaged[0])} is damaged. Copy it there again, or unset {FOLDER_VARIABLE}.")
        return Path(named)
    folder = cached_folder()
    is_whole = all((folder / name).is_file() for name in FILES) and not damaged_files(folder, thoroughly)
    return folder if is_whole else None


def cached_folder() -> Path:
    """Where the weights lie in Hugging Face's cache, or would. It holds only links to them."""
    return cache_folder(REPOSITORY) / "snapshots" / REVISION


def damaged_files(folder: Path, thoroughly: bool = False) -> list[str]:
    """Which of the files in `folder` are there, but cut short or unreadable.

    Looking `thoroughly` also compares every byte with the SHA-256 by which the cache names a large file.
    """
    return [name for name in FILES if (folder / name).is_file() and not _is_sound(folder / name, thoroughly)]


def _is_sound(path: Path, thoroughly: bool) -> bool:
    try:
        if path.name == CONFIG_FILE:
            return isinstance(json.loads(path.read_bytes()), dict)
        with safe_open(path, "numpy"):  # this checks the header against the file's length
            pass
    except (ValueError, SafetensorError):
        return False
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    digest = path.resolve().name
    return not (thoroughly and re.fullmatch("[0-9a-f]{64}", digest)) or sha256_of(path) == digest


def fetch_weights(advance: Callable[[float], None]) -> Path:
    """Download what is missing or damaged, telling `advance` the share that has come, and return their folder."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.utils.tqdm import tqdm

    interruptions: list[Exception] = []
    damaged = damaged_files(cached_folder(), thoroughly=True)

    class Bar(tqdm):
        received = 0

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

        def update(self, count: float | None = 1) -> None:
            self.received += int(count or 0)
            try:
                advance(min(self.received / _BYTES, 1))
            except Exception as error:  # a listener stops the job by raising, which is no failure of the download
                interruptions.append(error)
                raise

    try:
        # A download retries for half a minute, which every job on a machine with no network would wait for.
        get_hf_file_metadata(hf_hub_url(REPOSITORY, FILES[0], revision=REVISION))
        for name in FILES:
            path = hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=name in damaged, tqdm_class=Bar)
    except Exception as error:  # the hub's client raises its HTTP library's errors too, and which library varies
        if interruptions:
            raise
        cause = error.__cause__ or error
        reason = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else shorten(str(cause), 160, placeholder="…")
        is_read_only = isinstance(cause, OSError) and cause.errno in (errno.EACCES, errno.EROFS)
        remedy = " Set HF_HOME to a folder that can be written." if is_read_only else ""
        why = f"The cached {damaged[0]} is damaged. " if damaged else ""
        raise DownloadError(f"{why}Cannot download {REPOSITORY} ({reason or type(cause).__name__}).{remedy}") from error
    folder = Path(path).parent
    if damaged := damaged_files(folder, thoroughly=True):
        raise DownloadError(f"{REPOSITORY}'s {damaged[0]} came damaged. Check any proxy or mirror, and try again.")
    return folder
