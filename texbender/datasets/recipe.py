"""What a data set is made of, and at what size."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from texbender.configs import Config, read_config
from texbender.errors import InputError
from texbender.files import PathLike, written_path

Stage = Literal["fetch", "voxels", "latents", "views"]
STAGES: tuple[Stage, ...] = ("fetch", "voxels", "latents", "views")


class FolderSource(Config):
    kind: Literal["folder"] = "folder"
    path: Path


class ObjaverseSource(Config):
    """The union of all that is named."""

    kind: Literal["objaverse"]
    uids: tuple[str, ...] = ()
    uid_file: Path | None = None
    categories: tuple[str, ...] = ()
    trellis500k: bool = False


class Toys4kSource(Config):
    kind: Literal["toys4k"]
    path: Path
    trellis500k: bool = False


class UpstreamSource(Config):
    kind: Literal["upstream"] = "upstream"
    path: Path
    meshes: Path | None = None


Source = FolderSource | ObjaverseSource | Toys4kSource | UpstreamSource


class Recipe(Config):
    source: Annotated[Source, Field(discriminator="kind")]
    limit: PositiveInt | None = None
    min_aesthetic_score: float | None = None
    licences: list[str] | None = None
    max_tokens: PositiveInt = 8192
    test_share: float = Field(default=0.1, ge=0, le=1)
    resolution: int = Field(default=512, ge=32, le=1024, multiple_of=16)
    views: PositiveInt = 16
    view_size: int = Field(default=512, ge=16, le=2048)
    rig: str = "preview"
    light: Path | None = None
    seed: NonNegativeInt = 0


def read_recipe(source: PathLike) -> Recipe:
    """Paths in a recipe are relative to its file."""
    path = Path(source).absolute()
    if path.is_dir():
        return Recipe(source=UpstreamSource(path=path) if (path / "pbr_latents").is_dir() else FolderSource(path=path))
    if path.suffix.lower() != ".toml":
        raise InputError(f"{source} is neither a folder nor a .toml recipe.")
    recipe = read_config(Recipe, path, "recipe")

    def anchored(config: Config) -> dict[str, object]:
        return {name: written_path(value, path.parent) for name, value in config if isinstance(value, Path)}

    rig = str(written_path(recipe.rig, path.parent)) if recipe.rig.endswith(".toml") else recipe.rig
    return recipe.model_copy(
        update=anchored(recipe) | {"rig": rig, "source": recipe.source.model_copy(update=anchored(recipe.source))}
    )
