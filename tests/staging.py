"""Scenes of several named parts, and a way to repaint them without any picture."""

import numpy as np
import trimesh

from texbender.assets.atlas import Atlas, Page
from texbender.assets.box_unwrap import box_unwrap
from texbender.assets.building import add_object, add_primitive, new_document
from texbender.assets.glow import glow_changes
from texbender.assets.loading import Asset
from texbender.assets.patch import Maps, patch
from texbender.assets.scene import flatten
from texbender.assets.subject.finding import SceneParts

NEW_COLOUR = (40, 160, 220)


def paint(name, colour=(0.5, 0.5, 0.5, 1), **rest):
    return {"name": name, "pbrMetallicRoughness": {"baseColorFactor": list(colour), "metallicFactor": 0}, **rest}


GLASS = paint("glass", (0.9, 0.9, 1, 0.15), alphaMode="BLEND")
INK = paint("ink", (0, 0, 0, 1))


class Stage:
    def __init__(self):
        self.document = new_document()
        self.tree = self.document.json
        self.tree["asset"]["generator"] = "a modelling tool"

    def add(self, name, shape, material=None, **attributes):
        """Returns the new node. `material` is JSON, or the number of one."""
        if isinstance(material, dict):
            for extension in material.get("extensions", {}):
                self.document.declare(extension)
            material = self.document.add("materials", material)
        attributes["POSITION"] = np.asarray(shape.vertices)
        add_object(self.document, name, [add_primitive(self.document, attributes, np.asarray(shape.faces), material)])
        return self.tree["nodes"][-1]

    def group(self, name):
        """Puts all that there is so far under a new node, and returns that."""
        scene = self.tree["scenes"][0]
        scene["nodes"] = [self.document.add("nodes", {"name": name, "children": scene["nodes"]})]
        return self.tree["nodes"][-1]

    def parts(self, **choice):
        return SceneParts.of(Asset(None, self.document, flatten(self.document)), **choice)

    def subject(self, **choice):
        parts = self.parts(**choice)
        return parts.subject(parts.guesses()[0])

    def left_out(self, **choice):
        return {entry["node"]: entry["kind"] for entry in self.subject(**choice).left_out}

    def save(self, path):
        path.write_bytes(self.document.to_glb())
        return path

    def repainted(self, size=64, warn=lambda _: None, **choice):
        """The document with a new atlas, and `NEW_COLOUR` all over."""
        subject = self.subject(**choice)
        mesh = subject.mesh
        page = Page(mesh.painted, size, is_new=True)
        uv = np.zeros((len(mesh.faces), 3, 2), np.float32)
        uv[page.faces] = box_unwrap(mesh.unit_vertices, mesh.faces[page.faces], size)
        maps = Maps(np.full((size, size, 3), NEW_COLOUR, np.uint8), np.full((size, size, 3), (255, 128, 0), np.uint8))
        return patch(subject.document, Atlas(uv, [page]), [maps], glows=glow_changes(mesh, warn), warn=warn)


def plane(side, level, cuts=0):
    corners = [[-1, 0, -1], [-1, 0, 1], [1, 0, 1], [1, 0, -1]]
    shape = trimesh.Trimesh(np.array(corners) * side / 2 + [0, level, 0], [[0, 1, 2], [0, 2, 3]])
    for _ in range(cuts):
        shape = shape.subdivide()
    return shape


def shell_of(shape, width=0.02):
    return trimesh.Trimesh(shape.vertices + width * shape.vertex_normals, shape.faces[:, ::-1], process=False)


def saved(document, path):
    path.write_bytes(document.to_glb())
    return path
