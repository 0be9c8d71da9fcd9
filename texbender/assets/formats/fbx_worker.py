"""Runs in a child process: convert an FBX file's hierarchy, materials, skins, blend shapes and animations."""

import os
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import ufbx

from texbender.arrays import Array
from texbender.assets.building import (
    add_metal_rough,
    add_picture,
    channel_of,
    find_map,
    hide_mesh,
    new_document,
    set_emission,
)
from texbender.assets.formats.polygon_meshes import (
    DEFAULT_GREY,
    MOST_INFLUENCES,
    PolygonMesh,
    add_material,
    add_skin,
    add_track,
)
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import LIMITS, check_limit
from texbender.assets.source import Source
from texbender.errors import InputError


class _Pinned:
    """A proxy that keeps a ufbx object, and all reached through it, alive for good.

    The binding hands out its objects again after they were freed, so none may ever be let go.
    """

    _all: list[Any] = []  # noqa: RUF012

    def __init__(self, native: Any) -> None:
        self.native = native
        self._all.append(native)

    @classmethod
    def of(cls, value: Any) -> Any:
        """`value` behind a proxy if it is one of ufbx's objects, and otherwise as it is."""
        is_native = type(value).__module__.startswith("ufbx") and not isinstance(value, tuple | int)
        return cls(value) if is_native else value

    def __getattr__(self, name: str) -> Any:
        return self.of(getattr(self.native, name))

    def __iter__(self) -> Iterator[Any]:
        items = list(self.native)
        return map(self.of, items) if items and self.of(items[0]) is not items[0] else iter(items)

    def __len__(self) -> int:
        return len(self.native)

    def __bool__(self) -> bool:
        return True


def _read(data: bytes, source: Source) -> Document:
    try:
        scene = ufbx.load_memory(
            data,
            file_format=ufbx.FileFormat.FBX,
            target_axes=ufbx.axes_right_handed_y_up,
            target_unit_meters=1.0,
            geometry_transform_handling=ufbx.GeometryTransformHandling.HELPER_NODES,
            inherit_mode_handling=ufbx.InheritModeHandling.HELPER_NODES,
            node_depth_limit=LIMITS["levels of nesting"],
            use_blender_pbr_material=True,
        )
    except ufbx.UfbxError as error:
        raise InputError(f"it is truncated, or not an FBX file ({error})") from error
    return _Converter(_Pinned(scene), source).convert()


def _array(values: Any, width: int) -> Array:
    return np.array(list(values), float).reshape(-1, width)


def _matrix(columns: Any) -> Array:
    return np.r_[np.array(columns, float).T, [[0, 0, 0, 1]]]


class _Converter:
    """Builds a glTF document from a ufbx scene."""

    def __init__(self, scene: Any, source: Source) -> None:
        self.scene = scene
        self.source = source
        self.document = new_document()

    def convert(self) -> Document:
        document = self.document
        nodes = list(self.scene.nodes)
        check_limit(len(nodes), "instances")
        for texture in self.scene.textures:
            self.source.mention(texture.relative_filename or texture.filename)
        for material in self.scene.materials:
            self._add_material(material)
        meshes: dict[tuple[int, ...], Json] = {}
        for node in nodes:  # numbered as ufbx numbers them
            place = node.local_transform
            made: Json = {"name": node.name, **{key: list(getattr(place, key)) for key in place._fields}}
            if children := [child.typed_id for child in node.children]:
                made["children"] = children
            if node.mesh is not None:
                key = node.mesh.typed_id, *(material.typed_id for material in node.materials)
                if key not in meshes:
                    meshes[key] = self._add_mesh(node.mesh, key[1:])
                made |= meshes[key]
            elif node.camera is not None or node.light is not None:
                self.source.note_dropped("cameras and lights", node.name)
            document.add("nodes", made)
        document.json["scenes"][0]["nodes"] = [self.scene.root_node.typed_id]
        for stack in self.scene.anim_stacks:
            baked = ufbx.bake_anim(self.scene.native, stack.anim.native, trim_start_time=True)
            self._add_animation(stack.name, _Pinned(baked), nodes)
        for node in nodes:
            if node.mesh is not None and not node.visible:
                hide_mesh(document, node.typed_id)
        return document

    def _add_material(self, material: Any) -> None:
        def value(slot: Any, default: float) -> float:
            return slot.value_vec4[0] if slot.has_value else default

        pbr = material.pbr
        rgb = pbr.base_color.value_vec4[:3] if pbr.base_color.has_value else DEFAULT_GREY
        colour = np.r_[rgb, value(pbr.opacity, 1) or 1]  # no exporter means a material to be invisible
        slots = {
            "baseColorTexture": pbr.base_color,
            "normalTexture": pbr.normal_map,
            "occlusionTexture": pbr.ambient_occlusion,
        }
        maps = {name: self._texture(slot.texture) for name, slot in slots.items()}
        metallic = value(pbr.metalness, 0)
        roughness = value(pbr.roughness, 0.5)
        number = add_material(self.document, material.name, colour, metallic, roughness, maps)
        made = self.document.json["materials"][number]
        if maps["baseColorTexture"] and (pbr.opacity.texture or material.fbx.transparency_color.texture):
            made["alphaMode"] = "MASK"
        strength = value(pbr.emission_factor, 1) * pbr.emission_color.has_value
        glow = np.array(pbr.emission_color.value_vec4[:3]) * strength
        set_emission(self.document, made, glow, self._texture(pbr.emission_color.texture))
        metal_rough = (
            channel_of(self.document, self._texture(slot.texture), 0) for slot in (pbr.roughness, pbr.metalness)
        )
        add_metal_rough(self.document, made, *metal_rough)
        held = [*slots.values(), pbr.emission_color, pbr.roughness, pbr.metalness]
        files = {slot.texture.filename for slot in held if slot.texture is not None}
        for use in material.textures:
            if use.texture.filename not in files:
                name = use.texture.relative_filename or use.texture.name
                self.source.note_dropped("maps that glTF has no place for", name)

    def _texture(self, texture: Any) -> Json | None:
        if texture is None:
            return None
        file = next(iter(texture.file_textures), texture)
        if file.content:
            return add_picture(self.document, bytes(file.content), file.filename, self.source)
        return find_map(self.document, file.relative_filename or file.filename, self.source)

    def _add_mesh(self, mesh: Any, materials: tuple[int, ...]) -> Json:
        """Add `mesh` with its skin and blend shapes. Returns a node's keys for it: mesh, skin and weights."""
        check_limit(mesh.num_triangles, "faces")
        polygons = _polygons(mesh, materials)
        keys: Json = {}
        if (skin := next(iter(mesh.skin_deformers), None)) is not None and len(skin.clusters):
            polygons.influences = _influences(skin, len(polygons.positions))
            clusters = list(skin.clusters)
            binds = np.stack([_matrix(cluster.geometry_to_bone) for cluster in clusters])
            keys["skin"] = add_skin(self.document, [cluster.bone_node.typed_id for cluster in clusters], binds)
        for number, channel in enumerate(_blend_channels(mesh)):
            shape = channel.target_shape
            offsets = 0 * polygons.positions
            offsets[np.fromiter(shape.offset_vertices, np.int64)] = _array(shape.position_offsets, 3)
            name = f"{channel.name} {number}" if channel.name in polygons.morphs else channel.name
            polygons.morphs[name] = offsets
            keys.setdefault("weights", []).append(channel.weight)
        made = polygons.add_to(self.document, mesh.name)
        return {} if made is None else keys | {"mesh": made}

    def _add_animation(self, name: str, baked: Any, nodes: list[Any]) -> None:
        clip: Json = {"name": name}
        for node in baked.nodes:
            for path in ("translation", "rotation", "scale"):
                add_track(self.document, clip, node.typed_id, path, *_curve(getattr(node, f"{path}_keys")))
        curves = {
            element.element_id: _curve(prop.keys)
            for element in baked.elements
            for prop in element.props
            if prop.name == "DeformPercent"
        }
        for node in nodes:
            channels = _blend_channels(node.mesh) if "weights" in self.document.json["nodes"][node.typed_id] else []
            if any(channel.element_id in curves for channel in channels):
                add_track(self.document, clip, node.typed_id, "weights", *_weight_track(channels, curves))
        if "channels" in clip:
            self.document.add("animations", clip)


