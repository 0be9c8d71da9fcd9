"""VRM 0.x keeps its materials' real settings in a list at the top of the file, beside glTF's own."""

from collections.abc import Iterator
from contextlib import contextmanager

from texbender.assets.gltf import Document, Json
from texbender.assets.materials import TEXTURE_TRANSFORM

VRM_SETTINGS_KEY = "TexBender:VRM"  # the key under which a material holds its VRM settings while it is edited
_IDENTITY_TRANSFORM = [0, 0, 1, 1]  # a texture's offset and scale


@contextmanager
def settings_in_materials(document: Document) -> Iterator[None]:
    """Within the block, each of `document`'s materials holds its VRM settings under `VRM_SETTINGS_KEY`.

    A copy or an edit of the material then takes them along. A texture such as _MainTex becomes a glTF reference there,
    named _MainTexTexture.
    """
    vrm = document.json.get("extensions", {}).get("VRM", {})
    if not vrm.get("materialProperties"):
        yield
        return
    for material, settings in zip(document.json.get("materials", []), vrm["materialProperties"], strict=False):
        # MToon moves all its maps as it does the main one, and Unity's v points up.
        x, y, width, height = settings.get("vectorProperties", {}).get("_MainTex", _IDENTITY_TRANSFORM)
        transform = {"offset": [x, 1 - y - height], "scale": [width, height]}
        material[VRM_SETTINGS_KEY] = settings | {
            f"{name}Texture": {"index": index, "extensions": {TEXTURE_TRANSFORM: dict(transform)}}
            for name, index in settings.get("textureProperties", {}).items()
            if 0 <= index < len(document.json.get("textures", []))
        }
    yield
    vrm["materialProperties"] = [_popped_settings(material) for material in document.json["materials"]]


def _popped_settings(material: Json) -> Json:
    """The material's entry for VRM's own list. The settings under `VRM_SETTINGS_KEY` are removed from it."""
    settings = material.pop(VRM_SETTINGS_KEY, {"name": material.get("name", ""), "shader": "VRM_USE_GLTFSHADER"})
    textures = settings["textureProperties"] = {}
    vectors = settings.setdefault("vectorProperties", {})
    for slot in [key for key in settings if key.endswith("Texture")]:
        name = slot.removesuffix("Texture")
        reference = settings.pop(slot)
        textures[name] = reference["index"]
        if "extensions" not in reference and name in vectors:
            vectors[name] = list(_IDENTITY_TRANSFORM)
    return settings
