"""3MF: objects, components and base materials, in the file's own axes and units."""

import io
import zipfile
from functools import cache
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from PIL import ImageColor

from texbender.arrays import to_linear
from texbender.assets.building import new_document
from texbender.assets.formats.archives import check_archive
from texbender.assets.formats.polygon_meshes import PolygonMesh, add_material, add_node
from texbender.assets.gltf import Document
from texbender.assets.limits import check_recursion
from texbender.assets.source import Source

_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_ROUGHNESS = 0.6  # for every material: 3MF's base materials have only a colour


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
        self.mesh = cache(self._add_mesh)

    def convert(self) -> Document:
        links = self.xml("_rels/.rels")
        start = next(link.attrib["Target"] for link in links if link.get("Type", "").endswith("/3dmodel"))
        for item in self.xml(start).iterfind("{*}build/*"):
            self._place(item, start, None, 0)
        return self.document

    def _read_xml(self, part: str) -> Element:
        return fromstring(self.archive.read(self.members[part.lstrip("/").casefold()]))

    def _read_resources(self, part: str) -> dict[str | None, Element]:
        return {element.get("id"): element for element in self.xml(part).iterfind("{*}resources/*")}

    def _add_material(self, part: str, group: str | None, index: str) -> int:
        """Its number, or -1 for anything but a base material."""
        entries = self.resources(part).get(group)
        if entries is None:
            return -1
        if not entries.tag.endswith("basematerials"):
            self.source.note_dropped("colours and textures", f"{entries.tag.rpartition('}')[2]} {group}")
            return -1
        entry = entries[int(index)]
        rgba = np.array(ImageColor.getcolor(entry.get("displaycolor", "#CCCCCC"), "RGBA")) / 255
        colour = np.r_[to_linear(rgba[:3]), rgba[3] or 1]
        return add_material(self.document, entry.get("name", ""), colour, 0, _ROUGHNESS, {})

    def _add_mesh(self, part: str, identifier: str) -> int | None:
        element = self.resources(part)[identifier]
        vertices = element.iterfind("{*}mesh/{*}vertices/*")
        triangles = element.findall("{*}mesh/{*}triangles/*")
        group = element.get("pid")  # the object's own material, for triangles that name none
        index = element.get("pindex", "0")
        polygons = PolygonMesh(
            positions=np.array([[float(vertex.attrib[axis]) for axis in "xyz"] for vertex in vertices]).reshape(-1, 3),
            sizes=np.full(len(triangles), 3),
            vertex=np.array([int(face.attrib[key]) for face in triangles for key in ("v1", "v2", "v3")], np.int64),
        )
        materials = [self.material(part, face.get("pid", group), face.get("p1", index)) for face in triangles]
        polygons.material = np.array(materials, np.int64)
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
