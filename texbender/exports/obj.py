"""A document as an OBJ file with its material library and maps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from texbender.arrays import Array, label_rows, to_srgb
from texbender.assets.gltf import Document
from texbender.assets.joined import Shared, polygons_of, source_vertices
from texbender.assets.materials import Material, Texture
from texbender.assets.scene import flatten
from texbender.exports.maps import Map, MapFiles, Role, emission_strength, main_texture, main_uvs, name_of

_MAPS: dict[str, Role] = {
    "map_Kd": "base_color",
    "map_Pr": "roughness",
    "map_Pm": "metallic",
    "map_d": "alpha",
    "norm": "normal",
    "map_Ka": "occlusion",
    "map_Ke": "emission",
}
_FLOAT32_DIGITS = 9  # that tell any two apart
_FLOAT64_DIGITS = 17


def obj_files(document: Document, name: str, stem: str) -> dict[str, bytes]:
    """Convert a document to OBJ.

    Args:
        document: What to write.
        name: That of the .obj file.
        stem: Side files are named `stem`.mtl and `stem`_*.png.

    Returns:
        Each file's bytes by name, with `name` last.
    """
    mesh = flatten(document)
    library = _Library(stem)
    vertices = source_vertices(mesh)
    uv = Shared.of(main_uvs(mesh))
    normals = Shared.of(mesh.normals)
    numbers = np.c_[vertices.index, uv.index, normals.index] + 1
    identity = label_rows(numbers)[1]
    text = [f"mtllib {stem}.mtl\n", _vertex_rows(vertices.values), _rows("vt", uv.values, "%.7g")]
    if mesh.normals.any():
        text.append(_rows("vn", normals.values, "%.6g"))
    previous = None
    for placement in mesh.placements:
        if placement.node != previous:
            text.append(f"o {_word(name_of(document.json, 'nodes', placement.node))}\n")
            previous = placement.node
        number = int(mesh.face_material[placement.faces.start])
        label = _word(name_of(document.json, "materials", number))
        text.append(f"usemtl {library.add(number, label, mesh.materials[number])}\n")
        polygons = polygons_of(mesh, placement, identity)
        has_normals = mesh.normals[polygons.corners].any(1).all()
        text.append(_face_rows(polygons.sizes, numbers[polygons.corners, : 3 if has_normals else 2]))
    if mesh.strokes:
        text.append("o points_and_lines\n")
        text += [_rows("p" if stroke.shape[1] == 1 else "l", numbers[stroke, 0], "%d") for stroke in mesh.strokes]
    return library.maps.files | {f"{stem}.mtl": "\n".join([*library.lines, ""]).encode(), name: "".join(text).encode()}


@dataclass
class _Library:
    """An MTL file being written."""

    stem: str
    lines: list[str] = field(default_factory=list)
    maps: MapFiles = field(default_factory=MapFiles)
    names: dict[int, str] = field(default_factory=dict)  # by material

    def add(self, number: int, name: str, material: Material) -> str:
        """The name under which the material is listed."""
        if number not in self.names:
            self.names[number] = f"{name}_{number}" if name in self.names.values() else name
            self.lines += [f"newmtl {self.names[number]}", *self._statements(material)]
        return self.names[number]

    def _statements(self, material: Material) -> Iterator[str]:
        """Readers disagree on whether a value multiplies its map, so it is baked into the map, and given as 1."""
        values = {
            "Kd": material.base_colour[:3],
            "Pr": np.array([material.roughness]),
            "Pm": np.array([material.metallic]),
            "d": material.base_colour[3:] if material.alpha_mode != "OPAQUE" else None,
            "Ke": material.emission if material.emission.any() else None,
        }
        yield from ("Ks 0.04 0.04 0.04", "Ns 10")
        for key, role in _MAPS.items():
            if (value := values.get(key.removeprefix("map_"), np.ones(1))) is None:
                continue
            if (found := Map.of(material, role)) and (options := map_options(found.texture, material)) is not None:
                yield f"{key} {options}{self.maps.add(found, f'{self.stem}_{role}')}"
                value = np.full_like(value, emission_strength(material) if role == "emission" else 1)
            if key.removeprefix("map_") in values:
                yield _rows(key.removeprefix("map_"), value[None], "%.6g").strip()


def map_options(texture: Texture, material: Material) -> str | None:
    """The MTL options that lay `texture` over the main UVs of `material`. None if none can."""
    main = main_texture(material) or texture
    if texture.uv_set != main.uv_set:
        return None
    if np.allclose(texture.transform, main.transform):
        return ""
    linear = texture.transform[:, :2] @ np.linalg.pinv(main.transform[:, :2])
    width, height = np.diag(linear)
    x, y = texture.transform[:, 2] - linear @ main.transform[:, 2]
    is_upright = np.allclose(linear, np.diag([width, height]))
    return f"-s {width:g} {height:g} 1 -o {x:g} {1 - height - y:g} 0 " if is_upright else None


def _word(text: str) -> str:
    """Many OBJ readers stop at a space."""
    return re.sub(r"[\s#\\]+", "_", text)


def _vertex_rows(vertices: Array) -> str:
    """The `v` statements of rows [N, 6] of position and linear colour."""
    positions, colours = np.hsplit(vertices, 2)
    # Far from the origin, the leading digits say only where the mesh is.
    distance = np.abs(positions).max() / (np.ptp(positions, axis=0).max() or 1)
    digits = min(_FLOAT32_DIGITS + int(np.log10(max(distance, 1))), _FLOAT64_DIGITS)
    return _rows("v", np.c_[positions, to_srgb(colours)] if (colours != 1).any() else positions, f"%.{digits}g")


def _face_rows(sizes: Array, corners: Array) -> str:
    """The `f` statements of polygons of these `sizes`, whose `corners` [K, 2 or 3] number a position, UV and normal."""
    cell = " " + "/".join(["%d"] * corners.shape[1])
    rows = {size: f"f{cell * size}\n" for size in np.unique(sizes).tolist()}
    return "".join(map(rows.__getitem__, sizes.tolist())) % tuple(corners.ravel().tolist())


def _rows(key: str, values: Array, cell: str) -> str:
    """One statement `key` for each row of `values`, whose numbers fill repeats of the format `cell`."""
    row = key + f" {cell}" * (values.shape[1] // cell.count("%")) + "\n"
    return (row * len(values)) % tuple(values.ravel().tolist())
