"""Texture a scene, and write all that the page offers of the result."""

import shlex
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from texbender import InputError, Preview, Report, Result
from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.form import Settings, Slot
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Uploads
from texbender.progress import Listener
from texbender.toolkit import Asset


@dataclass(frozen=True, eq=False)
class Outcome:
    """A result, as files that the browser can fetch."""

    made_from: tuple[Any, ...]  # its scene's identity, and its settings
    glb: Path
    report: Report
    command: str
    warnings: list[str]
    subject: Asset
    preview: Path
    marked: Path  # the preview, with what no picture shows in magenta
    files: list[Path]  # the maps, the report, and whatever the command needs besides the uploads
    maps: list[Path]
    match: list[Path]  # the first picture and its re-render; empty if no picture was used
    next_picture: str  # HTML


@dataclass(frozen=True)
class _Sources:
    """A scene's pictures as the command line takes them."""

    arguments: list[str]
    files: dict[str, bytes]  # those that the visitor does not have yet

    @classmethod
    def of(cls, scene: Scene) -> "_Sources":
        """Corrections go through mask and camera files, so that the command gives the same."""
        files = {upload.name: upload.path.read_bytes() for upload in scene.uploads if upload.is_renamed}
        pictures: dict[str, list[str]] = {}  # each with its camera and its mask
        for number, shot in enumerate(scene.shots, 1):
            own = shot.state.correction_files()
            names = {
                "picture.png": f"view_{number}.png",
                "camera.json": f"camera_{number}.json",
                "mask.png": f"mask_{number}.png",
            }
            files |= {names[role]: data for role, data in own.items()}
            picture = names["picture.png"] if "picture.png" in own else shot.state.picture_name
            pictures[picture] = [names[role] if role in own else "auto" for role in ("camera.json", "mask.png")]
        arguments = list(map(_argument, pictures))
        for option, hints in zip(("--camera", "--mask"), zip(*pictures.values(), strict=True), strict=True):
            if set(hints) != {"auto"}:
                arguments += [word for hint in hints for word in (option, hint)]
        return cls(arguments, files)


class Texturer:
    """Makes one visitor's results."""

    def __init__(self, resources: SharedResources, uploads: Uploads) -> None:
        self._resources = resources
        self._uploads = uploads

    def textured(
        self, scene: Scene, settings: Settings, slot: Slot, listener: Listener, on_step: Callable[[Preview], None]
    ) -> Outcome:
        """Texture a scene, and write the files that the page offers.

        Args:
            scene: The mesh, with at least one shot.
            settings: The job's options.
            slot: Where the result is shown, which decides its name.
            listener: Told of each stage.
            on_step: Shown each step of a model.

        Returns:
            The result's files.
        """
        states = [shot.state for shot in scene.shots]
        is_waiting_for_help = any(state.is_corrected or not state.mask.any() for state in states)
        if all(state.verdict == "not used" for state in states) and is_waiting_for_help:
            raise InputError("No picture is placed. Click the object, or choose a pose.")
        listener("model", 0)
        model = self._resources.model_options(settings.method, settings.alpha)
        result = scene.session_for(listener).texture(on_step=on_step, **vars(settings), **model)
        self._hide_paths(result.report)
        listener("save", 0)
        return self._written(result, scene, settings, slot, _Sources.of(scene))

    def _hide_paths(self, report: Report) -> None:
        """Take the server's own paths out of `report`."""
        report["warnings"] = [self._uploads.scrubbed(warning) for warning in report["warnings"]]
        for view in report["views"]:
            view["image"] = self._uploads.scrubbed(view["image"])
        if generation := report["generation"]:
            report["model"] = Path(str(report["model"])).name
            generation["adapter"] = generation["adapter"] and Path(generation["adapter"]).name

    def _written(self, result: Result, scene: Scene, settings: Settings, slot: Slot, sources: _Sources) -> Outcome:
        folder = self._resources.served_folder()
        glb = folder / output_name(scene.mesh, slot)
        result.save(glb)
        extras = self._resources.served_folder()  # the visitor's own names may be any of ours
        for name, data in sources.files.items():
            (extras / name).write_bytes(data)
        (folder / "report.json").write_bytes(result.report_file())
        (folder / "preview.glb").write_bytes(result.preview_glb())
        (folder / "marked.glb").write_bytes(result.preview_glb(mark_unseen=True))
        maps = []
        with zipfile.ZipFile(folder / "maps.zip", "w") as archive:
            for name, data in result.map_files().items():
                archive.writestr(name, data)
                maps.append(Path(archive.extract(name, folder)))
        match = []
        if result.comparisons:
            comparison = result.comparisons[0]
            for name, pixels in (("picture.png", comparison.picture), ("render.png", comparison.render)):
                Image.fromarray(drawings.on_grey(pixels)).save(folder / name)
                match.append(folder / name)
        # The page gives each picture's verdict in its own words.
        verdicts = {self._uploads.scrubbed(text) for shot in scene.shots for text in shot.state.warnings}
        return Outcome(
            made_from=(scene.identity, settings),
            glb=glb,
            report=result.report,
            command=self._command(scene, settings, sources, glb.name),
            warnings=[warning for warning in result.warnings if warning not in verdicts],
            subject=result.subject,
            preview=folder / "preview.glb",
            marked=folder / "marked.glb",
            files=[folder / "maps.zip", folder / "report.json", *(extras / name for name in sources.files)],
            maps=maps,
            match=match,
            next_picture=wording.next_picture_html(result.report, scene),
        )

    def _command(self, scene: Scene, settings: Settings, sources: _Sources, output: str) -> str:
        """The command line that gives the same file. The server's own paths stay private."""
        words = ["texbender", "texture", _argument(scene.mesh.name), *sources.arguments, "-o", output]
        for option, names in (("--only", scene.inputs.only), ("--except", scene.inputs.exclude)):
            words += [word for name in names for word in (option, name)]
        if settings.method != "project":
            for key, value in self._resources.model_settings.items():
                if key != "device" and value not in (None, "auto"):
                    words += [f"--{key}", Path(str(value)).name]
        for key, value in vars(settings).items():
            if value != getattr(Settings(), key):
                words += [f"--{key.replace('_', '-')}", str(value)]
        return shlex.join(words)


def output_name(mesh: Path, slot: Slot = "main") -> str:
    """The name of the file that is made of `mesh` for `slot`."""
    return f"{mesh.stem.lstrip('-.')}_textured{'' if slot == 'main' else f'_{slot}'}.glb"


def _argument(name: str) -> str:
    """A file's `name` as a command takes it, even if it starts like an option."""
    return f"./{name}" if name.startswith("-") else name
