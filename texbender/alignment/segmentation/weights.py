"""Find the segmenter's weights on disk, or fetch them once."""

import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from texbender.errors import InputError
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


def weights_on_disk() -> Path | None:
    """The folder that the environment names, or else the one in Hugging Face's cache. This never uses the network."""
    if named := os.environ.get(FOLDER_VARIABLE):
        if not all(Path(named, name).is_file() for name in FILES):
            raise InputError(f"{FOLDER_VARIABLE} is {named}, which does not hold SAM 2.1's {' and '.join(FILES)}.")
        return Path(named)
    folder = cache_folder(REPOSITORY) / "snapshots" / REVISION
    return folder if all((folder / name).is_file() for name in FILES) else None


def fetch_weights(advance: Callable[[float], None]) -> Path:
    """Download the weights, telling `advance` the share that has come, and return their folder."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.utils.tqdm import tqdm

    interruptions: list[Exception] = []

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
        paths = [hf_hub_download(REPOSITORY, name, revision=REVISION, tqdm_class=Bar) for name in FILES]
    except Exception as error:  # the hub's client raises its HTTP library's errors too, and which library varies
        if interruptions:
            raise
        cause = error.__cause__ or error
        reason = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else " ".join(str(cause).split())[:160]
        is_read_only = isinstance(cause, OSError) and cause.errno in (errno.EACCES, errno.EROFS)
        remedy = " Set HF_HOME to a folder that can be written." if is_read_only else ""
        raise DownloadError(f"Cannot download {REPOSITORY} ({reason or type(cause).__name__}).{remedy}") from error
    return Path(paths[0]).parent
