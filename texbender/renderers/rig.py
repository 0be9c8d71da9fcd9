"""A rig is everything about a render but the mesh and the camera."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from texbender.configs import Config, read_config
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.jobs.presets import file_or_preset, presets
from texbender.renderers.lighting import Environment, studio

Tone = Literal["neutral", "aces", "srgb"]


class RenderSettings(Config):
    """How a view is sampled and shown. docs/rendering.md explains each."""

    supersampling: int = Field(default=2, ge=1, le=4)
    layers: int = Field(default=8, ge=1, le=64)
    occlusion_samples: int = Field(default=32, ge=0, le=256)
    occlusion_strength: float = Field(default=1.0, ge=0)
    tone: Tone = "neutral"


class _RigFile(RenderSettings):
    light: str = "studio"


_PRESETS = {
    "preview": _RigFile(),
    "paper": _RigFile(light="forest.exr", occlusion_samples=64, occlusion_strength=1.5, tone="aces"),
}


@dataclass(frozen=True)
class Rig:
    """Render settings, with their light."""

    settings: RenderSettings
    environment: Environment

    @property
    def digest(self) -> str:
        """The same for rigs that render the same, wherever their files are."""
        # The built-in light is named, since the last bits of its values may differ between machines.
        light = "studio" if self.environment is studio() else self.environment.digest
        return hashlib.sha256((self.settings.model_dump_json() + light).encode()).hexdigest()[:16]


def load_rig(source: "PathLike | Rig" = "preview", light: PathLike | None = None) -> Rig:
    """The rig that `source` names: a preset, or a TOML file. `light` takes the place of the rig's own."""
    if isinstance(source, Rig):
        return source if light is None else replace(source, environment=Environment.load(light))
    if str(source) in _PRESETS:
        stored = _PRESETS[str(source)]
        folder = Path()
    elif Path(source).is_file() or f"renderers/{source}" in presets():
        path = file_or_preset(source if Path(source).is_file() else f"renderers/{source}", "renderers")
        stored = read_config(_RigFile, path, "rig")
        folder = path.parent
    else:
        raise InputError(f"There is no rig {source}: give preview, paper, mini or a TOML file.")
    settings = RenderSettings(**stored.model_dump(exclude={"light"}))
    if light is not None:
        return Rig(settings, Environment.load(light))
    if stored.light == "studio":
        return Rig(settings, studio())
    if stored.light == "forest.exr" and not (folder / stored.light).exists():
        raise InputError(
            "This rig needs forest.exr, which TexBender does not include. It is Poly Haven's ninomaru_teien at 1K "
            "(CC0), and ships with Blender as a studio light. Pass it with --light."
        )
    return Rig(settings, Environment.load(folder / stored.light))
