"""COLLADA's animations of nodes. pycollada does not parse their channels, so they are read from the XML."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.assets.formats.polygon_meshes import add_track, decomposed
from texbender.assets.gltf import Document, Json
from texbender.assets.source import Source

_TARGET = re.compile(r"([^/]+)/([^.(]+)(?:\.(X|Y|Z|ANGLE))?")
_MEMBERS = {None: slice(None), "X": slice(0, 1), "Y": slice(1, 2), "Z": slice(2, 3), "ANGLE": slice(3, 4)}
_TRANSFORMS = ("matrix", "translate", "rotate", "scale")
_LARGEST_TURN = 45  # degrees between keys, since glTF turns the short way round
_MOST_SUBDIVISIONS = 100  # of the time between two keys, so that a huge angle cannot blow up the file


@dataclass(frozen=True)
class _Curve:
    transform: str  # its sid
    member: slice
    times: Array  # [T]
    values: Array  # [T, C]


def add_animations(document: Document, root: Any, nodes: list[tuple[Any, int]], source: Source) -> None:
    """Add one clip that holds all of a COLLADA file's channels.

    Args:
        document: The converted file.
        root: The XML's root element.
        nodes: Each node element, with the number of the glTF node made of it.
        source: Told of the channels that cannot be converted.
    """
    by_id = {element.get("id"): element for element in root.iterfind("{*}library_animations//*[@id]")}
    known = {(element.get("id"), child.get("sid")) for element, _ in nodes for child in _transforms(element)}
    curves: dict[str, list[_Curve]] = defaultdict(list)
    for channel in root.iterfind("{*}library_animations//{*}channel"):
        target = _TARGET.fullmatch(channel.get("target", ""))
        if not target or (target[1], target[2]) not in known:
            source.note_dropped("animations", channel.get("target", ""))
            continue
        sampler = by_id[channel.get("source")[1:]]
        inputs = {use.get("semantic"): use.get("source")[1:] for use in sampler.iterfind("{*}input")}
        times, values = (_numbers(by_id[inputs[name]].find("{*}float_array")) for name in ("INPUT", "OUTPUT"))
        if len(times):
            curves[target[1]].append(_Curve(target[2], _MEMBERS[target[3]], times, values.reshape(len(times), -1)))
    clip: Json = {"name": source.path.stem}
    for element, node in nodes:
        if own := curves.get(element.get("id")):
            times = _key_times(own)
            for path, values in decomposed(_matrices(element, own, times)).items():
                add_track(document, clip, node, path, times, values)
    if "channels" in clip:
        document.add("animations", clip)


def _numbers(element: Any) -> Array:
    return np.array((element.text or "").split(), float)


def _kind(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _transforms(node: Any) -> list[Any]:
    return [child for child in node if _kind(child) in _TRANSFORMS]


def _key_times(curves: list[_Curve]) -> Array:
    """The times [T] of all the curves' keys, with more between them where a rotation is large."""
    times = np.unique(np.concatenate([curve.times for curve in curves]))
    angles = [curve.values[:, 0] for curve in curves if curve.member == _MEMBERS["ANGLE"]]
    turns = [np.abs(np.diff(degrees)).max(initial=0) for degrees in angles]
    steps = int(np.clip(np.ceil(max(turns, default=0) / _LARGEST_TURN), 1, _MOST_SUBDIVISIONS))
    return np.interp(np.arange((len(times) - 1) * steps + 1) / steps, np.arange(len(times)), times)


def _matrices(node: Any, curves: list[_Curve], times: Array) -> Array:
    """[T, 4, 4]: the node's local transform at `times`, with straight lines between keys."""
    product = np.tile(np.eye(4), (len(times), 1, 1))
    for transform in _transforms(node):
        values = np.tile(_numbers(transform), (len(times), 1))
        for curve in curves:
            if curve.transform == transform.get("sid"):
                values[:, curve.member] = np.stack([np.interp(times, curve.times, row) for row in curve.values.T], 1)
        step = np.tile(np.eye(4), (len(times), 1, 1))
        if _kind(transform) == "matrix":
            step = values.reshape(-1, 4, 4)
        elif _kind(transform) == "translate":
            step[:, :3, 3] = values
        elif _kind(transform) == "scale":
            step[:, :3, :3] *= values[:, None]
        else:
            step[:, :3, :3] = Rotation.from_rotvec(unit(values[:, :3]) * values[:, 3:], degrees=True).as_matrix()
        product = product @ step
    return product
