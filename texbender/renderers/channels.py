"""What a render can show. This module is light, so that the command line can list the choices."""

from typing import Literal

Channel = Literal["shaded", "clay", "base_color", "metallic", "roughness", "alpha", "normal", "depth", "occlusion"]
