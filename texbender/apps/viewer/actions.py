"""All that the page can ask for, as the JSON that it sends. Each action tells the visitor's workspace, and returns."""

import shutil
from pathlib import Path
from typing import Annotated, Any, Literal

from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, TypeAdapter, ValidationError

from texbender import InputError, TextureOptions
from texbender.apps.viewer.corrections import Brush, Click, Correction, Refit, Release, Turn, Undo
from texbender.apps.viewer.form import SESSION_SUFFIX, Form, Inputs, Settings, Slot
from texbender.apps.viewer.products import Order
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.uploads import Upload
from texbender.apps.viewer.visits import Visit
from texbender.apps.viewer.wording import CONTROL_NAMES
from texbender.toolkit import ExistingChoice

_EXAMPLE = Path(__file__).parents[2] / "example"

_Place = tuple[FiniteFloat, FiniteFloat]


class _Action(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: Annotated[str, Field(max_length=64)]


class Add(_Action):
    """Use a batch of files that has been uploaded."""

    action: Literal["add"]
    into: Literal["mesh", "pictures", "swatch", "touch-up", "session"]
    batch: str
    names: list[str]
    part: str = "*"  # for a swatch

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        uploads = visit.inbox.take(self.batch, self.names)
        workspace = visit.workspace
        saved = [upload for upload in uploads if upload.name.lower().endswith(SESSION_SUFFIX)]
        if saved:
            workspace.open(saved[0])
        elif self.into == "session":
            raise InputError(f"{uploads[0].name} is not a session: its name must end in {SESSION_SUFFIX}.")
        elif self.into == "mesh":
            workspace.change(lambda form: _with_mesh_files(form, uploads))
        elif self.into == "pictures":
            workspace.change(lambda form: form.with_pictures(uploads))
        elif self.into == "swatch":
            workspace.change(lambda form: form.with_fill(self.part, uploads[0]))
        elif len(uploads) > 1:
            raise InputError("Drop one painted view at a time.")
        else:
            workspace.touch_up(uploads[0])


def _with_mesh_files(form: Form, uploads: list[Upload]) -> Form:
    """A mesh takes the old one's place, and other files join it."""
    names = {upload.name for upload in uploads}
    old = [] if form.inputs.is_from_session else [own for own in form.inputs.mesh_files if own.name not in names]
    has_mesh = any(upload.is_mesh for upload in form.inputs.mesh_files)
    if form.inputs.is_from_session or (has_mesh and any(upload.is_mesh for upload in uploads)):
        return form.with_mesh_files(uploads)
    return form.with_inputs(mesh_files=(*old, *uploads))


class Rearrange(_Action):
    """Remove a file, or put a picture first."""

    action: Literal["remove", "promote"]
    upload: str

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        visit.workspace.change(self._changed)

    def _changed(self, form: Form) -> Form:
        inputs = form.inputs
        if self.action == "promote":
            return form.with_inputs(pictures=tuple(sorted(inputs.pictures, key=lambda own: own.id != self.upload)))
        mesh_files = tuple(own for own in inputs.mesh_files if own.id != self.upload)
        if mesh_files != inputs.mesh_files and not any(own.is_mesh for own in mesh_files):
            return form.with_mesh_files(mesh_files)
        pictures = tuple(own for own in inputs.pictures if own.id != self.upload)
        return form.with_inputs(mesh_files=mesh_files, pictures=pictures)


class Set(_Action):
    """Change one setting."""

    action: Literal["set"]
    slot: Slot = "main"
    name: str
    value: Any

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        if self.name not in CONTROL_NAMES:
            raise InputError(f"There is no setting {self.name}.")
        label, rule = CONTROL_NAMES[self.name]
        try:
            change = {self.name: TypeAdapter(Settings.__annotations__[self.name]).validate_python(self.value)}
            TextureOptions(**change)
        except (ValidationError, InputError) as error:
            raise InputError(f"{label} must be {rule}.") from error
        visit.workspace.change(lambda form: form.with_settings(self.slot, **change))


class Existing(_Action):
    """Say what becomes of the mesh's own texture."""

    action: Literal["existing"]
    value: ExistingChoice

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        visit.workspace.change(lambda form: form.with_inputs(existing=self.value))


class ChoosePart(_Action):
    """Put a part among the only ones to texture, among those to leave, or in neither list."""

    action: Literal["part"]
    part: Annotated[str, Field(min_length=1)]
    among: Literal["only", "exclude"] | None

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        visit.workspace.change(self._changed)

    def _changed(self, form: Form) -> Form:
        lists = {"only": form.inputs.only, "exclude": form.inputs.exclude}
        lists = {key: tuple(name for name in names if name != self.part) for key, names in lists.items()}
        if self.among:
            lists[self.among] += (self.part,)
        return form.with_inputs(**lists)


class Fill(_Action):
    """Fill a part with a colour, or take its fill away."""

    action: Literal["fill"]
    part: Annotated[str, Field(min_length=1)]
    colour: Annotated[str, Field(pattern="^#[0-9a-f]{6}$")] | None  # anything else would be read as a path

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        visit.workspace.change(lambda form: form.with_fill(self.part, self.colour))


class Correct(_Action):
    """Correct the shot that was on screen, which may have gone since."""

    action: Literal["select", "add-part", "remove-part", "paint", "rub", "turn", "pose", "refit", "release", "undo"]
    shot: str
    points: Annotated[list[_Place], Field(min_length=1)] = [(0.5, 0.5)]
    radius: FiniteFloat = 0
    angles: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0, 0, 0)
    pose: NonNegativeInt = 0

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        scene = visit.workspace.snapshot().scene
        if scene is None or (shot := scene.shot(self.shot)) is None:
            return
        if self.action != "pose":
            visit.workspace.correct(shot.name, self._corrections()[self.action])
        elif self.pose < len(shot.state.poses):
            visit.workspace.correct(shot.name, Refit(shot.state.poses[self.pose]))

    def _corrections(self) -> dict[str, Correction]:
        return {
            "select": Click(self.points[0], "select"),
            "add-part": Click(self.points[0], "add"),
            "remove-part": Click(self.points[0], "remove"),
            "paint": Brush(tuple(self.points), self.radius, adds=True),
            "rub": Brush(tuple(self.points), self.radius, adds=False),
            "turn": Turn(self.angles),
            "refit": Refit(),
            "release": Release(),
            "undo": Undo(),
        }


