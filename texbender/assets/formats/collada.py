"""COLLADA, parsed by pycollada: the hierarchy, geometry and materials."""

import io
from typing import Any
from urllib.parse import unquote

import numpy as np

from texbender.assets.building import find_map, new_document
from texbender.assets.formats.polygon_meshes import PolygonMesh, add_material, add_node, add_root
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.source import Source, optional_library
from texbender.errors import InputError


def read_collada(data: bytes, source: Source) -> Document:
    collada = optional_library("collada", "COLLADA")
    if b"<!ENTITY" in data:
        raise InputError("it declares XML entities, which COLLADA does not use")
    forgiven = [collada.common.DaeUnsupportedError, collada.common.DaeBrokenRefError]
    file = collada.Collada(io.BytesIO(data), ignore=forgiven, aux_file_loader=lambda name: None)
    if file.errors:
        source.note(f"Part of it could not be read: {file.errors[0]}")
    if file.controllers or file.animations:
        source.note("Its skins and animations were not carried over. Export it as glTF or FBX to keep them.")
    for image in file.images:
        source.mention(unquote(image.path or ""))
    converter = _Converter(collada, source)
    root = add_root(
        converter.document, source.path.stem, (file.assetInfo.upaxis or "Y")[0], file.assetInfo.unitmeter or 1
    )
    for node in (file.scene or file.scenes[0]).nodes:
        converter.add(node, root, 0)
    return converter.document


class _Converter:
    def __init__(self, collada: Any, source: Source) -> None:
        self.collada, self.source, self.document = collada, source, new_document()
        self.materials: dict[str, int] = {}
        self.meshes: dict[object, list[int]] = {}

    def add(self, node: Any, parent: int, depth: int) -> None:
        check_limit(4 * depth, "levels of nesting")
        scene = self.collada.scene
        if isinstance(node, scene.NodeNode):
            self.add(node.node, parent, depth + 1)
        elif isinstance(node, scene.Node):
            own = add_node(self.document, parent, node.name or node.id or "", np.asarray(node.matrix, float))
            for child in node.children:
                self.add(child, own, depth + 1)
        elif isinstance(node, scene.GeometryNode | scene.ControllerNode):
            shape = node if isinstance(node, scene.GeometryNode) else node.controller
            geometry = getattr(shape, "geometry", None) or shape.source_geometry
            bound = {use.symbol: self._material(use.target) for use in node.materials}
            if (key := (geometry.id, *bound.items())) not in self.meshes:
                made = (
                    self._polygons(part, bound).add_to(self.document, geometry.name or geometry.id)
                    for part in geometry.primitives
                    if len(part) and not isinstance(part, self.collada.lineset.LineSet)
                )
                self.meshes[key] = [number for number in made if number is not None]
            for mesh in self.meshes[key]:
                matrix = np.asarray(getattr(shape, "bind_shape_matrix", np.eye(4)), float)
                add_node(self.document, parent, geometry.name or geometry.id, matrix, mesh)

    def _polygons(self, part: Any, bound: dict[str, int]) -> PolygonMesh:
        sizes = np.asarray(getattr(part, "vcounts", np.full(len(part), 3)), np.int64)
        sets = zip(part.texcoordset, part.texcoord_indexset, strict=True)
        corners = {f"TEXCOORD_{number}": uv[index.ravel(), :2] for number, (uv, index) in enumerate(sets)}
        corners |= {} if part.normal is None else {"NORMAL": part.normal[part.normal_index.ravel()]}
        material = np.full(len(sizes), bound.get(part.material, -1))
        return PolygonMesh(
            part.vertex.astype(float), sizes, part.vertex_index.ravel().astype(np.int64), corners, material
        )

    def _material(self, material: Any) -> int:
        if material.id not in self.materials:
            effect = material.effect
            colour = np.r_[effect.diffuse[:3] if isinstance(effect.diffuse, tuple) else [0.6] * 3, 1]
            maps = {"baseColorTexture": self._texture(effect.diffuse), "normalTexture": self._texture(effect.bumpmap)}
            self.materials[material.id] = add_material(
                self.document, material.name or material.id, colour, 0, 0.6, maps
            )
        return self.materials[material.id]

    def _texture(self, slot: Any) -> Json | None:
        if not isinstance(slot, self.collada.material.Map):
            return None
        return find_map(self.document, unquote(slot.sampler.surface.image.path or ""), self.source)
