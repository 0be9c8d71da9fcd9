"""What the parts of a scene are called, and which of them a name or a pattern picks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from texbender.arrays import Array
from texbender.assets.gltf import Json
from texbender.assets.mesh import Mesh
from texbender.assets.subject.parts import SHELL_PREFIX, shell_numbers
from texbender.errors import InputError

_MOST_LISTED = 30  # names in one message

# Unreal's prefixes, and Godot's suffixes for meshes that it does not show. Its plain -col and -convcol stay visible.
ENGINE_COLLIDER = re.compile(
    r"^(UCX|UBX|USP|UCP|MCDCX)_|(?i:[-_$](colonly|convcolonly|navmesh|occonly))([\d._ -]*$|[-$])"
)
# A habit, not a rule: a particle collider is a fine subject.
WORD_COLLIDER = re.compile(r"((?i:(^|[-_. ])(colliders?|collisions?))|Collider|Collision)(?i:[-_ ]?mesh)?[\d._ -]*$")
FLOOR = re.compile(r"(^|[^a-z])(floor|ground|shadow)[-_ ]?(plane|catcher)?[\d._ -]*$", re.IGNORECASE)


@dataclass(frozen=True)
class Names:
    """The names of one placement. What the file leaves unnamed is called by its number, as node_3."""

    node: str
    mesh: str
    material: str | None
    groups: tuple[str, ...]  # the nodes above it that have no mesh, nearest first
    parents: tuple[str, ...]  # all the nodes above it

    @property
    def own(self) -> tuple[str, ...]:
        """The names of its node and its mesh."""
        return self.node, self.mesh


def names_in(tree: Json, scene: Mesh) -> list[Names]:
    """The names of each of `scene`'s placements, from glTF's JSON `tree`."""
    nodes = tree["nodes"]
    parent = {child: number for number, node in enumerate(nodes) for child in node.get("children", [])}

    def name(kind: str, number: int) -> str:
        return str(tree[kind][number].get("name") or f"{kind.removesuffix('es' if kind == 'meshes' else 's')}_{number}")

    found = []
    for placement in scene.placements:
        chain = [placement.node]
        while chain[-1] in parent:
            chain.append(parent[chain[-1]])
        material = int(scene.face_material[placement.faces.start])
        names = Names(
            node=name("nodes", placement.node),
            mesh=name("meshes", placement.primitive[0]),
            material=name("materials", material) if material >= 0 else None,
            groups=tuple(name("nodes", above) for above in chain[1:] if "mesh" not in nodes[above]),
            parents=tuple(name("nodes", above) for above in chain[1:]),
        )
        found.append(names)
    return found


def on_faces(scene: Mesh, flags: Sequence[bool]) -> Array:
    """[F]: for each face of `scene`, the one of `flags` that belongs to its placement."""
    return np.repeat(np.array(flags, bool), [p.faces.stop - p.faces.start for p in scene.placements])


def matches(pattern: str, names: Sequence[str | None]) -> bool:
    """Whether `pattern`, with * ? and [] as in a shell, fits one of `names` in any case."""
    pattern = pattern.casefold()
    return any(name.casefold() == pattern or fnmatchcase(name.casefold(), pattern) for name in names if name)


def picked(pattern: str, scene: Mesh, names: list[Names], option: str) -> Array:
    """Find the faces that the user chose.

    Args:
        pattern: A name or a wildcard pattern, for a node, a mesh, a material or any node above them; or for a loose
            shell, such as shell:2.
        scene: The whole file.
        names: Those of each of its placements.
        option: The option that gave the pattern, for the error.

    Returns:
        [F], true on those faces.

    Raises:
        InputError: If it matches nothing. The message lists the names that there are.
    """
    flags = [matches(pattern, [*own.own, own.material, *own.parents]) for own in names]
    if not any(flags) and pattern.casefold().startswith(SHELL_PREFIX):
        numbers = shell_numbers(scene)
        chosen = [matches(pattern, [f"{SHELL_PREFIX}{number}"]) for number in range(1, numbers.max() + 1)]
        if not any(chosen):
            raise InputError(f"{option} {pattern} names no shell. The last is {SHELL_PREFIX}{len(chosen)}.")
        return np.array(chosen)[numbers - 1]
    if not any(flags):
        nodes = listed([own.node for own in names])
        materials = listed([own.material for own in names if own.material]) or "none"
        raise InputError(
            f"{option} {pattern} names no part of the mesh. Nodes: {nodes}. Materials: {materials}. "
            "`texbender inspect` lists its loose shells too."
        )
    return on_faces(scene, flags)


def listed(names: Sequence[str]) -> str:
    """The distinct `names` with commas between them, for a message; cut short if there are many."""
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MOST_LISTED
    return ", ".join(distinct[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")
