"""The `project` method: read each texel from the de-lit pictures, and complete what they miss."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from texbender.arrays import Array, mixed, smoothstep
from texbender.parallel import in_threads
from texbender.progress import Progress
from texbender.recovery.alignment import Alignment
from texbender.recovery.evidence import Evidence
from texbender.recovery.finish import Places
from texbender.recovery.observation import SURE, Seen
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import Symmetry
from texbender.texturing.bake import Canvas, chunks
from texbender.texturing.completion.borrowed import borrow_colours
from texbender.texturing.completion.complete import Completion
from texbender.texturing.completion.coverage import describe_coverage
from texbender.texturing.completion.nodes import Nodes

_PROBE_LEAN = 0.9  # each face is probed at its middle, and at three points that lean this much towards a corner
_BARELY_SEEN = 0.01  # confidence; with no texel above it, nothing can be completed from the pictures
_DONE_AFTER_PLANNING = 0.4  # of the time, for progress


@dataclass(frozen=True)
class Paint:
    """A material at each of a canvas's points."""

    colour: Array  # [P, 3] linear
    metallic: Array  # [P]
    roughness: Array  # [P]
    alpha: Array | None = None  # [P], where a model generated it
    copied: Array | None = None  # [P], from 0 to 1: how far an unseen point's colour is a trusted copy of seen ones
    report: dict[str, Any] = field(default_factory=dict)  # entries for the job's report


def face_priority(surface: Surface, evidence: Evidence) -> Array:
    """[F]: how well the pictures in `evidence` show each face of `surface`."""
    leans = np.eye(4, 3) * _PROBE_LEAN
    probes = (1 / 3 + leans) @ surface.corners / (1 + leans.sum(1, keepdims=True))
    views = in_threads(lambda k: evidence.look_up(probes[:, k], surface.normals, surface.patch), range(4))
    return np.sum([view.confidence * view.detail for view in views], 0)


def read_pictures(surface: Surface, canvas: Canvas, evidence: Evidence) -> Seen:
    """What the pictures in `evidence` show at each point of `canvas`, which lies on `surface`."""
    normals = surface.normals.astype(np.float32)
    patch = surface.patch.astype(np.int32)

    def look_up(part: slice) -> Seen:
        face = canvas.face[part]
        return evidence.look_up(canvas.points[part], normals.take(face, 0), patch[face])

    pieces = list(in_threads(look_up, chunks(len(canvas.face))))
    return Seen(*(np.concatenate([getattr(p, name) for p in pieces]) for name in ("colour", "confidence", "detail")))


def blend(seen: Seen, unseen: Array) -> Array:
    """[P, 3]: the linear colours that are `seen`, fading into the `unseen` ones where the pictures are unsure."""
    share = smoothstep(seen.confidence, 0, SURE)[:, None]
    # Dim all channels alike, to keep the hue.
    red, green, blue = seen.colour.T
    over_white = np.maximum(np.maximum(red, green), np.maximum(blue, 1))[:, None]
    return share * seen.colour / over_white + (1 - share) * unseen


def project(
    surface: Surface,
    symmetries: list[Symmetry],
    canvas: Canvas,
    evidence: Evidence,
    seen: Seen,
    first: Alignment,
    seed: int,
    progress: Progress,
) -> Paint:
    """Give every texel a material from the pictures alone.

    Args:
        surface: The mesh.
        symmetries: Of the whole mesh, for copying what is seen to what is not.
        canvas: The texels.
        evidence: The pictures that show the mesh.
        seen: What those show at each texel.
        first: The first picture, which lends its colours if none shows the mesh.
        seed: For the grain that is carried onto unseen surface.
        progress: Told how far it has come.

    Returns:
        The material, and its entries for the report.
    """
    nodes = Nodes.gather(surface, canvas.face, canvas.points)
    if seen.confidence.max() > _BARELY_SEEN:
        completion = Completion.plan(surface, symmetries, nodes, evidence, seen, seed)
    else:
        if evidence.observations:
            progress.warn("No picture shows any of the mesh clearly, so only their colours were used.")
        completion = Completion.plain(nodes, borrow_colours(nodes, first.rgb, first.matte))
    normals = surface.normals.astype(np.float32)
    colour = np.empty_like(seen.colour)
    copied = np.zeros(len(colour), np.float32)

    def paint(part: slice) -> slice:
        own = Seen(seen.colour[part], seen.confidence[part], seen.detail[part])
        wanted = np.flatnonzero(own.confidence < SURE)
        texel = part.start + wanted
        unseen = np.zeros_like(own.colour)
        unseen[wanted], copied[texel] = completion.at(texel, canvas.points[texel], normals[canvas.face[texel]])
        colour[part] = blend(own, unseen)
        return part

    for part in in_threads(paint, chunks(len(colour))):
        progress.advance(_DONE_AFTER_PLANNING + (1 - _DONE_AFTER_PLANNING) * part.start / max(len(colour), 1))
    finish = evidence.finish_at(surface, Places(nodes.face, nodes.points, completion.colour))
    metallic, roughness = _at_texels(nodes, canvas, finish).clip(0, 1).T
    shown = smoothstep(seen.confidence, 0, SURE)
    shares, _ = nodes.mean(np.c_[shown, (1 - shown) * copied], np.ones(len(shown), np.float32))
    mean_metallic, mean_roughness = (nodes.area @ finish).round(2).tolist()
    report = {
        "surface": describe_coverage(surface, nodes, *shares.T),
        "finish": {"metallic": mean_metallic, "roughness": mean_roughness},
    }
    return Paint(colour, metallic, roughness, copied=copied, report=report)


def _at_texels(nodes: Nodes, canvas: Canvas, values: Array) -> Array:
    """[P, C], from the nodes' `values` [N, C]."""
    if not np.ptp(values, axis=0).any():
        return np.tile(values[0], (len(canvas.face), 1))

    def of_chunk(part: slice) -> Array:
        return mixed(values, *nodes.around(nodes.of_texel[part], canvas.points[part]))

    return np.concatenate(list(in_threads(of_chunk, chunks(len(canvas.face)))))
