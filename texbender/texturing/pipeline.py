"""The main job: a mesh and pictures in, the same file out, textured."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from texbender.arrays import Array
from texbender.assets.atlas import Atlas, preparing_atlas
from texbender.assets.glow import glow_changes
from texbender.assets.loading import Asset, load_asset
from texbender.assets.mesh import Mesh
from texbender.assets.patch import Maps, patch
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.finding import Survey
from texbender.assets.subject.names import listed
from texbender.files import PathLike
from texbender.jobs.done import files_of
from texbender.parallel import in_threads
from texbender.progress import Progress
from texbender.recovery.alignment import Alignment
from texbender.recovery.evidence import Evidence
from texbender.recovery.surface import Surface
from texbender.recovery.views import View
from texbender.renderers.lighting import Environment
from texbender.texturing.bake import Canvas, bake
from texbender.texturing.delighting import gather_evidence
from texbender.texturing.inputs import PictureInput
from texbender.texturing.keeping import KeptViews
from texbender.texturing.matching import Match, match_known, match_subject
from texbender.texturing.memory import Basis, StageMemory
from texbender.texturing.options import TextureOptions
from texbender.texturing.painting import Painter, Painting
from texbender.texturing.preview import Preview
from texbender.texturing.projection import face_priority
from texbender.texturing.report import Comparison, describe_views
from texbender.texturing.result import Result
from texbender.texturing.sharing import contested_faces, unshared

_ALPHA_MODES = {"opaque": "OPAQUE", "generate": "BLEND"}


def run_job(
    mesh: PathLike | Asset,
    pictures: Sequence[PictureInput],
    options: TextureOptions,
    progress: Progress,
    on_step: Callable[[Preview], None] | None = None,
    memory: StageMemory | None = None,
) -> Result:
    """`mesh` textured to look like `pictures`. `on_step` is shown each step of a model.

    A stage that `memory` knows from an earlier job is not run again. The result is the same either way.
    """
    memory = memory or StageMemory()
    with progress.stage("load"):
        asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
        for warning in asset.warnings:
            progress.warn(warning)
        environment = None if options.light is None else Environment.load(options.light)
        views = [picture.load() for picture in pictures]
        survey = None
        if (subject := asset.subject) is None:
            survey = Survey.of(asset, options.only, options.exclude)
            subject = survey.subject(survey.readings()[0])
        painter = Painter.planned(subject.mesh, options, progress, on_step)

    with ExitStack() as unwrapping:  # which runs in the background, while the camera is found
        finished_atlas = unwrapping.enter_context(_preparing_atlas(subject.mesh, options, memory))
        match = _match(subject, survey, views, options, progress, memory)
        if match.subject.left_out != subject.left_out or len(match.subject.mesh.faces) != len(subject.mesh.faces):
            unwrapping.close()
            shape = match.subject.mesh
            painter = Painter.planned(shape, options, progress, on_step)
            finished_atlas = unwrapping.enter_context(_preparing_atlas(shape, options, memory))
        subject = match.subject
        _announce(subject, progress)
        with progress.stage("light"):
            evidence = _evidence(match, environment, options, memory)
        with progress.stage("unwrap"):
            atlas = finished_atlas(progress)

    with progress.stage("project"):
        subject, atlas, canvas = _lay_out(subject, atlas, match.aligner.surface, evidence, options, progress)
    painting = painter.paint(match.aligner, match.alignments, evidence, canvas, progress)
    with progress.stage("bake"):
        maps = _bake(subject.mesh, canvas, painting, options)
        glows = glow_changes(subject.mesh, progress.warn)
        document = patch(subject.document, atlas, maps, _ALPHA_MODES.get(options.alpha), glows, progress.warn)
    with progress.stage("check"):
        textured = subject.mesh_in(document)
        visibility = match.aligner.visibility
        comparisons = list(in_threads(partial(Comparison.of, textured, visibility), evidence.observations))

    report = {
        **painting.report,
        **painting.paint.report,
        "seed": options.seed,
        "left_out": subject.left_out,
        "maps": [{"size": page.size, "uv": "new" if page.is_new else "kept"} for page in atlas.pages],
        "seconds": {stage: round(seconds, 2) for stage, seconds in progress.seconds.items()},
        "warnings": progress.warnings,
        "views": describe_views(subject.mesh, match.alignments, comparisons),
    }
    inputs = _inputs(asset, pictures, options)
    return Result(document, maps, report, inputs, comparisons, KeptViews(subject.mesh, match.alignments))


def _match(
    subject: Subject,
    survey: Survey | None,
    views: Sequence[View | Alignment],
    options: TextureOptions,
    progress: Progress,
    memory: StageMemory,
) -> Match:
    """With a `survey`, the pictures may overrule `subject`, unless some of them are aligned to it already."""
    if survey and not any(isinstance(view, Alignment) for view in views):
        return match_subject(survey, [view for view in views if isinstance(view, View)], options.device, progress)
    if memory.aligner and memory.aligner.surface.mesh is subject.mesh:
        return Match(subject, memory.aligner, memory.aligner.align(views, progress))
    return match_known(subject, views, options.device, progress)


@contextmanager
def _preparing_atlas(mesh: Mesh, options: TextureOptions, memory: StageMemory) -> Iterator[Callable[[Progress], Atlas]]:
    basis = Basis((mesh,), (options.uv, options.texture_size))
    if known := memory.recall("unwrap", basis):
        yield lambda _: known
        return
    with preparing_atlas(mesh, options.uv, options.texture_size) as finished_atlas:
        yield lambda progress: memory.keep("unwrap", basis, finished_atlas(progress))


def _evidence(match: Match, environment: Environment | None, options: TextureOptions, memory: StageMemory) -> Evidence:
    objects = (match.aligner, environment, *match.alignments)
    basis = Basis(objects, (options.texture_size, options.metallic, options.roughness))
    known = memory.recall("light", basis)
    return known or memory.keep("light", basis, gather_evidence(match.aligner, match.alignments, environment, options))


def _announce(subject: Subject, progress: Progress) -> None:
    """Say what keeps its old look, unless the user asked for that."""
    for why in dict.fromkeys(entry["why"] for entry in subject.left_out if entry["kind"] != "not chosen"):
        nodes = listed([entry["node"] for entry in subject.left_out if entry["why"] == why])
        progress.note(f"Left as it was, in {nodes}: {why}. --only '*' textures everything.")


def _lay_out(
    subject: Subject, atlas: Atlas, surface: Surface, evidence: Evidence, options: TextureOptions, progress: Progress
) -> tuple[Subject, Atlas, Canvas]:
    """The texels to paint. Parts that share theirs are separated first, if the pictures show them to differ."""
    priority = face_priority(surface, evidence)
    if (contested := contested_faces(surface, atlas, evidence, priority)).any():
        document = None if options.uv == "keep" else unshared(subject.document, subject.mesh, contested)
        outcome = "got texels of their own" if document else "look alike all the same"
        progress.warn(f"Instances or mirrored parts shared their texels, but differ in the pictures. They {outcome}.")
        if document:
            subject = replace(subject, document=document, mesh=subject.mesh_in(document))
            with preparing_atlas(subject.mesh, options.uv, options.texture_size, contested) as finished_atlas:
                atlas = finished_atlas(progress)
    return subject, atlas, Canvas.over(surface, atlas, priority)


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


def _inputs(asset: Asset, pictures: Sequence[PictureInput], options: TextureOptions) -> list[Path]:
    """The paths that no output may take."""
    model = options.model if isinstance(options.model, str | os.PathLike) else None
    files = [asset.path, *asset.side_files, *asset.missing_files]
    files += [file for picture in pictures for file in picture.files]
    files += files_of(options.light, options.adapter, options.dinov3, model)
    return [file.absolute() for file in files]
