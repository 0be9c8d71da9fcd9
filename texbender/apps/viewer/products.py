"""The files that are made when a visitor asks for them: exports, renders and the session."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

import texbender
from texbender import Camera, InputError
from texbender.apps.viewer import drawings
from texbender.apps.viewer.commands import session_name, stem_of
from texbender.apps.viewer.form import Settings, Slot
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.outcomes import Outcome
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.touch_ups import PaintView
from texbender.apps.viewer.uploads import Folder, new_id
from texbender.exports import Target, Unit

_PAINT_SIDE = 1536  # pixels along the longer side of a view to paint


@dataclass(frozen=True, eq=False)
class Product:
    """A file for the visitor."""

    name: str
    data: bytes
    warnings: list[str] = field(default_factory=list)
    paint_view: PaintView | None = None
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class Materials:
    """What a product is made from."""

    scene: Scene
    settings: Settings
    outcome: Outcome | None
    resources: SharedResources
    job: Job
    folder: Folder  # empty, for working files

    @property
    def finished(self) -> Outcome:
        """The result, for a product that needs one."""
        if self.outcome is None:
            raise InputError("There is no result for these files and settings yet. Press Texture.")
        return self.outcome


class _Order(BaseModel):
    slot: Slot = "main"


class Export(_Order):
    """The result for a target. Several files come as a zip."""

    kind: Literal["export"] = "export"
    target: Target | None = None
    suffix: Literal[".glb", ".fbx", ".obj", ".usdz", ".3mf"] = ".glb"
    unit: Unit | None = None
    upright: bool = False

    def made(self, materials: Materials) -> Product:
        """The export, from `materials`."""
        materials.job.advance("save", 0)
        outcome = materials.finished
        stem = "_".join(filter(None, [Path(outcome.name).stem, self.target]))
        path = materials.folder.path / (stem + self.suffix)
        warnings = outcome.result.save(path, target=self.target, unit=self.unit, up="auto" if self.upright else None)
        warnings = list(map(materials.resources.scrubbed, warnings))
        files = {file.name: file for file in path.parent.iterdir() if not file.name.startswith(".")}
        if len(files) == 1:
            return Product(path.name, path.read_bytes(), warnings)
        return Product(f"{stem}.zip", zipped(files), warnings)


class Light(_Order):
    """The result under another light."""

    kind: Literal["light"] = "light"
    name: drawings.LightName = "Sunset"
    degrees: FiniteFloat = drawings.FIRST_AZIMUTH

    def made(self, materials: Materials) -> Product:
        """The picture, from `materials`."""
        materials.job.advance("relight", 0)
        pixels = drawings.lit(materials.finished.result.subject, self.name, self.degrees, materials.resources.device)
        return Product(f"{self.name.lower()}.png", drawings.png(pixels))


class Turntable(_Order):
    """The result from all around."""

    kind: Literal["turntable"] = "turntable"

    def made(self, materials: Materials) -> Product:
        """The movie, from `materials`."""
        asset = materials.finished.result.subject
        path = drawings.write_turntable(asset, materials.resources.device, materials.folder.path, materials.job.advance)
        return Product(path.name, path.read_bytes())


class SavedSession(_Order):
    """The files, corrections and settings, to open later."""

    kind: Literal["session"] = "session"

    def made(self, materials: Materials) -> Product:
        """The session file, from `materials`."""
        materials.job.advance("save", 0)
        session = materials.scene.session_for(materials.job)
        session.configure(**materials.settings.options())
        path = materials.folder.path / session_name(materials.scene)
        session.save(path)
        return Product(path.name, path.read_bytes())


class CommandFiles(_Order):
    """Every file that the result's command names."""

    kind: Literal["command"] = "command"

    def made(self, materials: Materials) -> Product:
        """The zip or the session file, from `materials`."""
        materials.job.advance("save", 0)
        if (files := materials.finished.command.files) is None:
            return SavedSession().made(materials)
        return Product(f"{stem_of(materials.scene.mesh.session.asset.path)}_inputs.zip", zipped(files))


class ViewToPaint(_Order):
    """The base colour of the mesh or the result, as the 3D view now sees it."""

    kind: Literal["paint"] = "paint"
    of: Literal["mesh", "result"]
    camera: dict[str, Any]

    def made(self, materials: Materials) -> Product:
        """The picture, from `materials`."""
        materials.job.advance("view", 0)
        own = materials.scene.mesh.session.asset
        asset = own if self.of == "mesh" else materials.finished.result.preview_asset()
        camera = Camera.from_json(self.camera | {"channel": "base_color"}, "The view")
        zoom = _PAINT_SIDE / max(camera.width, camera.height)
        camera = camera.resized(max(round(zoom * camera.width), 1), max(round(zoom * camera.height), 1))
        pixels = np.asarray(texbender.render(asset, camera=camera, channel="base_color", device="cpu"))
        if not pixels[..., 3].any():
            raise InputError("Nothing of the mesh is in that view.")
        stem = stem_of(own.path)
        glb = asset.document.to_glb()
        view = PaintView.of(f"{stem}_view_{new_id()[:4]}", pixels, camera, materials.folder.written(f"{stem}.glb", glb))
        return Product(f"{view.stem}.png", drawings.png(pixels), paint_view=view)


Order = Annotated[Export | Light | Turntable | SavedSession | CommandFiles | ViewToPaint, Field(discriminator="kind")]
"""What a visitor can ask for."""


def zipped(files: Mapping[str, Path | bytes]) -> bytes:
    """A zip of the `files` and folders, by name."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            if isinstance(content, bytes):
                archive.writestr(name, content)
                continue
            for path in (content, *sorted(content.rglob("*"))):
                archive.write(path, Path(name, path.relative_to(content)))
    return data.getvalue()
