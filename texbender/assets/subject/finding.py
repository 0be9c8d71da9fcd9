"""Search a file for what is not its subject, and list the guesses at what the pictures show."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from texbender.arrays import Array
from texbender.assets.building import GENERATOR
from texbender.assets.gltf import Document, Json
from texbender.assets.loading import Asset
from texbender.assets.mesh import Mesh, Placement
from texbender.assets.scene import flatten, hidden_nodes
from texbender.assets.subject.carving import Role, Subject, carve
from texbender.assets.subject.extras import REASONS, Extra
from texbender.assets.subject.floors import find_floor
from texbender.assets.subject.names import ENGINE_COLLIDER, WORD_COLLIDER, Names, matches, names_in, on_faces, picked
from texbender.assets.subject.parts import MeshPart, area_shares, shells_of
from texbender.assets.subject.shells import find_glass, find_outline
from texbender.assets.topology import area_vectors
from texbender.assets.uv_check import faces_of
from texbender.errors import InputError
from texbender.parallel import slices

_MOST_GUESSES = 6  # each may cost a search for the camera


@dataclass(frozen=True)
class SubjectGuess:
    """One guess at what the pictures show."""

    pictured: frozenset[Extra]  # the extras that they show
    shows_kept: bool = True  # the parts that --only or --except keeps


@dataclass(frozen=True)
class SceneParts:
    """A file's parts, what the user chose among them, and what seems to be no part of the object."""

    document: Document
    scene: Mesh  # hidden nodes included
    names: list[Names]  # of each placement
    chosen: Array  # [F], false where --only or --except keeps a face as it is
    extras: list[Extra]

    @classmethod
    def of(cls, asset: Asset, only: Sequence[str] = (), exclude: Sequence[str] = ()) -> "SceneParts":
        """Find an asset's extras, and apply the user's choice of parts.

        Args:
            asset: The file.
            only: Names or patterns of the nodes and materials to paint. With none, all are.
            exclude: Those of the ones to keep as they are.

        Returns:
            Its parts.

        Raises:
            InputError: If a pattern names nothing, or if nothing is left to paint.
        """
        tree = asset.document.json
        scene = flatten(asset.document, with_hidden=True) if hidden_nodes(tree) else asset.mesh
        names = names_in(tree, scene)
        extras = _find_extras(scene, names)
        chosen = np.full(len(scene.faces), not only)
        for pattern in only:
            faces = picked(pattern, scene, names, "--only")
            chosen |= faces
            named = on_faces(scene, [matches(pattern, part.own) for part in names])
            extras = _overruled(extras, pattern, faces, named, scene)
        for pattern in exclude:
            chosen &= ~picked(pattern, scene, names, "--except")
        parts = cls(asset.document, scene, names, chosen, extras)
        if not parts.guesses():
            raise InputError("--only and --except leave no surface to texture.")
        return parts

    def guesses(self) -> list[SubjectGuess]:
        """The guesses at what the pictures show: first the file's own evidence, then ever more departures from it."""
        usual = frozenset(extra for extra in self.extras if extra.certainty == "doubtful")
        uncertain = [extra for extra in self.extras if extra.certainty != "sure" or extra.is_cover]
        guesses: dict[bytes, SubjectGuess] = {}
        for count in range(len(uncertain) + 1):
            for flipped in combinations(uncertain, count):
                for shows_kept in (True, False):
                    guess = SubjectGuess(usual.symmetric_difference(flipped), shows_kept)
                    roles = self._roles(guess)
                    if _has_area(self.scene, roles == Role.PAINTED):
                        guesses.setdefault(roles.tobytes(), guess)
        return list(guesses.values())[:_MOST_GUESSES]

    def subject(self, guess: SubjectGuess) -> Subject:
        """What a job works on, if `guess` is right."""
        subject = carve(self.document, self.scene, self._roles(guess), self.left_out(guess))
        if self.document.json["asset"].get("generator") == GENERATOR:
            # We made every material of a converted file two-sided, and such an outline would hide the whole object.
            for outline in (extra for extra in self.extras if extra.kind == "outline"):
                for material in set(self.scene.face_material[outline.faces].tolist()) - {-1}:
                    subject.document.json["materials"][material]["doubleSided"] = False
        return subject

    def left_out(self, guess: SubjectGuess) -> list[Json]:
        """The report's entries for all that `guess` does not paint."""
        unexplained = self._roles(guess) != Role.PAINTED
        entries = []
        for kind, faces in [*((extra.kind, extra.faces) for extra in self.extras), ("not chosen", ~self.chosen)]:
            entries += self.described(kind, faces & unexplained)
            unexplained &= ~faces
        return entries

    def described(self, kind: str, faces: Array) -> list[Json]:
        """The report's entries for `faces` [F], an extra of this `kind`: one for each pair of node and material."""
        counts = Counter[tuple[str, str | None]]()
        for placement, names in zip(self.scene.placements, self.names, strict=True):
            counts[names.node, names.material] += int(faces[placement.faces].sum())
        return [
            {"node": node, "material": material, "triangles": count, "kind": kind, "why": REASONS[kind]}
            for (node, material), count in counts.items()
            if count
        ]

    def listed(self) -> list[MeshPart]:
        """All that the user can name: the nodes, the materials, and then the shells, the largest first."""
        shares = area_shares(self.scene)
        groups: dict[tuple[str, Literal["node", "material"]], list[Placement]] = defaultdict(list)
        for placement, names in zip(self.scene.placements, self.names, strict=True):
            groups[names.node, "node"].append(placement)
            if names.material:
                groups[names.material, "material"].append(placement)
        faces = {key: faces_of(groups[key]) for key in sorted(groups, key=lambda key: key[1] != "node")}
        named = [MeshPart(name, kind, own, float(shares[own].sum())) for (name, kind), own in faces.items()]
        return named + shells_of(self.scene)

    def object_faces(self) -> Array:
        """[F]: false on what seems to be no part of the object."""
        is_object = np.ones(len(self.scene.faces), bool)
        for extra in self.extras:
            is_object &= ~extra.faces | (extra.certainty == "doubtful" and not extra.is_cover)
        return is_object

    def _roles(self, guess: SubjectGuess) -> Array:
        """[F]: each face's `Role`, if `guess` is right."""
        unchosen = Role.KEPT if guess.shows_kept else Role.LEFT_OUT
        roles = np.where(self.chosen, Role.PAINTED, unchosen).astype(np.uint8)
        for extra in self.extras:
            if extra not in guess.pictured:
                roles[extra.faces] = Role.LEFT_OUT
            elif extra.is_cover:
                roles[extra.faces] = Role.COVER
        return roles


