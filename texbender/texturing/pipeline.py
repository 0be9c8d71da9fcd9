"""The stages from aligned pictures to the textured file. Each reruns only when something that it reads has changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texbender.appearance.observation import Seen
from texbender.arrays import Array
from texbender.assets.atlas import Atlas, preparing_atlas
from texbender.assets.glow import glow_changes
from texbender.assets.mesh import Mesh
from texbender.assets.patch import Maps, patch
from texbender.assets.subject.carving import Subject
from texbender.capture.frame import Frame
from texbender.completion.completer import Completed, Completer, CompletionTask, complete_in_turn
from texbender.completion.inpainter import Inpainter
from texbender.fusion.evidence import Evidence
from texbender.geometry.up import up_axis
from texbender.material import COLUMNS, Material
from texbender.parallel import in_background
from texbender.progress import Progress
from texbender.renderers.lighting import Environment
from texbender.texturing.bake import Canvas, bake
from texbender.texturing.cache import Cache
from texbender.texturing.delighting import gather_evidence
from texbender.texturing.editing import Painted, PaintedPage, edit
from texbender.texturing.existing.brush import brush_of
from texbender.texturing.existing.coverage import described_edit, described_stroke
from texbender.texturing.existing.likeness import shows_same_object
from texbender.texturing.existing.matcher import Matched, Matcher
from texbender.texturing.existing.touch_ups import TouchUp
from texbender.texturing.filling.filling import Fill, filled, same_parts
from texbender.texturing.matching import Match
from texbender.texturing.options import TextureOptions
from texbender.texturing.projection import face_priority, read_pictures
from texbender.texturing.report import Comparison, Report, describe_views, start_comparing
from texbender.texturing.sharing import contested_faces, unshared
from texbender.texturing.tiles import Enlarger, working_atlas

_ALPHA_MODES = {"opaque": "OPAQUE", "generate": "BLEND"}


@dataclass(frozen=True)
class Job:
    """What the stages work from."""

    match: Match
    environment: Environment | None
    finished_atlas: Callable[[Progress], Atlas] | None  # None without pictures
    model: Completer | None
    options: TextureOptions
    touch_ups: Mapping[Frame, TouchUp]  # of those pictures that are painted renders
    scene: Mesh  # the whole file
    fills: Sequence[Fill]  # on that scene's faces


@dataclass(frozen=True)
class Textured:
    """The maps, the document that holds them, and the account of them."""

    mesh: Mesh  # the subject's, with the new maps
    painted: Painted
    comparisons: list[Comparison]
    report: Report


@dataclass(frozen=True)
class _Made:
    """What the pictures have made of the file."""

    subject: Subject
    painted: Painted
    report: dict[str, Any]  # its entries, such as the completers'


@dataclass(frozen=True)
class _Layout:
    """The texels, after any parts that must look different have got their own, and what the pictures show of them."""

    subject: Subject
    atlas: Atlas
    priority: Array  # [F]: how well each face is seen
    canvas: Canvas
    seen: Seen


@dataclass(frozen=True)
class _Baked:
    """The maps at their working size."""

    subject: Subject
    maps: list[Maps]
    origins: list[Array]
    enlarger: Enlarger
    report: dict[str, Any]  # the completers' entries


class _Same:
    """A cache key that stands for these very objects, and keeps them alive."""

    def __init__(self, *objects: object) -> None:
        self._objects = objects

    def __hash__(self) -> int:
        return hash(tuple(map(id, self._objects)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and list(map(id, self._objects)) == list(map(id, other._objects))


class Pipeline:
    """Runs jobs, and keeps the last result of each stage. A result is the same whatever ran before."""

    def __init__(self) -> None:
        self._atlases = Cache[Atlas]()
        self._evidence = Cache[Evidence]()
        self._canvases = Cache[Canvas | None]()
        self._layouts = Cache[_Layout]()
        self._inpaintings = Cache[Completed]()

    @contextmanager
    def unwrapping(self, mesh: Mesh, options: TextureOptions) -> Iterator[Callable[[Progress], Atlas]]:
        """Lay out `mesh`'s UVs for `options` in the background. The block gives a function that waits for them."""
        key = (_Same(mesh), options.uv, options.texture_size)
        if key in self._atlases:
            yield lambda progress: self._atlases.get(key, _never, progress)
            return
        with preparing_atlas(mesh, options.uv, options.texture_size) as finished:
            yield lambda progress: self._atlases.get(key, finished, progress)

    def run(self, job: Job, progress: Progress) -> Textured:
        """Texture the `job`'s subject. `progress` is told of each stage, and of all warnings."""
        match = job.match
        options = job.options
        subject = match.subject
        surface = match.aligner.surface
        with progress.stage("light"):
            pictures = [view for view in match.views if view.frame not in job.touch_ups]
            evidence = self._evidence.get(
                (_Same(match, job.environment), options.texture_size, options.metallic, options.roughness),
                lambda _: gather_evidence(match.aligner, pictures, job.environment, options),
                progress,
            )
        compare = start_comparing(subject.mesh, match.aligner.visibility, evidence.observations)
        made = _Made(subject, Painted(subject.document, []), {})
        if job.finished_atlas:
            with progress.stage("unwrap"):
                atlas = job.finished_atlas(progress)
            paint = _touched_up if options.existing == "keep" else self._repainted
            made = paint(job, atlas, evidence, progress)
        painted = made.painted
        with progress.stage("check"):
            textured = made.subject.mesh_in(painted.document)
            comparisons = compare(textured)
        cameras = [view.camera for view in match.views if view.shows_mesh]
        up = made.report.get("up") or up_axis(surface, cameras, options.up).round(4).tolist()
        if job.fills:
            with progress.stage("bake"):
                placing = subject.mesh.radius, np.array(up)
                painted = filled(painted, job.scene, job.fills, placing, options, progress)
                textured = same_parts(textured, painted.document)
        entries: Any = {
            "model": None,
            "method": "project",
            "generation": None,
            **(made.report or described_edit(textured, job.fills, job.scene)),
            "up": up,
            "completer": None if options.completer is None else type(options.completer).__name__,
            "existing": options.existing,
            "light_fixed_to": evidence.anchor,
            "could_match": _offer_match(job, evidence, progress),
            "seed": options.seed,
            "left_out": made.subject.left_out,
            "maps": [
                {"size": page.maps.base_colour.shape[1], "uv": "new" if page.is_new else "kept"}
                for page in painted.pages
            ],
            "seconds": {stage: round(seconds, 2) for stage, seconds in progress.seconds.items()},
            "warnings": progress.warnings,
            "views": describe_views(made.subject.mesh, match.views, evidence, comparisons),
        }
        entries["surface"] = {"kept": 0.0} | entries["surface"]
        for view, entry in zip(match.views, entries["views"], strict=True):
            if view.frame in job.touch_ups:
                entry["use"]["role"] = "texture"
        return Textured(textured, painted, comparisons, entries)

    def _repainted(self, job: Job, atlas: Atlas, evidence: Evidence, progress: Progress) -> _Made:
        """Every texel is made anew."""
        baked = self._bake(job, atlas, evidence, progress)
        subject = baked.subject
        atlas = baked.enlarger.atlas
        if baked.enlarger.is_needed(baked.maps):  # the full maps need the memory that these hold
            for cache in (self._canvases, self._layouts, self._inpaintings):
                cache.clear()
        with progress.stage("bake"):
            maps = baked.enlarger.enlarged(baked.maps, progress)
            glows = glow_changes(subject.mesh, progress.warn)
            document = patch(subject.document, atlas, maps, _ALPHA_MODES.get(job.options.alpha), glows, progress.warn)
        pages = list(map(PaintedPage, maps, baked.origins, [page.is_new for page in atlas.pages]))
        return _Made(subject, Painted(document, pages), baked.report)

    def _bake(self, job: Job, atlas: Atlas, evidence: Evidence, progress: Progress) -> _Baked:
        with progress.stage("project"):
            layout = self._layouts.get(
                _Same(evidence, atlas), lambda own: self._lay_out(job, atlas, evidence, own), progress
            )
        in_background(lambda: layout.canvas.padding)  # planning the unseen side leaves cores free for this
        task = _task(job, layout, evidence, progress)
        task, completed, copied = self._complete(job, layout, task)
        mesh = layout.subject.mesh
        uses_pictures = job.options.refine or job.model is None
        enlarger = Enlarger(
            surface=task.surface,
            atlas=layout.atlas,
            priority=layout.priority,
            evidence=evidence if uses_pictures else None,
            stored_alpha=mesh.stored_alpha if _keeps_alpha(mesh, job.options) else None,
        )

        def origins_at(part: slice) -> Array:
            pictured = task.pictured(part)
            origins = np.zeros((len(pictured), 3), np.float32)
            if uses_pictures:
                origins[:, 0] = pictured
                origins[:, 2 if job.options.existing == "match" else 1] = (1 - pictured) * copied[part]
            return origins

        with progress.stage("bake"):
            material = _with_files_own(completed.material, mesh, layout.canvas, job.options)
            maps, origins = bake(layout.canvas, material, task.seen, origins_at)
        keeps_metal_rough = completed.report["finish"].get("kept") and not job.options.given_channels
        if keeps_metal_rough and job.options.completer is None:
            maps = [replace(own, keeps_metal_rough=True) for own in maps]
        return _Baked(layout.subject, maps, origins, enlarger, completed.report | {"up": task.up.round(4).tolist()})

    def _lay_out(self, job: Job, atlas: Atlas, evidence: Evidence, progress: Progress) -> _Layout:
        """Parts that share their texels are separated first, if the pictures show them to differ."""
        options = job.options
        subject = job.match.subject
        surface = job.match.aligner.surface
        priority = face_priority(surface, evidence)
        if (contested := contested_faces(surface, atlas, evidence, priority)).any():
            document = None if options.uv == "keep" else unshared(subject.document, subject.mesh, contested)
            outcome = "got texels of their own" if document else "look alike all the same"
            progress.warn(
                f"Instances or mirrored parts shared their texels, but differ in the pictures. They {outcome}."
            )
            if document:
                subject = replace(subject, document=document, mesh=subject.mesh_in(document))
                with preparing_atlas(subject.mesh, options.uv, options.texture_size, contested) as finished_atlas:
                    atlas = finished_atlas(progress)
        working = working_atlas(atlas)
        canvas = self._canvases.get(
            _Same(surface, atlas), lambda _: Canvas.for_any_pictures(surface, working), progress
        )
        canvas = canvas or Canvas.over(surface, working, priority)
        return _Layout(subject, atlas, priority, canvas, read_pictures(surface, canvas, evidence))

    def _complete(self, job: Job, layout: _Layout, task: CompletionTask) -> tuple[CompletionTask, Completed, Array]:
        """Inpaint what no picture shows. Then the user's completer, or a model, has its say.

        Returns the task, less what a seam has left out of the pictures; the answer; and [P], how far each unseen colour
        in that is still a copy of a seen one, or of the old one.
        """
        options = job.options
        with task.progress.stage("complete"):
            inpainter = Matcher() if options.existing == "match" else Inpainter(is_plain=options.unseen == "plain")
            inpainted = self._inpaintings.get(
                (_Same(layout), inpainter, options.seed, options.up),
                lambda own: inpainter.complete(replace(task, progress=own)),
                task.progress,
            )
            seen = inpainted.seen if isinstance(inpainted, Matched) else task.seen
            task = replace(task, earlier=inpainted, seen=seen)
            copied = np.broadcast_to(inpainted.confidence, len(task.face))
            if options.completer is not None:
                own = complete_in_turn([options.completer], task)
                is_recoloured = own.material["base_color"] is not inpainted.material["base_color"]
                return task, own, copied * (1 - own.confidence) if is_recoloured else copied
        return task, complete_in_turn([job.model], task) if job.model else inpainted, copied


