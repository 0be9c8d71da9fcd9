"""Wavefront OBJ and MTL. trimesh's reader merges material slots and drops names, which must survive."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from texbender.arrays import Array, label_rows, to_linear
from texbender.assets.building import add_map, add_object, add_primitive, new_document, read_map
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.polygons import triangulate
from texbender.assets.source import Source
from texbender.errors import InputError
from texbender.files import read_bytes

_MAP_OPTIONS = re.compile(r"^(-(?:type|imfchan)\s+\w+\s+|-\w+(?:\s+(?:[-+.\deE]+|on|off)(?=\s))+\s+)*")
_OTHER_FILE_KEYS = ("maplib", "call", "shadow_obj", "trace_obj")
_MAP_KEYS = ("map_", "bump", "disp", "decal", "refl", "norm")  # how the MTL statements that name a picture begin


def read_obj(data: bytes, source: Source) -> Document:
    path = source.path
    check_limit(data.count(b"\nf "), "faces")
    lists: dict[str, list[list[float]]] = {"v": [], "vt": [], "vn": []}
    corners: list[tuple[int, ...]] = []
    objects: dict[str, dict[str | None, list[list[int]]]] = {}
    libraries, name, slot, has_objects = [], path.stem, None, False
    for line, key, rest in _statements(data):
        try:
            if key in lists:
                lists[key].append([float(word) for word in rest.partition("#")[0].split()])
                if len(lists[key][-1]) < (1 if key == "vt" else 3):
                    raise ValueError
            elif key == "f":
                words = rest.partition("#")[0].split()
                objects.setdefault(name, {}).setdefault(slot, []).append(
                    list(range(len(corners), len(corners) + len(words)))
                )
                corners += [_corner(word, lists) for word in words]
        except ValueError as error:
            raise InputError(f"line {line} is cut short or malformed: {key} {rest[:60]}") from error
        if key == "o" or (key == "g" and not has_objects):
            name, has_objects = rest or path.stem, key == "o"
        elif key == "usemtl":
            slot = rest
        elif key == "mtllib":
            libraries += filter(None, [source.find(rest)] if source.find(rest) else map(source.find, rest.split()))
        elif key in _OTHER_FILE_KEYS:
            source.mention(rest)
    if not lists["v"]:
        raise InputError("it holds no geometry")
    table = np.array(corners, np.int64).reshape(-1, 3)
    if (table >= [len(rows) for rows in lists.values()]).any() or (table[:, 0] < 0).any():
        raise InputError("a face refers to a vertex that does not exist; the file may be truncated")
    positions, normals = (np.array([row[:3] for row in lists[key]]).reshape(-1, 3) for key in ("v", "vn"))
    uv = np.array([[row[0], 1 - [*row, 0][1]] for row in lists["vt"]]).reshape(-1, 2)
    colours = np.array([row[3:6] for row in lists["v"]]) if all(len(row) >= 6 for row in lists["v"]) else None
    document = new_document()
    described = _read_libraries(libraries, source)
    slots = dict.fromkeys(slot for groups in objects.values() for slot in groups if slot is not None)
    materials = {
        slot: document.add("materials", _material(document, slot, described.get(slot, {}), source)) for slot in slots
    }
    points = positions[table[:, 0]]
    for name, groups in objects.items():
        primitives = []
        for slot, polygons in groups.items():
            used = table[triangulate(points, polygons).ravel()]
            if not len(used):
                continue
            first, index = label_rows(used)
            v, vt, vn = used[first].T
            attributes = {"POSITION": positions[v]}
            attributes |= {"TEXCOORD_0": uv[vt]} if vt.min() >= 0 else {}
            attributes |= {"NORMAL": normals[vn]} if vn.min() >= 0 else {}
            if colours is not None:
                attributes["COLOR_0"] = to_linear(colours[v].clip(0) / (255 if colours.max() > 1 else 1))
            primitives.append(
                add_primitive(document, attributes, index.reshape(-1, 3), None if slot is None else materials[slot])
            )
        if primitives:
            add_object(document, name, primitives)
    if not objects:
        add_object(document, name, [add_primitive(document, {"POSITION": positions}, table)])
    return document


def _statements(data: bytes) -> Iterator[tuple[int, str, str]]:
    text = re.sub(r"(?<=\s)\\\r?\n", " ", data.decode("utf-8-sig", "replace"))
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.split(None, 1):
            yield number, words[0].lower(), words[1].strip() if len(words) > 1 else ""


def _corner(word: str, lists: dict[str, list[list[float]]]) -> tuple[int, ...]:
    """Position, UV and normal numbers from zero; -1 for none. Negative numbers count back from the latest."""
    numbers = [int(part or 0) for part in [*word.split("/"), "", ""][:3]]
    return tuple(n - 1 if n >= 0 else max(len(rows) + n, -1) for n, rows in zip(numbers, lists.values(), strict=True))


def _read_libraries(paths: list[Path], source: Source) -> dict[str, dict[str, str]]:
    """OBJ files are often passed on without their MTL, which only costs the old look."""
    described: dict[str, dict[str, str]] = {}
    for path in dict.fromkeys(paths):
        current: dict[str, str] = {}
        for _, key, rest in _statements(read_bytes(path)):
            if key == "newmtl":
                current = described.setdefault(rest, {})
            elif key.startswith(_MAP_KEYS):
                source.mention(_MAP_OPTIONS.sub("", rest))
            current[key] = rest
    return described


def _material(document: Document, name: str, fields: dict[str, str], source: Source) -> Json:
    def number(key: str, default: float) -> float:
        return float(fields[key].split()[0]) if fields.get(key) else default

    def picture(*keys: str) -> Array | None:
        named = next((fields[key] for key in keys if key in fields), None)
        return None if named is None else read_map(_MAP_OPTIONS.sub("", named), source)

    diffuse, opacity, bumps = picture("map_kd"), picture("map_d"), picture("norm", "map_bump", "bump")
    colour = (
        np.resize([float(word) for word in fields.get("kd", "0.8").split()[:3]], 3) if diffuse is None else np.ones(3)
    )
    alpha = number("d", 1.0) or 1.0  # some exporters write 0 for opaque
    shine = (2 / (max(number("ns", 10.0), 0) + 2)) ** 0.25
    pbr: Json = {"baseColorFactor": np.r_[colour, alpha].clip(0, 1).tolist()}
    pbr |= {"metallicFactor": np.clip(number("pm", 0.0), 0, 1), "roughnessFactor": np.clip(number("pr", shine), 0, 1)}
    material: Json = {"name": name, "pbrMetallicRoughness": pbr, "doubleSided": True}
    if opacity is not None:
        cut = opacity[..., 3] if opacity[..., 3].min() < 255 else opacity[..., 0]
        diffuse = np.full((*cut.shape, 4), 255, np.uint8) if diffuse is None else diffuse
        diffuse[..., 3] = np.asarray(Image.fromarray(cut).resize(list(diffuse.shape[1::-1])))
    if diffuse is not None:
        pbr["baseColorTexture"] = add_map(document, diffuse)
    if alpha < 1 or opacity is not None:
        material["alphaMode"] = "BLEND" if alpha < 1 else "MASK"
    # MTL has one keyword for height maps and normal maps; only the blue kind means anything in glTF.
    if bumps is not None and bumps[..., 2].mean() > bumps[..., :2].mean() + 40:
        material["normalTexture"] = add_map(document, bumps[..., :3])
    return material
