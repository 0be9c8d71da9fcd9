"""The models inside the package. Data sets and adapters find theirs by digest, whatever name they recorded."""

from pathlib import Path

from torch import Tensor

from texbender.files import PathLike
from texbender.models import checkpoints, small
from texbender.models.adapters import AdapterConfig, dit_digest, latent_digest_of
from texbender.models.pipeline_file import TEXTURE_ENCODER

MINI = Path(__file__).parents[1] / "mini"
FOLDERS = {"mini": MINI, "mini-32": MINI / "mini-32"}
NAMES = tuple(FOLDERS)
ADAPTER = "adapter"  # each model's own, inside its folder


def folder_of(model: PathLike) -> Path:
    """Where a bundled model is. Any other name is taken for a path."""
    return FOLDERS[model] if isinstance(model, str) and model in FOLDERS else Path(model)


def base_of(adapter: AdapterConfig) -> str | None:
    """The name of the bundled model that `adapter` was trained on, if any."""
    digests = {dit_digest(_weight(folder / small.FLOW, "out_layer")): name for name, folder in FOLDERS.items()}
    return digests.get(adapter.base_digest)


def matching_set(model: PathLike, latent_digest: str) -> PathLike:
    """Return `model`; but for "mini", the bundled model with a data set's `latent_digest`, if one has it."""
    if model != "mini":
        return model
    return next((name for name, folder in FOLDERS.items() if _latent_digest(folder) == latent_digest), model)


def _latent_digest(folder: Path) -> str:
    return latent_digest_of(
        _weight(folder / small.SHAPE_ENCODER, "to_latent"),
        _weight(folder / TEXTURE_ENCODER, "to_latent"),
        _weight(folder / small.DECODER, "output_layer"),
    )


def _weight(stem: Path, layer: str) -> Tensor:
    return checkpoints.read_tensor(stem, f"{layer}.weight")
