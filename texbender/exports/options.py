"""What an export is asked to be. This module is light, so that the command line can import it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from texbender.errors import InputError
from texbender.extras import optional_library
from texbender.files import PathLike

Target = Literal["web", "unity", "unreal", "ar", "print"]
Up = Literal["auto", "x", "y", "z", "-x", "-y", "-z"]
Unit = Literal["m", "cm", "mm", "in", "ft"]
ImageFormat = Literal["jpeg", "webp"]

OUTPUT_SUFFIXES = (".glb", ".gltf", ".obj", ".vrm", ".usdz", ".3mf", ".fbx")
_ENGINE_SUFFIXES = (".fbx", ".glb", ".gltf", ".obj")
TARGET_SUFFIXES: dict[str, tuple[str, ...]] = {
    "web": (".glb", ".gltf"),
    "unity": _ENGINE_SUFFIXES,
    "unreal": _ENGINE_SUFFIXES,
    "ar": (".usdz",),
    "print": (".3mf",),
}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}


@dataclass(frozen=True)
class ExportOptions:
    """See `texbender.export` for each."""

    target: Target | None = None
    up: Up | Sequence[float] | None = None
    unit: Unit | None = None
    occlusion: bool = False
    image_format: ImageFormat | None = None

    def check_choices(self) -> None:
        """Raise an InputError if an option has a value that is none of its choices."""
        choices = {"target": Target, "unit": Unit, "image_format": ImageFormat}
        if isinstance(self.up, str):
            choices["up"] = Up
        for name, choice in choices.items():
            if (value := getattr(self, name)) not in (None, *get_args(choice)):
                raise InputError(f"{name} must be one of {', '.join(get_args(choice))}, not {value}.")

    def check(self, path: PathLike) -> None:
        """Raise an InputError unless these options suit the format of `path`, and its library is installed."""
        self.check_choices()
        suffix = Path(path).suffix.lower()
        if suffix not in (suffixes := TARGET_SUFFIXES[self.target] if self.target else OUTPUT_SUFFIXES):
            purpose = f" for {self.target}" if self.target else ""
            raise InputError(f"Cannot write {path}{purpose}: the name must end in {' or '.join(suffixes)}.")
        if self.image_format and self.target != "web":
            raise InputError("--image-format goes with --for web.")
        if suffix == ".usdz":
            optional_library("pxr.Usd", "Writing USDZ")
        elif suffix == ".3mf":
            optional_library("lib3mf", "Writing 3MF")
        elif suffix == ".fbx":
            from texbender.assets.formats.blender import find_blender

            find_blender("FBX is a closed format, so writing it")