class Texture(_Action):
    """Make results."""

    action: Literal["texture"]
    slots: list[Slot]

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        visit.workspace.texture(*self.slots)


class Make(_Action):
    """Make a product."""

    action: Literal["make"]
    order: Order

    def apply(self, visit: Visit, _: SharedResources) -> None:
        """Do it for `visit`."""
        visit.workspace.make(self.order)


class Button(_Action):
    """An action that needs nothing more said."""

    action: Literal["cancel", "example", "start-over", "go-back"]

    def apply(self, visit: Visit, resources: SharedResources) -> None:
        """Do it for `visit`, with a folder from `resources`."""
        if self.action == "cancel":
            visit.workspace.cancel()
        elif self.action == "go-back":
            visit.workspace.go_back()
        else:
            visit.workspace.begin(_example(resources) if self.action == "example" else Form())


def _example(resources: SharedResources) -> Form:
    """Its mask is put in as an alpha channel, so that nothing need be downloaded to mask it."""
    folder = resources.private_folder()
    picture = Image.open(_EXAMPLE / "locomotive.jpg")
    picture.putalpha(Image.open(_EXAMPLE / "locomotive_mask.png").convert("L"))
    picture.save(folder.path / "locomotive.png")
    shutil.copy(_EXAMPLE / "locomotive.glb", folder.path)
    return Form(Inputs((folder.upload("locomotive.glb"),), (folder.upload("locomotive.png"),)))


Action = Add | Rearrange | Set | Existing | ChoosePart | Fill | Correct | Texture | Make | Button
_ACTIONS: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="action")])


def perform(request: bytes, visit: Visit, resources: SharedResources) -> None:
    """Do the action whose JSON is `request` for `visit`, with the server's `resources`, unless it is done already."""
    try:
        action = _ACTIONS.validate_json(request)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"The request is not valid: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error
    with visit.acting:
        if action.id not in visit.done:
            action.apply(visit, resources)
            visit.done.append(action.id)
