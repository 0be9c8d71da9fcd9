"""COLLADA, parsed by pycollada: the hierarchy, geometry, materials, skins, morphs and animations."""

import io
import re
from typing import Any
from urllib.parse import unquote

import numpy as np

from texbender.arrays import Array
from texbender.assets.building import find_map, new_document, set_emission
from texbender.assets.formats.collada_motion import add_animations
from texbender.assets.formats.polygon_meshes import (
    DEFAULT_GREY,
    MOST_INFLUENCES,
    PolygonMesh,
    add_material,
    add_node,
    add_root,
    add_skin,
)
from texbender.assets.formats.text import with_decimal_points
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_recursion
from texbender.assets.source import Source
from texbender.errors import InputError
from texbender.extras import optional_library

_ROUGHNESS = 0.6  # for every material: COLLADA has no such value


def read_collada(data: bytes, source: Source) -> Document:
    """The document that a COLLADA file's `data` describes. `source` finds its textures."""
    collada = optional_library("collada", "COLLADA")
    if b"<!ENTITY" in data:
        raise InputError("it declares XML entities, which COLLADA does not use")
    data = re.sub(rb">[-+\deE,\s]+<", lambda found: with_decimal_points(found[0]), data)
    # pycollada takes only a skin of plain geometry, so a skin of a morph is pointed at the morph's own.
    for morph, base in re.findall(rb'<controller[^>]*\bid="([^"]+)"[^>]*>\s*<morph[^>]*\bsource="([^"]+)"', data):
        data = data.replace(b'<skin source="#%s"' % morph, b'<skin source="%s"' % base)
    ignored_errors = [collada.common.DaeUnsupportedError, collada.common.DaeBrokenRefError]
    file = collada.Collada(io.BytesIO(data), ignore=ignored_errors, aux_file_loader=lambda name: None)
    if file.errors:
        source.note(f"Part of it could not be read: {file.errors[0]}")
    for image in file.images:
        source.mention(unquote(image.path or ""))
    return _Converter(collada, file, source).convert()


def _in_full(rounded: Array, text: str | None) -> Array:
    """The numbers in `text` as doubles. pycollada has `rounded` them to float32, which is too coarse for a map."""
    numbers = np.nan_to_num(np.array((text or "").split(), float))
    return numbers.reshape(rounded.shape) if numbers.size == rounded.size else rounded.astype(float)


def _matrix_of(node: Any) -> Array:
    """The product [4, 4] of a node's transforms, with their translations in full."""
    product = np.eye(4)
    for transform in node.transforms:
        matrix = np.array(transform.matrix, float)
        if transform.xmlnode.tag.endswith("matrix"):
            matrix = _in_full(matrix, transform.xmlnode.text)
        elif transform.xmlnode.tag.endswith("translate"):
            matrix[:3, 3] = _in_full(matrix[:3, 3], transform.xmlnode.text)
        product = product @ matrix
    return product


