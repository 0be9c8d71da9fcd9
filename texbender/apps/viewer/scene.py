"""A visitor's session at one moment. A scene never changes: each correction or new file makes another, from a copy."""

from dataclasses import dataclass, field, replace

from texbender import Session, ViewState
from texbender.apps.viewer.corrections import Angles, Correction, Turn, Undo
from texbender.apps.viewer.form import Inputs
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.meshes import OwnMesh
from texbender.apps.viewer.uploads import new_id
from texbender.arrays import Array


@dataclass(frozen=True)
class Shot:
    """All that the page shows of one view. Reading it runs no search, so any thread may."""

    state: ViewState
    can_undo: bool = False
    turns: tuple[Angles | None, ...] = ()  # for each correction that was made: its angles, if it was a turn
    id: str = field(default_factory=new_id)  # changes with its state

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
    mesh: OwnMesh
    shots: tuple[Shot, ...] = ()
    unseen: Array | None = None  # [P, 3, 3]: small triangles, strewn over what no picture shows
    notes: tuple[str, ...] = ()
    id: str = field(default_factory=new_id)  # changes with `unseen`

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for scenes that give the same result, as before a correction and after it is undone."""
        return self.inputs, self.session.revision

    def shot(self, name: str) -> Shot | None:
        """The shot of that name, if it is still there."""
        return next((shot for shot in self.shots if shot.name == name), None)

    def session_for(self, job: Job) -> Session:
        """A copy of its session to work on, which reports to `job`."""
        session = self.session.copy()
        session.on_progress = job.advance
        session.on_note = job.notes.append
        return session

    def corrected(self, shot: Shot, correction: Correction, job: Job) -> "Scene":
        """The scene with a draft of `shot` after `correction`. `job` is told of each stage."""
        session = self.session_for(job)
        view = session.view(shot.name)
        turns = shot.turns
        if isinstance(correction, Turn) and shot.turn:  # turns in a row count from one camera, and are undone together
            view.undo()
            turns = turns[:-1]
        correction.apply_to(view)
        angles = correction.angles if isinstance(correction, Turn) else None
        new = Shot(view.draft, view.can_undo, turns[:-1] if isinstance(correction, Undo) else (*turns, angles))
        return replace(self, session=session, shots=tuple(new if old is shot else old for old in self.shots))

    def settled(self, job: Job) -> "Scene":
        """The scene with all its pictures aligned, and no drafts. `job` is told of each stage."""
        session = self.session_for(job)
        before = {shot.name: shot for shot in self.shots}
        shots = []
        for view in session.views:
            state = view.draft
            old = before.get(state.name, Shot(state))
            shots.append(Shot(state, view.can_undo, old.turns, old.id if old.state is state else new_id()))
        if shots and tuple(shots) == self.shots:
            return replace(self, session=session)
        unseen = session.unseen_patches() if shots else None
        return replace(self, session=session, shots=tuple(shots), unseen=unseen, id=new_id())
