"""Settle the poses of several pictures together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from texbender.arrays import Array
from texbender.recovery.pose.model import Pose
from texbender.recovery.pose.refine import Tolerance
from texbender.recovery.pose.search import PoseFinder, fine_target
from texbender.recovery.together.adjusting import adjusted
from texbender.recovery.together.choosing import best_agreeing
from texbender.recovery.together.sights import Sight

_CLASH = 0.5  # of the shared surface


@dataclass(frozen=True)
class Member:
    """A picture that shows the mesh."""

    rgb: Array  # [H, W, 3]
    matte: Array  # [H, W]
    pose: Pose
    fit: float  # higher is surer
    is_movable: bool
    tolerance: Tolerance = "whole"
    alternatives: Sequence[Pose] = field(default_factory=list)


@dataclass
class Outcome:
    pose: Pose | None = None  # a new one, if it moved
    is_confirmed: bool = False  # its print tells its pose from the rivals
    clashes: bool = False  # its colours contradict those of the pictures before it


def agree(members: Sequence[Member], finder: PoseFinder) -> list[Outcome]:
    """What the other pictures mean for each of the `members`."""
    outcomes = [Outcome() for _ in members]
    if len(members) < 2:
        return outcomes
    sights = [Sight.of(member.rgb, member.matte, finder.medium, member.pose) for member in members]
    targets = [fine_target(member.rgb, member.matte) for member in members]

    def move(index: int, pose: Pose) -> None:
        outcomes[index].pose = pose
        sights[index] = sights[index].posed(pose.into(sights[index].frame))

    # The user's cameras are settled from the start. Without any, the first picture is.
    settled = [index for index, member in enumerate(members) if not member.is_movable] or [0]
    for index, member in enumerate(members):
        if index not in settled:
            others = [sights[other] for other in settled]
            if pose := best_agreeing(sights[index], others, targets[index], member.alternatives, finder):
                outcomes[index].is_confirmed = True
                if not np.allclose(pose.rotation, member.pose.rotation):
                    move(index, pose)
            settled.append(index)
    # The worst fit gives way first.
    for index in sorted(range(len(members)), key=lambda index: members[index].fit):
        others = sights[:index] + sights[index + 1 :]
        if members[index].is_movable and (
            pose := adjusted(sights[index], others, targets[index], members[index].tolerance)
        ):
            move(index, pose)
    for index in range(1, len(members)):
        shared = sights[index].as_others_show_it(sights[:index])
        outcomes[index].clashes = shared.evidence == 1 and shared.clash > _CLASH
    return outcomes
