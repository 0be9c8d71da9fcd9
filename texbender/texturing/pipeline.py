"""The main job: a mesh and pictures in, the same file out, textured."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texbender.alignment.view import View
from texbender.arrays import Array
from texbender.assets.atlas import Atlas, preparing_atlas
from texbender.assets.glow import glow_changes
from texbender.assets.gltf import Document
from texbender.assets.loading import Asset, load_asset
from texbender.assets.mesh import Mesh
from texbender.assets.patch import Maps, patch
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.finding import SceneParts
from texbender.assets.subject.names import listed
from texbender.capture.frame import Frame
from texbender.files import PathLike
from texbender.fusion.evidence import Evidence
from texbender.parallel import in_background, in_threads, single_threaded_blas
from texbender.progress import Progress
from texbender.renderers.lighting import Environment
from texbender.texturing.bake import Canvas, bake
from texbender.texturing.delighting import gather_evidence
from texbender.texturing.inputs import PictureInput
from texbender.texturing.keeping import KeptViews
from texbender.texturing.matching import Match, match_known, match_subject
from texbender.texturing.memory import Basis, StageMemory
from texbender.texturing.options import TextureOptions
from texbender.texturing.painting import Painter, Painting
from texbender.texturing.precompiling import precompiling
from texbender.texturing.preview import Preview
from texbender.texturing.projection import face_priority
from texbender.texturing.report import Comparison, describe_views, start_comparing
from texbender.texturing.result import Result
from texbender.texturing.saving import job_files
from texbender.texturing.sharing import contested_faces, unshared

_ALPHA_MODES = {"opaque": "OPAQUE", "generate": "BLEND"}


@dataclass(frozen=True)
class _Job:
    """What every stage may need."""

    options: TextureOptions
    progress: Progress
    on_step: Callable[[Preview], None] | None
    memory: StageMemory

    def painter_for(self, mesh: Mesh) -> Painter:
        return Painter.planned(mesh, self.options, self.progress, self.on_step)


@dataclass(frozen=True)
class _Loaded:
    """Every input, read and checked."""

    asset: Asset
    subject: Subject  # as the file alone suggests it
    parts: SceneParts | None  # for other guesses at the subject; None if the subject came settled
    views: list[Frame | View]
    environment: Environment | None
    painter: Painter


@dataclass(frozen=True)
class _Aligned:
    """The pictures with their cameras and light, and the mesh's UVs."""

    match: Match
    evidence: Evidence
    atlas: Atlas
    painter: Painter


@dataclass(frozen=True)
class _Layout:
    """The texels to paint, after any parts that must look different have got their own."""

    subject: Subject
    atlas: Atlas
    canvas: Canvas


@dataclass(frozen=True)
class _Finished:
    """The maps, and the document that holds them."""

    subject: Subject
    atlas: Atlas
    maps: list[Maps]
    document: Document
    report: dict[str, Any]  # the painting's entries


def run_job(
    mesh: PathLike | Asset,
    pictures: Sequence[PictureInput],
    options: TextureOptions,
    progress: Progress,
    on_step: Callable[[Preview], None] | None = None,
    memory: StageMemory | None = None,
) -> Result:
    """Texture a mesh so that it looks like the pictures.

    Args:
        mesh: The file, or the asset that was loaded from it.
        pictures: Each with its hints, the best one first.
        options: The job's choices.
        progress: Told of each stage, and of all warnings.
        on_step: Shown each step of a model.
        memory: A stage that it knows from an earlier job is not run again. The result is the same either way.

    Returns:
        The textured asset and its report.
    """
    with precompiling(), single_threaded_blas():
        job = _Job(options, progress, on_step, memory or StageMemory())
        loaded = _load(mesh, pictures, job)
        aligned = _align(loaded, job)
        match = aligned.match
        with progress.stage("project"):
            layout = _lay_out(aligned, job)
        # Planning the unseen side leaves cores free for these, which baking and the check will need.
        in_background(lambda: layout.canvas.padding)
        compare = start_comparing(match.subject.mesh, match.aligner.visibility, aligned.evidence.observations)
        finished = _paint(aligned, layout, job)
        with progress.stage("check"):
            comparisons = compare(finished.subject.mesh_in(finished.document))
    kept_views = KeptViews(finished.subject.mesh, match.views)
    report = _report(finished, aligned, comparisons, job)
    inputs = job_files(loaded.asset, pictures, options)
    return Result(finished.document, finished.maps, report, inputs, comparisons, kept_views)


def _load(mesh: PathLike | Asset, pictures: Sequence[PictureInput], job: _Job) -> _Loaded:
    """Read and check every input, before any slow step."""
    options = job.options
    with job.progress.stage("load"):
        asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
        for warning in asset.warnings:
            job.progress.warn(warning)
        environment = None if options.light is None else Environment.load(options.light)
        frames = list(in_threads(PictureInput.load, pictures))
        parts = None
        if (subject := asset.subject) is None:
            parts = SceneParts.of(asset, options.only, options.exclude)
            subject = parts.subject(parts.guesses()[0])
        return _Loaded(asset, subject, parts, frames, environment, job.painter_for(subject.mesh))


def _align(loaded: _Loaded, job: _Job) -> _Aligned:
    """Find each picture's camera and light, while the mesh is unwrapped in the background."""
    progress = job.progress
    subject = loaded.subject
    painter = loaded.painter
    with ExitStack() as unwrapping:
        finished_atlas = unwrapping.enter_context(_preparing_atlas(subject.mesh, job))
        match = _match(loaded, job)
        if match.subject.left_out != subject.left_out or len(match.subject.mesh.faces) != len(subject.mesh.faces):
            unwrapping.close()
            painter = job.painter_for(match.subject.mesh)
            finished_atlas = unwrapping.enter_context(_preparing_atlas(match.subject.mesh, job))
        _announce(match.subject, progress)
        with progress.stage("light"):
            evidence = _evidence(match, loaded.environment, job)
        with progress.stage("unwrap"):
            return _Aligned(match, evidence, finished_atlas(progress), painter)


