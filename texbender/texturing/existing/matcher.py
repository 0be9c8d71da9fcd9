"""The completer of `--existing match`: the old texture, recoloured as the seen side had to be."""

from dataclasses import dataclass, field, replace

import numpy as np

from texbender.appearance.metallic_roughness import Places
from texbender.appearance.observation import SURE, Seen
from texbender.arrays import Array, length, mixed, to_linear, to_srgb
from texbender.completion.completer import Completed, CompletionTask
from texbender.completion.coverage import describe_coverage
from texbender.completion.inpainter import blend
from texbender.completion.nodes import Nodes
from texbender.material import COLUMNS
from texbender.texturing.bake import by_chunks
from texbender.texturing.existing.recolouring import ColourTransfer
from texbender.texturing.existing.seams import pictures_share

_BARELY_SEEN = 0.01  # confidence
_FIRMNESS = 3.0  # how hard a seen node holds its own difference, where a link pulls by 1
_FADE = 0.02  # likewise, how hard any node is drawn to no difference
_DETAIL_SIZE = 0.06  # mesh radii; smaller things are details
_STRAY = 0.06  # sRGB; a difference that stands out by this much from those around it holds a quarter as hard
_OTHER_METAL = 0.6  # the difference in mean metallic at which the pictures contradict the old maps
_COLOUR = COLUMNS["base_color"]
_METAL_ROUGH = np.array([COLUMNS["metallic"], COLUMNS["roughness"]])


@dataclass(frozen=True)
class Matched(Completed):
    """The matcher's answer."""

    seen: Seen = field(kw_only=True)  # the task's, with no confidence where the seam has left the pictures out


@dataclass(frozen=True)
class Matcher:
    """Gives the unseen side the old texture's detail, and the pictures' colours."""

    def complete(self, task: CompletionTask) -> Matched:
        """Every point's material for `task`."""
        count = len(task.face)
        everywhere = np.ones(count, np.float32)
        old = by_chunks(lambda part: task.surface.mesh.attributes(task.face[part], task.weights[part]), count)
        nodes = Nodes.gather(task.surface, task.face, task.points)
        colour, metal_rough, estimated = old[:, _COLOUR], old[:, _METAL_ROUGH], None
        if task.seen.confidence.max() > _BARELY_SEEN:
            task, colour = _recoloured(task, nodes, colour)
            estimated = _contradicting_metal_rough(task, nodes, colour, metal_rough)
        else:
            task.progress.warn("No picture shows any of the mesh clearly, so its old texture was left as it is.")
        if estimated is not None:
            task.progress.note("The pictures contradict the mesh's metallic and roughness, so those are replaced.")
            metal_rough = by_chunks(lambda part: _at_texels(estimated, nodes, task, part).clip(0, 1), count)
        seen = task.seen

        def blended(part: slice) -> Array:
            own = Seen(seen.colour[part], seen.confidence[part], seen.detail[part])
            return blend(own, to_linear(colour[part])).astype(np.float32)

        material = {
            "base_color": by_chunks(blended, count),
            "metallic": metal_rough[:, 0],
            "roughness": metal_rough[:, 1],
        }
        means, _ = nodes.mean(np.c_[metal_rough, task.pictured()], everywhere)
        coverage = describe_coverage(task.surface, nodes, means[:, 2], np.zeros(len(nodes)), task.up)
        metallic, roughness = (nodes.area @ means[:, :2]).round(2).tolist()
        report = {
            "surface": coverage | {"kept": coverage["invented"], "invented": 0.0},
            "finish": {"metallic": metallic, "roughness": roughness, "kept": estimated is None},
        }
        return Matched(material, 1.0, is_final=True, report=report, seen=seen)


