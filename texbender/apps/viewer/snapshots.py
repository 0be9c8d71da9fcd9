"""All that is current in one visitor's workspace, at one moment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from texbender.apps.viewer.form import Form, Slot
from texbender.apps.viewer.jobs import Job, Kind
from texbender.apps.viewer.meshes import OwnMesh
from texbender.apps.viewer.outcomes import Outcome
from texbender.apps.viewer.products import Order, Product
from texbender.apps.viewer.scene import Scene

Tab = Literal["mesh", "alignment", "result"]

CORRECTING: tuple[Kind, ...] = ("correct", "turn", "search")


@dataclass(frozen=True)
class Notice:
    """How the last job ended, if not well."""

    text: str
    is_failure: bool
    is_wanted_by: Callable[[Form], bool]


@dataclass(frozen=True)
class Snapshot:
    """By default, that of a visitor who has done nothing."""

    form: Form = field(default_factory=Form)
    mesh: OwnMesh | None = None  # known even while the pictures are being aligned
    scene: Scene | None = None
    outcomes: dict[Slot, Outcome] = field(default_factory=dict)
    outdated: set[Slot] = field(default_factory=set)  # a result was asked for there, and something has changed since
    products: list[tuple[Order, Product]] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)  # copies of those that have not ended, the running one first
    notice: Notice | None = None
    notes: list[str] = field(default_factory=list)  # what aligning these files had to say
    earlier: str | None = None  # the name of the mesh whose work was last set aside
    focus: tuple[int, Tab] = (0, "mesh")  # the tab to bring forward, each time that the number changes

    def is_running(self, *kinds: Kind) -> bool:
        """Whether a job of one of these kinds runs or waits."""
        return any(job.kind in kinds and not job.is_stopped for job in self.jobs)

    @property
    def is_correcting(self) -> bool:
        """Whether a correction, or the search after one, runs or waits."""
        return self.is_running(*CORRECTING)
