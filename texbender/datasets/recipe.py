"""What a data set is made of, and at what size."""

from pathlib import Path
from typing import Annotated, Final, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from texbender.configs import Config, read_config
from texbender.errors import InputError
from texbender.files import PathLike, written_path
from texbender.jobs.presets import file_or_preset

Stage = Literal["fetch", "voxels", "latents", "views"]
STAGES: tuple[Stage, ...] = ("fetch", "voxels", "latents", "views")
FULL_RESOLUTION: Final = 512  # voxels along a side, as TRELLIS.2 is trained


class FolderSource(Config):
    """The meshes in a folder, at any depth."""

    kind: Literal["folder"] = "folder"
    path: Path


class ObjaverseSource(Config):
    """Objects of Objaverse 1.0: the union of those named by uid, by LVIS category and by TRELLIS-500K's table."""

    kind: Literal["objaverse"]
    uids: tuple[str, ...] = ()
    uid_file: Path | None = None
    categories: tuple[str, ...] = ()
    trellis500k: bool = False


class Toys4kSource(Config):
    """The user's own copy of Toys4K's zip of .blend files; with `trellis500k`, just those in that table."""

    kind: Literal["toys4k"]
    path: Path
    trellis500k: bool = False


class UpstreamSource(Config):
    """A set that TRELLIS.2's or FlowBender's scripts prepared, and the folder of the meshes that it was made from."""

    kind: Literal["upstream"] = "upstream"
    path: Path
    meshes: Path | None = None


Source = FolderSource | ObjaverseSource | Toys4kSource | UpstreamSource


class Recipe(Config):
    """A recipe file's keys, which docs/datasets.md describes."""

    source: Annotated[Source, Field(discriminator="kind")]
    limit: PositiveInt | None = None
    min_aesthetic_score: float | None = None
    licences: list[str] | None = None
    max_tokens: PositiveInt = 8192
    test_share: float = Field(default=0.1, ge=0, le=1)
    resolution: int = Field(default=FULL_RESOLUTION, ge=32, le=1024, multiple_of=16)
    views: PositiveInt = 16
    view_size: int = Field(default=512, ge=16, le=2048)
    rig: str = "preview"
    light: Path | None = None
    seed: NonNegativeInt = 0


def read_recipe(source: PathLike) -> Recipe:
    """The recipe in the .toml file `source`, or the default one for a folder. Paths are relative to the file.

    `source` may also name a preset, whose paths are relative to the working folder.
    """
    path = file_or_preset(source, "datasets").absolute()
    base = path.parent if Path(source).exists() else Path.cwd()
    if path.is_dir():
        return Recipe(source=UpstreamSource(path=path) if (path / "pbr_latents").is_dir() else FolderSource(path=path))
    if path.suffix.lower() != ".toml":
        raise InputError(f"{source} is neither a folder nor a .toml recipe.")
    recipe = read_config(Recipe, path, "recipe")

    def absolute_paths(config: Config) -> dict[str, object]:
        return {name: written_path(value, base) for name, value in config if isinstance(value, Path)}

    rig = str(written_path(recipe.rig, base)) if recipe.rig.endswith(".toml") else recipe.rig
    assets = recipe.source.model_copy(update=absolute_paths(recipe.source))
    return recipe.model_copy(update=absolute_paths(recipe) | {"rig": rig, "source": assets})
