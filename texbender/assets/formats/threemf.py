"""3MF: objects, components and base materials, in the file's own axes and units."""

import io
import zipfile
from functools import cache
from xml.etree import ElementTree

import numpy as np
from PIL import ImageColor

from texbender.arrays import to_linear
from texbender.assets.building import new_document
from texbender.assets.formats.archives import check_archive
from texbender.assets.formats.polygon_meshes import PolygonMesh, add_material, add_node
from texbender.assets.gltf import Document
from texbender.assets.limits import check_limit
from texbender.assets.source import Source

_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"


def read_3mf(data: bytes, source: Source) -> Document:
    """The document that a 3MF file's `data` describes."""
    archive = check_archive(zipfile.ZipFile(io.BytesIO(data)))
    document = new_document()
    members = {name.casefold(): name for name in archive.namelist()}

    @cache
    def part(name: str) -> ElementTree.Element:
        return ElementTree.fromstring(archive.read(members[name.lstrip("/").casefold()]))

    @cache
    def resources(name: str) -> dict[str | None, ElementTree.Element]:
        return {element.get("id"): element for element in part(name).iterfind("{*}resources/*")}

    @cache
    def material(name: str, group: str | None, index: str) -> int:
        entries = resources(name).get(group)
        if entries is None or not entries.tag.endswith("basematerials"):
            if entries is not None:
                source.note_dropped("colours and textures", f"{entries.tag.rpartition('}')[2]} {group}")
            return -1
        entry = entries[int(index)]
        rgba = np.array(ImageColor.getcolor(entry.get("displaycolor", "#CCCCCC"), "RGBA")) / 255
        return add_material(document, entry.get("name", ""), np.r_[to_linear(rgba[:3]), rgba[3] or 1], 0, 0.6, {})

    @cache
    def mesh(name: str, identifier: str) -> int | None:
        thing = resources(name)[identifier]
        positions = np.array(
            [[float(v.attrib[axis]) for axis in "xyz"] for v in thing.iterfind("{*}mesh/{*}vertices/*")]
        )
        triangles = thing.findall("{*}mesh/{*}triangles/*")
        corners = np.array([int(t.attrib[key]) for t in triangles for key in ("v1", "v2", "v3")], np.int64)
        slots = [
            material(name, t.get("pid", thing.get("pid")), t.get("p1", thing.get("pindex", "0"))) for t in triangles
        ]
        polygons = PolygonMesh(
            positions.reshape(-1, 3), np.full(len(triangles), 3), corners, {}, np.array(slots, np.int64)
        )
        return polygons.add_to(document, thing.get("name", identifier))

    def place(use: ElementTree.Element, name: str, parent: int | None, depth: int) -> None:
        check_limit(4 * depth, "levels of nesting")
        name = use.get(_PATH, name)
        identifier = use.attrib["objectid"]
        matrix = np.eye(4)
        if numbers := use.get("transform"):
            matrix[:3] = np.array(numbers.split(), float).reshape(4, 3).T
        thing = resources(name)[identifier]
        node = add_node(document, parent, thing.get("name", identifier), matrix, mesh(name, identifier))
        for component in thing.iterfind("{*}components/*"):
            place(component, name, node, depth + 1)

    start = next(link.attrib["Target"] for link in part("_rels/.rels") if link.get("Type", "").endswith("/3dmodel"))
    for item in part(start).iterfind("{*}build/*"):
        place(item, start, None, 0)
    return document
