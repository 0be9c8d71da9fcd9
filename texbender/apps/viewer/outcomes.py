"""Texture a scene, and write all that the page offers of the result."""

import shlex
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from texbender.alignment.view import View
from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.form import Settings, Slot
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.uploads import Uploads
from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.texturing.inputs import PictureInput
from texbender.texturing.keeping import KeptViews
from texbender.texturing.memory import StageMemory
from texbender.texturing.pipeline import run_job
from texbender.texturing.preview import Preview
from texbender.texturing.result import Result


@dataclass(frozen=True, eq=False)
class Outcome:
    """A result, as files that the browser can fetch."""

    made_from: tuple[Any, ...]  # its scene's identity, and its settings
    glb: Path
    report: dict[str, Any]
    command: str
    warnings: list[str]
    mesh: Mesh
    preview: Path
    marked: Path  # the preview, with what no picture shows in magenta
    files: list[Path]  # the maps, the report, and whatever the command needs besides the uploads
    maps: list[Path]
    match: list[Path]  # the first picture and its re-render; empty if no picture was used
    next_picture: str  # HTML


@dataclass(frozen=True)
class _Sources:
    """A scene's pictures in a form that the command line can be given too."""

    identity: tuple[Any, ...]
    alignments: list[View]
    arguments: list[str]
    files: dict[str, bytes] = field(default_factory=dict)  # those that the visitor does not have yet


class Texturer:
    """Makes one visitor's results. It remembers its last job's stages, so that a small change repeats few of them."""

    def __init__(self, resources: SharedResources, uploads: Uploads) -> None:
        self._resources = resources
        self._uploads = uploads
        self._sources: _Sources | None = None
        self._memory = StageMemory()

    def textured(
        self, scene: Scene, settings: Settings, slot: Slot, progress: Progress, on_step: Callable[[Preview], None]
    ) -> Outcome:
        """Texture a scene, and write the files that the page offers.

        Args:
            scene: The mesh, with at least one shot.
            settings: The job's options.
            slot: Where the result is shown, which decides its name.
            progress: Told of each stage.
            on_step: Shown each step of a model.

        Returns:
            The result's files.
        """
        assert scene.aligner is not None and scene.asset.subject is not None
        if self._sources is None or self._sources.identity != scene.identity:
            self._sources = self._sources_of(scene, progress)
        sources = self._sources
        with progress.stage("model"):
            options = settings.options(**self._resources.model_options(settings.method, settings.alpha))
        self._memory.aligner = scene.aligner
        pictures = [PictureInput(alignment) for alignment in sources.alignments]
        result = run_job(scene.asset, pictures, options, progress, on_step, self._memory)
        self._hide_paths(result.report)
        with progress.stage("save"):
            return self._written(result, scene, settings, slot, sources)

    def _sources_of(self, scene: Scene, progress: Progress) -> _Sources:
        """The scene's pictures for a job.

        Corrections go through mask and camera files, so that the command gives the same.
        """
        assert scene.aligner is not None
        used = [shot for shot in scene.shots if shot.alignment.shows_mesh]
        is_automatic = scene.is_automatic and not any(shot.step.is_corrected for shot in scene.shots)
        if not used and not is_automatic:
            raise InputError("No picture is placed. Click the object, or choose a pose.")
        uploads = dict.fromkeys(shot.upload for shot in (scene.shots if is_automatic else used))
        files = {upload.path.name: upload.path.read_bytes() for upload in uploads if upload.is_renamed}
        if is_automatic:
            return _Sources(scene.identity, scene.alignments, [_argument(u.path.name) for u in uploads], files)
        kept = KeptViews(scene.aligner.surface.mesh, [shot.alignment for shot in used]).files()
        folder = self._uploads.new_folder()
        views = []
        pictures = []
        hints = []
        for number, shot in enumerate(used, 1):
            mask = folder / f"mask_{number}.png"
            camera = folder / f"camera_{number}.json"
            picture = folder / f"view_{number}.png" if shot.alignment.frame.crop else shot.upload.path
            for path, role in ((mask, "mask.png"), (camera, "camera.json"), (picture, "picture.png")):
                if path.parent == folder:
                    files[path.name] = kept[f"view{number}_{role}"]
                    path.write_bytes(files[path.name])
            views.append(PictureInput(picture, mask, camera).load())
            pictures.append(_argument(picture.name))
            hints += ["--camera", camera.name, "--mask", mask.name]
        return _Sources(scene.identity, scene.aligner.align(views, progress), pictures + hints, files)

    def _hide_paths(self, report: dict[str, Any]) -> None:
        """Take the server's own paths out of `report`."""
        report["warnings"] = [self._uploads.scrubbed(warning) for warning in report["warnings"]]
        for view in report["views"]:
            view["image"] = self._uploads.scrubbed(view["image"])
        if generation := report["generation"]:
            report["model"] = Path(report["model"]).name
            generation["adapter"] = generation["adapter"] and Path(generation["adapter"]).name

    def _written(self, result: Result, scene: Scene, settings: Settings, slot: Slot, sources: _Sources) -> Outcome:
        assert scene.aligner is not None and scene.asset.subject is not None
        folder = self._resources.served_folder()
        glb = folder / output_name(scene.asset.path, slot)
        result.save(glb)
        extras = self._resources.served_folder()  # the visitor's own names may be any of ours
        for name, data in sources.files.items():
            (extras / name).write_bytes(data)
        (folder / "report.json").write_bytes(result.report_file())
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
        verdicts = {self._uploads.scrubbed(text) for alignment in sources.alignments for text in alignment.warnings}
        return Outcome(
            made_from=(scene.identity, settings),
            glb=glb,
            report=result.report,
            command=self._command(scene, settings, sources, glb.name),
            warnings=[warning for warning in result.warnings if warning not in verdicts],
            mesh=scene.asset.subject.mesh_in(result.document),
            preview=drawings.write_preview(result.document, folder / "preview.glb"),
            marked=drawings.write_preview(drawings.with_invented_marked(result), folder / "marked.glb"),
            files=[folder / "maps.zip", folder / "report.json", *(extras / name for name in sources.files)],
            maps=maps,
            match=match,
            next_picture=wording.next_picture_html(result.report["surface"], scene),
        )

    def _command(self, scene: Scene, settings: Settings, sources: _Sources, output: str) -> str:
        """The command line that gives the same file. The server's own paths stay private."""
        words = ["texbender", "texture", _argument(scene.asset.path.name), *sources.arguments, "-o", output]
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
