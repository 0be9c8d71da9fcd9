"""What is in a mesh or picture file."""

from pathlib import Path
from typing import Any

from texbender.assets.loading import MESH_SUFFIXES, open_asset
from texbender.assets.pictures import load_picture
from texbender.assets.subject.finding import SceneParts
from texbender.assets.topology import area_vectors
from texbender.files import PathLike


def inspect(path: PathLike) -> dict[str, Any]:
    """Describe a mesh or a picture, as `texbender inspect --json` does.

    Args:
        path: The file.

    Returns:
        JSON values. `kind` is "mesh" or "picture". A picture has `width`, `height` and `alpha`. A mesh has its counts
        and bounds, whether it is `textured` (by a map or vertex colours), `uv_problems`, its `parts`, those that would
        be `left_out` or are `in_doubt`, and `warnings`.
    """
    if Path(path).suffix.lower() not in MESH_SUFFIXES:
        picture = load_picture(path)
        height, width = picture.rgb.shape[:2]
        return {"kind": "picture", "width": width, "height": height, "alpha": picture.alpha is not None}
    from texbender.assets.uv_check import plan_pages

    asset = open_asset(path)
    mesh = asset.mesh
    tree = asset.document.json
    facts = {
        "kind": "mesh",
        "triangles": len(mesh.faces),
        "vertices": len(mesh.vertices),
        "bbox_min": mesh.bounds[0].tolist(),
        "bbox_max": mesh.bounds[1].tolist(),
        "normals": bool(mesh.normals.any()),
        "uv_sets": len(mesh.uvs),
        "textured": bool((mesh.colours != 1).any()) or any("base_colour" in m.textures for m in mesh.materials),
        "uv_problems": [],
        **{kind: len(tree.get(kind, [])) for kind in ("nodes", "materials", "images", "skins", "animations")},
        "extensions": tree.get("extensionsUsed", []),
        "parts": [],
        "left_out": [],
        "in_doubt": [],
        "warnings": asset.warnings,
    }
    if not area_vectors(mesh.vertices[mesh.faces]).any():
        return facts
    parts = SceneParts.of(asset)
    guess = parts.guesses()[0]
    pairs = dict.fromkeys((names.node, names.material) for names in parts.names)
    doubts = [extra for extra in parts.extras if extra.certainty == "doubtful" and not extra.is_cover]
    return facts | {
        "uv_problems": sorted(set(plan_pages(parts.subject(guess).mesh, "auto").problems)),
        "parts": [{"node": node, "material": material} for node, material in pairs],
        "left_out": parts.left_out(guess),
        "in_doubt": [entry for extra in doubts for entry in parts.described(extra.kind, extra.faces)],
    }
