"""USD and USDZ, parsed by Pixar's library: the hierarchy, preview materials, and skeletons with their animation."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from texbender.arrays import Array
from texbender.assets.building import hide, new_document
from texbender.assets.formats import polygon_meshes
from texbender.assets.formats.archives import check_archive
from texbender.assets.formats.polygon_meshes import PolygonMesh, add_node, add_root
from texbender.assets.formats.usd_materials import add_preview_material
from texbender.assets.gltf import Document
from texbender.assets.limits import check_limit, check_recursion
from texbender.assets.source import Source
from texbender.errors import InputError
from texbender.extras import optional_library

_LONGEST_QUOTED_ERROR = 160  # characters of USD's own message


def read_usd(data: bytes, source: Source) -> Document:
    """The document that the stage at `source`'s path describes. `data` is that file's bytes."""
    optional_library("pxr.Usd", "USD")
    from pxr import Tf, Usd

    if data.startswith(b"PK"):
        check_archive(zipfile.ZipFile(io.BytesIO(data)))
    try:
        _check_layers(str(source.path.absolute()), source, set())
        stage = Usd.Stage.Open(str(source.path.absolute()))
        for layer in stage.GetUsedLayers():
            _check_place(layer.realPath, source)
            _mention_assets(layer, source)
        return _Converter(stage, source).convert()
    except Tf.ErrorException as error:
        cause = str(error).split(" : ")[-1].strip()[:_LONGEST_QUOTED_ERROR]
        raise InputError(f"it is truncated, or not a USD file ({cause})") from error


def _check_place(identifier: str, source: Source) -> None:
    """Refuse a layer outside the mesh's folder, and record one inside it as a side file."""
    file = Path(identifier.partition("[")[0] if identifier.endswith("]") else identifier)
    if identifier and ("://" in identifier or not source.allows(file)):
        raise InputError(f"it refers to {identifier}, which is outside its folder; put side files beside it or below")
    if file.is_file() and not file.samefile(source.path):
        source.side_files.append(file)


def _check_layers(identifier: str, source: Source, seen: set[str]) -> None:
    """Check every layer that this one refers to, at any depth, before USD follows the references itself."""
    from pxr import Sdf

    seen.add(identifier)
    if (layer := Sdf.Layer.FindOrOpen(identifier)) is None:
        raise InputError(f"its side file {Path(identifier).name} is missing")
    for reference in filter(None, layer.GetCompositionAssetDependencies()):
        target = layer.ComputeAbsolutePath(reference)
        target = target if Path(target).is_absolute() or "://" in target else str(Path(identifier).parent / target)
        _check_place(target, source)
        if target not in seen:
            _check_layers(target, source, seen)


def _mention_assets(layer: Any, source: Source) -> None:
    """Record every file that an attribute names, in any shader or variant."""
    from pxr import Sdf

    def visit(path: Any) -> None:
        attribute = layer.GetAttributeAtPath(path) if path.IsPrimPropertyPath() else None
        if attribute and isinstance(attribute.default, Sdf.AssetPath) and attribute.default.path:
            named = Path(layer.realPath).parent / attribute.default.path
            source.mention(str(named) if source.allows(named) and named.is_file() else attribute.default.path)

    if layer.realPath and not layer.GetFileFormat().IsPackage() and not layer.realPath.endswith("]"):
        layer.Traverse(Sdf.Path.absoluteRootPath, visit)


def _matrices(values: Any) -> Array:
    return np.array(values, float).swapaxes(-1, -2)  # USD's vectors are rows


def _influences(binding: Any, vertex_count: int) -> tuple[Array, Array] | None:
    """Joints and weights [V, J], if the mesh is skinned. A rigid one gives a single row for all its vertices."""
    if not (binding.GetInheritedSkeleton() and (indices := binding.GetJointIndicesPrimvar()).HasAuthoredValue()):
        return None
    shape = vertex_count, indices.GetElementSize()
    joints = np.resize(np.array(indices.ComputeFlattened()), shape)
    weights = np.resize(np.array(binding.GetJointWeightsPrimvar().ComputeFlattened()), shape)
    return joints, weights