def _find_extras(scene: Mesh, names: list[Names]) -> list[Extra]:
    """The scene's extras. Each search sees only what the earlier ones left, and none may take all of that."""
    extras: list[Extra] = []
    present = np.ones(len(scene.faces), bool)

    def take(extra: Extra | None) -> None:
        if extra and extra.faces.any() and _has_area(scene, present & ~extra.faces):
            extras.append(extra)
            present[extra.faces] = False

    take(Extra("hidden", on_faces(scene, [placement.hidden for placement in scene.placements]), "sure"))
    by_engine_name = [any(map(ENGINE_COLLIDER.search, (own.node, *own.groups))) for own in names]
    take(Extra("collider", present & on_faces(scene, by_engine_name), "sure"))
    by_word = [any(map(WORD_COLLIDER.search, (own.node, *own.groups[:1]))) for own in names]
    take(Extra("collider", present & on_faces(scene, by_word), "likely"))
    take(find_outline(scene, present))
    take(find_glass(scene, present))
    take(find_floor(scene, names, present))
    return extras


def _overruled(extras: list[Extra], pattern: str, picked_faces: Array, named: Array, scene: Mesh) -> list[Extra]:
    """`extras` without what an --only pattern asks for. Naming a group or a material does not ask for its colliders.

    `picked_faces` [F] are all that the pattern picks, and `named` [F] those whose own node it names.
    """
    is_extra = np.any([np.zeros(len(named), bool), *(extra.faces for extra in extras)], 0)
    if pattern == "*" or is_extra[picked_faces].all():
        asked = picked_faces
    else:
        mixed = {placement.node for placement in scene.placements if not is_extra[placement.faces].all()}
        asked = named & on_faces(scene, [placement.node not in mixed for placement in scene.placements])
    rest = [Extra(extra.kind, extra.faces & ~asked, extra.certainty, extra.is_cover) for extra in extras]
    return [extra for extra in rest if extra.faces.any()]


def _has_area(scene: Mesh, faces: Array) -> bool:
    chosen = scene.faces[faces]
    return any(area_vectors(scene.vertices[chosen[part]]).any() for part in slices(len(chosen)))
