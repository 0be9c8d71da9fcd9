"""A visitor's session at one moment. A scene never changes: each correction or new file makes another, from a copy."""

from dataclasses import dataclass, replace
from pathlib import Path

from texbender import Session, ViewState
from texbender.apps.viewer.corrections import Angles, Correction, Turn, Undo
from texbender.apps.viewer.form import Inputs
from texbender.apps.viewer.uploads import Upload
from texbender.progress import Listener


@dataclass(frozen=True)
class Shot:
    """All that the page shows of one view. Reading it runs nothing, so any thread may."""

    state: ViewState
    can_undo: bool = False
    turns: tuple[Angles | None, ...] = ()  # for each correction that was made: its angles, if it was a turn

    @property
    def name(self) -> str:
        """Its view's name, which no other shot of its scene has."""
        return self.state.name

    @property
    def turn(self) -> Angles | None:
        """The angles of its last correction, if that was a turn."""
        return self.turns[-1] if self.turns and self.can_undo else None


@dataclass(frozen=True, eq=False)
class Scene:
    """The session that was made from one set of `inputs`. Only the worker's thread may use the session."""

    inputs: Inputs
    session: Session
    mesh: Path  # our copy
    uploads: tuple[Upload, ...] = ()
    shots: tuple[Shot, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for scenes that give the same result, as before a correction and after it is undone."""
        return self.inputs, self.session.revision

    def shot(self, name: str) -> Shot | None:
        """The shot of that name, if it is still there."""
        return next((shot for shot in self.shots if shot.name == name), None)

    def session_for(self, listener: Listener) -> Session:
        """A copy of its session to work on, which reports to `listener`."""
        session = self.session.copy()
        session.on_progress = listener
        return session

    def corrected(self, shot: Shot, correction: Correction, listener: Listener) -> "Scene":
        """The scene with a draft of `shot` after `correction`. `listener` is told of each stage."""
        session = self.session_for(listener)
        view = session.view(shot.name)
        turns = shot.turns
        if isinstance(correction, Turn) and shot.turn:  # turns in a row count from one camera, and are undone together
            view.undo()
            turns = turns[:-1]
        correction.apply_to(view)
        angles = correction.angles if isinstance(correction, Turn) else None
        new = Shot(view.draft, view.can_undo, turns[:-1] if isinstance(correction, Undo) else (*turns, angles))
        return replace(self, session=session, shots=tuple(new if old is shot else old for old in self.shots))

    def settled(self, listener: Listener) -> "Scene":
        """The scene with all its pictures aligned, and no drafts. `listener` is told of each stage."""
        session = self.session_for(listener)
        turns = {shot.name: shot.turns for shot in self.shots}
        shots = [Shot(view.draft, view.can_undo, turns.get(view.draft.name, ())) for view in session.views]
        return replace(self, session=session, shots=tuple(shots))
