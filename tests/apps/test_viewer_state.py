"""The viewer's state, without a browser or a thread: the tests say when each job runs, and act while it does."""

import random
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from texbender.apps.viewer import workspace as module
from texbender.apps.viewer.corrections import Undo
from texbender.apps.viewer.form import SIDES, SLOTS, Form, Inputs, Lighting
from texbender.apps.viewer.inputs_panel import status_html
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.visits import Visits
from texbender.errors import InputError

LOADING = {"model": "auto", "adapter": None, "resolution": None, "dinov3": None, "device": "cpu"}


@dataclass(frozen=True)
class Posing:
    """A correction that only labels the pose."""

    pose: int

    def apply_to(self, view):
        view.correct(self.pose)


@dataclass(frozen=True)
class State:
    name: str
    pose: int = 0
    verdict: str = "sure"


class FakeSession:
    """Each picture's poses, the newest last. A correction lets things happen half way."""

    part_names = mesh_warnings = ()

    def __init__(self, poses, meanwhile):
        self.poses = poses
        self.meanwhile = meanwhile

    @property
    def revision(self):
        return tuple(self.poses.items())

    @property
    def views(self):
        return list(map(self.view, self.poses))

    def copy(self):
        return FakeSession(dict(self.poses), self.meanwhile)

    def view(self, name):
        return FakeView(self, name)


@dataclass
class FakeView:
    session: FakeSession
    name: str
    can_undo = True

    @property
    def draft(self):
        return State(self.name, self.session.poses[self.name][-1])

    def correct(self, pose):
        self.session.on_progress("camera", 0)
        self.session.meanwhile()
        self.session.poses[self.name] += (pose,)

    def undo(self):
        self.session.poses[self.name] = self.session.poses[self.name][:-1]


