"""The owner of one visitor's state. The page tells it what the visitor does, and shows its snapshots.

Three rules keep the page true:

- The form says what the visitor wants. A scene is current while its inputs equal the form's, and a result while its
  scene and settings do. A snapshot holds only what is current.
- An action returns at once, and slow work becomes a job. Jobs run in the order asked.
- A change stops the jobs that it outdates, and a job that was stopped publishes nothing.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from texbender import Preview
from texbender.apps.viewer import drawings
from texbender.apps.viewer.aligning import scene_for
from texbender.apps.viewer.corrections import Correction, Turn
from texbender.apps.viewer.form import SLOTS, Form, Lighting, Slot
from texbender.apps.viewer.jobs import Job, Kind, StoppedError
from texbender.apps.viewer.outcomes import Outcome, Texturer
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Uploads
from texbender.errors import InputError, plain_errors

Tab = Literal["alignment", "result"]

_CORRECTING: tuple[Kind, ...] = ("correct", "turn", "search")
_SHOWING: tuple[Kind, ...] = ("light", "turntable")


@dataclass(frozen=True)
class Notice:
    """How the last job ended, if not well."""

    text: str
    is_failure: bool
    is_wanted_by: Callable[[Form], bool]


@dataclass(frozen=True)
class Snapshot:
    """All that is current at one moment."""

    form: Form
    scene: Scene | None
    part_names: list[str]
    outcomes: dict[Slot, Outcome]
    outdated: set[Slot]  # a result was asked for there, and something has changed since
    jobs: list[Job]  # copies of those that have not ended, the running one first
    notice: Notice | None
    previews: list[Preview]  # the model's steps towards the main result
    lit: tuple[Lighting, Path] | None
    turntable: Path | None
    focus: tuple[int, Tab]  # the tab to bring forward, each time that the number changes

    def is_running(self, *kinds: Kind) -> bool:
        """Whether a job of one of these kinds runs or waits."""
        return any(job.kind in kinds and not job.is_stopped for job in self.jobs)

    @property
    def is_correcting(self) -> bool:
        """Whether a correction, or the search after one, runs or waits."""
        return self.is_running(*_CORRECTING)


class Workspace:
    """One visitor's form, scene, results and jobs. Its public methods may be called from any thread."""

    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources
        self._uploads = Uploads(resources.private_folder())
        self._texturer = Texturer(resources, self._uploads)
        self._lock = threading.RLock()  # never held during slow work
        self._form = Form()
        self._lighting = Lighting()
        self._jobs: list[Job] = []
        self._notice: Notice | None = None
        self._focus: tuple[int, Tab] = (0, "alignment")
        self._asked: set[Slot] = set()
        # The newest of each kind, current or not.
        self._scene: Scene | None = None
        self._outcomes: dict[Slot, Outcome] = {}
        self._previews: list[Preview] = []
        self._lit: tuple[Outcome, Lighting, Path] | None = None
        self._turntable: tuple[Outcome, Path] | None = None

    # What the visitor does.

    def set_form(self, form: Form) -> None:
        """Take `form` as what the visitor now wants, and align its files if they are new."""
        with self._lock:
            old = self._form
            self._form = form
            self._stop(lambda job: not job.is_wanted_by(form))
            if self._notice and not self._notice.is_wanted_by(form):
                self._notice = None
            if form.inputs != old.inputs:
                self._bring_forward("alignment")
                self._ask_for_scene()

    def correct(self, name: str, correction: Correction) -> None:
        """Apply `correction` to the shot of that `name`, if it is on the page."""
        with self._lock:
            if (scene := self._current_scene()) is None or scene.shot(name) is None:
                return
            kind: Kind = "turn" if isinstance(correction, Turn) else "correct"
            self._stop(lambda job: job.kind == kind == "turn" and job.target == name)
            self._stop(lambda job: job.kind in ("search", "texture", *_SHOWING))
            self._submit(Job(kind, name), lambda job: self._correct(job, correction))
            self._submit(Job("search"), self._search)

    def texture(self, *slots: Slot) -> None:
        """Make the results for `slots`, unless they are current or on their way."""
        with self._lock:
            form = self._form
            try:
                if not form.inputs.is_complete:
                    raise InputError("Add a mesh and at least one picture of it.")
                for slot in slots:
                    form.settings[slot].options()
            except InputError as error:
                self._notice = Notice(str(error), True, self._while_form_unchanged())
                return
            self._ask_for_scene()
            for slot in slots:
                self._ask_for_outcome(slot)

    def relight(self, lighting: Lighting) -> None:
        """Render the main result under `lighting`."""
        with self._lock:
            self._lighting = lighting
            self._stop(lambda job: job.kind == "light")
            if outcome := self._current_outcome("main"):
                job = Job("light", is_wanted_by=self._while_slot_unchanged("main"))
                self._submit(job, lambda job: self._relight(job, outcome, lighting))

    def make_turntable(self) -> None:
        """Render the main result from all around."""
        with self._lock:
            if (outcome := self._current_outcome("main")) and not self._live(("turntable",)):
                job = Job("turntable", is_wanted_by=self._while_slot_unchanged("main"))
                self._submit(job, lambda job: self._make_turntable(job, outcome))

    def cancel(self) -> None:
        """Stop every job. With none running, nothing changes."""
        with self._lock:
            if live := [job for job in self._jobs if not job.is_stopped]:
                self._asked -= {job.target for job in live if job.kind == "texture"}
                self._stop(lambda _: True)
                self._notice = Notice("Cancelled.", False, self._while_form_unchanged())

    def close(self) -> None:
        """Stop every job, and then remove the visitor's private files."""
        self.cancel()
        self._resources.worker.submit(self._uploads.close)

    # What the page shows.

    def snapshot(self) -> Snapshot:
        """All that is current now."""
        with self._lock:
            outcomes = {slot: outcome for slot in SLOTS if (outcome := self._current_outcome(slot))}
            main = outcomes.get("main")
            running = self._live(("texture",), "main")
            known = self._scene
            is_same_mesh = known and known.inputs.mesh_files == self._form.inputs.mesh_files
            lit = self._lit
            previews = self._previews if main else []
            return Snapshot(
                form=self._form,
                scene=self._current_scene(),
                part_names=known.session.part_names if known and is_same_mesh else [],
                outcomes=outcomes,
                outdated={slot for slot in self._asked if slot not in outcomes and not self._live(("texture",), slot)},
                jobs=[replace(job, previews=[]) for job in self._jobs],
                notice=self._notice,
                previews=list(running[0].previews) if running else previews,
                lit=lit[1:] if lit and lit[:2] == (main, self._lighting) else None,
                turntable=self._turntable[1] if self._turntable and self._turntable[0] is main else None,
                focus=self._focus,
            )

    def _current_scene(self) -> Scene | None:
        return self._scene if self._scene and self._scene.inputs == self._form.inputs else None

    def _current_outcome(self, slot: Slot) -> Outcome | None:
        scene = self._current_scene()
        outcome = self._outcomes.get(slot)
        if scene is None or outcome is None or self._live(_CORRECTING) or not outcome.glb.exists():
            return None
        return outcome if outcome.made_from == (scene.identity, self._form.settings[slot]) else None

    def _bring_forward(self, tab: Tab) -> None:
        self._focus = (self._focus[0] + 1, tab)

    # Asking for jobs. The lock is held.

    def _ask_for_scene(self) -> None:
        inputs = self._form.inputs
        if inputs.mesh_files and self._current_scene() is None and not self._live(("align",)):
            self._submit(Job("align", is_wanted_by=lambda form: form.inputs == inputs), self._align)

    def _ask_for_outcome(self, slot: Slot) -> None:
        self._asked.add(slot)
        if not self._live(("texture",), slot):
            job = Job("texture", slot, self._while_slot_unchanged(slot))
            self._submit(job, lambda job: self._texture(job, slot))

    def _while_slot_unchanged(self, slot: Slot) -> Callable[[Form], bool]:
        asked = self._form
        return lambda form: form.inputs == asked.inputs and form.settings[slot] == asked.settings[slot]

    def _live(self, kinds: Sequence[Kind], target: str | None = None) -> list[Job]:
        """The jobs of these kinds, for `target` or for any, that run or wait and have not been stopped."""
        return [job for job in self._jobs if job.kind in kinds and target in (None, job.target) and not job.is_stopped]

    def _stop(self, is_unwanted: Callable[[Job], bool]) -> None:
        for job in filter(is_unwanted, self._jobs):
            job.is_stopped = True
        self._jobs = [job for job in self._jobs if job.stage is not None or not job.is_stopped]

    def _submit(self, job: Job, work: Callable[[Job], None]) -> None:
        self._notice = None
        self._jobs.append(job)
        self._resources.worker.submit(self._run, job, work)

    # The jobs, on the worker's thread.

    def _run(self, job: Job, work: Callable[[Job], None]) -> None:
        failure = None
        try:
            with self._lock:
                job.advance("start", 0)
            with plain_errors():
                work(job)
        except StoppedError:
            pass
        except InputError as error:
            failure = self._uploads.scrubbed(str(error))
        except Exception:
            logging.getLogger(__name__).exception("A job failed.")
            failure = "TexBender met a fault of its own. The terminal that runs it has the details."
        with self._lock:
            if failure and not job.is_stopped:
                self._notice = Notice(
                    failure, True, job.is_wanted_by if job.kind not in _CORRECTING else self._while_form_unchanged()
                )
                if job.kind in ("align", "texture"):
                    self._asked -= set(SLOTS) if job.kind == "align" else {job.target}
            self._jobs = [other for other in self._jobs if other is not job]

    def _while_form_unchanged(self) -> Callable[[Form], bool]:
        form = self._form
        return lambda now: now == form

    @contextmanager
    def _unless_stopped(self, job: Job) -> Iterator[None]:
        """Hold the lock, and raise a StoppedError if `job` was stopped, so that a stopped job publishes nothing."""
        with self._lock:
            job.check()
            yield

    def _align(self, job: Job) -> None:
        with self._unless_stopped(job):
            inputs = self._form.inputs
        device = self._resources.model_settings["device"]
        self._publish(job, scene_for(inputs, self._scene, self._uploads, device, job.advance))

    def _correct(self, job: Job, correction: Correction) -> None:
        if (scene := self._scene) and (shot := scene.shot(job.target)):
            self._publish(job, scene.corrected(shot, correction, job.advance))

    def _search(self, job: Job) -> None:
        with self._unless_stopped(job):
            scene = self._current_scene()
        if scene:
            self._publish(job, scene.settled(job.advance))

    def _publish(self, job: Job, scene: Scene) -> None:
        with self._unless_stopped(job):
            self._scene = scene

    def _texture(self, job: Job, slot: Slot) -> None:
        self._search(job)  # in case the last one was cancelled
        with self._unless_stopped(job):
            scene = self._current_scene()
            settings = self._form.settings[slot]
            outcome = self._current_outcome(slot)
        if scene is None:  # its alignment failed, and has said why
            return
        outcome = outcome or self._texturer.textured(scene, settings, slot, job.advance, job.previews.append)
        with self._unless_stopped(job):
            if slot == "main":
                self._previews = self._previews if outcome is self._outcomes.get(slot) else job.previews
                self._bring_forward("result")
            self._outcomes[slot] = outcome

    def _relight(self, job: Job, outcome: Outcome, lighting: Lighting) -> None:
        job.advance("relight", 0)
        path = drawings.write_lit(
            outcome.subject, lighting, str(self._resources.device), self._resources.served_folder()
        )
        with self._unless_stopped(job):
            self._lit = (outcome, lighting, path)

    def _make_turntable(self, job: Job, outcome: Outcome) -> None:
        path = drawings.write_turntable(
            outcome.subject, str(self._resources.device), self._resources.served_folder(), job.progress()
        )
        with self._unless_stopped(job):
            self._turntable = (outcome, path)