def _recoloured(task: CompletionTask, nodes: Nodes, old: Array) -> tuple[CompletionTask, Array]:
    """`task` with its seam chosen, and the `old` sRGB colours [P, 3] as they must be to meet the pictures there."""
    seen = task.seen
    pictured = task.pictured().astype(np.float32)
    means, known = nodes.mean_of(lambda part: np.c_[old[part], to_srgb(seen.colour[part]), seen.detail[part]], pictured)
    before, shown, detail = np.split(means, [3, 6], axis=1)
    own = np.flatnonzero(known > 0)
    transfer = ColourTransfer.fit(before[own], shown[own], (known * nodes.area)[own])
    colour = by_chunks(lambda part: transfer(old[part]), len(old))
    smooth_old = _smoothed(nodes, nodes.mean(old, np.ones_like(pictured))[0], np.ones_like(known))
    if lost := _lost_contrast(nodes, known, before, nodes.mean(colour, pictured)[0], shown):
        colour += lost * (old - by_chunks(lambda part: _at_texels(smooth_old, nodes, task, part), len(old)))
    difference = shown - nodes.mean(colour.clip(0, 1), pictured)[0]
    share = pictures_share(nodes, known, detail[:, 0], difference)
    level = _level(nodes, known * share, difference)
    level_and_loss = np.c_[level, 1 - share]
    local = by_chunks(lambda part: _at_texels(level_and_loss, nodes, task, part), len(old))
    loss = local[:, 3]
    confidence = np.where(loss > 0, np.minimum(seen.confidence, SURE * (1 - loss).clip(0)), seen.confidence)
    return replace(task, seen=replace(seen, confidence=confidence)), (colour.clip(0, 1) + local[:, :3]).clip(0, 1)


def _lost_contrast(nodes: Nodes, known: Array, old: Array, recoloured: Array, shown: Array) -> float:
    """The share of the `old` colours' detail that the `recoloured` ones lack, though the `shown` ones have as much.

    All are [N, 3], on the nodes that are `known` [N]. A transfer that makes a dark body pale fades its eyes too.
    """
    colours = np.hstack([old, recoloured, shown])
    energy = (known * nodes.area) @ (colours - _smoothed(nodes, colours, known)) ** 2
    had, has, needs = np.sqrt(energy.reshape(3, 3).sum(1))
    return max(float((min(had, needs) - has) / (had + 1e-9)), 0.0)


def _level(nodes: Nodes, known: Array, difference: Array) -> Array:
    """[N, 3]: the `difference` [N, 3] where it is `known` [N], fading out over the rest, so that no step shows."""
    # A detail that only one of the two has must not bleed into its surroundings.
    stray = length(difference - _smoothed(nodes, difference, known)) / _STRAY
    hold = _FIRMNESS * known / (1 + stray**2) ** 2
    return nodes.diffuse(difference * (hold / (hold + _FADE))[:, None], hold + _FADE)


def _smoothed(nodes: Nodes, values: Array, weight: Array) -> Array:
    """[N, C]: the local mean of `values` [N, C] along the surface, by `weight` [N]."""
    sums = nodes.diffuse(np.c_[values * weight[:, None], weight], np.full(len(nodes), (nodes.cell / _DETAIL_SIZE) ** 2))
    return sums[:, :-1] / np.maximum(sums[:, -1:], 1e-12)


def _contradicting_metal_rough(task: CompletionTask, nodes: Nodes, colour: Array, old: Array) -> Array | None:
    """[N, 2]: the pictures' metallic and roughness, or None unless they contradict the `old` ones [P, 2].

    Only a photograph tells metal. But metallic is 1 where an exporter left it out, and any picture overrules that.
    """
    mesh = task.surface.mesh
    materials = [mesh.material_of(placement) for placement in mesh.painted]
    is_unset = all(own.metallic == 1 and "metallic_roughness" not in own.textures for own in materials)
    if not is_unset and not any(observation.votes for observation in task.evidence.observations):
        return None
    means, _ = nodes.mean(np.c_[colour, old[:, 0], task.pictured()], np.ones(len(old), np.float32))
    estimated = task.evidence.metal_rough_at(task.surface, Places(nodes.face, nodes.points, to_linear(means[:, :3])))
    weight = nodes.area * means[:, 4]
    return estimated if abs(weight @ (estimated[:, 0] - means[:, 3])) > _OTHER_METAL * weight.sum() else None


def _at_texels(values: Array, nodes: Nodes, task: CompletionTask, part: slice) -> Array:
    """[p, C]: the nodes' `values` [N, C], interpolated at that `part` of the `task`'s points."""
    return mixed(values, *nodes.around(nodes.of_texel[part], task.points[part])).astype(np.float32)
