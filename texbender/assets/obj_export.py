"""A document as an OBJ file with its material library and maps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from texbender.arrays import Array, label_rows, to_bytes, to_linear, to_srgb
from texbender.assets.gltf import Document, Json
from texbender.assets.joined import Shared, polygons_of, source_vertices
from texbender.assets.materials import Material, Texture
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.assets.scene import flatten, hidden_nodes
from texbender.assets.subject.names import listed

# Each MTL statement, with the texture that it shows, the end of its file's name, and its channels.
_MAPS: dict[str, tuple[str, str, int | slice]] = {
    "map_Kd": ("base_colour", "base_color", slice(3)),
    "map_Pr": ("metallic_roughness", "roughness", 1),
    "map_Pm": ("metallic_roughness", "metallic", 2),
    "map_d": ("base_colour", "alpha", 3),
    "norm": ("normal", "normal", slice(3)),
    "map_Ka": ("occlusion", "occlusion", 0),
    "map_Ke": ("emission", "emission", slice(3)),
}
_FLOAT32_DIGITS = 9  # that tell any two apart
_FLOAT64_DIGITS = 17
_EXPORTED_EXTENSIONS = ("KHR_materials_emissive_strength", "KHR_materials_pbrSpecularGlossiness")


def lost_in(document: Document, path: Path) -> list[str]:
    """The names of what `document` holds and the format of `path` cannot."""
    if path.suffix.lower() != ".obj":
        return []
    tree = document.json
    mesh = flatten(document)
    primitives = [primitive for own in tree["meshes"] for primitive in own["primitives"]]
    shown = {placement.node for placement in mesh.placements}
    hidden = [node for node in sorted(hidden_nodes(tree) - shown) if "mesh" in tree["nodes"][node]]
    present = {
        "skins": tree.get("skins"),
        "animations": tree.get("animations"),
        "morph targets": any("targets" in primitive for primitive in primitives),
        "further UV sets": len(mesh.uvs) > 1,
        "other scenes": len(tree.get("scenes", [])) > 1,
        "cameras": tree.get("cameras"),
        f"hidden nodes ({listed([_name(tree, 'nodes', node) for node in hidden])})": hidden,
    }
    lost = [what for what, found in present.items() if found]
    extensions = list(tree.get("extensions", {}))
    for number in sorted(set(mesh.face_material.tolist()) - {-1}):
        material = mesh.materials[number]
        extensions += [
            name for name in tree["materials"][number].get("extensions", {}) if name not in _EXPORTED_EXTENSIONS
        ]
        for slot, texture in material.textures.items():
            if _map_options(texture, material) is None:
                lost.append(f"{slot.replace('_', ' ')} map of {_name(tree, 'materials', number)}, which has other UVs")
    return lost + list(dict.fromkeys(extensions))


def obj_files(document: Document, path: Path, stem: str) -> dict[Path, bytes]:
    """Convert a document to OBJ.

    Args:
        document: What to write.
        path: The .obj file.
        stem: Side files are named `stem`.mtl and `stem`_*.png.

    Returns:
        Each file's bytes by path, with `path` last.
    """
    mesh = flatten(document)
    library = _Library(stem)
    vertices = source_vertices(mesh)
    uv = Shared.of(main_uvs(mesh) * [1, -1] + [0, 1])  # OBJ's v points up
    normals = Shared.of(mesh.normals)
    numbers = np.c_[vertices.index, uv.index, normals.index] + 1
    identity = label_rows(numbers)[1]
    text = [f"mtllib {stem}.mtl\n", _vertex_rows(vertices.values), _rows("vt", uv.values, "%.7g")]
    if mesh.normals.any():
        text.append(_rows("vn", normals.values, "%.6g"))
    previous = None
    for placement in mesh.placements:
        if placement.node != previous:
            text.append(f"o {_word(_name(document.json, 'nodes', placement.node))}\n")
            previous = placement.node
        number = int(mesh.face_material[placement.faces.start])
        name = _word(_name(document.json, "materials", number)) if number >= 0 else "none"
        text.append(f"usemtl {library.add(number, name, mesh.materials[number])}\n")
        polygons = polygons_of(mesh, placement, identity)
        has_normals = mesh.normals[polygons.corners].any(1).all()
        text.append(_face_rows(polygons.sizes, numbers[polygons.corners, : 3 if has_normals else 2]))
    if mesh.strokes:
        text.append("o points_and_lines\n")
        text += [_rows("p" if stroke.shape[1] == 1 else "l", numbers[stroke, 0], "%d") for stroke in mesh.strokes]
    files = {path.with_name(name): data for name, data in library.pictures.items()}
    files[path.with_name(f"{stem}.mtl")] = "\n".join([*library.lines, ""]).encode()
    return files | {path: "".join(text).encode()}


@dataclass
class _Library:
    """An MTL file being written."""

    stem: str
    lines: list[str] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # by material
    written: dict[tuple[str, bytes, bytes], str] = field(default_factory=dict)  # by role, texture and factor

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
        for key, (slot, role, channels) in _MAPS.items():
            if (value := values.get(key.removeprefix("map_"), np.ones(1))) is None:
                continue
            texture = material.textures.get(slot)
            map_options = texture and _map_options(texture, material)
            if texture and map_options is not None:
                factor = np.ones(1) if slot == "emission" else value  # which may be over 1
                yield f"{key} {map_options}{self._picture(texture, role, channels, factor)}"
                value = value if slot == "emission" else np.ones_like(value)
            if key.removeprefix("map_") in values:
                yield _rows(key.removeprefix("map_"), value[None], "%.6g").strip()

    def _picture(self, texture: Texture, role: str, channels: int | slice, factor: Array) -> str:
        """The file name of a map, which is encoded on first use with `factor` multiplied in."""
        if (key := (role, texture.encoded, factor.tobytes())) not in self.written:
            count = sum(known == role for known, *_ in self.written)
            name = self.written[key] = f"{self.stem}_{role}{f'_{count}' if count else ''}.png"
            pixels = texture.pixels[..., channels]
            if (factor != 1).any():
                values = pixels / np.float32(255)
                pixels = to_bytes(to_srgb(to_linear(values) * factor) if role == "base_color" else values * factor)
            self.pictures[name] = encode_png(pixels)
        return self.written[key]


def _main_texture(material: Material) -> Texture | None:
    """The one whose UVs are written: the base colour, if there is one."""
    return next(iter(material.textures.values()), None)


def main_uvs(mesh: Mesh) -> Array:
    """[V, 2]: OBJ has one set, and no transforms."""
    uv = mesh.uvs[0].copy() if mesh.uvs else np.zeros((len(mesh.vertices), 2))
    for placement in mesh.placements:
        if main := _main_texture(mesh.material_of(placement)):
            faces = np.arange(placement.faces.start, placement.faces.stop)
            uv[mesh.faces[faces]] = mesh.corner_uv(main, faces)
    return uv


def _map_options(texture: Texture, material: Material) -> str | None:
    """The MTL options that lay `texture` over the written UVs. None if none can."""
    main = _main_texture(material) or texture
    if texture.uv_set != main.uv_set:
        return None
    if np.allclose(texture.transform, main.transform):
        return ""
    linear = texture.transform[:, :2] @ np.linalg.pinv(main.transform[:, :2])
    width, height = np.diag(linear)
    x, y = texture.transform[:, 2] - linear @ main.transform[:, 2]
    is_upright = np.allclose(linear, np.diag([width, height]))
    return f"-s {width:g} {height:g} 1 -o {x:g} {1 - height - y:g} 0 " if is_upright else None


def _name(tree: Json, kind: str, number: int) -> str:
    return tree[kind][number].get("name") or f"{kind[:-1]}_{number}"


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
