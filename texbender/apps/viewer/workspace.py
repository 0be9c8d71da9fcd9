"""The owner of one visitor's state. The page tells it what the visitor does, and shows its snapshots.

Three rules keep the page true:

- The form says what the visitor wants. A scene is current while its inputs equal the form's, and a result or a
  product while its scene and settings do. A snapshot holds only what is current.
- An action returns at once, and slow work becomes a job. Jobs run in the order asked, whether or not a page is open.
- A change stops the jobs that it outdates, and a job that was stopped publishes nothing.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from texbender import TextureOptions
from texbender.apps.viewer.aligning import opened, scene_for
from texbender.apps.viewer.corrections import Correction, Turn
from texbender.apps.viewer.form import SLOTS, Form, Slot
from texbender.apps.viewer.jobs import Job, Kind, StoppedError
from texbender.apps.viewer.outcomes import Outcome, textured
from texbender.apps.viewer.products import Materials, Order, Product
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.snapshots import CORRECTING, Notice, Snapshot, Tab
from texbender.apps.viewer.touch_ups import PaintView, touched_up
from texbender.apps.viewer.uploads import Upload
from texbender.errors import InputError, plain_errors

_MOST_SET_ASIDE = 4  # pieces of work that the visitor can go back to
_MOST_PAINT_VIEWS = 12  # that are known when they come back


@dataclass
class _Work:
    """A form, and the newest of all that was made for it, current or not."""

    form: Form = field(default_factory=Form)
    scene: Scene | None = None
    outcomes: dict[Slot, Outcome] = field(default_factory=dict)
    asked: set[Slot] = field(default_factory=set)
    products: dict[str, tuple[object, Order, Product]] = field(default_factory=dict)  # each with what it was made from
    notes: list[str] = field(default_factory=list)


class Workspace:
    """One visitor's form, scene, results and jobs. Its public methods may be called from any thread."""

    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources
        self._lock = threading.RLock()  # never held during slow work
        self._work = _Work()
        self._set_aside = deque[_Work](maxlen=_MOST_SET_ASIDE)
        self._paint_views = deque[PaintView](maxlen=_MOST_PAINT_VIEWS)
        self._jobs: list[Job] = []
        self._notice: Notice | None = None
        self._focus: tuple[int, Tab] = (0, "mesh")

    # What the visitor does.

    def change(self, changed: Callable[[Form], Form]) -> None:
        """Take what `changed` makes of the form as what the visitor now wants, and align its files if they are new."""
        with self._lock:
            old = self._work.form.inputs
            form = self._work.form = changed(self._work.form)
            self._stop(lambda job: not job.is_wanted_by(form))
            if self._notice and not self._notice.is_wanted_by(form):
                self._notice = None
            if (form.inputs.mesh_files, form.inputs.pictures) != (old.mesh_files, old.pictures):
                self._work.notes = []
                self._bring_forward("alignment" if form.inputs.pictures else "mesh")
            if form.inputs != old:
                self._ask_for_scene()

    def begin(self, form: Form, scene: Scene | None = None) -> None:
        """Set the present work aside, and begin anew with `form` and its `scene`, if that is made already."""
        with self._lock:
            if self._work.form.inputs.mesh_files or self._work.form.inputs.pictures:
                self._set_aside.append(self._work)
            self._take_up(_Work(form, scene))

    def go_back(self) -> None:
        """Drop the present work, and take up the last that was set aside."""
        with self._lock:
            if self._set_aside:
                self._take_up(self._set_aside.pop())

    def open(self, saved: Upload) -> None:
        """Begin anew with the session file `saved`, once it has been read."""
        with self._lock:
            self._stop(lambda job: job.kind == "open")
            self._submit(Job("open", is_wanted_by=self._while_form_unchanged()), lambda job: self._open(job, saved))

    def touch_up(self, painted: Upload) -> None:
        """Lay the paint in `painted` over the mesh as it was when that view was downloaded."""
        with self._lock:
            self._submit(Job("open"), lambda job: self._touch_up(job, painted))

    def correct(self, name: str, correction: Correction) -> None:
        """Apply `correction` to the shot of that `name`, if it is on the page."""
        with self._lock:
            if (scene := self._current_scene()) is None or scene.shot(name) is None:
                return
            kind: Kind = "turn" if isinstance(correction, Turn) else "correct"
            self._stop(lambda job: job.kind == kind == "turn" and job.target == name)
            self._stop(lambda job: job.kind in ("search", "texture", "make"))
            self._submit(Job(kind, name), lambda job: self._correct(job, correction))
            self._submit(Job("search"), self._search)

    def texture(self, *slots: Slot) -> None:
        """Make the results for `slots`, unless they are current or on their way."""
        with self._lock:
            form = self._work.form
            try:
                if not form.is_complete:
                    raise InputError("Add a mesh, and a picture of it or a fill.")
                for slot in slots:
                    TextureOptions.of(form.settings[slot].options())
            except InputError as error:
                self._notice = Notice(str(error), True, self._while_form_unchanged())
                return
            self._ask_for_scene()
            for slot in slots:
                self._ask_for_outcome(slot)

    def make(self, order: Order) -> None:
        """Make the product that `order` asks for. It takes the place of the last of its kind."""
        with self._lock:
            self._stop(lambda job: job.kind == "make" and job.target == order.kind)
            self._work.products.pop(order.kind, None)
            self._ask_for_scene()
            job = Job("make", order.kind, self._while_slot_unchanged(order.slot))
            self._submit(job, lambda job: self._make(job, order))

    def cancel(self) -> None:
        """Stop every job. With none running, nothing changes."""
        with self._lock:
            if live := [job for job in self._jobs if not job.is_stopped]:
                self._work.asked -= {job.target for job in live if job.kind == "texture"}
                self._stop(lambda _: True)
                self._notice = Notice("Cancelled.", False, self._while_form_unchanged())

    def close(self) -> None:
        """Stop every job, and let go of all the work, whose files then go."""
        with self._lock:
            self._set_aside.clear()
            self._paint_views.clear()
            self._take_up(_Work())

    # What the page shows.

    def snapshot(self) -> Snapshot:
        """All that is current now."""
        with self._lock:
            work = self._work
            outcomes = {slot: outcome for slot in SLOTS if (outcome := self._current_outcome(slot))}
            is_same_mesh = work.scene and work.scene.inputs.mesh_files == work.form.inputs.mesh_files
            earlier = self._set_aside[-1].form.inputs if self._set_aside else None
            return Snapshot(
                form=work.form,
                mesh=work.scene.mesh if work.scene and is_same_mesh else None,
                scene=self._current_scene(),
                outcomes=outcomes,
                outdated={slot for slot in work.asked if slot not in outcomes and not self._live(("texture",), slot)},
                products=[
                    (order, product)
                    for basis, order, product in work.products.values()
                    if basis == self._basis(order.slot)
                ],
                jobs=[replace(job, previews=list(job.previews), notes=list(job.notes)) for job in self._jobs],
                notice=self._notice,
                notes=list(work.notes),
                earlier=(*earlier.mesh_files, *earlier.pictures)[0].name if earlier else None,
                focus=self._focus,
            )

    def _current_scene(self) -> Scene | None:
        scene = self._work.scene
        return scene if scene and scene.inputs == self._work.form.inputs else None

    def _basis(self, slot: Slot) -> tuple[object, ...] | None:
        """What a result in `slot` must have been made from. None while that is not settled."""
        scene = self._current_scene()
        return None if scene is None or self._live(CORRECTING) else (scene.identity, self._work.form.settings[slot])

    def _current_outcome(self, slot: Slot) -> Outcome | None:
        outcome = self._work.outcomes.get(slot)
        return outcome if outcome and outcome.made_from == self._basis(slot) else None

    def _bring_forward(self, tab: Tab) -> None:
        self._focus = (self._focus[0] + 1, tab)

    # Asking for jobs. The lock is held.

    def _take_up(self, work: _Work) -> None:
        self._stop(lambda _: True)
        self._work = work
        self._notice = None
        has_result = self._current_outcome("main") is not None
        self._bring_forward("result" if has_result else "alignment" if work.form.inputs.pictures else "mesh")
        self._ask_for_scene()

    def _ask_for_scene(self) -> None:
        inputs = self._work.form.inputs
        if inputs.mesh_files and self._current_scene() is None and not self._live(("align",)):
            self._submit(Job("align", is_wanted_by=lambda form: form.inputs == inputs), self._align)

    def _ask_for_outcome(self, slot: Slot) -> None:
        self._work.asked.add(slot)
        if not self._live(("texture",), slot):
            job = Job("texture", slot, self._while_slot_unchanged(slot))
            self._submit(job, lambda job: self._texture(job, slot))

    def _while_form_unchanged(self) -> Callable[[Form], bool]:
        asked = self._work.form
        return lambda form: form == asked

    def _while_slot_unchanged(self, slot: Slot) -> Callable[[Form], bool]:
        asked = self._work.form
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
            failure = self._resources.scrubbed(str(error))
        except Exception:
            logging.getLogger(__name__).exception("A job failed.")
            failure = "TexBender met a fault of its own. The terminal that runs it has the details."
        with self._lock:
            if failure and not job.is_stopped:
                is_about_the_form = job.kind in ("align", "texture", "make")
                is_wanted_by = job.is_wanted_by if is_about_the_form else self._while_form_unchanged()
                self._notice = Notice(failure, True, is_wanted_by)
                if job.kind in ("align", "texture"):
                    self._work.asked -= set(SLOTS) if job.kind == "align" else {job.target}
            self._jobs = [other for other in self._jobs if other is not job]

    @contextmanager
    def _unless_stopped(self, job: Job) -> Iterator[None]:
        """Hold the lock, and raise a StoppedError if `job` was stopped, so that a stopped job publishes nothing."""
        with self._lock:
            job.check()
            yield

    def _open(self, job: Job, saved: Upload) -> None:
        form, scene = opened(saved, self._resources, job)
        with self._unless_stopped(job):
            self.begin(form, scene)

    def _touch_up(self, job: Job, painted: Upload) -> None:
        with self._unless_stopped(job):
            old = self._work.form
            views = list(self._paint_views)
        form = touched_up(old, painted, views)
        with self._unless_stopped(job):
            if form.inputs.mesh_files == old.inputs.mesh_files:
                self.change(lambda _: form)
            else:
                self.begin(form)
            self.texture("main")

    def _align(self, job: Job) -> None:
        with self._unless_stopped(job):
            inputs = self._work.form.inputs
            before = self._work.scene
        self._publish(job, scene_for(inputs, before, self._resources, job))

    def _correct(self, job: Job, correction: Correction) -> None:
        if (scene := self._work.scene) and (shot := scene.shot(job.target)):
            self._publish(job, scene.corrected(shot, correction, job))

    def _search(self, job: Job) -> None:
        with self._unless_stopped(job):
            scene = self._current_scene()
        if scene:
            self._publish(job, scene.settled(job))

    def _publish(self, job: Job, scene: Scene) -> None:
        with self._unless_stopped(job):
            self._work.scene = scene
            self._work.notes += [note for note in job.notes if note not in self._work.notes]

    def _texture(self, job: Job, slot: Slot) -> None:
        self._search(job)  # in case the last one was cancelled
        with self._unless_stopped(job):
            scene = self._current_scene()
            settings = self._work.form.settings[slot]
            outcome = self._current_outcome(slot)
        if scene is None:  # its alignment failed, and has said why
            return
        outcome = outcome or textured(scene, settings, slot, self._resources, job)
        with self._unless_stopped(job):
            self._work.outcomes[slot] = outcome
            if slot == "main":
                self._bring_forward("result")

    def _make(self, job: Job, order: Order) -> None:
        with self._unless_stopped(job):
            scene = self._current_scene()
            settings = self._work.form.settings[order.slot]
            outcome = self._current_outcome(order.slot)
        if scene is None:
            return
        product = order.made(
            Materials(scene, settings, outcome, self._resources, job, self._resources.private_folder())
        )
        with self._unless_stopped(job):
            self._work.products[order.kind] = (scene.identity, settings), order, product
            if product.paint_view:
                self._paint_views.append(product.paint_view)
