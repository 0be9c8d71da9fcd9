"""What a visitor has chosen on the page, as values. Equal values give equal results."""

from dataclasses import dataclass, field
from typing import Any, Literal

from texbender import TextureOptions
from texbender.toolkit import AlphaChoice, Method, UvChoice

Slot = Literal["main", "A", "B"]
"""A place for a result: the Texture tab, or one side of Compare."""

SIDES: tuple[Slot, ...] = ("A", "B")
SLOTS: tuple[Slot, ...] = ("main", *SIDES)


@dataclass(frozen=True)
class Inputs:
    """All that decides how the pictures lie over the mesh. An upload's path changes with its content."""

    mesh_files: tuple[str, ...] = ()
    pictures: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether there are a mesh and a picture."""
        return bool(self.mesh_files and self.pictures)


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

    def options(self, **more: Any) -> TextureOptions:
        """The options for these settings and `more`. Raises an InputError for a value that is out of range."""
        return TextureOptions(**vars(self), **more)


def _first_settings() -> dict[Slot, Settings]:
    return {"main": Settings(), "A": Settings("project"), "B": Settings("feedback")}


@dataclass(frozen=True)
class Form:
    """The whole page: one set of files, and the settings for each result."""

    inputs: Inputs = Inputs()
    settings: dict[Slot, Settings] = field(default_factory=_first_settings)


@dataclass(frozen=True)
class Lighting:
    """How the Light tab shows the result."""

    name: str = "Sunset"
    degrees: float = 30
