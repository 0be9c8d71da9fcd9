"""Which way is up in a document, and how long its unit is.

glTF has Y up, and metres. OBJ, STL, PLY, OFF and 3MF keep their own numbers when they are read, so a document that came
from one of them says so in its `asset.extras`, for the exports that must state their axes and units.
"""

from dataclasses import dataclass

from texbender.assets.gltf import Document

_KEY = "texbender_frame"


@dataclass(frozen=True)
class FileFrame:
    """Each is None where the source's format does not say."""

    up: str | None  # y or z
    metres: float | None  # in one unit

    @classmethod
    def of(cls, document: Document) -> "FileFrame":
        """The frame that `document` records, or else glTF's."""
        extras = document.json["asset"].get("extras")
        match extras.get(_KEY) if isinstance(extras, dict) else None:
            case {"up": "y" | "z" | None as up, "metres": float() | None as metres} if metres is None or metres > 0:
                return cls(up, metres)
        return GLTF_FRAME

    def record_in(self, document: Document) -> None:
        """Make this the frame of `document`'s numbers."""
        asset = document.json["asset"]
        if self != GLTF_FRAME:
            asset.setdefault("extras", {})[_KEY] = {"up": self.up, "metres": self.metres}
        elif isinstance(asset.get("extras"), dict):
            asset["extras"].pop(_KEY, None)


GLTF_FRAME = FileFrame("y", 1.0)
UNSTATED_FRAME = FileFrame(None, None)
