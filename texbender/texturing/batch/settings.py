"""A job's settings: the batch's options, with those of its own row in their place."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from texbender.errors import InputError
from texbender.exports.options import OUTPUT_SUFFIXES, TARGET_SUFFIXES, ExportOptions
from texbender.jobs.done import contents_of, fingerprint
from texbender.renderers.lighting import Environment
from texbender.texturing.completers import choose_model
from texbender.texturing.filling.values import colour_in
from texbender.texturing.options import TextureOptions

FILE_OPTIONS = ("light", "model", "adapter", "dinov3")  # these count by their files' bytes, and not by their paths
_EXPORT_OPTIONS = [own.name for own in fields(ExportOptions) if own.name != "up"]  # `up` is the job's option too
OPTION_TYPES = {own.name: str(own.type) for cls in (ExportOptions, TextureOptions) for own in fields(cls)}


@dataclass(frozen=True)
class Settings:
    """How one job is textured and written."""

    options: TextureOptions = field(default_factory=TextureOptions)
    export: ExportOptions = field(default_factory=ExportOptions)
    digest: str = ""  # of both, but for the seed, and of the weights that they name
    resolution: int = 0  # of its model's voxel grid, if it has one

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        """The settings for the options `given` by name. A bad one raises an InputError now, and not in each job."""
        if unknown := sorted(given.keys() - OPTION_TYPES.keys()):
            raise InputError(f"A batch has no option {unknown[0]}. Its options are {', '.join(OPTION_TYPES)}.")
        options = TextureOptions.of(given)
        if not isinstance(options.model, str | os.PathLike):
            raise InputError("Each worker loads the model itself, so give its name or folder, and not a loaded model.")
        if options.completer is not None:
            raise InputError("A batch runs in other processes, so it takes no completer. Call texture for each mesh.")
        if options.light is not None:
            Environment.load(options.light)
        export = export_options(given)
        model = choose_model(options)  # its weights are read by the workers
        digest = _digest(options, export, model.folder if model else None)
        return cls(options, export, digest, model.resolution if model else 0)


def export_options(given: Mapping[str, Any]) -> ExportOptions:
    """Those among the options `given`. An up axis that the user names also stands the result upright."""
    up = None if given.get("up") == "auto" else given.get("up")
    return ExportOptions(up=up, **{name: given[name] for name in _EXPORT_OPTIONS if name in given})


def default_suffix(file_format: str | None, target: str | None) -> str:
    """That of a result whose name has none: the `file_format`'s, or else the usual one for the `target`."""
    if file_format is None:
        return TARGET_SUFFIXES.get(target or "", OUTPUT_SUFFIXES)[0]
    if (suffix := f".{file_format}") not in OUTPUT_SUFFIXES:
        raise InputError(f"The format must be one of {', '.join(s[1:] for s in OUTPUT_SUFFIXES)}, not {file_format}.")
    return suffix


def changed_options(options: TextureOptions | ExportOptions) -> dict[str, Any]:
    """The `options` that are not at their defaults, by name."""
    defaults = type(options)()
    return {name: value for name, value in vars(options).items() if value != getattr(defaults, name)}


def _digest(options: TextureOptions, export: ExportOptions, model_folder: Path | None) -> str:
    """Options at their defaults are left out, so that a new option makes nothing stale."""
    left_out = (*FILE_OPTIONS, "device", "seed")
    changed = {name: value for name, value in changed_options(options).items() if name not in left_out}
    if options.fill:  # a swatch counts by its bytes, with the job's other files
        changed["fill"] = [(part, colour_in(value)) for part, value in options.fill]
    return fingerprint([changed | changed_options(export), contents_of(model_folder, options.adapter, options.dinov3)])
