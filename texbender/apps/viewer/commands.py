"""The command that gives the same file as the page, and every file that it names."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from texbender.apps.viewer.form import SESSION_SUFFIX, Settings
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Upload


@dataclass(frozen=True)
class Command:
    """A line for a shell."""

    text: str
    files: dict[str, Path | bytes] | None  # files and folders by name; None if it needs just the session file


def session_name(scene: Scene) -> str:
    """What `scene`'s session file is called."""
    return stem_of(scene.mesh.session.asset.path) + SESSION_SUFFIX


def stem_of(mesh: Path) -> str:
    """The start of the names of the files that are made of `mesh`."""
    return mesh.stem.lstrip("-.") or "mesh"


def command_for(scene: Scene, settings: Settings, model_settings: dict[str, Any], output: str) -> Command:
    """The command that makes `output` of `scene`, with `settings` and the server's `model_settings`.

    The command line cannot correct one frame of a video or a folder, so such a job runs from its session file.
    """
    model = {
        name: value if isinstance(value, int) else Path(value).name  # the server's own paths stay private
        for name, value in model_settings.items()
        if name != "device" and value not in (None, "auto") and settings.method != "project"
    }
    inputs = scene.inputs
    is_stored = inputs.is_from_session or any(upload.path is None for upload in inputs.pictures)
    if is_stored or any(shot.state.is_corrected and shot.state.is_one_of_many for shot in scene.shots):
        options = ", ".join(f"{name}={value!r}" for name, value in model.items())
        program = f"import texbender as t; t.Session.load({session_name(scene)!r}).texture({options}).save({output!r})"
        is_plain = not set(program) & set('"$`\\!')
        return Command(f'python -c "{program}"' if is_plain else shlex.join(["python", "-c", program]), None)

    files: dict[str, Path | bytes] = {upload.name: upload.file for upload in inputs.mesh_files}

    def included(name: str, content: Path | bytes) -> str:
        name = Upload(name).renamed(files).name
        files[name] = content
        return _argument(name)

    words = ["texbender", "texture", _argument(_mesh_argument(scene)), *_pictures(scene, included), "-o", output]
    for option, names in (("--only", inputs.only), ("--except", inputs.exclude)):
        words += [word for name in names for word in (option, name)]
    if inputs.existing != "replace":
        words += ["--existing", inputs.existing]
    for part, value in settings.fill:
        words += ["--fill", f"{part}={value if isinstance(value, str) else included(value.name, value.file)}"]
    changed = {name: value for name, value in vars(settings).items() if value != getattr(Settings, name)}
    for name, setting in (model | changed).items():
        if name != "fill":
            words += [f"--{name.replace('_', '-')}", str(setting)]
    return Command(shlex.join(words), files)


def _mesh_argument(scene: Scene) -> str:
    """The mesh's path among the uploads, or else that of the zip that held it."""
    assert scene.mesh.folder is not None
    relative = scene.mesh.session.asset.path.relative_to(scene.mesh.folder.path)
    uploads = scene.inputs.mesh_files
    if any(
        upload.name == relative.parts[0] and upload.file.joinpath(*relative.parts[1:]).exists() for upload in uploads
    ):
        return relative.as_posix()
    archives = (Path(upload.name, path.relative_to(upload.file)) for upload in uploads for path in _all_of(upload.file))
    return next(path.as_posix() for path in archives if path.suffix.lower() == ".zip")


def _all_of(path: Path) -> list[Path]:
    return [path, *path.rglob("*")]


def _pictures(scene: Scene, included: Callable[[str, Path | bytes], str]) -> list[str]:
    """The pictures and their hints. Corrections go through mask and camera files, which are `included` too."""
    rows = []  # each picture, with its camera and its mask
    for upload in scene.inputs.pictures:
        states = [shot.state for shot in scene.shots if shot.state.source == upload.name]
        if states[0].is_one_of_many:
            rows.append([included(upload.name, upload.file), "auto", "auto"])
            continue
        for own in (state.correction_files() for state in states):
            number = len(rows) + 1
            is_cut_from_sheet = "picture.png" in own
            picture = (f"view_{number}.png", own["picture.png"]) if is_cut_from_sheet else (upload.name, upload.file)
            roles = {"camera.json": f"camera_{number}.json", "mask.png": f"mask_{number}.png"}
            hints = [included(name, own[role]) if role in own else "auto" for role, name in roles.items()]
            rows.append([included(*picture), *hints])
            if not is_cut_from_sheet:
                break
    words = [row[0] for row in rows]
    for column, option in enumerate(("--camera", "--mask"), 1):
        if any(row[column] != "auto" for row in rows):
            words += [word for row in rows for word in (option, row[column])]
    return words


def _argument(name: str) -> str:
    """A file's `name` as a command takes it, even if it starts like an option."""
    return f"./{name}" if name.startswith("-") else name
