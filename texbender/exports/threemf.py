"""A document as a coloured 3MF, written by the 3MF Consortium's library: one object, with Z up and in millimetres."""

import hashlib
import locale
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from texbender.arrays import Array, label_rows, to_bytes, to_srgb
from texbender.assets.building import origin_for
from texbender.assets.file_frame import FileFrame
from texbender.assets.gltf import Document
from texbender.assets.joined import Shared, outward_faces, source_vertices
from texbender.assets.materials import CLAMP, MIRRORED_REPEAT
from texbender.assets.mesh import Mesh
from texbender.assets.scene import flatten
from texbender.assets.topology import weld
from texbender.errors import InputError
from texbender.exports.maps import Map, identifier, main_uvs, name_of, used_materials

_TEXTURE_RELATIONSHIP = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dtexture"
_TILE_STYLES = {CLAMP: "Clamp", MIRRORED_REPEAT: "Mirror"}
_Y_TO_Z = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # for points as rows
_USUAL_MILLIMETRES = (5, 1000)  # the longest side of a print
_DECIMALS = 8  # the library's 6 are too few for a small object whose numbers are metres


@contextmanager
def keeping_locale() -> Iterator[None]:
    """lib3mf leaves the whole process in the C locale, in which Python reads text files as ASCII. Undo that."""
    before = locale.setlocale(locale.LC_ALL)
    try:
        yield
    finally:
        locale.setlocale(locale.LC_ALL, before)


@keeping_locale()
def threemf_file(document: Document, name: str, warn: Callable[[str], None]) -> bytes:
    """The package that holds `document` as an object called `name`. Its frame has Y up and metres, or is unstated."""
    import lib3mf

    mesh = flatten(document)
    frame = FileFrame.of(document)
    points, faces = _solid(mesh)
    points = (points - origin_for(mesh.bounds)) * (1000 if frame.metres else 1) @ (_Y_TO_Z if frame.up else np.eye(3))
    is_proper = (faces != np.roll(faces, 1, 1)).all(1)  # the library refuses a triangle that repeats a vertex
    if is_proper.sum() < 4:
        raise InputError("3MF holds solids, and this mesh has fewer than four triangles.")
    model = lib3mf.get_wrapper().CreateModel()
    properties = _properties(lib3mf, model, document, mesh)[is_proper]
    solid = model.AddMeshObject()
    solid.SetName(identifier(name))
    solid.SetGeometry(_structs(lib3mf.Position, points, "<f4"), _structs(lib3mf.Triangle, faces[is_proper], "<u4"))
    solid.SetAllTriangleProperties(_structs(lib3mf.TriangleProperties, properties, "<u4"))
    solid.SetObjectLevelProperty(*properties[0, :2].tolist())
    item = model.AddBuildItem(solid, lib3mf.get_wrapper().GetIdentityTransform())
    # The library's own ids are random, and the same mesh should give the same file.
    for number, set_id in enumerate((solid.SetUUID, item.SetUUID, model.SetBuildUUID)):
        set_id(str(uuid.UUID(bytes=hashlib.sha256(points.tobytes() + bytes([number])).digest()[:16], version=4)))
    if not solid.IsManifoldAndOriented():
        warn("The mesh is not a closed, consistently wound solid, so a slicer will have to repair it.")
    if not _USUAL_MILLIMETRES[0] <= (size := np.ptp(points, axis=0).max()) <= _USUAL_MILLIMETRES[1]:
        warn(
            f"The print is {size:,.4g} mm across. If that is wrong, give the mesh's --unit, or scale it in the slicer."
        )
    writer = model.QueryWriter("3mf")
    writer.SetDecimalPrecision(_DECIMALS)
    with tempfile.TemporaryDirectory(prefix="texbender-") as folder:
        writer.WriteToFile(str(path := Path(folder, "model.3mf")))
        return path.read_bytes()


def _solid(mesh: Mesh) -> tuple[Array, Array]:
    """Points [N, 3] and faces [F, 3], joined as in the source, or wherever they touch if that closes more edges."""
    faces = np.concatenate([outward_faces(mesh, placement) for placement in mesh.placements])
    joinings = source_vertices(mesh).index[faces], weld(mesh.unit_vertices, faces)[1]
    _, first, corners = np.unique(min(joinings, key=_bad_edges), return_index=True, return_inverse=True)
    return mesh.vertices[faces.ravel()[first]], corners.reshape(-1, 3)


def _bad_edges(faces: Array) -> int:
    """How many edges do not have exactly two faces."""
    following = np.roll(faces, -1, 1)
    edge = label_rows(np.c_[np.minimum(faces, following).ravel(), np.maximum(faces, following).ravel()])[1]
    return int((np.bincount(edge) != 2).sum())


def _properties(lib3mf: Any, model: Any, document: Document, mesh: Mesh) -> Array:
    """Add the materials to `model`. Returns [F, 4]: each face's resource, and its corners' entries in that."""
    faces = np.concatenate([outward_faces(mesh, placement) for placement in mesh.placements])
    uv = main_uvs(mesh)
    properties = np.zeros((len(faces), 4), np.int64)
    textures: dict[object, Any] = {}
    colours = None
    for number in used_materials(mesh):
        material = mesh.materials[number]
        own = mesh.face_material == number
        if found := Map.of(material, "base_color"):
            if (key := (found.key, found.texture.wrap)) not in textures:
                textures[key] = _add_texture(lib3mf, model, found, len(textures))
            group = model.AddTexture2DGroup(textures[key])
            shared = Shared.of(uv[faces[own].ravel()])
            entries = np.array([group.AddTex2Coord(lib3mf.Tex2Coord(u, v)) for u, v in shared.values.tolist()])
            properties[own, 1:] = entries[shared.index].reshape(-1, 3)
        else:
            group = colours = colours or model.AddBaseMaterialGroup()
            colour = lib3mf.Color(*to_bytes(to_srgb(material.base_colour[:3])).tolist(), 255)
            properties[own, 1:] = group.AddMaterial(identifier(name_of(document.json, "materials", number)), colour)
        properties[own, 0] = group.GetUniqueResourceID()
    return properties


def _add_texture(lib3mf: Any, model: Any, found: Map, number: int) -> Any:
    suffix, data = found.file()
    attachment = model.AddAttachment(f"/3D/Textures/base_color_{number}{suffix}", _TEXTURE_RELATIONSHIP)
    attachment.ReadFromBuffer(data)
    texture = model.AddTexture2DFromAttachment(attachment)
    texture.SetContentType(lib3mf.TextureType.PNG if suffix == ".png" else lib3mf.TextureType.JPEG)
    texture.SetTileStyleUV(*(lib3mf.TextureTileStyle[_TILE_STYLES.get(mode, "Wrap")] for mode in found.texture.wrap))
    if found.texture.nearest:
        texture.SetFilter(lib3mf.TextureFilter.Nearest)
    return texture


def _structs(kind: Any, rows: Array, stored_as: str) -> Any:
    """`rows` as a ctypes array of the library's structure `kind`."""
    return (kind * len(rows)).from_buffer_copy(np.ascontiguousarray(rows, stored_as))
