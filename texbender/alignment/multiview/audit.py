"""Check tracked poses against a search of the outline. Matches can agree with each other, and be wrong.

A part that repeats, such as a roof or a logo, leads them to a pose that is wrong for the rest. On a round thing on a
turntable they follow the shading, which stands still.
"""

from collections.abc import Callable

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.multiview.seeds import Seed
from texbender.alignment.multiview.verdict import Support
from texbender.alignment.pose.model import Pose
from texbender.renderers.camera import Camera

_SUSPECT_DEFICIT = 0.3  # of the outline that should lie on edges
_STILL_DEGREES = 5.0
_STILL_DEFICIT = 0.1  # is enough against a capture in which most frames seem not to have turned


def is_refuted(model: Reconstruction, number: int, camera: Camera, seed: Seed) -> bool:
    """Whether the outline of `model`'s shot `number` lies on edges far better in its `seed`'s pose than by `camera`."""
    return _deficit_against(model, number, camera, seed) > _SUSPECT_DEFICIT


def _deficit_against(model: Reconstruction, number: int, camera: Camera, seed: Seed) -> float:
    if not seed.shows_mesh:
        return 0
    searched = Drawing.of(model, number, seed.pose.camera(*model.scene.shots[number].size))
    return Drawing.of(model, number, camera).outline.deficit(searched.on_edges[0])


def drop_misled(
    model: Reconstruction, found: dict[int, Support], searched: set[int], search: Callable[[int], Seed | None]
) -> list[int]:
    """`search` the most suspect shot. If that refutes it, take all suspects out of `model` and `found`; return them.

    The model then refuses such poses. The `searched` shots were placed by their outlines, and are not suspected.
    """
    tracked = sorted(set(found) - model.fixed - searched)
    anchors = set(model.cameras) - set(tracked)
    still = [number for number in tracked if model.degrees_to(model.cameras[number], anchors) < _STILL_DEGREES]
    if len(still) <= len(tracked) / 2:
        still = []
    suspects = [number for number in tracked if found[number].deficit > _SUSPECT_DEFICIT or number in still]
    if not suspects:
        return []
    worst = max(suspects, key=lambda number: found[number].deficit)
    camera = model.cameras[worst]
    seed = search(worst)
    if seed is None or model.scene.finder.look_alike(Pose.of(camera), seed.pose):
        return []
    deficit = _deficit_against(model, worst, camera, seed)
    if worst in still and (seed.is_sure or deficit > _STILL_DEFICIT):
        model.least_turn = _STILL_DEGREES
    elif deficit <= _SUSPECT_DEFICIT:
        return []
    model.most_deficit = _SUSPECT_DEFICIT
    for number in suspects:
        model.drop(number)
        del found[number]
    return suspects
