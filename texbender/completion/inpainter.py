"""The completer that every job starts with: it fills the unseen side from the pictures alone."""

from dataclasses import dataclass

import numpy as np

from texbender.appearance.metallic_roughness import Places
from texbender.appearance.observation import SURE, Seen
from texbender.arrays import Array, mixed, smoothstep
from texbender.completion.borrowed import borrow_colours
from texbender.completion.complete import Completion
from texbender.completion.completer import Completed, CompletionTask
from texbender.completion.coverage import describe_coverage
from texbender.completion.nodes import Nodes
from texbender.parallel import in_threads, slices

_CHUNK = 1 << 16  # texels handled at a time, to bound memory
_BARELY_SEEN = 0.01  # confidence; with no texel above it, nothing can be completed from the pictures
_DONE_AFTER_PLANNING = 0.4  # of the time, for progress


def blend(seen: Seen, unseen: Array) -> Array:
    """[P, 3]: the linear colours that are `seen`, fading into the `unseen` ones where the pictures are unsure."""
    share = smoothstep(seen.confidence, 0, SURE)[:, None]
    # Dim all channels alike, to keep the hue.
    red, green, blue = seen.colour.T
    over_white = np.maximum(np.maximum(red, green), np.maximum(blue, 1))[:, None]
    return share * seen.colour / over_white + (1 - share) * unseen


@dataclass(frozen=True)
class Inpainter:
    """Copies what is seen to what is not, and inpaints the rest."""

    is_plain: bool = False  # copy no lettering or emblem

    def complete(self, task: CompletionTask) -> Completed:
        """Every point's material for `task`. The confidence is how far its colour is a trusted copy of seen ones."""
        surface = task.surface
        seen = task.seen
        nodes = Nodes.gather(surface, task.face, task.points)
        completion = _plan(task, nodes, self.is_plain)
        normals = surface.normals.astype(np.float32)
        colour = np.empty_like(seen.colour)
        copied = np.zeros(len(colour), np.float32)
        origins = np.empty((len(colour), 2), np.float32)  # the shares of each colour that are seen, and copied
        metal_rough = task.evidence.metal_rough_at(surface, Places(nodes.face, nodes.points, completion.colour))
        is_uniform = not np.ptp(metal_rough, axis=0).any()
        by_texel = np.empty((2, len(colour)), np.float32)

        def paint(part: slice) -> slice:
            own = Seen(seen.colour[part], seen.confidence[part], seen.detail[part])
            wanted = np.flatnonzero(own.confidence < SURE)
            texel = part.start + wanted
            unseen = np.zeros_like(own.colour)
            at = (task.points.take(texel, 0), normals.take(task.face[texel], 0))
            unseen[wanted], copied[texel] = completion.at(texel, *at)
            colour[part] = blend(own, unseen)
            origins[part, 0] = shown = task.pictured(part)
            origins[part, 1] = (1 - shown) * copied[part]
            local = metal_rough[:1]
            if not is_uniform:
                local = mixed(metal_rough, *nodes.around(nodes.of_texel[part], task.points[part]))
            by_texel[:, part] = local.clip(0, 1).T
            return part

        for part in in_threads(paint, slices(len(colour), _CHUNK)):
            task.progress.advance(_DONE_AFTER_PLANNING + (1 - _DONE_AFTER_PLANNING) * part.start / max(len(colour), 1))
        metallic, roughness = by_texel
        shares, _ = nodes.mean(origins, np.ones(len(origins), np.float32))
        mean_metallic, mean_roughness = (nodes.area @ metal_rough).round(2).tolist()
        report = {
            "surface": describe_coverage(surface, nodes, shares[:, 0], shares[:, 1], task.up),
            "finish": {"metallic": mean_metallic, "roughness": mean_roughness},
        }
        material = {"base_color": colour, "metallic": metallic, "roughness": roughness}
        return Completed(material, copied, is_final=True, report=report)


def _plan(task: CompletionTask, nodes: Nodes, is_plain: bool) -> Completion:
    if task.seen.confidence.max() > _BARELY_SEEN:
        return Completion.plan(
            task.surface, task.symmetries(), nodes, task.evidence, task.seen, task.seed, task.up, is_plain
        )
    if task.evidence.observations:
        task.progress.warn("No picture shows any of the mesh clearly, so only their colours were used.")
    first = task.views[0]
    return Completion.plain(nodes, borrow_colours(nodes, first.rgb, first.mask, task.up))
