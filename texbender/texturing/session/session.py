"""`texbender.Session`."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from texbender.alignment.aligner import MOST_FEW
from texbender.arrays import Array
from texbender.assets.loading import Asset, load_asset
from texbender.assets.pictures import PictureSource
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.names import listed
from texbender.assets.subject.parts import MeshPart
from texbender.capture.frame import Box, Frame, Point
from texbender.capture.inputs import CameraSource, check_frame_count
from texbender.capture.poses import pose_files, with_poses
from texbender.errors import InputError
from texbender.exports import ExportOptions
from texbender.files import PathLike
from texbender.jobs.done import digest_of
from texbender.jobs.outputs import Inputs, check_output
from texbender.parallel import in_threads
from texbender.progress import Listener, Progress
from texbender.renderers.lighting import Environment
from texbender.texturing.cache import Cache
from texbender.texturing.completers import planned_model
from texbender.texturing.filling.filling import read_fills
from texbender.texturing.inputs import Input
from texbender.texturing.keeping import KeptViews
from texbender.texturing.options import TextureOptions
from texbender.texturing.pipeline import Job, Pipeline
from texbender.texturing.precompiling import precompiling
from texbender.texturing.preview import Preview
from texbender.texturing.result import Result
from texbender.texturing.saving import Destination, option_files
from texbender.texturing.session import storage
from texbender.texturing.session.aligning import Shape
from texbender.texturing.session.entries import Entry, named_source, without_pose
from texbender.texturing.session.ledger import Ledger
from texbender.texturing.session.unseen import unseen_patches
from texbender.texturing.session.views import SessionView


class Session(Ledger):
    """A mesh, its pictures, the user's corrections and the options. Slow work waits until its result is asked for.

    A result depends only on those four, and never on the order of the calls or on what ran before. One thread at a
    time may use a session and its copies.

    Args:
        mesh: The file to texture.
        on_progress: Called with a stage's name and how far it has come. An exception from it stops the work.
        on_note: Called with anything worth reading before the work ends.
        **options: Any of `texbender.texture`'s that do not belong to one picture.
    """

    _asset: Asset

    def __init__(
        self,
        mesh: PathLike | Asset,
        *,
        on_progress: Listener | None = None,
        on_note: Callable[[str], None] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(on_progress, on_note)
        self._options = TextureOptions().changed(**options)
        self._next_number = 0
        self._pose_files: tuple[Path, ...] = ()
        self._stored: storage.Stored | None = None  # what it was loaded from
        self._environments = Cache[Environment]()
        self._pipeline = Pipeline()
        self.replace_mesh(mesh)

    # The mesh and the options.

    @property
    def options(self) -> TextureOptions:
        """Those in force. `configure` changes them."""
        return self._options

    @property
    def asset(self) -> Asset:
        """The mesh's file, as it was read."""
        return self._asset

    @property
    def sphere(self) -> tuple[Array, float]:
        """The centre [3] and the radius of the object, without any floor or collider, in the file's frame."""
        parts = self._shape.parts
        if not self._options.only and not self._options.exclude:
            return self._shape.likeliest.mesh.centre, self._shape.likeliest.mesh.radius
        return parts.scene.centre, parts.scene.radius

    @property
    def part_names(self) -> list[str]:
        """The names of the mesh's nodes and materials, which `only` and `exclude` take."""
        return list(dict.fromkeys(name for own in self._shape.parts.names for name in (own.node, own.material) if name))

    @property
    def parts(self) -> list[MeshPart]:
        """All that `only`, `exclude` and `fill` can name: nodes, materials, and then loose shells by falling area."""
        return self._shape.parts.listed()

    @property
    def triangles(self) -> Array:
        """[F, 3, 3]: the corners of the whole file's faces, in its own frame. Each of `parts` has their numbers."""
        scene = self._shape.parts.scene
        return scene.vertices[scene.faces]

    @property
    def has_texture(self) -> bool:
        """Whether the mesh has a look of its own for `existing` to match or keep."""
        return self._shape.likeliest.mesh.is_textured

    @property
    def mesh_warnings(self) -> list[str]:
        """What could not be read of the mesh's file."""
        return list(self._asset.warnings)

    @property
    def files(self) -> list[Path]:
        """Every file that it reads, and every file that its mesh names. Saving replaces none of them."""
        own = [file for source in dict.fromkeys(entry.source for entry in self._entries) for file in source.files]
        return [*self._mesh_files, *own, *self._pose_files, *(file.absolute() for file in option_files(self._options))]

    def configure(self, **options: Any) -> None:
        """Change some `options`, until they are changed again. If one is wrong, none changes."""
        changed = self._options.changed(**options)
        with self._working() as progress:
            if changed.fill != self._options.fill:
                read_fills(self._shape.parts, changed)
            if self._shape.suits(changed):
                shape = self._shape.for_options(changed)
            else:
                with progress.stage("load"):
                    shape = Shape(self._asset, changed)
        if shape is not self._shape:
            self._shape = shape
            self._states = {}
        self._options = changed

    def replace_mesh(self, mesh: PathLike | Asset, **options: Any) -> None:
        """Texture another `mesh`, with any changes to the `options`, such as the names of its parts.

        Corrected masks stay. Poses that were chosen for the old mesh are searched for again.
        """
        changed = self._options.changed(**options)
        with self._working() as progress, progress.stage("load"):
            asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
            shape = Shape(asset, changed)
            read_fills(shape.parts, changed)
        self._options = changed
        self._asset = asset
        self._shape = shape
        self._mesh_files = [file.absolute() for file in (asset.path, *asset.side_files, *asset.missing_files)]
        self._entries = tuple(map(without_pose, self._entries))
        self._states = {}
        self._undos = {}

    # The pictures.

    def add(
        self,
        source: PictureSource,
        *,
        mask: PictureSource | None = None,
        camera: CameraSource | None = None,
        at: Point | None = None,
        box: Box | None = None,
        name: str | None = None,
    ) -> SessionView:
        """Read and check a picture, a folder of pictures or a video.

        Args:
            source: Its path, or a Pillow image, or an RGB or RGBA array.
            mask: White on the object.
            camera: A known camera, or its file.
            at: A pixel (x, y) on the object.
            box: A box (x0, y0, x1, y1) around it.
            name: What messages and the report call it, in place of its path.

        Returns:
            Its view, or the first of them. `views` has them all.
        """
        first = len(self._entries)
        self.extend([Input(source, mask, camera, at, box)], [name])
        return SessionView(self, self._entries[first].key)

    def extend(self, inputs: Sequence[Input], names: Sequence[str | None] = ()) -> None:
        """`add` several `inputs`, under any `names`, and read them side by side. If one is bad, none is added."""
        check_frame_count(len(self._entries) + len(inputs))
        with self._working() as progress, progress.stage("load"):
            found = list(in_threads(lambda given: given.frames(progress.advance), inputs))
        entries = list(self._entries)
        number = self._next_number
        for given, frames, name in zip(inputs, found, names or [None] * len(inputs), strict=True):
            source, named = named_source(given, frames, name, number)
            entries += [Entry(number + position, source, frame) for position, frame in enumerate(named)]
            number += len(frames)
        check_frame_count(len(entries))
        _refuse_blanks([frame for frames in found for frame in frames], len(entries))
        self._entries = tuple(entries)
        self._next_number = number

    def set_poses(self, path: PathLike) -> None:
        """Give the pictures that were added their poses, from the COLMAP model or the transforms.json at `path`."""
        with self._working() as progress, progress.stage("load"):
            posed = with_poses([entry.given for entry in self._entries], path)
            if unposed := [frame.name for frame in posed if frame.posed is None]:
                progress.note(f"{path} has no pose for {listed(unposed)}, so those are searched for.")
        self._entries = tuple(replace(entry, given=frame) for entry, frame in zip(self._entries, posed, strict=True))
        self._pose_files = tuple(file.absolute() for file in pose_files(path))
        self._states = {}
        self._undos = {}

    def remove(self, what: SessionView | PictureSource) -> None:
        """Remove `what`: one view, or all that was added from one path, image or name."""
        if isinstance(what, SessionView):
            key = self._entry_for(what._key).key
            unwanted = [entry for entry in self._entries if entry.key == key]
        else:
            unwanted = [entry for entry in self._entries if entry.source.is_called(what)]
        if not unwanted:
            raise InputError(f"The session holds nothing from {what if isinstance(what, str | Path) else 'that'}.")
        self._entries = tuple(entry for entry in self._entries if entry not in unwanted)
        gone = {entry.key for entry in unwanted}
        self._states = {key: state for key, state in self._states.items() if state._entry.key not in gone}
        self._undos = {key: undos for key, undos in self._undos.items() if key not in gone}

    def reorder(self, sources: Sequence[PictureSource]) -> None:
        """Put the pictures from these `sources`, given as for `remove`, first and in this order."""

        def rank(entry: Entry) -> int:
            return next((rank for rank, source in enumerate(sources) if entry.source.is_called(source)), len(sources))

        self._entries = tuple(sorted(self._entries, key=rank))

    @property
    def views(self) -> list[SessionView]:
        """One for each picture, key frame of a video and view of a sheet. Reading this aligns them."""
        return [SessionView(self, key) for key in self._settle()]

    def view(self, name: str) -> SessionView:
        """The view whose state has this `name`."""
        for states in (lambda: self._states, self._settle):
            if key := next((key for key, state in states().items() if state.name == name), None):
                return SessionView(self, key)
        raise InputError(f"The session has no view called {name}.")

    def unseen_patches(self) -> Array:
        """[P, 3, 3]: small triangles in the file's frame, strewn over the surface that no picture shows.

        It is a quick guide to where one more picture is needed. Asking for it aligns the pictures.
        """
        self._settle()
        match = self._shape.aligned(self._entries, Progress()).match
        return unseen_patches(match.aligner.surface, match.views)

    @property
    def revision(self) -> object:
        """Equal for a session and its copies while their mesh, parts, pictures and corrections are the same."""
        return self._shape, self._entries

    # Results.

    def check_outputs(self, path: PathLike, **more: Any) -> None:
        """Raise now the InputError that `Result.save` would raise for `path` and `more`, after the slow work."""
        paths = {name: more.pop(name, None) for name in ("report", "maps", "keep")}
        Destination(path, **paths, export=ExportOptions(**more)).check(Inputs(self._protected))

    def texture(self, *, on_step: Callable[[Preview], None] | None = None, **options: Any) -> Result:
        """Texture the mesh, and rerun only the stages that a change has affected.

        Args:
            on_step: Called with a preview of each of a model's steps.
            **options: As for `configure`. They stay in force.

        Returns:
            The textured asset and its report. Nothing is written until `save` is called on it.
        """
        self.configure(**options)
        chosen = self._options
        if not self._entries and not chosen.fill:
            raise InputError("Give at least one picture, or a fill.")
        with self._working() as progress, precompiling(), ExitStack() as unwrapping:
            with progress.stage("load"):
                for warning in self._asset.warnings:
                    progress.warn(warning)
                environment = self._environment(progress)
                # These are checked, and begun in the background, before the slow alignment.
                subject = self._shape.expected_subject(self._entries)
                fills = read_fills(self._shape.parts, chosen)
                if chosen.existing == "match" and not self.has_texture:
                    progress.note("The mesh has no texture to match, so it gets a new one.")
                    chosen = replace(chosen, existing="replace")
                model = planned_model(subject.mesh, chosen, progress, on_step) if self._entries else None
            finished_atlas = None
            if self._entries:
                finished_atlas = unwrapping.enter_context(self._pipeline.unwrapping(subject.mesh, chosen))
            alignment = self._shape.aligned(self._entries, progress)
            match = alignment.match
            if alignment.failures and not any(view.shows_mesh for view in match.views):
                raise alignment.failures[0]
            if match.subject is not subject:
                unwrapping.close()
                model = planned_model(match.subject.mesh, chosen, progress, on_step)
                finished_atlas = unwrapping.enter_context(self._pipeline.unwrapping(match.subject.mesh, chosen))
            _announce(match.subject, progress)
            scene = self._shape.parts.scene
            job = Job(match, environment, finished_atlas, model, chosen, alignment.touch_ups, scene, fills)
            done = self._pipeline.run(job, progress)
        self._seconds = {}
        kept = KeptViews(match.subject.mesh, match.views)
        asset = Asset(self._asset.path, done.painted.document, done.mesh)
        return Result(
            asset.document,
            [page.maps for page in done.painted.pages],
            copy.deepcopy(done.report),
            self._protected,
            done.comparisons,
            kept,
            asset,
            [page.origins for page in done.painted.pages],
        )

    def copy(self) -> "Session":
        """A session that starts alike and changes by itself. It costs nothing, and the two share finished work."""
        other = copy.copy(self)
        other._states = dict(self._states)
        other._undos = dict(self._undos)
        other._seconds = dict(self._seconds)
        return other

    def save(self, path: PathLike) -> None:
        """Write the mesh, the pictures, the corrections and the options to one .texbender file at `path`."""
        check_output(path, (storage.SUFFIX,), Inputs(self.files))
        with self._working():
            storage.write(path, self._asset, self._entries, self._options)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        on_progress: Listener | None = None,
        on_note: Callable[[str], None] | None = None,
        **options: Any,
    ) -> "Session":
        """Open a session that `save` wrote. It needs none of the files that it was made from.

        Args:
            path: The .texbender file.
            on_progress: As for a new session.
            on_note: Likewise.
            **options: In place of the stored ones. A completer or a loaded model is not stored, and must be given.

        Returns:
            The session.
        """
        stored = storage.read(path, options)
        session = cls(stored.asset, on_progress=on_progress, on_note=on_note, **vars(stored.options))
        session._stored = stored
        session._mesh_files = []
        session._entries = stored.entries
        session._next_number = max((entry.number + 1 for entry in stored.entries), default=0)
        return session

    @property
    def _protected(self) -> list[Path]:
        """The files that no result may replace."""
        return [*self.files, *([self._stored.path] if self._stored else [])]

    def _environment(self, progress: Progress) -> Environment | None:
        if (light := self._options.light) is None:
            return None
        return self._environments.get(digest_of(light), lambda _: Environment.load(light), progress)


def _announce(subject: Subject, progress: Progress) -> None:
    """Say what keeps its old look, unless the user asked for that."""
    for why in dict.fromkeys(entry["why"] for entry in subject.left_out if entry["kind"] != "not chosen"):
        nodes = listed([entry["node"] for entry in subject.left_out if entry["why"] == why])
        progress.note(f"Left as it was, in {nodes}: {why}. --only '*' textures everything.")


def _refuse_blanks(frames: list[Frame], total: int) -> None:
    """A capture of `total` frames leaves its blank ones out. Among a few pictures, one is a mistake."""
    blanks = [frame for frame in frames if frame.is_blank]
    if blanks and (total <= MOST_FEW or len(blanks) == total):
        raise InputError(f"{blanks[0].name} is blank: it has one colour all over.")
