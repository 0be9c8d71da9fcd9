"""A document as an FBX file, written by Blender."""

import json
import tempfile
from pathlib import Path

import numpy as np

from texbender.assets.formats.blender import run_blender
from texbender.assets.gltf import Document, Json
from texbender.assets.materials import Material
from texbender.assets.prune import prune
from texbender.assets.scene import flatten
from texbender.exports.engines import EngineMaps
from texbender.exports.maps import Map, MapFiles, Role, emission_strength, main_texture, name_of, used_materials

_ROLES: tuple[Role, ...] = ("base_color", "alpha", "roughness", "metallic", "normal", "emission")


def fbx_file(original: Document, stem: str, engine_maps: EngineMaps | None = None) -> bytes:
    """Convert a document to FBX.

    Blender's exporter keeps only a picture that is plugged straight into a shader's input, and its importer makes no
    such materials. So it gets bare ones, and a list of each one's values and files.

    Args:
        original: What to write.
        stem: What the names of the embedded maps start with.
        engine_maps: If given, the file names these, which will lie beside it, and embeds nothing.

    Returns:
        The file's bytes.
    """
    document = original.copy()
    mesh = flatten(document)
    store = MapFiles()
    described = {}
    for number in (number for number in used_materials(mesh) if number >= 0):
        material = mesh.materials[number]
        if engine_maps:
            files = dict(engine_maps.names[number])
            if Map.of(material, "alpha"):
                files["alpha"] = files["base_color"]
        else:
            files = {}
            for role in _ROLES:
                # Programs look for a cut-out in the alpha of the colour map.
                has_alpha = role in ("base_color", "alpha") and material.alpha_mode != "OPAQUE"
                if found := Map.on_main_uvs(material, "base_color_alpha" if has_alpha else role):
                    files[role] = store.add(found, f"{stem}_{found.role}")
        described[str(number)] = _described(material, name_of(document.json, "materials", number), files)
    _make_bare(document, mesh.materials, {placement.node for placement in mesh.placements})
    with tempfile.TemporaryDirectory(prefix="texbender-") as name:
        folder = Path(name)
        for file, data in (engine_maps or store).files.items():
            (folder / file).write_bytes(data)
        (folder / "scene.glb").write_bytes(document.to_glb())
        (folder / "job.json").write_text(json.dumps({"materials": described, "embed": engine_maps is None}))
        run_blender(
            Path(__file__).with_name("fbx_script.py"), [str(folder)], folder / "scene.fbx", "write the FBX file"
        )
        return (folder / "scene.fbx").read_bytes()


def _described(material: Material, name: str, files: dict[str, str]) -> Json:
    values = {
        "base_color": [*material.base_colour[:3].tolist(), 1],
        "alpha": 1.0 if material.alpha_mode == "OPAQUE" else float(material.base_colour[3]),
        "roughness": material.roughness,
        "metallic": material.metallic,
        "emission": [*(material.emission / emission_strength(material)).tolist(), 1],
        "emission_strength": emission_strength(material),
    }
    return {"name": name, "values": values, "files": files}


def _make_bare(document: Document, materials: list[Material], shown: set[int]) -> None:
    """Leave each material only its number as a name, and make the UVs of its main texture the first set."""
    tree = document.json
    for number, node in enumerate(tree["nodes"]):
        if number not in shown:
            for key in ("mesh", "skin", "weights"):
                node.pop(key, None)
    for primitive in (primitive for mesh in tree["meshes"] for primitive in mesh["primitives"]):
        attributes = primitive["attributes"]
        primitive.pop("extensions", None)
        for name in [name for name in attributes if name.startswith("_")]:
            del attributes[name]
        main = main_texture(materials[primitive.get("material", -1)])
        if main and (uv := attributes.get(f"TEXCOORD_{main.uv_set}")) is not None:
            laid = document.floats(uv) @ main.transform[:, :2].T + main.transform[:, 2]
            attributes["TEXCOORD_0"] = document.add_accessor(laid.astype(np.float32))
    tree["materials"] = [{"name": str(number)} for number in range(len(materials) - 1)]
    for key in ("extensions", "extensionsRequired"):
        tree.pop(key, None)
    prune(document)
