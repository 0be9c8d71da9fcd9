"""The completer of `--existing match`: the old texture, recoloured as the seen side had to be."""

from dataclasses import dataclass

import numpy as np

from texbender.appearance.metallic_roughness import Places
from texbender.appearance.observation import Seen
from texbender.arrays import Array, mixed, to_linear, to_srgb
from texbender.completion.completer import Completed, CompletionTask
from texbender.completion.coverage import describe_coverage
from texbender.completion.inpainter import blend
from texbender.completion.nodes import Nodes
from texbender.material import COLUMNS
from texbender.texturing.bake import by_chunks
from texbender.texturing.existing.recolouring import ColourTransfer

_BARELY_SEEN = 0.01  # confidence
_FIRMNESS = 3.0  # how hard a seen node holds its own difference, where a link pulls by 1
_FADE = 0.02  # likewise, how hard any node is drawn to no difference
_OTHER_METAL = 0.6  # the difference in mean metallic at which the pictures contradict the old maps


@dataclass(frozen=True)
class Matcher:
    """Gives the unseen side the old texture's detail, and the pictures' colours."""

    def complete(self, task: CompletionTask) -> Completed:
        """Every point's material for `task`."""
        surface = task.surface
        seen = task.seen
        count = len(task.face)
        old = by_chunks(lambda part: surface.mesh.attributes(task.face[part], task.weights[part]), count)
        old_colour = old[:, COLUMNS["base_color"]]
        nodes = Nodes.gather(surface, task.face, task.points)
        pictured = task.pictured().astype(np.float32)
        means, known = nodes.mean_of(lambda part: np.c_[old[part, :5], to_srgb(seen.colour[part])], pictured)
        finish = old[:, 3:5]
        keeps_finish = True
        if known.max() > _BARELY_SEEN:
            own = np.flatnonzero(known > 0)
            weight = known * nodes.area
            transfer = ColourTransfer.fit(means[own, :3], means[own, 5:], weight[own])
            recoloured = by_chunks(lambda part: transfer(old_colour[part]), count)
            expected, _ = nodes.mean(recoloured, pictured)
            hold = _FIRMNESS * known
            level = nodes.diffuse((means[:, 5:] - expected) * (hold / (hold + _FADE))[:, None], hold + _FADE)
            estimated = task.evidence.finish_at(
                surface,
                Places(nodes.face, nodes.points, to_linear(nodes.mean(recoloured, np.ones(count, np.float32))[0])),
            )
            if abs(weight @ (estimated[:, 0] - means[:, 3])) > _OTHER_METAL * weight.sum():
                keeps_finish = False
                finish = estimated[nodes.of_texel]
        else:
            task.progress.warn("No picture shows any of the mesh clearly, so its old texture was left as it is.")
            recoloured = old_colour
            level = np.zeros((len(nodes), 3))

        def colour_at(part: slice) -> Array:
            unseen = recoloured[part] + mixed(level, *nodes.around(nodes.of_texel[part], task.points[part]))
            own = Seen(seen.colour[part], seen.confidence[part], seen.detail[part])
            return blend(own, to_linear(unseen.clip(0, 1))).astype(np.float32)

        material = {"base_color": by_chunks(colour_at, count), "metallic": finish[:, 0], "roughness": finish[:, 1]}
        coverage = describe_coverage(surface, nodes, known, np.zeros(len(nodes)), task.up)
        metallic, roughness = (nodes.area @ nodes.mean(finish, np.ones(count, np.float32))[0]).round(2).tolist()
        report = {
            "surface": coverage | {"kept": coverage["invented"], "invented": 0.0},
            "finish": {"metallic": metallic, "roughness": roughness, "kept": keeps_finish},
        }
        return Completed(material, 1.0, is_final=True, report=report)
