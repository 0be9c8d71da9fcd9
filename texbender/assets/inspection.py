"""What is in a mesh or picture file."""

from pathlib import Path
from typing import Any

from texbender.assets.loading import MESH_SUFFIXES, open_asset
from texbender.assets.pictures import load_picture
from texbender.files import PathLike


def inspect(path: PathLike) -> dict[str, Any]:
    """Plain facts about a file, as JSON values."""
    if Path(path).suffix.lower() not in MESH_SUFFIXES:
        picture = load_picture(path)
        height, width = picture.rgb.shape[:2]
        return {"kind": "picture", "width": width, "height": height, "alpha": picture.alpha is not None}
    from texbender.assets.uv_check import plan_pages

    asset = open_asset(path)
    mesh, tree = asset.mesh, asset.document.json
    return {
        "kind": "mesh",
        "triangles": len(mesh.faces),
        "vertices": len(mesh.vertices),
        "bbox_min": mesh.bounds[0].tolist(),
        "bbox_max": mesh.bounds[1].tolist(),
        "normals": bool(mesh.normals.any()),
        "uv_sets": len(mesh.uvs),
        "uv_problems": sorted(set(plan_pages(mesh, "auto").problems)) if len(mesh.faces) else [],
        **{kind: len(tree.get(kind, [])) for kind in ("nodes", "materials", "images", "skins", "animations")},
        "extensions": tree.get("extensionsUsed", []),
        "warnings": asset.warnings,
    }