class _Converter:
    """Builds a glTF document from a USD stage."""

    def __init__(self, stage: Any, source: Source) -> None:
        from pxr import Usd, UsdSkel

        self.stage = stage
        self.source = source
        self.document = new_document()
        self.time = Usd.TimeCode.EarliestTime()
        # The numbers of what has been added, by the path of its prim.
        self.materials: dict[Any, int] = {}
        self.nodes: dict[Any, int] = {}
        self.joints: dict[Any, list[int]] = {}
        self.skeletons = UsdSkel.Cache()
        self.clip: dict[str, Any] = {}
        self.skinned: list[tuple[Any, int]] = []
        self.face_count = 0

    def convert(self) -> Document:
        from pxr import UsdGeom

        stage = self.stage
        metres = UsdGeom.GetStageMetersPerUnit(stage) if UsdGeom.StageHasAuthoredMetersPerUnit(stage) else 1.0
        root = add_root(self.document, self.source.path.stem, UsdGeom.GetStageUpAxis(stage), metres)
        self._add_children(stage.GetPseudoRoot(), root, 0)
        for prim, node in self.skinned:
            self._bind(prim, node)
        if self.clip:
            self.document.add("animations", self.clip)
        return self.document

    def _add_children(self, prim: Any, parent: int, depth: int) -> None:
        from pxr import Usd, UsdGeom, UsdShade, UsdSkel

        check_recursion(depth)
        for child in prim.GetFilteredChildren(Usd.TraverseInstanceProxies()):
            imageable = UsdGeom.Imageable(child)
            xformable = UsdGeom.Xformable(child)
            if child.IsA(UsdShade.NodeGraph) or child.IsA(UsdGeom.Subset):
                continue
            matrix = _matrices(xformable.GetLocalTransformation(self.time)) if xformable else np.eye(4)
            node = self.nodes[child.GetPath()] = add_node(self.document, parent, child.GetName(), matrix)
            if imageable and not child.IsA(UsdSkel.Skeleton) and self._is_hidden(imageable):
                hide(self.document, self.document.json["nodes"][node])
            if xformable and len(times := xformable.GetTimeSamples()) > 1:
                self._animate(node, times, _matrices([xformable.GetLocalTransformation(time) for time in times]))
            if child.IsA(UsdGeom.Mesh):
                self._add_mesh(child, node)
            elif child.IsA(UsdGeom.PointInstancer):
                self._add_instances(UsdGeom.PointInstancer(child), node, depth)
                continue
            elif child.IsA(UsdGeom.Gprim):
                self.source.note_dropped("shapes other than meshes", f"{child.GetName()} ({child.GetTypeName()})")
            elif child.IsA(UsdGeom.Camera) or child.GetTypeName().endswith("Light"):
                self.source.note_dropped("cameras and lights", child.GetName())
            self._add_children(child, node, depth + 1)

    def _is_hidden(self, imageable: Any) -> bool:
        is_invisible = imageable.GetVisibilityAttr().Get(self.time) == "invisible"
        return is_invisible or imageable.GetPurposeAttr().Get() in ("guide", "proxy")

    def _add_instances(self, instancer: Any, parent: int, depth: int) -> None:
        from pxr import UsdGeom

        prototypes = [self.stage.GetPrimAtPath(path) for path in instancer.GetPrototypesRel().GetTargets()]
        which = instancer.GetProtoIndicesAttr().Get(self.time) or []
        check_limit(len(which), "instances")
        places = instancer.ComputeInstanceTransformsAtTime(self.time, self.time, applyMask=instancer.IgnoreMask)
        for index, matrix in zip(which, places, strict=True):
            node = add_node(self.document, parent, prototypes[index].GetName(), _matrices(matrix))
            if prototypes[index].IsA(UsdGeom.Mesh):
                self._add_mesh(prototypes[index], node)
            self._add_children(prototypes[index], node, depth + 1)

    def _seconds(self, times: Any) -> Array:
        start = self.stage.GetStartTimeCode() if self.stage.HasAuthoredTimeCodeRange() else times[0]
        return (np.array(times) - start) / self.stage.GetTimeCodesPerSecond()

    def _animate(self, node: int, times: Any, matrices: Array) -> None:
        for path, values in polygon_meshes.decomposed(matrices).items():
            polygon_meshes.add_track(self.document, self.clip, node, path, self._seconds(times), values)

    def _add_mesh(self, prim: Any, node: int) -> None:
        from pxr import UsdSkel

        polygons = self._polygons(prim)
        binding = UsdSkel.BindingAPI(prim)
        polygons.morphs = self._blend_shapes(binding, len(polygons.positions))
        polygons.influences = _influences(binding, len(polygons.positions))
        if (number := polygons.add_to(self.document, prim.GetName())) is None:
            return
        self.document.json["nodes"][node]["mesh"] = number
        if polygons.influences:
            self.skinned.append((prim, node))
        if polygons.morphs:
            self._add_shape_weights(binding, list(polygons.morphs), node)

    def _polygons(self, prim: Any) -> PolygonMesh:
        """A mesh prim's geometry and materials, wound as glTF's are."""
        from pxr import UsdGeom, UsdShade

        mesh = UsdGeom.Mesh(prim)
        stored = mesh.GetPointsAttr(), mesh.GetFaceVertexCountsAttr(), mesh.GetFaceVertexIndicesAttr()
        points, sizes, vertex = (np.array(attribute.Get(self.time) or []) for attribute in stored)
        self.face_count += len(vertex) - 2 * len(sizes)
        check_limit(self.face_count, "faces")
        polygons = PolygonMesh(points.reshape(-1, 3).astype(float), sizes.astype(np.int64), vertex.astype(np.int64))
        face = np.repeat(np.arange(len(sizes)), polygons.sizes)  # of each corner
        rows = {"constant": 0 * face, "uniform": face, "faceVarying": np.arange(len(face))}
        for name, values, interpolation in self._primvars(mesh):
            if values:
                polygons.at_corners[name] = np.array(values)[rows.get(interpolation, polygons.vertex)]
        polygons.material = np.full(len(sizes), self._material(prim))
        for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets():
            members = np.array(subset.GetIndicesAttr().Get(self.time), np.int64)
            polygons.material[members] = self._material(subset.GetPrim())
        if polygons.material.max(initial=-1) >= 0:
            polygons.at_corners.pop("COLOR_0", None)  # it only stands in for a material
        if mesh.GetOrientationAttr().Get() == "leftHanded":
            ends = np.cumsum(polygons.sizes)
            backwards = (2 * ends - polygons.sizes - 1)[face] - np.arange(len(face))
            polygons.vertex = polygons.vertex[backwards]
            polygons.at_corners = {name: values[backwards] for name, values in polygons.at_corners.items()}
        return polygons

    def _primvars(self, mesh: Any) -> list[tuple[str, Any, str]]:
        """Normals, colours and UV sets: each one's name in glTF, its values and its interpolation. `st` is set 0."""
        from pxr import UsdGeom

        found = [("NORMAL", mesh.GetNormalsAttr().Get(self.time), mesh.GetNormalsInterpolation())]
        primvars = UsdGeom.PrimvarsAPI(mesh.GetPrim()).GetPrimvarsWithValues()
        for primvar in sorted(primvars, key=lambda primvar: primvar.GetPrimvarName() != "st"):
            name = {"normals": "NORMAL", "displayColor": "COLOR_0"}.get(primvar.GetPrimvarName())
            if str(primvar.GetTypeName()) in ("texCoord2f[]", "float2[]"):
                name = f"TEXCOORD_{sum(known.startswith('TEXCOORD') for known, *_ in found)}"
            if name:
                found.append((name, primvar.ComputeFlattened(self.time), primvar.GetInterpolation()))
        return found

    def _blend_shapes(self, binding: Any, count: int) -> dict[str, Array]:
        """Each one's offsets [V, 3], by name."""
        from pxr import UsdSkel

        shapes = {}
        names = binding.GetBlendShapesAttr().Get() or []
        for name, path in zip(names, binding.GetBlendShapeTargetsRel().GetTargets(), strict=False):
            shape = UsdSkel.BlendShape(self.stage.GetPrimAtPath(path))
            if not shape:
                self.source.note_dropped("missing blend shapes", name)
                continue
            offsets = np.array(shape.GetOffsetsAttr().Get() or []).reshape(-1, 3)
            shapes[name] = np.zeros((count, 3))
            shapes[name][np.array(shape.GetPointIndicesAttr().Get() or range(len(offsets)), np.int64)] = offsets
            if shape.GetAuthoredInbetweens():
                self.source.note_dropped("in-between shapes", name)
        return shapes

    def _add_shape_weights(self, binding: Any, names: list[str], node: int) -> None:
        """The skeleton's animation holds the weights of blend shapes, in an order of its own."""
        skeleton = binding.GetInheritedSkeleton()
        motion = self.skeletons.GetSkelQuery(skeleton).GetAnimQuery() if skeleton else None
        if not motion:
            return

        def weights(time: Any) -> list[float]:
            known = dict(zip(motion.GetBlendShapeOrder(), motion.ComputeBlendShapeWeights(time) or [], strict=False))
            return [known.get(name, 0.0) for name in names]

        self.document.json["nodes"][node]["weights"] = weights(self.time)
        if len(times := motion.GetBlendShapeWeightTimeSamples()) > 1:
            keys = np.array([weights(time) for time in times])
            polygon_meshes.add_track(self.document, self.clip, node, "weights", self._seconds(times), keys)

    def _bind(self, prim: Any, node: int) -> None:
        """Give `node` its skin. The skeleton's joints and their animation are added on first use."""
        from pxr import UsdSkel

        binding = UsdSkel.BindingAPI(prim)
        skeleton = binding.GetInheritedSkeleton()
        query = self.skeletons.GetSkelQuery(skeleton)
        names = list(skeleton.GetJointsAttr().Get())
        path = skeleton.GetPath()
        if path not in self.joints:
            joints = self.joints[path] = []
            rest = _matrices(query.ComputeJointLocalTransforms(self.time, atRest=True))
            for name, parent, matrix in zip(names, query.GetTopology().GetParentIndices(), rest, strict=True):
                above = self.nodes[path] if parent < 0 else joints[parent]
                joints.append(add_node(self.document, above, name.rpartition("/")[2], matrix))
            if (motion := query.GetAnimQuery()) and (times := motion.GetJointTransformTimeSamples()):
                poses = _matrices([query.ComputeJointLocalTransforms(time) for time in times])
                for number, joint in enumerate(joints):
                    self._animate(joint, times, poses[:, number])
        order = [names.index(name) for name in binding.GetJointsAttr().Get() or names]
        placed = binding.GetGeomBindTransformAttr().Get()
        geometry_bind = _matrices(placed) if placed else np.eye(4)
        binds = np.linalg.inv(_matrices(skeleton.GetBindTransformsAttr().Get())) @ geometry_bind
        skin = polygon_meshes.add_skin(self.document, [self.joints[path][n] for n in order], binds[order])
        self.document.json["nodes"][node]["skin"] = skin

    def _material(self, prim: Any) -> int:
        from pxr import UsdShade

        material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0]
        if not material:
            return -1
        if material.GetPath() not in self.materials:
            self.materials[material.GetPath()] = add_preview_material(self.document, material, self.source)
        return self.materials[material.GetPath()]