def _touched_up(job: Job, atlas: Atlas, evidence: Evidence, progress: Progress) -> _Made:
    """Only the texels that the pictures cover change."""
    subject = job.match.subject
    surface = job.match.aligner.surface
    with progress.stage("bake"):
        brush = brush_of(surface, list(job.touch_ups.values()), evidence)
        painted = edit(subject.document, surface, atlas, brush, job.options, progress)
    if not painted.pages:
        progress.warn("The pictures change nothing on the mesh, so it is as it was.")
    return _Made(subject, painted, described_stroke(surface, brush))


def _offer_match(job: Job, evidence: Evidence, progress: Progress) -> bool:
    """Say that `match` is there, if the texture that was replaced plainly shows the same object."""
    if job.options.existing != "replace" or not shows_same_object(job.match.aligner.surface, evidence):
        return False
    progress.note("The mesh's own texture shows the same object. --existing match keeps it where no picture sees.")
    return True


def _never(_: Progress) -> Atlas:
    raise AssertionError("The atlas was in the cache.")


def _task(job: Job, layout: _Layout, evidence: Evidence, progress: Progress) -> CompletionTask:
    aligner = job.match.aligner
    cameras = [view.camera for view in job.match.views if view.shows_mesh]
    return CompletionTask(
        surface=aligner.surface,
        face=layout.canvas.face,
        weights=layout.canvas.weights,
        points=layout.canvas.points,
        seen=layout.seen,
        evidence=evidence,
        views=job.match.views,
        symmetries=lambda: aligner.symmetries,
        seed=job.options.seed,
        progress=progress,
        up=up_axis(aligner.surface, cameras, job.options.up),
    )


def _keeps_alpha(mesh: Mesh, options: TextureOptions) -> bool:
    return options.alpha == "keep" and any(mesh.material_of(part).alpha_mode != "OPAQUE" for part in mesh.painted)


def _with_files_own(completed: Material, mesh: Mesh, canvas: Canvas, options: TextureOptions) -> Material:
    """What no picture can tell comes from the file: its cut-outs, and its glass. The user's values overrule all."""
    material = {name: values for name, values in completed.items() if name != "alpha" or options.alpha == "generate"}
    if _keeps_alpha(mesh, options):
        material["alpha"] = mesh.stored_alpha(canvas.face, canvas.weights)
    if options.alpha != "opaque" and any(mesh.material_of(part).transmission for part in mesh.painted):
        glass = mesh.transmission(canvas.face, canvas.weights) > 0
        old = mesh.attributes(canvas.face, canvas.weights)
        for name in ("metallic", "roughness"):
            material[name] = np.where(glass, old[:, COLUMNS[name]], material[name])
    for name, value in options.given_channels.items():
        material[name] = np.broadcast_to(np.float32(value), len(canvas.face))
    return material