def _polygons(mesh: Any, materials: tuple[int, ...]) -> PolygonMesh:
    """The mesh's geometry. `materials` holds the document's material for each of its slots."""
    stored = {f"TEXCOORD_{number}": (uv_set.vertex_uv, 2) for number, uv_set in enumerate(mesh.uv_sets)}
    stored |= {"NORMAL": (mesh.vertex_normal, 3), "COLOR_0": (mesh.vertex_color, 4)}
    polygons = PolygonMesh(
        positions=_array(mesh.vertices, 3),
        sizes=np.array([face.num_indices for face in mesh.faces], np.int64),
        vertex=np.fromiter(mesh.vertex_indices, np.int64),
    )
    for name, (attribute, width) in stored.items():
        if attribute.exists:
            index = np.fromiter(attribute.indices, np.int64)
            polygons.at_corners[name] = _array(attribute.values, width).take(index, 0, mode="clip")
    if materials and len(mesh.face_material):
        polygons.material = np.take(materials, np.fromiter(mesh.face_material, np.int64), mode="clip")
    return polygons


def _influences(skin: Any, vertex_count: int) -> tuple[Array, Array]:
    """Joints and weights [V, J]. ufbx lists each vertex's strongest first."""
    most = min(max(skin.max_weights_per_vertex, 1), MOST_INFLUENCES)
    joints, weights = np.zeros((2, vertex_count, most))
    pairs = np.array(list(skin.weights), float).reshape(-1, 2)
    for number, vertex in enumerate(skin.vertices):
        own = pairs[vertex.weight_begin :][: min(vertex.num_weights, most)]
        joints[number, : len(own)] = own[:, 0]
        weights[number, : len(own)] = own[:, 1]
    return joints, weights


def _blend_channels(mesh: Any) -> list[Any]:
    channels = (channel for deformer in mesh.blend_deformers for channel in deformer.channels)
    return [channel for channel in channels if channel.target_shape is not None]


def _curve(keys: Any) -> tuple[Array, Array]:
    """The keys' times [T] and values [T, C]."""
    return np.array([key.time for key in keys]), np.array([key.value for key in keys], float)


def _weight_track(channels: list[Any], curves: dict[int, tuple[Array, Array]]) -> tuple[Array, Array]:
    """Times [T] and all the channels' weights [T, C], from `curves` in per cent. One without a curve stays put."""
    own = [curves.get(channel.element_id, (np.zeros(1), np.array([[100 * channel.weight]]))) for channel in channels]
    times = np.unique(np.concatenate([at for at, _ in own]))
    return times, np.stack([np.interp(times, at, percent[:, 0] / 100) for at, percent in own], 1)


def _serve() -> None:
    data, source = pickle.load(sys.stdin.buffer)
    answer: Document | InputError
    try:
        answer = _read(data, source)
    except InputError as error:
        answer = InputError(str(error))
    except Exception as error:  # a damaged file can trip the conversion in any way
        answer = InputError(f"it is damaged ({type(error).__name__}: {error})")
    pickle.dump((answer, source), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # an orderly exit would free the scene, and crash


if __name__ == "__main__":
    _serve()
