"""Add a floor, a glass case and an outline to each GLB in a folder, and count how often each is left out.

python benchmarks/subjects.py FOLDER
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import trimesh

from texbender.assets.building import add_object, add_primitive, new_document
from texbender.assets.gltf import Json
from texbender.assets.loading import Asset, load_asset
from texbender.assets.scene import flatten
from texbender.assets.subject.finding import SceneParts

MATERIALS: dict[str, Json] = {
    "body": {"doubleSided": True},
    "floor": {},
    "glass": {"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [0.9, 0.9, 1, 0.15]}},
    "outline": {"pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 1]}},
}
OUTLINE_WIDTHS = (0.01, 0.02)  # of the body's radius
FLOOR_RADII = (4, 12)  # times the body's radius
DISC_SIDES = 32
GLOBE_RADIUS = 1.1  # times the body's radius
BOX_SIZE = 1.25  # times the body's box


def extras_for(body: trimesh.Trimesh, seed: int) -> dict[str, trimesh.Trimesh]:
    """The extras to put around `body`, by kind.

    An even `seed` gives a square floor and a box, an odd one a disc and a globe.
    """
    random = np.random.default_rng(seed)
    centre = body.bounds.mean(0)
    radius = np.linalg.norm(body.vertices - centre, axis=1).max()
    swollen = body.vertices + random.uniform(*OUTLINE_WIDTHS) * radius * body.vertex_normals
    sides = DISC_SIDES if seed % 2 else 4
    turn = 2 * np.pi * (np.arange(sides) + 0.5) / sides
    rim = random.uniform(*FLOOR_RADII) * radius * np.c_[np.sin(turn), 0 * turn, np.cos(turn)]
    foot = np.array([centre[0], body.bounds[0, 1], centre[2]])
    if seed % 2:
        case = trimesh.creation.icosphere(3, GLOBE_RADIUS * radius)
    else:
        case = trimesh.creation.box(BOX_SIZE * body.extents)
    return {
        "floor": trimesh.Trimesh(rim + foot, [[0, k, k + 1] for k in range(1, sides - 1)]),
        "glass": case.apply_translation(centre),
        "outline": trimesh.Trimesh(swollen, body.faces[:, ::-1], process=False),
    }


def is_found(path: Path, body: trimesh.Trimesh, kind: str, extra: trimesh.Trimesh) -> bool:
    """Whether `extra`, and nothing else, is left out as that `kind` of a scene with `body`, the mesh at `path`."""
    document = new_document()
    for name, shape, material in (("a", body, "body"), ("b", extra, kind)):
        slot = document.add("materials", dict(MATERIALS[material]))
        add_object(document, name, [add_primitive(document, {"POSITION": shape.vertices}, shape.faces, slot)])
    parts = SceneParts.of(Asset(path, document, flatten(document)))
    return [(entry["node"], entry["kind"]) for entry in parts.left_out(parts.guesses()[0])] == [("b", kind)]


def main(folder: Path) -> None:
    """Print how many of each extra were found, over the GLB files in `folder`."""
    paths = sorted(folder.glob("*.glb"))
    found = Counter[str]()
    for seed, path in enumerate(paths):
        mesh = load_asset(path).mesh
        body = trimesh.Trimesh(mesh.vertices[mesh.faces].reshape(-1, 3), np.arange(mesh.faces.size).reshape(-1, 3))
        found.update(kind for kind, extra in extras_for(body, seed).items() if is_found(path, body, kind, extra))
    print(f"Of {len(paths)} meshes:", ", ".join(f"{kind} {count}" for kind, count in found.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