def _paint(aligned: _Aligned, layout: _Layout, job: _Job) -> _Finished:
    """Give each texel its material, and write the maps into the document."""
    progress = job.progress
    match = aligned.match
    subject = layout.subject
    atlas = layout.atlas
    canvas = layout.canvas
    painting = aligned.painter.paint(match.aligner, match.views, aligned.evidence, canvas, progress)
    with progress.stage("bake"):
        maps = _bake(subject.mesh, canvas, painting, job.options)
        glows = glow_changes(subject.mesh, progress.warn)
        document = patch(subject.document, atlas, maps, _ALPHA_MODES.get(job.options.alpha), glows, progress.warn)
    return _Finished(subject, atlas, maps, document, painting.report | painting.paint.report)


def _report(finished: _Finished, aligned: _Aligned, comparisons: list[Comparison], job: _Job) -> dict[str, Any]:
    return {
        **finished.report,
        "seed": job.options.seed,
        "left_out": finished.subject.left_out,
        "maps": [{"size": page.size, "uv": "new" if page.is_new else "kept"} for page in finished.atlas.pages],
        "seconds": {stage: round(seconds, 2) for stage, seconds in job.progress.seconds.items()},
        "warnings": job.progress.warnings,
        "views": describe_views(finished.subject.mesh, aligned.match.views, comparisons),
    }


def _match(loaded: _Loaded, job: _Job) -> Match:
    """With `parts`, the pictures may overrule the subject, unless some of them are aligned to it already."""
    frames = loaded.views
    device = job.options.device
    if loaded.parts and not any(isinstance(frame, View) for frame in frames):
        return match_subject(
            loaded.parts, [frame for frame in frames if isinstance(frame, Frame)], device, job.progress
        )
    aligner = job.memory.aligner
    if aligner and aligner.surface.mesh is loaded.subject.mesh:
        return Match(loaded.subject, aligner, aligner.align(frames, job.progress))
    return match_known(loaded.subject, frames, device, job.progress)


@contextmanager
def _preparing_atlas(mesh: Mesh, job: _Job) -> Iterator[Callable[[Progress], Atlas]]:
    options = job.options
    basis = Basis((mesh,), (options.uv, options.texture_size))
    if known := job.memory.recall("unwrap", basis):
        yield lambda _: known
        return
    with preparing_atlas(mesh, options.uv, options.texture_size) as finished_atlas:
        yield lambda progress: job.memory.keep("unwrap", basis, finished_atlas(progress))


def _evidence(match: Match, environment: Environment | None, job: _Job) -> Evidence:
    options = job.options
    objects = (match.aligner, environment, *match.views)
    basis = Basis(objects, (options.texture_size, options.metallic, options.roughness))
    if known := job.memory.recall("light", basis):
        return known
    return job.memory.keep("light", basis, gather_evidence(match.aligner, match.views, environment, options))


def _announce(subject: Subject, progress: Progress) -> None:
    """Say what keeps its old look, unless the user asked for that."""
    for why in dict.fromkeys(entry["why"] for entry in subject.left_out if entry["kind"] != "not chosen"):
        nodes = listed([entry["node"] for entry in subject.left_out if entry["why"] == why])
        progress.note(f"Left as it was, in {nodes}: {why}. --only '*' textures everything.")


def _lay_out(aligned: _Aligned, job: _Job) -> _Layout:
    """The texels to paint. Parts that share theirs are separated first, if the pictures show them to differ."""
    options = job.options
    progress = job.progress
    subject = aligned.match.subject
    surface = aligned.match.aligner.surface
    atlas = aligned.atlas
    evidence = aligned.evidence
    priority = face_priority(surface, evidence)
    if (contested := contested_faces(surface, atlas, evidence, priority)).any():
        document = None if options.uv == "keep" else unshared(subject.document, subject.mesh, contested)
        outcome = "got texels of their own" if document else "look alike all the same"
        progress.warn(f"Instances or mirrored parts shared their texels, but differ in the pictures. They {outcome}.")
        if document:
            subject = replace(subject, document=document, mesh=subject.mesh_in(document))
            with preparing_atlas(subject.mesh, options.uv, options.texture_size, contested) as finished_atlas:
                atlas = finished_atlas(progress)
    return _Layout(subject, atlas, Canvas.over(surface, atlas, priority))


def _bake(mesh: Mesh, canvas: Canvas, painting: Painting, options: TextureOptions) -> list[Maps]:
    """The maps, with what no picture can tell taken from the file: its cut-outs, and the finish of its glass."""
    paint = painting.paint
    opacity = paint.alpha if options.alpha == "generate" else None
    if options.alpha == "keep" and any(mesh.material_of(part).alpha_mode != "OPAQUE" for part in mesh.painted):
        opacity = mesh.stored_alpha(canvas.face, canvas.weights)
    metallic: Array = paint.metallic
    roughness: Array = paint.roughness
    if options.alpha != "opaque" and any(mesh.material_of(part).transmission for part in mesh.painted):
        glass = mesh.transmission(canvas.face, canvas.weights) > 0
        old = mesh.attributes(canvas.face, canvas.weights)
        metallic = np.where(glass & (options.metallic is None), old[:, 3], metallic)
        roughness = np.where(glass & (options.roughness is None), old[:, 4], roughness)
    return bake(canvas, paint.colour, metallic, roughness, opacity, painting.seen)
