"""One user's uploads, their alignments, and what was made of them."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from texbender.apps.viewer.studio import Studio
from texbender.arrays import Array
from texbender.assets.formats.archives import mesh_among
from texbender.assets.loading import MESH_SUFFIXES, load_asset
from texbender.assets.subject.finding import Survey
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.recovery.alignment import Alignment
from texbender.recovery.views import Box, Point, View
from texbender.texturing.api import texture
from texbender.texturing.inputs import PictureInput
from texbender.texturing.keeping import KeptViews
from texbender.texturing.matching import match_subject
from texbender.texturing.result import Result

_MOST_FILES, _MOST_PICTURES = 200, 12


class Workspace:
    def __init__(
        self,
        studio: Studio,
        mesh_files: Sequence[str] | None,
        picture_files: Sequence[str] | None,
        at: Point | None = None,
        box: Box | None = None,
    ) -> None:
        """`at` or `box` says where the object is in the first picture."""
        if not mesh_files or not picture_files:
            raise InputError("Add a mesh and at least one picture of it.")
        if len(mesh_files) > _MOST_FILES or len(picture_files) > _MOST_PICTURES:
            raise InputError(f"The viewer takes up to {_MOST_FILES} files for a mesh, and {_MOST_PICTURES} pictures.")
        self.studio, self.uploads = studio, (tuple(mesh_files), tuple(picture_files))
        self._folder = studio.private_folder()
        self.folder = Path(self._folder.name)
        try:
            self._open(mesh_files, picture_files, at, box)
        except InputError as error:
            self.close()
            raise InputError(self.scrubbed(str(error))) from error
        self.alignments: list[Alignment] = []
        self.edited: set[int] = set()

    def _open(self, mesh_files: Sequence[str], picture_files: Sequence[str], at: Point | None, box: Box | None) -> None:
        meshes = [self._copied(file, "mesh") for file in mesh_files]
        self.pictures = [self._copied(file, f"picture{number}") for number, file in enumerate(picture_files)]
        if len(meshes) > 1:
            try:
                meshes = [mesh_among(self.folder / "mesh", MESH_SUFFIXES)]
            except InputError as error:
                raise InputError(f"Cannot read the upload: {error}.") from error
        self.asset = load_asset(meshes[0], root=self.folder / "mesh")
        given = [PictureInput(self.pictures[0], at=at, box=box), *map(PictureInput, self.pictures[1:])]
        self.views = [view for picture in given if isinstance(view := picture.load(), View)]

    def _copied(self, file: str, subfolder: str) -> Path:
        (self.folder / subfolder).mkdir(exist_ok=True)
        try:
            return Path(shutil.copyfile(file, self.folder / subfolder / Path(file).name))
        except FileNotFoundError as error:
            raise InputError(f"{Path(file).name} is no longer on the server. Add it again.") from error

    def close(self) -> None:
        self._folder.cleanup()

    def scrubbed(self, text: str) -> str:
        """With files named as the user knows them."""
        for subfolder in sorted(
            ["mesh", *(f"picture{number}" for number in range(len(self.uploads[1])))], reverse=True
        ):
            text = text.replace(f"{self.folder / subfolder}{os.sep}", "")
        return text

    def align(self, progress: Progress) -> None:
        if not self.alignments:
            match = match_subject(Survey.of(self.asset), self.views, self.studio.loading["device"], progress)
            self.asset = replace(self.asset, subject=match.subject)
            self.aligner = match.aligner
            self.alignments = match.alignments
            self.views = []

    def edit(self, number: int, alignment: Alignment) -> None:
        self.alignments[number] = alignment
        self.edited.add(number)

    def brushed(self, number: int, added: Array, removed: Array) -> Alignment:
        """From strokes [H, W] between 0 and 1, at any size."""
        alignment = self.alignments[number]
        added, removed = (cv2.resize(strokes, alignment.matte.shape[::-1]) for strokes in (added, removed))
        matte = np.maximum(alignment.matte, added) * (1 - removed)
        if (matte > 0.5).sum() < 16 or (matte > 0.5).all():
            raise InputError("The matte must keep some of the object, and leave out some of the background.")
        return self.aligner.refitted(replace(alignment, matte=matte.astype(np.float32), matte_source="mask"))

    def corrections(self) -> dict[str, bytes]:
        """Camera and mask files for every picture, once the user has changed any, so that a command can repeat it."""
        if not self.edited:
            return {}
        kept = KeptViews(self.aligner.surface.mesh, self.alignments).files()
        files = {}
        for number, alignment in enumerate(self.alignments, 1):
            if alignment.shows_mesh:
                files[f"camera_{number}.json"] = kept[f"view{number}_camera.json"]
                files[f"mask_{number}.png"] = kept[f"view{number}_mask.png"]
                if alignment.crop:
                    files[f"view_{number}.png"] = kept[f"view{number}_picture.png"]
        return files

    def run(self, options: dict[str, Any], **listeners: Any) -> tuple[Result, str]:
        """The result, and the command line that gives it."""
        files, corrections = [_as_argument(path.name) for path in (self.asset.path, *self.pictures)], self.corrections()
        given: dict[str, Any] = {"images": self.alignments or self.pictures}
        if corrections:
            for name, data in corrections.items():
                (self.folder / name).write_bytes(data)
            used = [number for number, alignment in enumerate(self.alignments) if alignment.shows_mesh]
            sources = [
                self.folder / f"view_{n + 1}.png" if a.crop else Path(a.picture.name)
                for n, a in enumerate(self.alignments)
            ]
            given = {"images": [sources[n] for n in used]}
            files = [files[0], *(_as_argument(sources[n].name) for n in used)]
            for kind, suffix in (("camera", "json"), ("mask", "png")):
                given[f"{kind}s"] = [self.folder / f"{kind}_{n + 1}.{suffix}" for n in used]
                files += [word for path in given[f"{kind}s"] for word in (f"--{kind}", path.name)]
        model = self.studio.model_options(options["method"], options["alpha"])
        result = texture(self.asset, **given, **options, **model, **listeners)
        result.report["warnings"] = [self.scrubbed(warning) for warning in result.warnings]
        for view in result.report["views"]:
            view["image"] = self.scrubbed(view["image"])
        if generation := result.report["generation"]:
            result.report["model"], generation["adapter"] = (
                n and Path(n).name for n in (result.report["model"], generation["adapter"])
            )
        return result, self.studio.command(files, self.output_name, options)

    @property
    def output_name(self) -> str:
        return f"{self.asset.path.stem.lstrip('-.')}_textured.glb"


def _as_argument(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name
