"""What a visitor has chosen on the page, as values. Equal values give equal results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from texbender import TextureOptions
from texbender.apps.viewer.uploads import Upload
from texbender.toolkit import AlphaChoice, ExistingChoice, Method, UvChoice

Slot = Literal["main", "A", "B"]
"""A place for a result: the Texture tab, or one side of Compare."""

SIDES: tuple[Slot, ...] = ("A", "B")
SLOTS: tuple[Slot, ...] = ("main", *SIDES)
SESSION_SUFFIX = ".texbender"

_SLOTS_OWN = ("method", "seed")  # the other settings hold for all slots


@dataclass(frozen=True)
class Inputs:
    """All that decides how the pictures lie over the mesh."""

    mesh_files: tuple[Upload, ...] = ()  # or the one session file that was opened
    pictures: tuple[Upload, ...] = ()  # with videos and folders
    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    existing: ExistingChoice = "replace"

    @property
    def is_from_session(self) -> bool:
        """Whether the mesh is that of an opened session file."""
        return any(upload.name.lower().endswith(SESSION_SUFFIX) for upload in self.mesh_files)


@dataclass(frozen=True)
class Settings:
    """The rest of a job. Each field is the option of `texture` with that name."""

    method: Method = "auto"
    seed: int = 0
    texture_size: int = TextureOptions.texture_size
    uv: UvChoice = "auto"
    alpha: AlphaChoice = "keep"
    metallic: float | None = None
    roughness: float | None = None
    fill: tuple[tuple[str, str | Upload], ...] = ()  # parts, each with a colour or a swatch

    def options(self) -> dict[str, Any]:
        """As `Session.texture` takes them."""
        fill = [(part, value if isinstance(value, str) else value.path) for part, value in self.fill]
        return vars(self) | {"fill": fill}


def _first_settings() -> dict[Slot, Settings]:
    return {"main": Settings(), "A": Settings("project"), "B": Settings("feedback")}


@dataclass(frozen=True)
class Form:
    """The whole page: one set of files, and the settings for each result."""

    inputs: Inputs = field(default_factory=Inputs)
    settings: dict[Slot, Settings] = field(default_factory=_first_settings)

    @property
    def is_complete(self) -> bool:
        """Whether there are a mesh, and a picture or a fill."""
        return bool(self.inputs.mesh_files and (self.inputs.pictures or self.settings["main"].fill))

    def with_inputs(self, **changes: Any) -> "Form":
        """The form with `changes` to its inputs."""
        return replace(self, inputs=replace(self.inputs, **changes))

    def with_settings(self, slot: Slot = "main", **changes: Any) -> "Form":
        """The form with `changes` to the settings. A method or a seed changes in `slot` alone."""
        shared = {name: value for name, value in changes.items() if name not in _SLOTS_OWN}
        settings = {own: replace(old, **(changes if own == slot else shared)) for own, old in self.settings.items()}
        return replace(self, settings=settings)

    def with_mesh_files(self, files: Sequence[Upload]) -> "Form":
        """The form with just these `files` for the mesh, and nothing that named the old mesh's parts."""
        return self.with_inputs(mesh_files=tuple(files), only=(), exclude=(), existing="replace").with_settings(fill=())

    def with_pictures(self, uploads: Sequence[Upload]) -> "Form":
        """The form with these `uploads` after its pictures, each under a name of its own."""
        pictures = list(self.inputs.pictures)
        for upload in uploads:
            pictures.append(upload.renamed([other.name for other in pictures]))
        return self.with_inputs(pictures=tuple(pictures))

    def with_fill(self, part: str, value: str | Upload | None) -> "Form":
        """The form in which `part` is filled with `value`, on top of the other fills, or with nothing."""
        others = tuple(fill for fill in self.settings["main"].fill if fill[0] != part)
        return self.with_settings(fill=others if value is None else (*others, (part, value)))
