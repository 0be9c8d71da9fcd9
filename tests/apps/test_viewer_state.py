"""The viewer's state, without a browser or a thread: the tests say when each job runs, and act while it does."""

import random
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from texbender.apps.viewer import wording
from texbender.apps.viewer import workspace as module
from texbender.apps.viewer.corrections import Undo
from texbender.apps.viewer.form import SIDES, SLOTS, Form
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Upload
from texbender.apps.viewer.visits import Visits
from texbender.errors import InputError

LOADING = {"model": "auto", "adapter": None, "resolution": None, "dinov3": None, "device": "cpu"}
UPLOADS = {name: Upload(name) for name in ("mesh", "other", "bad", "front", "back", "top")}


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

    mesh_warnings = ()

    def __init__(self, poses, meanwhile):
        self.poses = poses
        self.meanwhile = meanwhile

    @property
    def revision(self):
        return tuple(self.poses.items())

    @property
    def views(self):
        return list(map(self.view, self.poses))

    def unseen_patches(self):
        return None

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


@dataclass
class Order:
    """Asks for a product that only records what it was made from."""

    bench: "Bench"
    name: str
    kind: str = "light"
    slot: str = "main"

    def made(self, materials):
        materials.job.advance("relight", 0.5)
        self.bench.meanwhile()
        return SimpleNamespace(name=self.name, subject=materials.finished.subject, paint_view=None)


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
        monkeypatch.setattr(module, "textured", self.textured)
        self.space = module.Workspace(resources)

    def meanwhile(self):
        while self.interruptions:
            self.interruptions.pop(0)()

    @property
    def form(self):
        return self.space.snapshot().form

    def scene_for(self, inputs, before, resources, job):
        job.advance("camera", 0)
        self.meanwhile()
        if UPLOADS["bad"] in inputs.mesh_files:
            raise InputError("Cannot read bad.")
        known = before.session.poses if before else {}
        poses = {upload.name: known.get(upload.name, (0,)) for upload in inputs.pictures}
        return Scene(inputs, FakeSession(poses, self.meanwhile), None).settled(job)

    def textured(self, scene, settings, slot, resources, job):
        job.advance("bake", 0)
        self.meanwhile()  # with no report after it, so that a stop comes too late to end the work
        self.made += 1
        return SimpleNamespace(
            made_from=(scene.identity, settings),
            result=SimpleNamespace(report={"model": None, "views": [], "left_out": [], "could_match": False}),
            warnings=["Mind the gap."],
            subject=(scene.inputs, [shot.state.pose for shot in scene.shots], settings),
        )

    def upload(self, **changes):
        for key in changes.keys() & {"mesh_files", "pictures"}:
            changes[key] = tuple(UPLOADS[name] for name in changes[key])
        self.space.change(lambda form: form.with_inputs(**changes))

    def set(self, slot, **changes):
        self.space.change(lambda form: form.with_settings(slot, **changes))

    def run(self, count=1000):
        for _ in range(count):
            if self.waiting:
                work, *arguments = self.waiting.pop(0)
                work(*arguments)
        return self.space.snapshot()

    @property
    def status(self):
        now = self.space.snapshot()
        texts = [line["text"] for line in wording.status(now)]
        return " ".join([wording.activity(now.jobs), *texts] if now.jobs else texts)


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
        lambda bench: bench.upload(existing="match"),
        lambda bench: bench.set("main", roughness=0.2),
        lambda bench: bench.space.change(lambda form: form.with_fill("cab", "#ff0000")),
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
    assert list(now.outcomes) == ["A"] and now.outcomes["A"].subject[0].mesh_files == (UPLOADS["other"],)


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


def test_a_product_is_shown_only_under_its_own_name_and_goes_with_its_result(bench):
    bench.space.texture("main")
    bench.run()
    bench.space.make(Order(bench, "Noon"))
    bench.interruptions.append(lambda: bench.space.make(Order(bench, "Night")))
    assert not bench.run(1).products
    ((order, product),) = bench.run().products
    assert order.name == product.name == "Night"
    bench.set("main", seed=1)
    bench.space.texture("main")
    assert not bench.run().products


def test_work_that_was_set_aside_comes_back_with_its_corrections_and_its_result(bench):
    bench.space.correct("front", Posing(1))
    bench.space.texture("main")
    before = bench.run()
    bench.space.begin(Form())
    assert bench.run().scene is None and bench.run().earlier == "mesh"
    bench.space.go_back()
    now = bench.run()
    assert (now.scene, now.outcomes, now.earlier, bench.made) == (before.scene, before.outcomes, None, 1)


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
    secret = visits.begin().secret
    visits.find(secret).inbox.place_for("1", "mesh.glb").touch()
    visits.end_idle(3600)
    assert visits.find(secret) and not visits.find("guess") and list(tmp_path.iterdir())
    visits.end_idle(0)
    assert not visits.find(secret) and not list(tmp_path.iterdir())


def test_visits_with_no_work_never_crowd_out_one_that_has_some(tmp_path):
    visits = Visits(SharedResources(LOADING, tmp_path))
    visits.resources.worker = SimpleNamespace(submit=lambda *call: None)
    busy = visits.begin()
    busy.workspace.change(lambda form: form.with_mesh_files([UPLOADS["mesh"]]))
    idle = [visits.begin() for _ in range(visits.capacity)]
    assert visits.find(busy.secret) and not visits.find(idle[0].secret)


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
        lambda: space.make(Order(bench, dice.choice(["Noon", "Night"]))): 1,
        lambda: space.begin(bench.form): 0.3,
        space.go_back: 0.3,
        lambda: space.texture("main"): 3,
        lambda: space.texture(*SIDES): 3,
        space.cancel: 1,
    }

    def check():
        now = space.snapshot()
        assert now.scene is None or now.scene.inputs == bench.form.inputs
        assert ("Done" in bench.status) == ("main" in now.outcomes)
        for slot, outcome in now.outcomes.items():
            poses = [shot.state.pose for shot in now.scene.shots]
            assert outcome.subject == (bench.form.inputs, poses, bench.form.settings[slot]) and not now.is_correcting
            offered.add(id(outcome))
        for order, product in now.products:
            assert product.name == order.name and product.subject[::2] == (now.form.inputs, now.form.settings["main"])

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
    space.change(lambda _: Form())
    bench.upload(mesh_files=("mesh",), pictures=("front",))
    space.texture(*SLOTS)
    assert set(bench.run().outcomes) == set(SLOTS) and not space.snapshot().jobs
    check()
