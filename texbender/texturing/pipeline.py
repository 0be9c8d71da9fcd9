"""The main job: a mesh and pictures in, the same file out, textured."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from PIL import Image

from texbender.arrays import Array
from texbender.assets.atlas import Atlas, preparing_atlas
from texbender.assets.gltf import Document
from texbender.assets.loading import Asset, load_asset
from texbender.assets.mesh import Mesh
from texbender.assets.patch import patch
from texbender.assets.pictures import PictureSource, load_mask, load_picture
from texbender.assets.scene import flatten
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.models.trellis import TextureModel
from texbender.progress import Listener, Progress
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Environment
from texbender.renderers.visibility import visibility_for
from texbender.texturing.aligner import Aligner, View
from texbender.texturing.alignment import Alignment, check_picture
from texbender.texturing.bake import Canvas, bake
from texbender.texturing.correction import corrected
from texbender.texturing.evidence import Evidence
from texbender.texturing.generation import Generation, Preview, generate, paint_of, refined
from texbender.texturing.observation import observe
from texbender.texturing.options import TEXTURE_SIZES, AlphaChoice, Method, UvChoice
from texbender.texturing.planning import Request, announce, plan_job, without_steering
from texbender.texturing.projection import face_priority, project, read_pictures
from texbender.texturing.report import Comparison, describe_view
from texbender.texturing.result import Result
from texbender.texturing.sharing import contested_faces, unshared

CameraSource = PathLike | Camera


def texture(
    mesh: PathLike | Asset,
    images: PictureSource | Sequence[PictureSource | Alignment],
    *,
    masks: PictureSource | Sequence[PictureSource | None] | None = None,
    cameras: CameraSource | Sequence[CameraSource | None] | None = None,
    light: PathLike | None = None,
    model: PathLike | TextureModel = "auto",
    adapter: PathLike | None = None,
    resolution: int | None = None,
    dinov3: PathLike | None = None,
    method: Method = "auto",
    uv: UvChoice = "auto",
    alpha: AlphaChoice = "keep",
    refine: bool = True,
    seed: int = 0,
    texture_size: int = 2048,
    device: str = "auto",
    on_progress: Listener | None = None,
    on_note: Callable[[str], None] | None = None,
    on_step: Callable[[Preview], None] | None = None,
) -> Result:
    """Texture `mesh` to look like `images`. docs/texturing.md explains each argument; bad input raises InputError."""
    _check_choices(method=(method, Method), uv=(uv, UvChoice), alpha=(alpha, AlphaChoice))
    if not TEXTURE_SIZES[0] <= texture_size <= TEXTURE_SIZES[1]:
        raise InputError(f"The texture size must be from {TEXTURE_SIZES[0]} to {TEXTURE_SIZES[1]}, not {texture_size}.")
    if not 0 <= seed < 2**63:
        raise InputError("The seed must be from 0 to 2^63 − 1.")
    sources = _listed(images)
    if not sources:
        raise InputError("Give at least one picture.")
    mask_sources, camera_sources = _one_each(masks, len(sources), "mask"), _one_each(cameras, len(sources), "camera")
    progress = Progress(on_progress, on_note)
    where = model.device if isinstance(model, TextureModel) else resolve_device(device)

    with progress.stage("load"):
        asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
        shape, original = asset.mesh, asset.document
        for warning in asset.warnings:
            progress.warn(warning)
        environment = None if light is None else Environment.load(light)
        views = [load_view(shape, *given) for given in zip(sources, mask_sources, camera_sources, strict=True)]
        request = Request(model, method, adapter, resolution, dinov3, where, needs_model=alpha == "generate")
        plan = plan_job(request, shape, progress)
        announce(plan, progress)
        if plan:
            plan.model.load()
        elif not refine:
            progress.warn("--no-refine has no effect without a model: projection always uses the pictures' pixels.")

    with preparing_atlas(shape, uv, texture_size) as finished_atlas:
        with progress.stage("shape"):
            aligner = Aligner(shape)
            surface, visibility = aligner.surface, aligner.visibility
        alignments = aligner.align(views, progress)
        with progress.stage("light"):
            span = max(3 * texture_size // 4, 512)
            observations = [observe(surface, visibility, a, span, environment) for a in alignments if a.shows_mesh]
            evidence = Evidence.matched(surface, observations)
        job = generated = None
        if plan:
            plan = without_steering(plan, method, progress) if not observations else plan
            reference = next((a for a in alignments if a.shows_mesh), alignments[0])
            drawer = visibility_for(shape.unit_vertices, shape.faces, where)
            job = Generation(
                plan, surface, drawer, reference, evidence.observations, alpha == "generate", seed, on_step
            )
            generated = None if plan.model.correcting else generate(job, progress)
        with progress.stage("unwrap"):
            atlas = finished_atlas(progress)

    with progress.stage("project"):
        priority = face_priority(surface, evidence)
        if (contested := contested_faces(surface, atlas, evidence, priority)).any():
            original, atlas = _separated(asset, atlas, contested, uv, texture_size, progress)
        canvas = Canvas.over(surface, atlas, priority)
        seen = read_pictures(surface, canvas, evidence)
    with progress.stage("complete"):
        if generated:
            paint = paint_of(generated, canvas)
            paint = replace(paint, colour=refined(paint, surface, canvas, seen)) if refine and observations else paint
        else:
            paint = project(surface, aligner.symmetries, canvas, evidence, seen, alignments[0], seed, progress)
    if job and not generated:
        generated = generate(job, progress, (canvas, paint, seen))
        with progress.stage("correct"):
            coarse = None if refine else replace(paint, colour=paint_of(generated, canvas).colour)
            paint = coarse or corrected(paint, generated, surface, canvas, seen)
    with progress.stage("bake"):
        opacity = paint.alpha if alpha == "generate" else None
        if alpha == "keep" and shape.see_through.any():
            opacity = shape.stored_alpha(canvas.face, canvas.weights)
        maps = bake(canvas, paint.colour, paint.metallic, paint.roughness, opacity, seen)
        document = patch(original, atlas, maps, {"opaque": "OPAQUE", "generate": "BLEND"}.get(alpha))
    with progress.stage("check"):
        textured = flatten(document)
        comparisons = [Comparison.of(textured, visibility, o, where) for o in evidence.observations]
        scores = (comparison.masked_psnr for comparison in comparisons)

    report = {
        "model": plan.model.name if plan else None,
        "method": plan.method if plan else "project",
        "generation": generated.account | {"visibility": drawer.name, "refined": refine} if generated else None,
        "seed": seed,
        "maps": [{"size": page.size, "uv": "new" if page.is_new else "kept"} for page in atlas.pages],
        "seconds": {stage: round(seconds, 2) for stage, seconds in progress.seconds.items()},
        "warnings": progress.warnings,
        "views": [describe_view(shape, a, next(scores) if a.shows_mesh else None) for a in alignments],
    }
    given = [asset.path, light, *sources, *mask_sources, *camera_sources, *asset.side_files]
    inputs = [Path(item).absolute() for item in given if isinstance(item, str | os.PathLike)]
    return Result(document, maps, report, inputs, comparisons)


def load_view(
    mesh: Mesh, image: PictureSource | Alignment, mask: PictureSource | None, camera: CameraSource | None
) -> View | Alignment:
    if isinstance(image, Alignment):
        return image
    picture = load_picture(image)
    matte = None if mask is None else load_mask(mask, picture)
    known = Camera.load(camera) if isinstance(camera, str | os.PathLike) else camera
    check_picture(picture, matte, known)
    return picture, matte, known and known.to_unit_frame(mesh.centre, mesh.radius)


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


def _check_choices(**choices: tuple[str, Any]) -> None:
    for name, (value, allowed) in choices.items():
        if value not in get_args(allowed):
            raise InputError(f"{name} must be one of {', '.join(get_args(allowed))}, not {value}.")


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike | Image.Image | Camera) else list(value)


def _one_each(value: Any, count: int, what: str) -> list[Any]:
    values = [] if value is None else _listed(value)
    if values and len(values) != count:
        raise InputError(f"Give one {what} for each picture, or none: {count} pictures came with {len(values)}.")
    return values or [None] * count
