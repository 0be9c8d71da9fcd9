"""OBJ's material libraries."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from texbender.arrays import Array
from texbender.assets.building import add_map, add_metal_rough, read_map, set_emission
from texbender.assets.formats.text import numbers, statements
from texbender.assets.gltf import Document, Json
from texbender.assets.materials import TEXTURE_TRANSFORM
from texbender.assets.source import Source
from texbender.files import read_bytes

_MAP_OPTIONS = re.compile(r"^(-(?:type|imfchan)\s+\w+\s+|-\w+(?:\s+(?:[-+.,\deE]+|on|off)(?=\s))+\s+)*")
_MAP_KEYS = ("map_", "bump", "disp", "decal", "refl", "norm")  # how the statements that name a picture begin
_BLUE_LEAD = 40  # of 255: how much bluer than red and green a normal map is, and a height map is not
_GREY_SPREAD = 8  # of 255: the most that an occlusion map's channels differ
_SHININESS = 10  # Phong's exponent, for a material that gives none
_GREY = 0.8  # linear, for a material that gives no colour


def read_libraries(paths: list[Path], source: Source) -> dict[str, dict[str, str]]:
    """The materials in the MTL files at `paths`: by name, each one's statements by keyword.

    `source` records every picture that they name.
    """
    described: dict[str, dict[str, str]] = {}
    for path in dict.fromkeys(paths):
        current: dict[str, str] = {}
        for _, key, rest in statements(read_bytes(path)):
            if key == "newmtl":
                current = described.setdefault(rest, {})
            elif key.startswith(_MAP_KEYS):
                source.mention(_file_in(rest))
            current[key] = rest
    return described


def add_mtl_material(document: Document, name: str, fields: dict[str, str], source: Source) -> int:
    """Convert one material.

    Args:
        document: Where it is added.
        name: Its name.
        fields: Its statements, by keyword in lower case.
        source: Finds its pictures, and is told of those that glTF cannot hold.

    Returns:
        Its number.
    """
    reader = _Reader(document, fields, source)
    shininess = max(reader.values("ns", _SHININESS)[0], 0)
    roughness = (2 / (shininess + 2)) ** (1 / 4)  # Phong's lobe matches a microfacet one at α² = 2 / (n + 2); α = r²
    pbr: Json = {
        "metallicFactor": float(reader.values("pm", 0)[0].clip(0, 1)),
        "roughnessFactor": float(reader.values("pr", roughness)[0].clip(0, 1)),
    }
    material: Json = {"name": name, "pbrMetallicRoughness": pbr, "doubleSided": True}
    reader.read_colour(material)
    metal_rough = [reader.picture(key) for key in ("map_pr", "map_pm")]
    add_metal_rough(document, material, *(None if pixels is None else pixels[..., 0] for pixels in metal_rough))
    glow = reader.picture("map_ke")
    set_emission(document, material, reader.values("ke", 0), None if glow is None else reader.texture("map_ke", glow))
    # MTL has one keyword for height maps and normal maps; only the blue kind means anything in glTF.
    key = next((key for key in ("norm", "map_bump", "bump") if key in fields), "norm")
    if (bumps := reader.picture(key)) is not None:
        if key == "norm" or bumps[..., 2].mean() > bumps[..., :2].mean() + _BLUE_LEAD:
            material["normalTexture"] = reader.texture(key, bumps[..., :3])
        else:
            source.note_dropped("height maps", _file_in(fields[key]))
    if (ambient := reader.picture("map_ka")) is not None:
        if np.ptp(ambient[..., :3], axis=2).max() <= _GREY_SPREAD:
            material["occlusionTexture"] = reader.texture("map_ka", ambient[..., :3])
        else:
            source.note_dropped("ambient maps", _file_in(fields["map_ka"]))
    for key, statement in fields.items():
        if key.startswith(_MAP_KEYS) and _file_in(statement) not in reader.files:
            source.note_dropped("maps that glTF has no place for", f"{key} {_file_in(statement)}")
    return document.add("materials", material)


class _Reader:
    """Reads the values and pictures of one material's statements."""

    def __init__(self, document: Document, fields: dict[str, str], source: Source) -> None:
        self.document = document
        self.fields = fields
        self.source = source
        self.files: set[str] = set()  # those that were asked for

    def values(self, key: str, default: float) -> Array:
        """[3]. One number stands for all three."""
        return np.resize(np.array(numbers(self.fields.get(key, ""))[:3] or [default], float), 3)

    def picture(self, key: str) -> Array | None:
        """Bytes [H, W, 4] of the picture that the statement `key` names, if there is one to read."""
        if key not in self.fields:
            return None
        file = _file_in(self.fields[key])
        if key == "map_ka" and file in self.files:  # exporters repeat the colour map here
            return None
        self.files.add(file)
        return read_map(file, self.source)

    def texture(self, key: str, pixels: Array) -> Json:
        """A reference to `pixels`, placed as the options of the statement `key` say."""

        def option(name: str, default: float) -> list[float]:
            found = re.search(rf"(?:^|\s)-{name}((?:\s+[-+]?[\d.][\d.,eE+-]*(?=\s))+)", self.fields[key])
            return [*(numbers(found[1]) if found else []), default, default][:2]

        reference = add_map(self.document, pixels)
        width, height = option("s", 1)
        x, y = option("o", 0)
        if (width, height, x, y) != (1, 1, 0, 0):
            self.document.declare(TEXTURE_TRANSFORM)
            reference["extensions"] = {TEXTURE_TRANSFORM: {"scale": [width, height], "offset": [x, 1 - height - y]}}
        return reference

    def read_colour(self, material: Json) -> None:
        """Give `material` its base colour and alpha, from Kd, d and their maps."""
        diffuse = self.picture("map_kd")
        opacity = self.picture("map_d")
        colour = self.values("kd", _GREY) if diffuse is None else np.ones(3)
        alpha = self.values("d", 1)[0] or 1.0  # some exporters write 0 for opaque
        pbr = material["pbrMetallicRoughness"]
        pbr["baseColorFactor"] = np.r_[colour, alpha].clip(0, 1).tolist()
        if opacity is not None:
            cut = opacity[..., 3] if opacity[..., 3].min() < 255 else opacity[..., 0]
            diffuse = np.full((*cut.shape, 4), 255, np.uint8) if diffuse is None else diffuse
            diffuse[..., 3] = np.asarray(Image.fromarray(cut).resize(list(diffuse.shape[1::-1])))
        if diffuse is not None:
            pbr["baseColorTexture"] = self.texture("map_kd" if "map_kd" in self.fields else "map_d", diffuse)
        if alpha < 1 or opacity is not None:
            material["alphaMode"] = "BLEND" if alpha < 1 else "MASK"


def _file_in(statement: str) -> str:
    return _MAP_OPTIONS.sub("", statement)
