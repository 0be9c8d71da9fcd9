"""Fingerprints of the data and the weights that a run starts from, so that it never resumes on others."""

from collections.abc import Iterator

from pydantic import BaseModel

from texbender.datasets.images import list_photographs
from texbender.datasets.loading import Dataset
from texbender.jobs.done import contents_of, fingerprint
from texbender.models import bundled

_WEIGHT_KEYS = ("model", "base", "dinov3", "operator_weights", "start_from")


def input_fingerprints(settings: BaseModel, prefix: str = "task") -> Iterator[tuple[str, str]]:
    """Yield each key of `settings` that names data or weights, dotted after `prefix`, with their fingerprint."""
    values = dict(settings)
    for name, value in values.items():
        key = f"{prefix}.{name}"
        if isinstance(value, BaseModel):
            yield from input_fingerprints(value, key)
        elif name == "dataset":
            yield from _of_data_set(key, Dataset(value, values["split"]))
        elif name == "folder":
            photographs = list_photographs(value, values["split"])
            yield key, fingerprint([p.caption for p in photographs], [p.path for p in photographs])
        elif name == "operator" and (file := str(value).rpartition(":")[0]).endswith(".py"):
            yield key, fingerprint(None, [file])
        elif name in _WEIGHT_KEYS and value is not None:
            yield key, fingerprint(contents_of(bundled.folder_of(value)))


def _of_data_set(key: str, data: Dataset) -> Iterator[tuple[str, str]]:
    """An asset's identifier is a digest of its files. Assets in other splits, and later stages, may be added."""
    manifest = data.layout.manifest
    yield key, fingerprint([manifest.resolution, [row["sha256"] for row in data.rows]])
    if manifest.model:
        yield f"{key} (its latents)", fingerprint(manifest.model.digest)
    if manifest.views:
        yield f"{key} (its views)", fingerprint([manifest.seed, manifest.views.model_dump()])
