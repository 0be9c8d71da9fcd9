"""3MF: objects, components, base materials, colours and textures, in the file's own axes and units."""

import io
import zipfile
from functools import cache
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from PIL import ImageColor

from texbender.arrays import Array, to_linear
from texbender.assets.building import add_picture, new_document
from texbender.assets.file_frame import FileFrame
from texbender.assets.formats.archives import check_archive
from texbender.assets.formats.polygon_meshes import PolygonMesh, add_material, add_node
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_recursion
from texbender.assets.materials import CLAMP, MIRRORED_REPEAT, NEAREST, REPEAT
from texbender.assets.source import Source

_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_METRES = {"micron": 1e-6, "millimeter": 1e-3, "centimeter": 0.01, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
_WRAPS = {"wrap": REPEAT, "mirror": MIRRORED_REPEAT}  # by tile style; the others clamp
_ROUGHNESS = 0.6  # for every material: 3MF's have only a colour


def read_3mf(data: bytes, source: Source) -> Document:
    """The document that a 3MF file's `data` describes. `source` is told of what is left out."""
    return _Converter(check_archive(zipfile.ZipFile(io.BytesIO(data))), source).convert()


class _Converter:
    """Builds a glTF document from a 3MF package. A `part` is the name of one of its XML files."""

    def __init__(self, archive: zipfile.ZipFile, source: Source) -> None:
        self.archive = archive
        self.source = source
        self.document = new_document()
        self.members = {name.casefold(): name for name in archive.namelist()}
        # Each is worked out once, however often it is referred to.
        self.xml = cache(self._read_xml)
        self.resources = cache(self._read_resources)
        self.material = cache(self._add_material)
        self.entries = cache(self._read_entries)
        self.mesh = cache(self._add_mesh)

    def convert(self) -> Document:
        links = self.xml("_rels/.rels")
        start = next(link.attrib["Target"] for link in links if link.get("Type", "").endswith("/3dmodel"))
        FileFrame("z", _METRES.get(self.xml(start).get("unit", "millimeter"))).record_in(self.document)
        for item in self.xml(start).iterfind("{*}build/*"):
            self._place(item, start, None, 0)
        return self.document

    def _read_xml(self, part: str) -> Element:
        return fromstring(self.archive.read(self.members[part.lstrip("/").casefold()]))

    def _read_resources(self, part: str) -> dict[str | None, Element]:
        return {element.get("id"): element for element in self.xml(part).iterfind("{*}resources/*")}

    def _add_material(self, part: str, group: str | None, index: int) -> int:
        """The number of the material for entry `index` of `group`, or -1 if there is none that can be converted."""
        entries = self.resources(part).get(group)
        kind = _kind(entries)
        if entries is None:
            return -1
        if kind == "basematerials":
            colour = _linear_rgba(entries[index].get("displaycolor", "#CCCCCC"))
            return add_material(self.document, entries[index].get("name", ""), colour, 0, _ROUGHNESS, {})
        if kind not in ("colorgroup", "texture2dgroup"):
            self.source.note_dropped("mixed materials", f"{kind} {group}")
            return -1
        texture = self._texture(part, entries.attrib["texid"]) if kind == "texture2dgroup" else None
        return add_material(self.document, f"{kind}_{group}", np.ones(4), 0, _ROUGHNESS, {"baseColorTexture": texture})

    def _texture(self, part: str, identifier: str) -> Json | None:
        element = self.resources(part)[identifier]
        path = element.attrib["path"]
        member = self.members.get(unquote(path).lstrip("/").casefold()) or self.members.get(path.lstrip("/").casefold())
        if reference := add_picture(self.document, self.archive.read(member) if member else b"", path, self.source):
            wrap_s, wrap_t = (_WRAPS.get(element.get(f"tilestyle{axis}", "wrap"), CLAMP) for axis in "uv")
            sampler = {"wrapS": wrap_s, "wrapT": wrap_t} | (
                {"magFilter": NEAREST} if element.get("filter") == "nearest" else {}
            )
            texture = self.document.json["textures"][reference["index"]] | {
                "sampler": self.document.add("samplers", sampler)
            }
            reference = {"index": self.document.add("textures", texture)}
        return reference

    def _read_entries(self, part: str, group: str | None) -> tuple[str, Array] | None:
        """glTF's name for the corner values that `group` lists, and those [N, C]. None if it lists none."""
        entries = self.resources(part).get(group)
        if entries is not None and _kind(entries) == "texture2dgroup":
            return "TEXCOORD_0", np.array([[float(entry.attrib[axis]) for axis in "uv"] for entry in entries])
        if entries is not None and _kind(entries) == "colorgroup":
            return "COLOR_0", np.array([_linear_rgba(entry.attrib["color"])[:3] for entry in entries])
        return None

    def _add_mesh(self, part: str, identifier: str) -> int | None:
        element = self.resources(part)[identifier]
        vertices = element.iterfind("{*}mesh/{*}vertices/*")
        triangles = element.findall("{*}mesh/{*}triangles/*")
        polygons = PolygonMesh(
            positions=np.array([[float(vertex.attrib[axis]) for axis in "xyz"] for vertex in vertices]).reshape(-1, 3),
            sizes=np.full(len(triangles), 3),
            vertex=np.array([int(face.attrib[key]) for face in triangles for key in ("v1", "v2", "v3")], np.int64),
        )
        polygons.material = np.full(len(triangles), -1)
        # A triangle that names no property has its object's, and one that names a single entry has that at all corners.
        groups = np.array([face.get("pid", element.get("pid", "")) for face in triangles])
        own_index = element.get("pindex", "0")
        named = [[face.get(key, face.get("p1", own_index)) for key in ("p1", "p2", "p3")] for face in triangles]
        index = np.array(named, np.int64).reshape(-1, 3)
        for group in dict.fromkeys(groups.tolist()):
            own = groups == group
            if listed := self.entries(part, group):
                name, values = listed
                corners = polygons.at_corners.setdefault(name, np.ones((index.size, values.shape[1])))
                corners[np.repeat(own, 3)] = values[index[own].ravel()]
            is_base = _kind(self.resources(part).get(group)) == "basematerials"
            polygons.material[own] = [self.material(part, group, entry * is_base) for entry in index[own, 0].tolist()]
        return polygons.add_to(self.document, element.get("name", identifier))

    def _place(self, use: Element, part: str, parent: int | None, depth: int) -> None:
        """Add a node for a build item or a component, and for all of that one's components."""
        check_recursion(depth)
        part = use.get(_PATH, part)
        identifier = use.attrib["objectid"]
        matrix = np.eye(4)
        if numbers := use.get("transform"):
            matrix[:3] = np.array(numbers.split(), float).reshape(4, 3).T
        element = self.resources(part)[identifier]
        node = add_node(self.document, parent, element.get("name", identifier), matrix, self.mesh(part, identifier))
        for component in element.iterfind("{*}components/*"):
            self._place(component, part, node, depth + 1)


def _kind(resource: Element | None) -> str:
    return "" if resource is None else resource.tag.rpartition("}")[2]


def _linear_rgba(text: str) -> Array:
    """[4], from #RRGGBB or #RRGGBBAA. Some programs write an alpha of 0 for opaque."""
    rgba = np.array(ImageColor.getcolor(text, "RGBA")) / 255
    return np.r_[to_linear(rgba[:3]), rgba[3] or 1]
