"""Settle the poses of several pictures together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Tolerance
from texbender.alignment.pose.search import PoseFinder, fine_target
from texbender.alignment.together.adjusting import adjusted
from texbender.alignment.together.choosing import best_agreeing
from texbender.alignment.together.shared_surface import PosedPicture
from texbender.arrays import Array

_SWEEPS = 2  # over all pictures; a second lets the first ones follow the later
_SAME_PRINT = 0.45  # agreement
_CLASH = 0.5  # of the shared surface


@dataclass(frozen=True)
class PlacedPicture:
    """A picture that shows the mesh, or may."""

    rgb: Array  # [H, W, 3]
    mask: Array  # [H, W]
    pose: Pose
    fit: float  # higher is surer
    is_movable: bool
    is_doubtful: bool = False  # on its own, it seems to show some other object
    tolerance: Tolerance = "whole"
    alternatives: Sequence[Pose] = field(default_factory=list)


@dataclass
class JointVerdict:
    """What the other pictures mean for one."""

    pose: Pose | None = None  # a new one, if it moved
    is_confirmed: bool = False  # its print tells its pose from the rivals
    is_vouched_for: bool = False  # its print is that of the other pictures, so it shows the same object
    clashes: bool = False  # its colours contradict those of the pictures before it


def settle_poses(members: Sequence[PlacedPicture], finder: PoseFinder) -> list[JointVerdict]:
    """What the other pictures mean for each of the `members`, which show `finder`'s mesh."""
    outcomes = [JointVerdict() for _ in members]
    trusted = [index for index, member in enumerate(members) if not member.is_doubtful]
    if len(members) < 2 or not trusted:
        return outcomes
    pictures = [PosedPicture.of(member.rgb, member.mask, finder.medium, member.pose) for member in members]
    targets = [fine_target(member.rgb, member.mask) for member in members]

    def move(index: int, pose: Pose | None) -> None:
        if pose is not None and not np.allclose(pose.rotation, pictures[index].pose.rotation):
            outcomes[index].pose = pose
            pictures[index] = pictures[index].posed(pose.into(pictures[index].window))

    def besides(index: int, numbers: Sequence[int]) -> list[PosedPicture]:
        return [pictures[other] for other in numbers if other != index]

    # The user's cameras are settled from the start. Without any, the first picture is.
    settled = [index for index in trusted if not members[index].is_movable] or trusted[:1]
    for index, member in sorted(enumerate(members), key=lambda entry: entry[1].is_doubtful):
        if index not in settled:
            others = besides(index, settled)
            pose = best_agreeing(pictures[index], others, targets[index], member.alternatives, member.tolerance, finder)
            outcomes[index].is_confirmed = pose is not None
            move(index, pose)
            settled += [] if member.is_doubtful else [index]
    for _ in range(_SWEEPS):
        # The worst fit gives way first.
        for index, member in sorted(enumerate(members), key=lambda entry: entry[1].fit):
            if member.is_movable and (index not in trusted or len(trusted) > 1):
                move(index, adjusted(pictures[index], besides(index, trusted), targets[index], member.tolerance))
            agreement = pictures[index].as_others_show_it(besides(index, trusted)).agreement
            outcomes[index].is_vouched_for |= agreement > _SAME_PRINT
            if outcomes[index].is_vouched_for and index not in trusted:
                trusted.append(index)
        if not any(outcome.pose for outcome in outcomes):
            break
    for place, index in enumerate(trusted):
        shared = pictures[index].as_others_show_it(besides(index, trusted[:place]))
        outcomes[index].clashes = shared.evidence == 1 and shared.clash > _CLASH
    return outcomes
