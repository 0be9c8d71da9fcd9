"""A session's views: each one's entry, newest state and undo history."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from texbender.errors import InputError, plain_errors
from texbender.interrupts import interruptible
from texbender.parallel import single_threaded_blas
from texbender.progress import Listener, Progress
from texbender.texturing.precompiling import precompiling
from texbender.texturing.session.aligning import Alignment, Shape
from texbender.texturing.session.correcting import Change, Corrector
from texbender.texturing.session.entries import Entry, Key
from texbender.texturing.session.states import ViewState

_MOST_UNDOS = 20  # for each view; each keeps a mask at the picture's size


class Ledger:
    """The part of a `Session` that its views call."""

    _shape: Shape

    def __init__(self, on_progress: Listener | None, on_note: Callable[[str], None] | None) -> None:
        self.on_progress = on_progress
        self.on_note = on_note
        self._entries: tuple[Entry, ...] = ()
        self._undos: dict[Key, tuple[tuple[Entry, ViewState], ...]] = {}
        self._states: dict[Key, ViewState] = {}  # the newest of each view, which may be a draft
        self._seconds: dict[str, float] = {}  # by stage, since the last result

    def _state_of(self, key: Key, is_settled: bool) -> ViewState:
        if is_settled or self._known_key(key) is None:
            self._settle()
        if (known := self._known_key(key)) is None:
            raise InputError("That view is no longer in the session.")
        return self._states[known]

    def _correct(self, key: Key, change: Callable[[Corrector], Change]) -> None:
        before = self._state_of(key, False)
        entry = self._entry_for((key[0], before._view.frame.crop))
        with self._working() as progress:
            correction, draft = change(Corrector(entry, before._view, before._aligner, progress))
        corrected = entry.corrected(correction)
        self._undos[entry.key] = (*self._undos.get(entry.key, ()), (entry, before))[-_MOST_UNDOS:]
        self._put(corrected, ViewState(corrected, draft, before._aligner, is_draft=True))

    def _undo(self, key: Key) -> None:
        if self._can_undo(key):
            key = self._entry_for(key).key
            *earlier, (entry, state) = self._undos[key]
            self._undos[key] = tuple(earlier)
            is_current = any(known._aligner is state._aligner for known in self._states.values())
            self._put(entry, state if is_current else None)

    def _can_undo(self, key: Key) -> bool:
        return bool(self._undos.get(self._known_key(key) or key))

    def _put(self, entry: Entry, state: ViewState | None) -> None:
        self._entries = tuple(entry if other.key == entry.key else other for other in self._entries)
        if state:
            self._states[entry.key] = state
        else:
            self._states.pop(entry.key, None)

    def _known_key(self, key: Key) -> Key | None:
        """`add` cannot know that a picture is a sheet, so the key that it gave stands for the sheet's first view."""
        return next((known for known in self._states if known == key or key == (known[0], None)), None)

    def _entry_for(self, key: Key) -> Entry:
        """The entry of just that view. A sheet is split for this, so that each of its views can change alone."""
        own = [entry for entry in self._entries if entry.number == key[0]]
        if entry := next((entry for entry in own if key[1] in (None, entry.given.crop)), None):
            return entry
        if own and own[0].given.crop is None:
            self._settle()
            frames = [state._view.frame for known, state in self._states.items() if known[0] == key[0]]
            parts = [replace(own[0], given=frame) for frame in frames]
            if any(part.key == key for part in parts):
                self._entries = tuple(new for old in self._entries for new in (parts if old is own[0] else [old]))
                return self._entry_for(key)
        raise InputError("That view is no longer in the session.")

    def _settle(self) -> dict[Key, ViewState]:
        """Each view's state, once the pictures are aligned."""
        if not self._entries:
            self._states = {}
        elif self._shape.knows(self._entries):
            self._take_states(self._shape.aligned(self._entries, Progress()))
        else:
            with self._working() as progress, precompiling():
                self._take_states(self._shape.aligned(self._entries, progress))
        return self._states

    def _take_states(self, alignment: Alignment) -> None:
        match = alignment.match
        before = {id(state._view): state for state in self._states.values() if not state.is_draft}
        self._states = {
            (entry.number, view.frame.crop): before.get(id(view)) or ViewState(entry, view, match.aligner)
            for entry, view in zip(alignment.entries, match.views, strict=True)
        }

    @contextmanager
    def _working(self) -> Iterator[Progress]:
        with interruptible(), plain_errors(), single_threaded_blas():
            yield Progress(self.on_progress, self.on_note, self._seconds)
