"""Stand a document upright at its true size, by a node above its scene. No vertex changes."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.assets.file_frame import FileFrame
from texbender.assets.gltf import Document, Json
from texbender.assets.scene import flatten
from texbender.errors import InputError
from texbender.exports.options import METRES, ExportOptions, Up
from texbender.geometry.surface import Surface
from texbender.geometry.up import FILE_AXES, Y_UP, up_axis, upright_rotation


def in_true_frame(original: Document, options: ExportOptions, warn: Callable[[str], None]) -> Document:
    """A copy of `original` with Y up and in metres, as far as the `options` or its source's format tell those."""
    document = original.copy()
    frame = FileFrame.of(document)
    given = frame.up if options.up is None else options.up
    metres = METRES[options.unit] if options.unit else frame.metres
    up = Y_UP if given is None else _direction(document, given, warn)
    transform: Json = {}
    if not np.allclose(up, Y_UP):
        transform["rotation"] = Rotation.from_matrix(upright_rotation(up)).as_quat().tolist()
    if metres not in (None, 1):
        transform["scale"] = [metres] * 3
    if transform:
        _add_parent(document, {"name": "Upright", **transform})
    FileFrame(None if given is None else "y", metres and 1.0).record_in(document)
    return document


def _direction(document: Document, up: Up | str | Sequence[float], warn: Callable[[str], None]) -> Array:
    if not isinstance(up, str):
        vector = np.asarray(up, float)
        if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
            raise InputError(f"up must be an axis, or three numbers that are not all zero, not {up}.")
        return unit(vector)
    if up != "auto":
        return FILE_AXES[up]
    guess = up_axis(Surface(flatten(document)))
    nearest = max(FILE_AXES, key=lambda axis: FILE_AXES[axis] @ guess)
    warn(f"The shape alone is a weak guide to which way is up. It suggests {nearest}; if that is wrong, name the axis.")
    return guess


def _add_parent(document: Document, parent: Json) -> None:
    tree = document.json
    if not tree.get("scenes"):
        children = {child for node in tree["nodes"] for child in node.get("children", [])}
        tree["scenes"] = [{"nodes": [number for number in range(len(tree["nodes"])) if number not in children]}]
    roots = [root for scene in tree["scenes"] for root in scene.get("nodes", [])]
    if len(set(roots)) == len(roots):
        for scene in (scene for scene in tree["scenes"] if scene.get("nodes")):
            scene["nodes"] = [document.add("nodes", parent | {"children": scene["nodes"]})]
        return
    # A node has one parent, so a root that several scenes show needs its own.
    above = {root: document.add("nodes", parent | {"children": [root]}) for root in dict.fromkeys(roots)}
    for scene in (scene for scene in tree["scenes"] if scene.get("nodes")):
        scene["nodes"] = [above[root] for root in scene["nodes"]]
