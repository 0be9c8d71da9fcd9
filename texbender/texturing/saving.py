"""Where a job's files go. Names are checked before the slow work, and again as the files are written."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from texbender.errors import InputError
from texbender.exports.options import ExportOptions
from texbender.files import PathLike, located
from texbender.jobs.done import files_of
from texbender.jobs.outputs import Delivery, Inputs, Ledger, check_output, check_writable, numbered
from texbender.texturing.filling.values import swatch_files
from texbender.texturing.options import TextureOptions

_MAP_NAME = re.compile(r"(base_color|metallic_roughness|provenance)(_\d+)?\.png", re.IGNORECASE)
_VIEW_NAME = re.compile(r"view\d+_[a-z]+(_\d+)?\.(png|json)", re.IGNORECASE)


def option_files(options: TextureOptions) -> list[Path]:
    """The files that the options name: the light, the swatches, and the settings and weights of each network."""
    model = options.model if isinstance(options.model, str | os.PathLike) else None
    return files_of(options.light, model, options.adapter, options.dinov3, *swatch_files(options.fill))


@dataclass(frozen=True)
class Destination:
    """The paths that the user named. `maps` and `keep` are folders."""

    asset: PathLike
    report: PathLike | None = None
    maps: PathLike | None = None
    keep: PathLike | None = None
    export: ExportOptions = field(default_factory=ExportOptions)

    def check(self, inputs: Inputs) -> None:
        """Raise an InputError if saving here would fail, or destroy one of the `inputs` or any other file."""
        self.export.check(self.asset)
        check_output(self.asset, None, inputs)
        if self.report is not None:
            check_output(self.report, (".json",), inputs)
        files = [located(path) for path in (self.asset, self.report) if path is not None]
        folders = [Path(os.path.realpath(folder)) for folder in (self.maps, self.keep) if folder is not None]
        for folder in [*folders, *(file.parent for file in files)]:
            if clashes := [file for file in files if folder.is_relative_to(file)]:
                raise InputError(f"{clashes[0]} cannot be both a file and a folder. Choose another name.")
            check_writable(folder)
        if self.report is not None and self.keep is not None:
            is_beside_views = located(self.report).parent == Path(os.path.realpath(self.keep))
            if is_beside_views and _VIEW_NAME.fullmatch(Path(self.report).name):
                raise InputError(f"Two outputs would both be {self.report}. Choose another name.")
        if self.maps is not None:
            ledger = Ledger.read(self.maps, "maps")
            present = os.listdir(ledger.folder) if ledger.folder.is_dir() else []
            names = {
                "base_color.png",
                "metallic_roughness.png",
                "provenance.png",
                *filter(_MAP_NAME.fullmatch, present),
            }
            _require_free(Delivery(inputs), ledger, sorted(names))


def _require_free(delivery: Delivery, ledger: Ledger, names: Sequence[str]) -> None:
    for name in names:
        if not delivery.is_free(ledger, name):
            path = ledger.folder / name
            is_input = delivery.inputs.could_mean(path)
            reason = "is one of the inputs" if is_input else "was not written by TexBender, or has been changed since"
            raise InputError(f"{path} {reason}, so it is never overwritten. Choose another folder for the maps.")


def add_maps(delivery: Delivery, folder: PathLike, files: Mapping[str, bytes]) -> None:
    """Add the maps' `files`, in `folder`, to `delivery`. Programs find maps by name, so a taken one is an error."""
    ledger = Ledger.read(folder, "maps")
    _require_free(delivery, ledger, list(files))
    delivery.add_recorded(ledger, files)


@dataclass(frozen=True)
class AddedViews:
    """The names that the views' files got."""

    names: list[str]
    warnings: list[str]  # one for each file that got another name


def add_views(delivery: Delivery, folder: PathLike, files: Mapping[str, bytes]) -> AddedViews:
    """Add the views' files to a delivery. They are there to be edited, so one whose name is taken gets another.

    Args:
        delivery: What the files join.
        folder: Where they go.
        files: Their contents, by name.

    Returns:
        Their names, and a warning for each that changed.
    """
    ledger = Ledger.read(folder, "views")
    renamed = {}
    warnings = []
    for name, data in files.items():
        candidates = chain([name], (path.name for path in numbered(Path(name))))
        free = next(candidate for candidate in candidates if delivery.is_free(ledger, candidate))
        renamed[free] = data
        if free != name:
            is_input = delivery.inputs.could_mean(ledger.folder / name)
            reason = "is an input" if is_input else "has been changed, but was not passed in"
            warnings.append(f"{Path(folder, name)} {reason}. It was left as it is, and this run's is {free}.")
    delivery.add_recorded(ledger, renamed)
    return AddedViews(list(renamed), warnings)
