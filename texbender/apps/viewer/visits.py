"""The visitors, each known by a secret in their browser's cookie. Their work outlasts any page or connection."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field

from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.uploads import Inbox, new_id
from texbender.apps.viewer.workspace import Workspace

_ACTIONS_KEPT = 256


@dataclass
class Visit:
    """One browser's work."""

    workspace: Workspace
    inbox: Inbox
    secret: str = field(default_factory=new_id)
    # A page that got no answer sends its action again, so the last actions are known by their ids.
    done: deque[str] = field(default_factory=lambda: deque(maxlen=_ACTIONS_KEPT))
    acting: threading.Lock = field(default_factory=threading.Lock)
    used_at: float = field(default_factory=time.monotonic)


class Visits:
    """All the visits, by their secrets."""

    capacity = 64  # beyond that, the one that has been idle longest ends; one with no mesh goes first

    def __init__(self, resources: SharedResources) -> None:
        self.resources = resources
        self._lock = threading.Lock()
        self._visits: dict[str, Visit] = {}

    def find(self, secret: str | None) -> Visit | None:
        """The visit that has this `secret`, if it has not ended."""
        with self._lock:
            if visit := self._visits.get(secret or ""):
                visit.used_at = time.monotonic()
            return visit

    def begin(self) -> Visit:
        """A new visit."""
        visit = Visit(Workspace(self.resources), Inbox(self.resources.folder))
        with self._lock:
            if len(self._visits) >= self.capacity:
                self._end(min(self._visits.values(), key=lambda old: (_has_mesh(old), old.used_at)))
            self._visits[visit.secret] = visit
        return visit

    def end_idle(self, seconds: float) -> None:
        """End the visits that have not been used for so many `seconds`."""
        with self._lock:
            for visit in list(self._visits.values()):
                if visit.used_at <= time.monotonic() - seconds:
                    self._end(visit)

    def _end(self, visit: Visit) -> None:
        self._visits.pop(visit.secret).workspace.close()


def _has_mesh(visit: Visit) -> bool:
    return bool(visit.workspace.snapshot().form.inputs.mesh_files)
