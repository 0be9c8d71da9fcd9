"""USD's preview materials."""

from pathlib import Path
from typing import Any

import numpy as np

from texbender.assets.building import add_metal_rough, add_picture, channel_of, find_map, set_emission
from texbender.assets.formats.polygon_meshes import add_material
from texbender.assets.gltf import Document, Json
from texbender.assets.source import Source

_MAPS = {"baseColorTexture": "diffuseColor", "normalTexture": "normal", "occlusionTexture": "occlusion"}
_DROPPED_MAPS = ("displacement", "specularColor", "clearcoat", "clearcoatRoughness")
_GREY = 0.18  # linear: UsdPreviewSurface's default colour


def add_preview_material(document: Document, material: Any, source: Source) -> int:
    """Add a UsdShade `material` to `document`, and return its number. `source` finds its textures."""
    name = material.GetPrim().GetName()
    shader = _Shader(document, material.ComputeSurfaceSource()[0], source)
    if not shader.shader:
        source.note_dropped("materials without a preview surface", name)
    colour = np.r_[shader.value("diffuseColor", [_GREY] * 3), shader.value("opacity", 1.0)]
    maps = {slot: shader.texture(key) for slot, key in _MAPS.items()}
    number = add_material(document, name, colour, shader.value("metallic", 0.0), shader.value("roughness", 0.5), maps)
    made = document.json["materials"][number]
    set_emission(document, made, np.array(shader.value("emissiveColor", [0.0] * 3)), shader.texture("emissiveColor"))
    metal_rough = (channel_of(document, shader.texture(key), shader.channel(key)) for key in ("roughness", "metallic"))
    add_metal_rough(document, made, *metal_rough)
    if maps["baseColorTexture"] and shader.file("opacity"):
        cutoff = float(shader.value("opacityThreshold", 0))
        made |= {"alphaMode": "MASK", "alphaCutoff": cutoff} if cutoff else {"alphaMode": "BLEND"}
    for key in _DROPPED_MAPS:
        if asset := shader.file(key):
            source.note_dropped("maps that glTF has no place for", asset.path)
    return number


class _Shader:
    """Reads the inputs of a UsdPreviewSurface, each by its name."""

    def __init__(self, document: Document, shader: Any, source: Source) -> None:
        self.document = document
        self.shader = shader
        self.source = source

    def value(self, name: str, default: Any) -> Any:
        attribute = self._producer(name)
        return default if attribute is None or attribute.Get() is None else attribute.Get()

    def channel(self, name: str) -> int:
        """Which of its texture's channels the input reads."""
        attribute = self._producer(name)
        return 0 if attribute is None else max("rgba".find(attribute.GetBaseName()), 0)

    def file(self, name: str) -> Any:
        """The asset path of the texture that drives the input, if one does."""
        from pxr import UsdShade

        attribute = self._producer(name)
        file = attribute and UsdShade.Shader(attribute.GetPrim()).GetInput("file")
        values = file.GetValueProducingAttributes() if file else []
        return values[0].Get() if values else None

    def texture(self, name: str) -> Json | None:
        """A reference to that texture, added to the document from its package or from beside the stage."""
        from pxr import Ar

        if not (asset := self.file(name)):
            return None
        package, _, inner = asset.resolvedPath.partition("[")
        if not (inner and self.source.allows(Path(package))):
            return find_map(self.document, asset.path, self.source)
        opened = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(asset.resolvedPath))
        return add_picture(self.document, bytes(opened.GetBuffer()), asset.path, self.source)

    def _producer(self, name: str) -> Any:
        given = self.shader.GetInput(name) if self.shader else None
        return next(iter(given.GetValueProducingAttributes()), None) if given else None
