"""The main job: a mesh and pictures in, the same file out, textured."""

from collections.abc import Callable, Sequence
from pathlib import Path

from texbender.arrays import Array
from texbender.assets.atlas import Atlas, preparing_atlas
from texbender.assets.gltf import Document
from texbender.assets.loading import Asset, load_asset
from texbender.assets.patch import patch
from texbender.assets.scene import flatten
from texbender.files import PathLike
from texbender.progress import Progress
from texbender.recovery.aligner import Aligner
from texbender.renderers.lighting import Environment
from texbender.texturing.bake import Canvas, bake
from texbender.texturing.delighting import gather_evidence
from texbender.texturing.generation import Preview
from texbender.texturing.inputs import PictureInput
from texbender.texturing.keeping import KeptViews
from texbender.texturing.options import TextureOptions, UvChoice
from texbender.texturing.painting import Painter
from texbender.texturing.projection import face_priority
from texbender.texturing.report import Comparison, describe_views
from texbender.texturing.result import Result
from texbender.texturing.sharing import contested_faces, unshared


def run_job(
    mesh: PathLike | Asset,
    pictures: Sequence[PictureInput],
    options: TextureOptions,
    progress: Progress,
    on_step: Callable[[Preview], None] | None = None,
) -> Result:
    """`mesh` textured to look like `pictures`. `on_step` is shown each step of a model."""
    with progress.stage("load"):
        asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
        shape = asset.mesh
        original = asset.document
        for warning in asset.warnings:
            progress.warn(warning)
        environment = None if options.light is None else Environment.load(options.light)
        views = [picture.load() for picture in pictures]
        painter = Painter.planned(shape, options, progress, on_step)

    with preparing_atlas(shape, options.uv, options.texture_size) as finished_atlas:
        with progress.stage("shape"):
            aligner = Aligner(shape, options.device)
            surface = aligner.surface
        alignments = aligner.align(views, progress)
        with progress.stage("light"):
            evidence = gather_evidence(aligner, alignments, environment, options)
        with progress.stage("unwrap"):
            atlas = finished_atlas(progress)

    with progress.stage("project"):
        priority = face_priority(surface, evidence)
        if (contested := contested_faces(surface, atlas, evidence, priority)).any():
            original, atlas = _separated(asset, atlas, contested, options.uv, options.texture_size, progress)
        canvas = Canvas.over(surface, atlas, priority)
    painting = painter.paint(aligner, alignments, evidence, canvas, progress)
    with progress.stage("bake"):
        paint = painting.paint
        opacity = paint.alpha if options.alpha == "generate" else None
        if options.alpha == "keep" and shape.see_through.any():
            opacity = shape.stored_alpha(canvas.face, canvas.weights)
        maps = bake(canvas, paint.colour, paint.metallic, paint.roughness, opacity, painting.seen)
        document = patch(original, atlas, maps, {"opaque": "OPAQUE", "generate": "BLEND"}.get(options.alpha))
    with progress.stage("check"):
        textured = flatten(document)
        comparisons = [Comparison.of(textured, aligner.visibility, o, painter.device) for o in evidence.observations]

    report = {
        **painting.report,
        **paint.report,
        "seed": options.seed,
        "maps": [{"size": page.size, "uv": "new" if page.is_new else "kept"} for page in atlas.pages],
        "seconds": {stage: round(seconds, 2) for stage, seconds in progress.seconds.items()},
        "warnings": progress.warnings,
        "views": describe_views(shape, alignments, comparisons),
    }
    inputs = [asset.path, *asset.side_files, *(file for picture in pictures for file in picture.files)]
    inputs += [] if options.light is None else [Path(options.light)]
    return Result(
        document, maps, report, [file.absolute() for file in inputs], comparisons, KeptViews(shape, alignments)
    )


def _separated(
    asset: Asset, atlas: Atlas, contested: Array, uv: UvChoice, size: int, progress: Progress
) -> tuple[Document, Atlas]:
    document = None if uv == "keep" else unshared(asset.document, asset.mesh, contested)
    outcome = "got texels of their own" if document else "look alike all the same"
    progress.warn(f"Instances or mirrored parts shared their texels, but differ in the pictures. They {outcome}.")
    if document is None:
        return asset.document, atlas
    with preparing_atlas(flatten(document), uv, size, contested) as finished_atlas:
        return document, finished_atlas(progress)
