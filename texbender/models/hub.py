"""Find TRELLIS.2 and DINOv3 in Hugging Face's cache, or fetch just the files that a job needs. It imports no torch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from texbender.errors import InputError
from texbender.files import PathLike
from texbender.models.pipeline_file import PIPELINE_FILE, TEXTURE_ENCODER, FlowSize, PipelineConfig, read_pipeline

REPOSITORY = "microsoft/TRELLIS.2-4B"
REVISION = "af44b45f2e35a493886929c6d786e563ec68364d"
DINO_FILES = ("config.json", "model.safetensors")
DINO_VARIABLE = "TEXBENDER_DINOV3"
_LONGEST_CAUSE = 240  # characters of the hub's own error that a message repeats


def weight_files(config: PipelineConfig, sizes: Sequence[FlowSize], training: bool = False) -> list[str]:
    """The files of the checkpoint `config` that flow models of these `sizes` need, with `training` its encoder too."""
    stems = [config.models.shape_slat_encoder, config.models.tex_slat_decoder, *map(config.flow_model, sizes)]
    if training:
        stems.append(TEXTURE_ENCODER)
    return [f"{stem}.{suffix}" for suffix in ("json", "safetensors") for stem in stems]


def local_dino(given: PathLike | None) -> Path | None:
    """The DINOv3 folder that the user named, as `given` or else in the environment; None if they named none."""
    named = given or os.environ.get(DINO_VARIABLE)
    if named and not all(Path(named, name).is_file() for name in DINO_FILES):
        raise InputError(f"{named} is not a DINOv3 folder: it must hold {' and '.join(DINO_FILES)}.")
    return Path(named) if named else None


def missing_files(sizes: Sequence[FlowSize], dino: PathLike | None = None) -> list[str]:
    """The files that a job at these `sizes` would have to download, given the folder `dino`. It uses no network."""
    pipeline = _cached(REPOSITORY, PIPELINE_FILE, REVISION)
    if pipeline is None:
        return [PIPELINE_FILE]
    config = read_pipeline(pipeline.parent)
    missing = [name for name in weight_files(config, sizes) if not (pipeline.parent / name).is_file()]
    if not local_dino(dino):
        repository = config.image_cond_model.args.model_name
        missing += [f"{repository}/{name}" for name in DINO_FILES if not _cached(repository, name)]
    return missing


def fetch_trellis2(sizes: Sequence[FlowSize], dino: PathLike | None = None, training: bool = False) -> Path:
    """Download what is missing of TRELLIS.2.

    Args:
        sizes: The flow models to fetch.
        dino: A local DINOv3 folder, in place of the hub's.
        training: Whether to fetch the texture encoder too.

    Returns:
        The checkpoint's folder.
    """
    config = read_pipeline(fetch_files(REPOSITORY, [PIPELINE_FILE], REVISION))
    fetch_dino(config, dino)  # first, since it is gated, and a refusal should not cost gigabytes
    return fetch_files(REPOSITORY, [PIPELINE_FILE, *weight_files(config, sizes, training)], REVISION)


def fetch_autoencoders() -> Path:
    """The checkpoint's folder, with just what a data set needs."""
    config = read_pipeline(fetch_files(REPOSITORY, [PIPELINE_FILE], REVISION))
    return fetch_files(REPOSITORY, [PIPELINE_FILE, *weight_files(config, [], training=True)], REVISION)


def fetch_dino(config: PipelineConfig, given: PathLike | None = None) -> Path:
    """DINOv3's folder: the one `given` or named in the environment, or else a download of what `config` names."""
    return local_dino(given) or fetch_files(config.image_cond_model.args.model_name, DINO_FILES)


def fetch_files(repository: str, names: Sequence[str], revision: str | None = None, option: str | None = None) -> Path:
    """Download `names` from `repository`, and return the first one's folder.

    `revision` and `option` are as for `fetch_file`.
    """
    paths = [fetch_file(repository, name, revision, option) for name in names]
    return paths[0].parent


def fetch_file(repository: str, name: str, revision: str | None = None, option: str | None = None) -> Path:
    """Download one file, unless the cache has it. A failure is an InputError that says what to do.

    Args:
        repository: The model's name on the hub.
        name: The file's path inside it.
        revision: A commit, or None for the main branch.
        option: How a user would name a local copy, for the error's advice.

    Returns:
        The file in the cache.
    """
    from huggingface_hub import hf_hub_download

    with _explained(repository, name, option):
        return _cached(repository, name, revision) or Path(hf_hub_download(repository, name, revision=revision))


def cache_folder(repository: str) -> Path:
    """Where Hugging Face's cache keeps `repository`. The library's own look-up takes a fifth of a second to import."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))


def _cached(repository: str, name: str, revision: str | None = None) -> Path | None:
    if not cache_folder(repository).is_dir():
        return None
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def refusal_in(error: BaseException | None, repository: str) -> str | None:
    """What to tell the user if `error`, or a cause of it, is the hub refusing a gated `repository`; or else None."""
    from huggingface_hub import errors

    while error is not None and not isinstance(error, errors.GatedRepoError):
        error = error.__cause__
    if error is None:
        return None
    page = f"https://huggingface.co/{repository}"
    reason = " ".join((error.server_message or "").split())[:_LONGEST_CAUSE]
    quoted = f' The hub says: "{reason}"' if reason else ""
    if error.response.status_code == HTTPStatus.FORBIDDEN:  # the token is known, so logging in again would not help
        return f"{repository} is gated, and your account has no access.{quoted} Ask, or see your request, at {page}."
    return f"{repository} is gated.{quoted} Ask for access at {page}, then run `hf auth login` or set HF_TOKEN."


@contextmanager
def _explained(repository: str, name: str, option: str | None) -> Iterator[None]:
    from huggingface_hub import constants, errors

    option = option or ("--model DIR" if repository == REPOSITORY else f"--dinov3 DIR or {DINO_VARIABLE}")
    try:
        yield
    except Exception as error:  # the hub's client raises its HTTP library's errors too, and which library varies
        if refusal := refusal_in(error, repository):
            raise InputError(f"{refusal} If you have a copy, name its folder with {option}.") from error
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
        reason = f"{type(cause).__name__}: {' '.join(str(cause).split())[:_LONGEST_CAUSE]}"
        if constants.HF_HUB_OFFLINE:
            reason = "HF_HUB_OFFLINE is set"
        raise InputError(
            f"Cannot download {name} from {repository} ({reason}). Finished files are kept, so the same command "
            f"carries on. If you have a copy, name its folder with {option}."
        ) from error