class _Converter:
    """Builds a glTF document from pycollada's objects."""

    def __init__(self, collada: Any, file: Any, source: Source) -> None:
        self.collada = collada
        self.file = file
        self.source = source
        self.document = new_document()
        self.materials: dict[str, int] = {}
        self.meshes: dict[object, list[int]] = {}
        self.nodes: list[tuple[Any, int]] = []  # each element, parents first, and the node made of it
        self.skinned: list[tuple[Any, int]] = []  # each instance of a skin, and a node made of it
        self.morphs = {c.source_geometry.id: c for c in file.controllers if isinstance(c, collada.controller.Morph)}

    def convert(self) -> Document:
        info = self.file.assetInfo
        root = add_root(self.document, self.source.path.stem, (info.upaxis or "Y")[0], info.unitmeter or 1)
        for node in (self.file.scene or self.file.scenes[0]).nodes:
            self._add(node, root, 0)
        for instance, node in self.skinned:
            self._bind(instance, node)
        add_animations(self.document, self.file.xmlnode.getroot(), self.nodes, self.source)
        return self.document

    def _add(self, node: Any, parent: int, depth: int) -> None:
        check_recursion(depth)
        scene = self.collada.scene
        if isinstance(node, scene.NodeNode):
            self._add(node.node, parent, depth + 1)
        elif isinstance(node, scene.Node):
            own = add_node(self.document, parent, node.name or node.id or "", _matrix_of(node))
            self.nodes.append((node.xmlnode, own))
            for child in node.children:
                self._add(child, own, depth + 1)
        elif isinstance(node, scene.GeometryNode | scene.ControllerNode):
            self._add_geometry(node, parent)
        elif isinstance(node, scene.CameraNode | scene.LightNode):
            self.source.note_dropped("cameras and lights", self.document.json["nodes"][parent]["name"])

    def _add_geometry(self, instance: Any, parent: int) -> None:
        shape = getattr(instance, "controller", instance)
        skin = shape if isinstance(shape, self.collada.controller.Skin) else None
        geometry = getattr(shape, "geometry", None) or shape.source_geometry
        name = geometry.name or geometry.id
        material_by_symbol = {use.symbol: self._material(use.target) for use in instance.materials}
        if (key := (geometry.id, skin and skin.id, *material_by_symbol.items())) not in self.meshes:
            self.meshes[key] = []
            for part in geometry.primitives:
                if isinstance(part, self.collada.lineset.LineSet):
                    self.source.note_dropped("lines", name)
                elif len(part):
                    polygons = self._polygons(part, material_by_symbol)
                    polygons.influences = _influences(skin, len(polygons.positions)) if skin else None
                    weights = self._add_morphs(polygons, geometry)
                    if (mesh := polygons.add_to(self.document, name)) is not None:
                        if weights:
                            self.document.json["meshes"][mesh]["weights"] = weights
                        self.meshes[key].append(mesh)
        for mesh in self.meshes[key]:
            matrix = np.asarray(skin.bind_shape_matrix if skin else np.eye(4), float)
            node = add_node(self.document, parent, name, matrix, mesh)
            if skin:
                self.skinned.append((instance, node))

    def _polygons(self, part: Any, material_by_symbol: dict[str, int]) -> PolygonMesh:
        sizes = np.asarray(getattr(part, "vcounts", np.full(len(part), 3)), np.int64)
        sets = zip(part.texcoordset, part.texcoord_indexset, strict=True)
        corners = {f"TEXCOORD_{number}": uv[index.ravel(), :2] for number, (uv, index) in enumerate(sets)}
        if part.normal is not None:
            corners["NORMAL"] = part.normal[part.normal_index.ravel()]
        if part.sources.get("COLOR"):
            offset, *_, colours = part.sources["COLOR"][0]
            # Under a custom name, they do not tint a material.
            corners["_COLOR_0" if part.material in material_by_symbol else "COLOR_0"] = colours.data[
                part.index[..., offset].ravel()
            ]
        material = np.full(len(sizes), material_by_symbol.get(part.material, -1))
        vertex = part.vertex_index.ravel().astype(np.int64)
        text = part.sources["VERTEX"][0][4].xmlnode.findtext("{*}float_array")
        return PolygonMesh(_in_full(part.vertex, text), sizes, vertex, corners, material)

    def _add_morphs(self, polygons: PolygonMesh, geometry: Any) -> list[float]:
        """Give `polygons` the geometry's morph targets, and return their default weights."""
        if (morph := self.morphs.get(geometry.id)) is None:
            return []
        is_relative = morph.xmlnode.find("{*}morph").get("method") == "RELATIVE"
        weights = []
        for target, weight in morph.target_list:
            name = target.id if not target.name or target.name in polygons.morphs else target.name
            reference = target.xmlnode.find(".//{*}vertices/{*}input[@semantic='POSITION']").get("source")
            positions = target.sourceById[reference[1:]].data
            if positions.shape != polygons.positions.shape or name in polygons.morphs:
                self.source.note_dropped("morph targets", name)
                continue
            polygons.morphs[name] = positions if is_relative else positions - polygons.positions
            weights.append(float(weight))
        return weights

    def _bind(self, instance: Any, node: int) -> None:
        """Give `node` its skin. Joints are named within the skeletons that the instance lists, or else anywhere."""
        skin = instance.controller
        roots = {(root.text or "").strip("# \n") for root in instance.xmlnode.findall("{*}skeleton")}
        within = {inner for element, _ in self.nodes if element.get("id") in roots for inner in element.iter()}
        ordered = sorted(self.nodes, key=lambda pair: pair[0] in within)  # later entries win
        by_name = {element.get(key): number for key in ("name", "id", "sid") for element, number in ordered}
        names = list(skin.weight_joints.data.ravel())
        joints = [by_name.get(name) for name in names]
        if None in joints or len(set(joints)) < len(joints) or not set(names) <= skin.joint_matrices.keys():
            self.source.note_dropped("skins whose joints are missing", skin.id)
            for primitive in self.document.json["meshes"][self.document.json["nodes"][node]["mesh"]]["primitives"]:
                attributes = primitive["attributes"].items()
                primitive["attributes"] = {k: v for k, v in attributes if not k.startswith(("JOINTS_", "WEIGHTS_"))}
            return
        binds = np.stack([skin.joint_matrices[name] for name in names]) @ skin.bind_shape_matrix
        binds[:, 3] = 0, 0, 0, 1
        self.document.json["nodes"][node]["skin"] = add_skin(self.document, [by_name[name] for name in names], binds)

    def _material(self, material: Any) -> int:
        if material.id not in self.materials:
            effect = material.effect
            colour = np.r_[effect.diffuse[:3] if isinstance(effect.diffuse, tuple) else DEFAULT_GREY, _opacity(effect)]
            maps = {"baseColorTexture": self._texture(effect.diffuse), "normalTexture": self._texture(effect.bumpmap)}
            number = add_material(self.document, material.name or material.id, colour, 0, _ROUGHNESS, maps)
            made = self.document.json["materials"][number]
            glow = np.array(effect.emission[:3] if isinstance(effect.emission, tuple) else [0.0] * 3)
            set_emission(self.document, made, glow, self._texture(effect.emission))
            if maps["baseColorTexture"] and self._file(effect.transparent) == self._file(effect.diffuse):
                made["alphaMode"] = "MASK"
            for slot in (effect.ambient, effect.specular, effect.reflective, effect.transparent):
                if (file := self._file(slot)) and file != self._file(effect.diffuse):
                    self.source.note_dropped("maps that glTF has no place for", file)
            self.materials[material.id] = number
        return self.materials[material.id]

    def _file(self, slot: Any) -> str | None:
        return unquote(slot.sampler.surface.image.path or "") if isinstance(slot, self.collada.material.Map) else None

    def _texture(self, slot: Any) -> Json | None:
        return None if (file := self._file(slot)) is None else find_map(self.document, file, self.source)


def _opacity(effect: Any) -> float:
    """Exporters disagree on which end of the scale is clear, but none means a material to be invisible."""
    if not isinstance(effect.transparent, tuple) or effect.opaque_mode != "A_ONE":
        return 1.0
    return float(effect.transparent[3] * (effect.transparency if isinstance(effect.transparency, float) else 1)) or 1.0


def _influences(skin: Any, count: int) -> tuple[Array, Array]:
    """Joints and weights [V, J], the strongest first."""
    joints, weights = np.zeros((2, count, int(np.clip(skin.vcounts.max(), 1, MOST_INFLUENCES))))
    for vertex, (joint, index) in enumerate(zip(skin.joint_index[:count], skin.weight_index, strict=False)):
        own = skin.weights.data[index, 0].clip(0) * (joint >= 0)
        strongest = np.argsort(-own)[: joints.shape[1]]
        joints[vertex, : len(strongest)] = joint[strongest].clip(0)
        weights[vertex, : len(strongest)] = own[strongest]
    return joints, weights
