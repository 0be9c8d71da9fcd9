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
    add_finish,
    add_picture,
    channel_of,
    find_map,
    hide_mesh,
    new_document,
    set_emission,
)
from texbender.assets.formats.polygon_meshes import PolygonMesh, add_material, add_skin, add_track
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import LIMITS, check_limit
from texbender.assets.source import Source
from texbender.errors import InputError

_MOST_INFLUENCES = 16


class _Kept:
    """The binding hands out its objects again after they were freed, so none is ever let go."""

    _all: list[Any] = []  # noqa: RUF012

    def __init__(self, native: Any) -> None:
        self.native = native
        self._all.append(native)

    @classmethod
    def of(cls, value: Any) -> Any:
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
    return _Converter(_Kept(scene), source).convert()


def _array(values: Any, width: int) -> Array:
    return np.array(list(values), float).reshape(-1, width)


def _matrix(columns: Any) -> Array:
    return np.r_[np.array(columns, float).T, [[0, 0, 0, 1]]]


class _Converter:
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
                made |= meshes[key] if key in meshes else meshes.setdefault(key, self._add_mesh(node.mesh, key[1:]))
            elif node.camera is not None or node.light is not None:
                self.source.note_dropped("cameras and lights", node.name)
            document.add("nodes", made)
        document.json["scenes"][0]["nodes"] = [self.scene.root_node.typed_id]
        for stack in self.scene.anim_stacks:
            baked = ufbx.bake_anim(self.scene.native, stack.anim.native, trim_start_time=True)
            self._add_animation(stack.name, _Kept(baked), nodes)
        for node in nodes:
            if node.mesh is not None and not node.visible:
                hide_mesh(document, node.typed_id)
        return document

    def _add_material(self, material: Any) -> None:
        def value(slot: Any, default: float) -> float:
            return slot.value_vec4[0] if slot.has_value else default

        pbr = material.pbr
        colour = np.r_[
            pbr.base_color.value_vec4[:3] if pbr.base_color.has_value else [0.6] * 3, value(pbr.opacity, 1) or 1
        ]
        slots = {
            "baseColorTexture": pbr.base_color,
            "normalTexture": pbr.normal_map,
            "occlusionTexture": pbr.ambient_occlusion,
        }
        maps = {name: self._texture(slot.texture) for name, slot in slots.items()}
        number = add_material(
            self.document, material.name, colour, value(pbr.metalness, 0), value(pbr.roughness, 0.5), maps
        )
        made = self.document.json["materials"][number]
        if maps["baseColorTexture"] and (pbr.opacity.texture or material.fbx.transparency_color.texture):
            made["alphaMode"] = "MASK"
        glow = (
            np.array(pbr.emission_color.value_vec4[:3]) * value(pbr.emission_factor, 1) * pbr.emission_color.has_value
        )
        set_emission(self.document, made, glow, self._texture(pbr.emission_color.texture))
        finish = (channel_of(self.document, self._texture(slot.texture), 0) for slot in (pbr.roughness, pbr.metalness))
        add_finish(self.document, made, *finish)
        held = [*slots.values(), pbr.emission_color, pbr.roughness, pbr.metalness]
        files = {slot.texture.filename for slot in held if slot.texture is not None}
        for use in material.textures:
            if use.texture.filename not in files:
                self.source.note_dropped(
                    "maps that glTF has no place for", use.texture.relative_filename or use.texture.name
                )

    def _texture(self, texture: Any) -> Json | None:
        if texture is None:
            return None
        file = next(iter(texture.file_textures), texture)
        if file.content:
            return add_picture(self.document, bytes(file.content), file.filename, self.source)
        return find_map(self.document, file.relative_filename or file.filename, self.source)

    def _add_mesh(self, mesh: Any, materials: tuple[int, ...]) -> Json:
        """The keys that a node needs."""
        check_limit(mesh.num_triangles, "faces")
        given = {f"TEXCOORD_{number}": (own.vertex_uv, 2) for number, own in enumerate(mesh.uv_sets)}
        given |= {"NORMAL": (mesh.vertex_normal, 3), "COLOR_0": (mesh.vertex_color, 4)}
        polygons = PolygonMesh(
            _array(mesh.vertices, 3),
            np.array([face.num_indices for face in mesh.faces], np.int64),
            np.fromiter(mesh.vertex_indices, np.int64),
            {
                name: _array(own.values, width).take(np.fromiter(own.indices, np.int64), 0, mode="clip")
                for name, (own, width) in given.items()
                if own.exists
            },
        )
        if materials and len(mesh.face_material):
            polygons.material = np.take(materials, np.fromiter(mesh.face_material, np.int64), mode="clip")
        keys: Json = {}
        if (skin := next(iter(mesh.skin_deformers), None)) is not None and len(skin.clusters):
            joints, weights = np.zeros(
                (2, len(polygons.positions), min(max(skin.max_weights_per_vertex, 1), _MOST_INFLUENCES))
            )
            listed = np.array(list(skin.weights), float).reshape(-1, 2)
            for number, vertex in enumerate(skin.vertices):
                own = listed[vertex.weight_begin :][: min(vertex.num_weights, joints.shape[1])]
                joints[number, : len(own)], weights[number, : len(own)] = own.T
            polygons.influences = (joints, weights)
            clusters = list(skin.clusters)
            binds = np.stack([_matrix(cluster.geometry_to_bone) for cluster in clusters])
            keys["skin"] = add_skin(self.document, [cluster.bone_node.typed_id for cluster in clusters], binds)
        for number, channel in enumerate(_channels(mesh)):
            offsets = polygons.morphs[channel.name + f" {number}" * (channel.name in polygons.morphs)] = (
                0 * polygons.positions
            )
            offsets[np.fromiter(channel.target_shape.offset_vertices, np.int64)] = _array(
                channel.target_shape.position_offsets, 3
            )
            keys.setdefault("weights", []).append(channel.weight)
        made = polygons.add_to(self.document, mesh.name)
        return {} if made is None else keys | {"mesh": made}

    def _add_animation(self, name: str, baked: Any, nodes: list[Any]) -> None:
        def keyed(keys: Any) -> tuple[Array, Array]:
            return np.array([key.time for key in keys]), np.array([key.value for key in keys], float)

        clip: Json = {"name": name}
        for node in baked.nodes:
            for path in ("translation", "rotation", "scale"):
                add_track(self.document, clip, node.typed_id, path, *keyed(getattr(node, f"{path}_keys")))
        curves = {e.element_id: keyed(p.keys) for e in baked.elements for p in e.props if p.name == "DeformPercent"}
        for node in (node for node in nodes if "weights" in self.document.json["nodes"][node.typed_id]):
            if any(channel.element_id in curves for channel in _channels(node.mesh)):
                own = [
                    curves.get(c.element_id, (np.zeros(1), np.array([[100 * c.weight]]))) for c in _channels(node.mesh)
                ]
                times = np.unique(np.concatenate([at for at, _ in own]))
                weights = np.stack([np.interp(times, at, values[:, 0] / 100) for at, values in own], 1)
                add_track(self.document, clip, node.typed_id, "weights", times, weights)
        if "channels" in clip:
            self.document.add("animations", clip)


def _channels(mesh: Any) -> list[Any]:
    return [c for deformer in mesh.blend_deformers for c in deformer.channels if c.target_shape is not None]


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
    os._exit(0)


if __name__ == "__main__":
    _serve()