class Bench:
    """A workspace whose slow steps only record what they were given. Each lets `interruptions` happen half way."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.waiting = []
        self.interruptions = []
        self.made = 0
        resources = SharedResources(LOADING, folder)
        resources.worker = SimpleNamespace(submit=lambda *call: self.waiting.append(call))
        monkeypatch.setattr(module, "scene_for", self.scene_for)
        monkeypatch.setattr(module.Texturer, "textured", lambda _, *given: self.textured(*given))
        monkeypatch.setattr(module.drawings, "write_lit", self.lit)
        self.space = module.Workspace(resources)
        self.form = Form()

    def meanwhile(self):
        while self.interruptions:
            self.interruptions.pop(0)()

    def scene_for(self, inputs, before, uploads, device, listener):
        listener("camera", 0)
        self.meanwhile()
        if "bad" in inputs.mesh_files:
            raise InputError("Cannot read bad.")
        poses = {name: before.session.poses.get(name, (0,)) if before else (0,) for name in inputs.pictures}
        return Scene(inputs, FakeSession(poses, self.meanwhile), None).settled(listener)

    def textured(self, scene, settings, slot, listener, on_step):
        listener("bake", 0)
        self.meanwhile()  # with no report after it, so that a stop comes too late to end the work
        self.made += 1
        return SimpleNamespace(
            made_from=(scene.identity, settings),
            glb=self.folder,
            report={"model": None},
            warnings=["Mind the gap."],
            subject=(scene.inputs, [shot.state.pose for shot in scene.shots], settings),
        )

    def lit(self, mesh, lighting, device, folder):
        self.meanwhile()
        return mesh, lighting

    def upload(self, **changes):
        self.form = replace(self.form, inputs=replace(self.form.inputs, **changes))
        self.space.set_form(self.form)

    def set(self, slot, **changes):
        settings = self.form.settings | {slot: replace(self.form.settings[slot], **changes)}
        self.form = replace(self.form, settings=settings)
        self.space.set_form(self.form)

    def run(self, count=1000):
        for _ in range(count):
            if self.waiting:
                work, *arguments = self.waiting.pop(0)
                work(*arguments)
        return self.space.snapshot()

    @property
    def status(self):
        return status_html(self.space.snapshot())


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch)
    bench.upload(mesh_files=("mesh",), pictures=("front",))
    bench.run()
    return bench


@pytest.mark.parametrize(
    "change",
    [
        lambda bench: bench.upload(mesh_files=("other",)),
        lambda bench: bench.upload(pictures=("front", "back")),
        lambda bench: bench.upload(exclude=("wheel",)),
        lambda bench: bench.set("main", roughness=0.2),
        lambda bench: bench.space.correct("front", Posing(1)),
    ],
)
def test_a_change_takes_the_result_off_offer_at_once(bench, change):
    bench.space.texture("main")
    assert bench.run().outcomes and "Done" in bench.status
    change(bench)
    assert not bench.space.snapshot().outcomes and "Done" not in bench.status
    assert not bench.run().outcomes and "Something has changed" in bench.status


def test_undoing_a_change_brings_the_result_back_without_work(bench):
    bench.space.texture("main")
    first = bench.run().outcomes["main"]
    bench.space.correct("front", Posing(1))
    bench.space.correct("front", Undo())
    bench.space.texture("main")
    assert bench.run().outcomes["main"] is first and bench.made == 1


def test_a_comparison_that_is_cancelled_during_b_shows_no_old_b(bench):
    bench.space.texture(*SIDES)
    assert set(bench.run().outcomes) == {"A", "B"}
    bench.upload(mesh_files=("other",))
    bench.run()
    bench.space.texture(*SIDES)
    bench.run(1)
    bench.interruptions.append(bench.space.cancel)
    now = bench.run()
    assert list(now.outcomes) == ["A"] and now.outcomes["A"].subject[0].mesh_files == ("other",)


def test_texture_pressed_while_stopping_runs(bench):
    seen = []
    bench.space.texture("main")
    bench.interruptions += [bench.space.cancel, lambda: seen.append(bench.status), lambda: bench.space.texture("main")]
    assert not bench.run(1).outcomes and "Stopping…" in seen[0]
    assert bench.run().outcomes and "Cancelled" not in bench.status


def test_cancel_stops_a_job_after_a_second_press(bench):
    bench.space.texture("main")
    bench.interruptions += [lambda: bench.space.texture("main"), bench.space.cancel]
    assert not bench.run().outcomes and "Cancelled" in bench.status


def test_cancel_with_nothing_running_changes_nothing(bench):
    bench.space.texture("main")
    bench.run()
    before = bench.status
    bench.space.cancel()
    assert bench.status == before and "Done" in before and "Mind the gap" in before


def test_texture_goes_on_from_a_cancelled_alignment(bench):
    bench.upload(mesh_files=("other",))
    bench.space.cancel()
    assert bench.run().scene is None
    bench.space.texture("main")
    assert bench.run().outcomes


def test_a_light_is_shown_only_under_its_own_name(bench):
    bench.space.texture("main")
    bench.run()
    bench.space.relight(Lighting("Noon"))
    bench.interruptions.append(lambda: bench.space.relight(Lighting("Night")))
    assert bench.run(1).lit is None
    label, (_, rendered) = bench.run().lit
    assert label == rendered == Lighting("Night")


def test_the_turntable_shows_its_progress_and_goes_with_its_result(bench, monkeypatch):
    seen = []

    def write_turntable(mesh, device, folder, progress):
        progress.listener("turntable", 0.5)
        seen.append(bench.status)
        return folder

    monkeypatch.setattr(module.drawings, "write_turntable", write_turntable)
    bench.space.texture("main")
    bench.run()
    bench.space.make_turntable()
    assert bench.run().turntable and 'Rendering the turntable… <progress value="0.50">' in seen[0]
    bench.set("main", seed=1)
    bench.space.texture("main")
    assert bench.run().turntable is None


def test_a_negative_seed_is_refused_at_once(bench):
    bench.set("main", seed=-1)
    bench.space.texture("main")
    assert "The seed must be" in bench.status and "Waiting" not in bench.status and not bench.waiting
    bench.set("main", seed=1)
    assert "The seed must be" not in bench.status


def test_a_removed_picture_does_not_come_back_with_a_correction(bench):
    bench.upload(pictures=("front", "back"))
    bench.run()
    bench.space.correct("back", Posing(1))
    bench.upload(pictures=("front",))
    bench.space.correct("back", Posing(2))
    bench.run()
    bench.space.correct("back", Posing(3))
    assert [shot.name for shot in bench.run().scene.shots] == ["front"]


def test_a_bad_mesh_is_named_without_a_picture_and_until_it_is_replaced(bench):
    bench.upload(mesh_files=("bad",), pictures=())
    bench.run()
    bench.set("main", seed=3)
    assert "Cannot read bad" in bench.status
    bench.upload(mesh_files=())
    assert "Cannot read" not in bench.status


def test_a_fault_of_our_own_ends_its_job_with_a_message(bench, caplog):
    bench.space.texture("main")
    bench.interruptions.append(lambda: 1 / 0)
    assert not bench.run().jobs and "a fault of its own" in bench.status and "ZeroDivisionError" in caplog.text


def test_idle_visits_end_and_take_their_files(tmp_path):
    visits = Visits(SharedResources(LOADING, tmp_path))
    first = visits.of("one")
    visits.end_idle(3600)
    assert visits.of("one") is first and visits.of("two") is not first
    visits.end_idle(0)
    visits.resources.worker.shutdown()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(10))
def test_no_stale_result_is_on_offer_after_any_sequence_of_actions(bench, seed):
    dice = random.Random(seed)
    space = bench.space
    offered = set()
    actions = {
        lambda: bench.upload(mesh_files=dice.choice([("mesh",), ("mesh",), ("other",), ("other",), ("bad",), ()])): 1,
        lambda: bench.upload(pictures=tuple(dice.sample(["front", "back", "top"], dice.choice([0, 1, 1, 2, 3])))): 1,
        lambda: bench.upload(only=dice.choice([(), ("cab",)])): 1,
        lambda: bench.set(dice.choice(SLOTS), seed=dice.choice([0, 0, 1, 1, -1])): 2,
        lambda: space.correct(dice.choice(["front", "back"]), Posing(dice.randrange(100))): 2,
        lambda: space.relight(Lighting(dice.choice(["Noon", "Night"]))): 1,
        lambda: space.texture("main"): 3,
        lambda: space.texture(*SIDES): 3,
        space.cancel: 1,
    }

    def check():
        now = space.snapshot()
        assert now.scene is None or now.scene.inputs == bench.form.inputs
        assert ("Done" in status_html(now)) == ("main" in now.outcomes)
        for slot, outcome in now.outcomes.items():
            poses = [shot.state.pose for shot in now.scene.shots]
            assert outcome.subject == (bench.form.inputs, poses, bench.form.settings[slot]) and not now.is_correcting
            offered.add(id(outcome))
        assert now.lit is None or now.lit[1] == (now.outcomes["main"].subject, now.lit[0])

    def act():
        dice.choices(list(actions), list(actions.values()))[0]()
        check()

    for _ in range(500):
        act()
        bench.interruptions = [act] * dice.choice([0, 0, 1, 2])
        bench.run(dice.randrange(5))
        check()
    assert len(offered) > 5

    # And nothing is left stuck.
    bench.interruptions = []
    bench.form = Form(Inputs(("mesh",), ("front",)))
    space.set_form(bench.form)
    space.texture(*SLOTS)
    assert set(bench.run().outcomes) == set(SLOTS) and not space.snapshot().jobs
    check()
