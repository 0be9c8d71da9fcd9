"""One piece of slow work for one visitor, which can be watched and stopped."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from texbender import Preview
from texbender.apps.viewer.form import Form
from texbender.apps.viewer.uploads import new_id

Kind = Literal["open", "align", "correct", "turn", "search", "texture", "make"]


class StoppedError(Exception):
    """Raised inside a job that nobody wants any more."""


@dataclass(eq=False)
class Job:
    """A piece of work that waits or runs, and how far it has come."""

    kind: Kind
    target: str = ""  # the shot, the slot or the kind of product that it works on
    is_wanted_by: Callable[[Form], bool] = lambda _: True  # whether it is still wanted, once the form has changed
    is_stopped: bool = False
    stage: str | None = None  # None while it waits
    fraction: float = 0.0
    previews: list[Preview] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    id: str = field(default_factory=new_id)

    def advance(self, stage: str, fraction: float) -> None:
        """Note that the work has done this `fraction` of `stage`, or raise a StoppedError if it was stopped."""
        self.check()
        self.stage = stage
        self.fraction = fraction

    def check(self) -> None:
        """Raise a StoppedError if the work was stopped."""
        if self.is_stopped:
            raise StoppedError
