"""Find TRELLIS.2 and DINOv3 in Hugging Face's cache, or fetch just the files that a job needs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from texbender.errors import InputError
from texbender.files import PathLike
from texbender.models.pipeline_file import PIPELINE_FILE, TEXTURE_ENCODER, FlowSize, PipelineConfig, read_pipeline

REPOSITORY = "microsoft/TRELLIS.2-4B"
REVISION = "af44b45f2e35a493886929c6d786e563ec68364d"
DINO_FILES = ("config.json", "model.safetensors")
DINO_VARIABLE = "TEXBENDER_DINOV3"


def weight_files(config: PipelineConfig, sizes: Sequence[FlowSize], training: bool = False) -> list[str]:
    stems = [config.models.shape_slat_encoder, config.models.tex_slat_decoder, *map(config.flow_model, sizes)]
    return [f"{stem}.{kind}" for kind in ("json", "safetensors") for stem in stems + [TEXTURE_ENCODER] * training]


def local_dino(given: PathLike | None) -> Path | None:
    """The folder that the user named, by argument or in the environment."""
    named = given or os.environ.get(DINO_VARIABLE)
    if named and not all(Path(named, name).is_file() for name in DINO_FILES):
        raise InputError(f"{named} is not a DINOv3 folder: it must hold {' and '.join(DINO_FILES)}.")
    return Path(named) if named else None


def _cached(repository: str, name: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def missing_files(sizes: Sequence[FlowSize], dino: PathLike | None = None) -> list[str]:
    """What a job would still have to download. This never uses the network."""
    if (pipeline := _cached(REPOSITORY, PIPELINE_FILE, REVISION)) is None:
        return [PIPELINE_FILE]
    config = read_pipeline(pipeline.parent)
    missing = [name for name in weight_files(config, sizes) if not (pipeline.parent / name).is_file()]
    repository = config.image_cond_model.args.model_name
    return missing + [
        f"{repository}/{name}" for name in DINO_FILES if not local_dino(dino) and not _cached(repository, name)
    ]


def fetch_trellis2(sizes: Sequence[FlowSize], dino: PathLike | None = None, training: bool = False) -> Path:
    """The checkpoint's folder. DINOv3 comes first: it is gated, and a refusal should not cost gigabytes."""
    folder = fetch_file(REPOSITORY, PIPELINE_FILE, REVISION).parent
    config = read_pipeline(folder)
    fetch_dino(config, dino)
    for name in weight_files(config, sizes, training):
        fetch_file(REPOSITORY, name, REVISION)
    return folder


def fetch_autoencoders() -> Path:
    """The checkpoint's folder, with just what a data set needs."""
    folder = fetch_file(REPOSITORY, PIPELINE_FILE, REVISION).parent
    for name in weight_files(read_pipeline(folder), [], training=True):
        fetch_file(REPOSITORY, name, REVISION)
    return folder


def fetch_dino(config: PipelineConfig, given: PathLike | None = None) -> Path:
    return (
        local_dino(given)
        or [fetch_file(config.image_cond_model.args.model_name, name) for name in DINO_FILES][-1].parent
    )


def fetch_file(repository: str, name: str, revision: str | None = None, option: str | None = None) -> Path:
    """`option` is how a user would name a local copy."""
    from huggingface_hub import hf_hub_download

    with _explained(repository, name, option):
        return _cached(repository, name, revision) or Path(hf_hub_download(repository, name, revision=revision))


@contextmanager
def _explained(repository: str, name: str, option: str | None) -> Iterator[None]:
    from huggingface_hub import constants, errors

    local = option or ("--model DIR" if repository == REPOSITORY else f"--dinov3 DIR or {DINO_VARIABLE}")
    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(
            f"{repository} is gated. Ask for access at https://huggingface.co/{repository}, then run `hf auth login` "
            f"or set HF_TOKEN. If you have a copy, name its folder with {local}."
        ) from error
    except Exception as error:  # the hub's client raises its HTTP library's errors too, and which library varies
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
        reason = (
            "HF_HUB_OFFLINE is set"
            if constants.HF_HUB_OFFLINE
            else f"{type(cause).__name__}: {' '.join(str(cause).split())[:240]}"
        )
        raise InputError(
            f"Cannot download {name} from {repository} ({reason}). Finished files are kept, so the same command "
            f"carries on. If you have a copy, name its folder with {local}."
        ) from error
