"""What is in a mesh or picture file."""

from pathlib import Path
from typing import Any

from texbender.assets.loading import MESH_SUFFIXES, open_asset
from texbender.assets.pictures import load_picture
from texbender.assets.subject.finding import SceneParts
from texbender.assets.subject.parts import MeshPart, shells_of
from texbender.assets.topology import area_vectors
from texbender.files import PathLike

_MOST_SHELLS = 100  # are listed; a scan may have thousands of specks


def inspect(path: PathLike) -> dict[str, Any]:
    """Describe a mesh or a picture, as `texbender inspect --json` does.

    Args:
        path: The file.

    Returns:
        JSON values. `kind` is "mesh" or "picture". A picture has `width`, `height` and `alpha`. A mesh has its counts
        and bounds, whether it is `textured` (by a map, vertex colours or several materials' colours), `uv_problems`,
        its `parts`, its largest `shells` and their `shell_count`, the parts that would be `left_out` or are
        `in_doubt`, and `warnings`.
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
        "textured": mesh.is_textured,
        "uv_problems": [],
        **{kind: len(tree.get(kind, [])) for kind in ("nodes", "materials", "images", "skins", "animations")},
        "extensions": tree.get("extensionsUsed", []),
        "parts": [],
        "shell_count": 0,
        "shells": [],
        "left_out": [],
        "in_doubt": [],
        "warnings": asset.warnings,
    }
    if not area_vectors(mesh.vertices[mesh.faces]).any():
        return facts
    parts = SceneParts.of(asset)
    guess = parts.guesses()[0]
    pairs = dict.fromkeys((names.node, names.material) for names in parts.names)
    shells = shells_of(parts.scene)
    doubts = [extra for extra in parts.extras if extra.certainty == "doubtful" and not extra.is_cover]
    return facts | {
        "uv_problems": sorted(set(plan_pages(parts.subject(guess).mesh, "auto").problems)),
        "parts": [{"node": node, "material": material} for node, material in pairs],
        "shell_count": len(shells),
        "shells": [_described(shell, parts) for shell in shells[:_MOST_SHELLS]],
        "left_out": parts.left_out(guess),
        "in_doubt": [entry for extra in doubts for entry in parts.described(extra.kind, extra.faces)],
    }


def _described(shell: MeshPart, parts: SceneParts) -> dict[str, Any]:
    scene = parts.scene
    corners = scene.vertices[scene.faces[shell.faces]].reshape(-1, 3)
    placed = zip(scene.placements, parts.names, strict=True)
    return {
        "name": shell.name,
        "node": next(names.node for placement, names in placed if placement.faces.stop > shell.faces[0]),
        "triangles": len(shell.faces),
        "share": round(shell.share, 4),
        "centre": [float(f"{value:.4g}") for value in (corners.min(0) + corners.max(0)) / 2],
        "size": [float(f"{value:.4g}") for value in corners.max(0) - corners.min(0)],
    }
