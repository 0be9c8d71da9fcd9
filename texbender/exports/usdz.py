"""A document as a USDZ package, written by Pixar's library, with the preview materials that AR viewers show."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from texbender.arrays import Array, label_rows, unit
from texbender.assets.building import origin_for
from texbender.assets.gltf import Document
from texbender.assets.joined import Shared, outward_faces, polygons_of, source_vertices
from texbender.assets.materials import CLAMP, MIRRORED_REPEAT, Material
from texbender.assets.mesh import Mesh, Placement
from texbender.assets.scene import flatten
from texbender.assets.topology import area_vectors
from texbender.errors import OutputError
from texbender.exports.maps import Map, MapFiles, Role, emission_strength, free_name, identifier, main_uvs, name_of

_WRAPS = {CLAMP: "clamp", MIRRORED_REPEAT: "mirror"}
_FILE_TIME = 1_000_000_000  # seconds since 1970: any fixed time, so that the same mesh gives the same package
_MATERIALS = "Materials"


def usdz_file(document: Document, name: str) -> bytes:
    """The package that holds `document` in its default pose, under a root prim called `name`."""
    from pxr import Sdf, Usd, UsdUtils

    stage = Usd.Stage.CreateInMemory()
    writer = _Writer(stage, document, identifier(name))
    writer.add_meshes()
    with tempfile.TemporaryDirectory(prefix="texbender-") as folder:
        layer = Path(folder, "scene.usdc")
        package = Path(folder, "scene.usdz")
        stage.GetRootLayer().Export(str(layer))
        for file, data in writer.maps.files.items():
            Path(folder, file).write_bytes(data)
        for path in Path(folder).iterdir():
            os.utime(path, (_FILE_TIME, _FILE_TIME))
        if not UsdUtils.CreateNewUsdzPackage(Sdf.AssetPath(str(layer)), str(package)):
            raise OutputError("USD could not write the package to the temporary folder.")
        return package.read_bytes()


class _Writer:
    """Fills a stage: a mesh prim for each placement, and the materials that those use."""

    def __init__(self, stage: Any, document: Document, name: str) -> None:
        from pxr import Usd, UsdGeom

        self.stage = stage
        self.tree = document.json
        self.mesh = flatten(document)
        self.maps = MapFiles()
        self.materials: dict[int, Any] = {}
        self.origin = origin_for(self.mesh.bounds)
        UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
        UsdGeom.SetStageMetersPerUnit(stage, 1.0)
        root = UsdGeom.Xform.Define(stage, f"/{name}")
        if self.origin.any():
            root.AddTranslateOp().Set(tuple(self.origin.tolist()))
        stage.SetDefaultPrim(root.GetPrim())
        Usd.ModelAPI(root).SetKind("component")
        self.root = root.GetPath()
        UsdGeom.Scope.Define(stage, self.root.AppendChild(_MATERIALS))

    def add_meshes(self) -> None:
        from pxr import Sdf, UsdGeom, UsdShade, Vt

        mesh = self.mesh
        vertices = source_vertices(mesh)
        uv = Shared.of(main_uvs(mesh))
        identity = label_rows(np.c_[vertices.index, uv.index, mesh.normals])[1]
        for number, placement in enumerate(mesh.placements):
            polygons = polygons_of(mesh, placement, identity)
            used, corners = np.unique(vertices.index[polygons.corners], return_inverse=True)
            points = Vt.Vec3fArray.FromNumpy((vertices.values[used, :3] - self.origin).astype(np.float32))
            path = self.root.AppendChild(identifier(name_of(self.tree, "nodes", placement.node)))
            while self.stage.GetPrimAtPath(path):
                path = path.ReplaceName(f"{path.name}_{number}")
            prim = UsdGeom.Mesh.Define(self.stage, path)
            prim.CreatePointsAttr(points)
            prim.CreateExtentAttr(UsdGeom.PointBased.ComputeExtent(points))
            prim.CreateFaceVertexCountsAttr(Vt.IntArray.FromNumpy(polygons.sizes.astype(np.int32)))
            prim.CreateFaceVertexIndicesAttr(Vt.IntArray.FromNumpy(corners.astype(np.int32)))
            prim.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
            prim.CreateDoubleSidedAttr(mesh.material_of(placement).double_sided)
            normals = _corner_normals(mesh, placement, polygons.sizes, polygons.corners)
            prim.CreateNormalsAttr(Vt.Vec3fArray.FromNumpy(normals.astype(np.float32)))
            prim.SetNormalsInterpolation(UsdGeom.Tokens.faceVarying)
            if placement.has_uv or mesh.material_of(placement).textures:
                used, index = np.unique(uv.index[polygons.corners], return_inverse=True)
                kind = Sdf.ValueTypeNames.TexCoord2fArray
                primvar = UsdGeom.PrimvarsAPI(prim).CreatePrimvar("st", kind, UsdGeom.Tokens.faceVarying)
                primvar.Set(Vt.Vec2fArray.FromNumpy(uv.values[used].astype(np.float32)))
                primvar.SetIndices(Vt.IntArray.FromNumpy(index.astype(np.int32)))
            material = self._material(int(mesh.face_material[placement.faces.start]))
            UsdShade.MaterialBindingAPI.Apply(prim.GetPrim()).Bind(material)

    def _material(self, number: int) -> Any:
        from pxr import UsdShade

        if number not in self.materials:
            taken = {material.GetPath().name for material in self.materials.values()}
            name = free_name(identifier(name_of(self.tree, "materials", number)), taken)
            made = UsdShade.Material.Define(self.stage, self.root.AppendChild(_MATERIALS).AppendChild(name))
            _Network(made, self.maps).fill(self.mesh.materials[number])
            self.materials[number] = made
        return self.materials[number]


def _corner_normals(mesh: Mesh, placement: Placement, sizes: Array, corners: Array) -> Array:
    """[K, 3]: the file's normals, or else each polygon's own. glTF shades a mesh without any flat, and USD does not."""
    given = mesh.normals[corners]
    if given.any(1).all():
        return given
    vectors = area_vectors(mesh.unit_vertices[outward_faces(mesh, placement)])
    flat = unit(np.add.reduceat(vectors, np.cumsum(sizes - 2) - (sizes - 2)))
    return np.repeat(np.where(flat.any(1, keepdims=True), flat, [0, 1, 0]), sizes, 0)


class _Network:
    """The shaders of one material."""

    def __init__(self, material: Any, maps: MapFiles) -> None:
        from pxr import Sdf

        self.types = Sdf.ValueTypeNames
        self.material = material
        self.maps = maps
        self.surface = self._shader("Surface", "UsdPreviewSurface")
        material.CreateSurfaceOutput().ConnectToSource(self.surface.CreateOutput("surface", self.types.Token))

    def fill(self, source: Material) -> None:
        """Give the surface each of `source`'s maps, or else its value."""
        types = self.types
        is_opaque = source.alpha_mode == "OPAQUE"
        colour_role: Role = "base_color" if is_opaque else "base_color_alpha"
        inputs: list[tuple[str, Any, Role, str, Any]] = [
            ("diffuseColor", types.Color3f, colour_role, "rgb", tuple(source.base_colour[:3].tolist())),
            ("metallic", types.Float, "metallic", "r", source.metallic),
            ("roughness", types.Float, "roughness", "r", source.roughness),
            ("normal", types.Normal3f, "normal", "rgb", None),
            ("occlusion", types.Float, "occlusion", "r", None),
            ("emissiveColor", types.Color3f, "emission", "rgb", tuple(source.emission.tolist())),
        ]
        if not is_opaque:
            inputs.append(("opacity", types.Float, colour_role, "a", float(source.base_colour[3])))
        if source.alpha_mode == "MASK":
            self.surface.CreateInput("opacityThreshold", types.Float).Set(source.alpha_cutoff)
        for name, kind, role, channels, value in inputs:
            if found := Map.on_main_uvs(source, role):
                texture = self._texture(found, emission_strength(source) if role == "emission" else 1.0)
                output = texture.CreateOutput(channels, types.Float3 if channels == "rgb" else types.Float)
                self.surface.CreateInput(name, kind).ConnectToSource(output)
            elif value is not None:
                self.surface.CreateInput(name, kind).Set(value)

    def _texture(self, found: Map, scale: float) -> Any:
        types = self.types
        reader = self._shader("UV", "UsdPrimvarReader_float2")
        reader.CreateInput("varname", types.String).Set("st")
        texture = self._shader(found.role, "UsdUVTexture")
        texture.CreateInput("st", types.Float2).ConnectToSource(reader.CreateOutput("result", types.Float2))
        texture.CreateInput("file", types.Asset).Set(f"./{self.maps.add(found, found.role)}")
        is_colour = found.role in ("base_color", "base_color_alpha", "emission")
        texture.CreateInput("sourceColorSpace", types.Token).Set("sRGB" if is_colour else "raw")
        for name, mode in zip(("wrapS", "wrapT"), found.texture.wrap, strict=True):
            texture.CreateInput(name, types.Token).Set(_WRAPS.get(mode, "repeat"))
        if found.role == "normal":
            texture.CreateInput("scale", types.Float4).Set((2, 2, 2, 1))
            texture.CreateInput("bias", types.Float4).Set((-1, -1, -1, 0))
        elif scale != 1:
            texture.CreateInput("scale", types.Float4).Set((scale, scale, scale, 1))
        return texture

    def _shader(self, name: str, kind: str) -> Any:
        from pxr import UsdShade

        shader = UsdShade.Shader.Define(self.material.GetPrim().GetStage(), self.material.GetPath().AppendChild(name))
        shader.CreateIdAttr(kind)
        return shader
