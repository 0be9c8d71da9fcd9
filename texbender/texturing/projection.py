"""The `project` method: read each texel from the de-lit pictures, and complete what they miss."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from texbender.alignment.view import View
from texbender.appearance.metallic_roughness import Places
from texbender.appearance.observation import SURE, Seen
from texbender.arrays import Array, mixed, smoothstep
from texbender.completion.borrowed import borrow_colours
from texbender.completion.complete import Completion
from texbender.completion.coverage import describe_coverage
from texbender.completion.nodes import Nodes
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry
from texbender.parallel import in_threads
from texbender.progress import Progress
from texbender.texturing.bake import Canvas, chunks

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

    count = len(canvas.face)
    seen = Seen(np.empty((count, 3), np.float32), *np.empty((2, count), np.float32))

    def look_up(part: slice) -> None:
        face = canvas.face[part]
        own = evidence.look_up(canvas.points[part], normals.take(face, 0), patch.take(face))
        seen.colour[part] = own.colour
        seen.confidence[part] = own.confidence
        seen.detail[part] = own.detail

    list(in_threads(look_up, chunks(count)))
    return seen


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
    first: View,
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
        completion = Completion.plain(nodes, borrow_colours(nodes, first.rgb, first.mask))
    normals = surface.normals.astype(np.float32)
    colour = np.empty_like(seen.colour)
    copied = np.zeros(len(colour), np.float32)
    origins = np.empty((len(colour), 2), np.float32)  # the shares of each colour that are seen, and copied
    finish = evidence.finish_at(surface, Places(nodes.face, nodes.points, completion.colour))
    is_one_finish = not np.ptp(finish, axis=0).any()
    texel_finish = np.empty((2, len(colour)), np.float32)

    def paint(part: slice) -> slice:
        own = Seen(seen.colour[part], seen.confidence[part], seen.detail[part])
        wanted = np.flatnonzero(own.confidence < SURE)
        texel = part.start + wanted
        unseen = np.zeros_like(own.colour)
        at = (canvas.points.take(texel, 0), normals.take(canvas.face[texel], 0))
        unseen[wanted], copied[texel] = completion.at(texel, *at)
        colour[part] = blend(own, unseen)
        origins[part, 0] = shown = smoothstep(own.confidence, 0, SURE)
        origins[part, 1] = (1 - shown) * copied[part]
        local = finish[:1] if is_one_finish else mixed(finish, *nodes.around(nodes.of_texel[part], canvas.points[part]))
        texel_finish[:, part] = local.clip(0, 1).T
        return part

    for part in in_threads(paint, chunks(len(colour))):
        progress.advance(_DONE_AFTER_PLANNING + (1 - _DONE_AFTER_PLANNING) * part.start / max(len(colour), 1))
    metallic, roughness = texel_finish
    shares, _ = nodes.mean(origins, np.ones(len(origins), np.float32))
    mean_metallic, mean_roughness = (nodes.area @ finish).round(2).tolist()
    report = {
        "surface": describe_coverage(surface, nodes, *shares.T),
        "finish": {"metallic": mean_metallic, "roughness": mean_roughness},
    }
    return Paint(colour, metallic, roughness, copied=copied, report=report)
