"""A document as an OBJ file with its material library and maps."""

import re
from pathlib import Path

import numpy as np

from texbender.arrays import Array
from texbender.assets.gltf import Document
from texbender.assets.materials import Material
from texbender.assets.pictures import encode_png
from texbender.assets.scene import flatten


def lost_in(document: Document, path: Path) -> list[str]:
    """What the format cannot hold."""
    if path.suffix.lower() != ".obj":
        return []
    morphs = any("targets" in primitive for mesh in document.json["meshes"] for primitive in mesh["primitives"])
    return [kind for kind in ("skins", "animations") if document.json.get(kind)] + ["morph targets"] * morphs


def _word(text: str) -> str:
    """Many OBJ readers stop at a space."""
    return re.sub(r"[\s#\\]+", "_", text)


def _rows(key: str, values: Array, cell: str) -> str:
    return (f"{key}{f' {cell}' * (values.shape[1] // cell.count('%'))}\n" * len(values)) % tuple(
        values.ravel().tolist()
    )


def obj_files(document: Document, path: Path, stem: str) -> dict[Path, bytes]:
    """The files by path, with `path` last. Side files are named `stem`.mtl and `stem`_*.png."""
    mesh = flatten(document)
    files: dict[Path, bytes] = {}
    text = [
        f"mtllib {stem}.mtl\n",
        _rows("v", mesh.vertices, "%.9g"),
        _rows("vt", mesh.uvs[0] * [1, -1] + [0, 1], "%.7g"),
    ]
    text += [_rows("vn", mesh.normals, "%.6g")] if mesh.normals.any() else []
    names: dict[int, str] = {}
    library, maps, previous = [], dict[tuple[str, bytes], str](), None

    def map_file(material: Material, slot: str, role: str, channels: int | slice) -> str:
        texture = material.textures[slot]
        if (key := (role, texture.encoded)) not in maps:
            count = sum(known == role for known, _ in maps)
            maps[key] = f"{stem}_{role}{f'_{count}' * bool(count)}.png"
            files[path.with_name(maps[key])] = encode_png(texture.pixels[..., channels])
        return maps[key]

    for placement in mesh.placements:
        if (slot := int(mesh.face_material[placement.faces.start])) not in names:
            material, name = mesh.materials[slot], _word(document.json["materials"][slot].get("name") or "material")
            names[slot] = f"{name}_{slot}" if name in names.values() else name
            library += [f"newmtl {names[slot]}", "Kd 1 1 1", "Ks 0.04 0.04 0.04", "Ns 10"]
            roles: list[tuple[str, str, str, int | slice]] = [("map_Kd", "base_colour", "base_color", slice(3))]
            roles += [("map_Pr", "metallic_roughness", "roughness", 1), ("map_Pm", "metallic_roughness", "metallic", 2)]
            roles += [("map_d", "base_colour", "alpha", 3)] * (material.alpha_mode != "OPAQUE")
            if "normal" in material.textures and material.textures["normal"].uv_set == 0:
                roles.append(("norm", "normal", "normal", slice(3)))
            library += [f"{role[0]} {map_file(material, *role[1:])}" for role in roles]
        if previous != (previous := placement.node):
            text.append(
                f"o {_word(document.json['nodes'][placement.node].get('name') or f'object_{placement.node}')}\n"
            )
        faces = mesh.faces[placement.faces, :: -1 if placement.mirrored else 1]
        cell = "%d/%d/%d" if mesh.normals[faces].any(2).all() else "%d/%d"
        text += [f"usemtl {names[slot]}\n", _rows("f", np.repeat(faces + 1, cell.count("%"), 1), cell)]
    return files | {path.with_name(f"{stem}.mtl"): "\n".join([*library, ""]).encode(), path: "".join(text).encode()}
