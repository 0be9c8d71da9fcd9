"""The open pages, each with its workspace and with what it has been sent."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.workspace import Workspace


@dataclass
class Visit:
    """One open page."""

    workspace: Workspace
    shown_shot: str = ""  # the name of the one on the Alignment tab
    sent: dict[int, dict[str, Any]] = field(default_factory=dict)  # each component's properties, by its number
    form_time: float = 0.0  # when the page sent its newest form, by its own clock
    used_at: float = 0.0


class Visits:
    """All the open pages, by Gradio's name for their sessions."""

    capacity = 64  # beyond that, the one that has been idle longest ends

    def __init__(self, resources: SharedResources) -> None:
        self.resources = resources
        self._lock = threading.Lock()
        self._visits: dict[str, Visit] = {}

    def of(self, session: str) -> Visit:
        """The visit that has Gradio's `session` name. It begins on first use."""
        with self._lock:
            visit = self._visits.pop(session, None) or Visit(Workspace(self.resources))
            visit.used_at = time.monotonic()
            self._visits[session] = visit
            if len(self._visits) > self.capacity:
                self._visits.pop(next(iter(self._visits))).workspace.close()
            return visit

    def interrupt(self, session: str) -> None:
        """Stop the jobs of a `session` that has lost its connection. Its work stays, since it may come back."""
        with self._lock:
            if visit := self._visits.get(session):
                visit.workspace.cancel()

    def end_idle(self, seconds: float) -> None:
        """End the visits that have not been used for so many `seconds`."""
        with self._lock:
            for session, visit in list(self._visits.items()):
                if visit.used_at <= time.monotonic() - seconds:
                    self._visits.pop(session).workspace.close()
