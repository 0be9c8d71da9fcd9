"""The choices that a texturing job takes. This module is light, so that the command line can list them."""

from typing import Literal

Method = Literal["auto", "project", "open-loop", "guidance", "feedback"]
UvChoice = Literal["auto", "keep", "new"]
AlphaChoice = Literal["keep", "opaque", "generate"]

TEXTURE_SIZES = (64, 8192)
