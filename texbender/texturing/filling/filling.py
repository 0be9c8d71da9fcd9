"""Paint the filled parts, one fill after another, over whatever the pictures have made of the file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from texbender.arrays import Array, label_rows, to_bytes, to_linear
from texbender.assets.atlas import Atlas, Page, preparing_atlas
from texbender.assets.glow import glow_changes
from texbender.assets.gltf import Document
from texbender.assets.materials import Material
from texbender.assets.mesh import Mesh
from texbender.assets.patch import Maps, patch
from texbender.assets.pictures import load_picture
from texbender.assets.scene import flatten
from texbender.assets.subject.carving import Role, Subject, carve
from texbender.assets.subject.finding import SceneParts
from texbender.assets.subject.names import picked
from texbender.assets.uv_check import first_instances, signed_areas
from texbender.errors import InputError
from texbender.geometry.surface import Surface
from texbender.progress import Progress
from texbender.texturing.bake import Canvas
from texbender.texturing.editing import Brush, Painted, PaintedPage, edit
from texbender.texturing.filling.swatches import SWATCH_SPAN, Tiling
from texbender.texturing.filling.values import colour_in
from texbender.texturing.options import TextureOptions

_PLAIN_SIZE = 16  # texels across a map that holds one colour


@dataclass(frozen=True)
class Fill:
    """One of the user's fills, read and checked."""

    faces: Array  # [F] booleans, of the whole file
    pixels: Array  # [H, W, 3] sRGB bytes; a colour is one pixel

    @property
    def is_plain(self) -> bool:
        """Whether it is one colour."""
        return self.pixels.size == 3


def read_fills(parts: SceneParts, options: TextureOptions) -> list[Fill]:
    """The fills of `options` on the file with these `parts`. Each has only the faces that no later one takes."""
    fills = []
    free = np.ones(len(parts.scene.faces), bool)
    for name, value in reversed(options.fill):
        faces = picked(name, parts.scene, parts.names, "--fill")
        if name == "*":  # the whole object, and not its floor or its collider
            faces &= parts.object_faces()
        fills.append(Fill(faces & free, _pixels_of(name, value)))
        free &= ~faces
    return [fill for fill in reversed(fills) if fill.faces.any()]


def _pixels_of(name: str, value: str) -> Array:
    if colour := colour_in(value):
        return np.array([[colour]], np.uint8)
    if not Path(value).exists():
        raise InputError(f"The fill for {name}, {value}, is neither a file nor a colour such as navy or #8b1a1a.")
    return load_picture(value).rgb


def filled(
    before: Painted,
    scene: Mesh,
    fills: Sequence[Fill],
    placing: tuple[float, Array],
    options: TextureOptions,
    progress: Progress,
) -> Painted:
    """Lay fills over a document.

    Args:
        before: The document, and any maps that the job has made for it so far.
        scene: The user's file, flattened. The fills name its faces.
        fills: What to paint.
        placing: The object's radius and its up axis, which give a swatch its scale and its direction.
        options: The job's.
        progress: Told of the tiles, and of what could not be kept.

    Returns:
        The filled document, with the maps that it still uses.
    """
    done = before
    for fill in fills:
        now = flatten(done.document, with_hidden=True)
        roles = np.where(_same_faces(scene, fill.faces, now), Role.PAINTED, Role.LEFT_OUT)
        subject = carve(done.document, now, roles, [])
        done = _joined(done, _painted(subject, fill, placing, options, progress))
    return done


def same_parts(mesh: Mesh, document: Document) -> Mesh:
    """The parts of `document` that have the faces of `mesh`. Fills have cut up and renumbered its primitives."""
    whole = flatten(document, with_hidden=True)
    is_same = _same_faces(mesh, np.ones(len(mesh.faces), bool), whole)
    return flatten(document, {placement.part for placement in whole.placements if is_same[placement.faces].all()})


def _painted(
    subject: Subject, fill: Fill, placing: tuple[float, Array], options: TextureOptions, progress: Progress
) -> Painted:
    mesh = subject.mesh
    glows = glow_changes(mesh, progress.warn)
    has_uvs = all(placement.has_uv for placement in mesh.placements) and options.uv != "new"
    is_even = not (mesh.see_through.any() or options.given_channels or options.alpha == "opaque")
    if fill.is_plain and has_uvs and is_even:  # one colour needs no texels of its own, so any UVs will do
        atlas = Atlas(mesh.uvs[0][mesh.faces], [Page(mesh.placements, _PLAIN_SIZE, False)])
        page = _plain_page(fill, mesh.material_of(mesh.placements[0]))
        return Painted(patch(subject.document, atlas, [page.maps], None, glows, progress.warn), [page])
    with preparing_atlas(mesh, options.uv, options.texture_size) as finished:
        atlas = finished(progress)
    surface = Surface(mesh)
    return edit(subject.document, surface, atlas, _brush(fill, surface, atlas, placing), options, progress, glows)


def _plain_page(fill: Fill, material: Material) -> PaintedPage:
    metal_rough = to_bytes(np.array([1, material.roughness, material.metallic]))
    colour, metal_rough, origins = (
        np.full((_PLAIN_SIZE, _PLAIN_SIZE, 3), values, np.uint8) for values in (fill.pixels, metal_rough, (255, 0, 0))
    )
    return PaintedPage(Maps(colour, metal_rough, origins[..., 0], keeps_metal_rough=True), origins, False)


def _same_faces(scene: Mesh, chosen: Array, edited: Mesh) -> Array:
    """[F]: the faces of `edited` that are the `chosen` [F] ones of `scene`. Patching may have changed their order."""

    def rows(mesh: Mesh) -> Array:
        return np.c_[mesh.face_nodes, mesh.vertices[mesh.faces].reshape(-1, 9)]

    wanted = rows(scene)[chosen]
    _, labels = label_rows(np.r_[wanted, rows(edited)])
    return np.isin(labels[len(wanted) :], labels[: len(wanted)])


def _brush(fill: Fill, surface: Surface, atlas: Atlas, placing: tuple[float, Array]) -> Brush:
    everywhere = np.ones(len(surface.faces))
    if fill.is_plain:
        colour = to_linear(fill.pixels[0] / np.float32(255))
        return Brush(everywhere, lambda canvas: _opaque(np.repeat(colour, len(canvas.face), 0)), covers_all=True)
    radius, up = placing
    area = texels = 0.0
    for page in atlas.pages:
        for placement in first_instances(page.placements):
            area += surface.area[placement.faces].sum()
            texels += np.abs(signed_areas(atlas.corner_uv[placement.faces])).sum() * page.size**2
    span = SWATCH_SPAN * radius / surface.mesh.radius
    tiling = Tiling.of(fill.pixels, surface, span, up, np.sqrt(area / max(texels, 1)))

    def stroke(canvas: Canvas) -> Array:
        return _opaque(tiling.colours(canvas))

    return Brush(everywhere, stroke, covers_all=True)


def _opaque(colours: Array) -> Array:
    return np.column_stack([colours, np.ones(len(colours), np.float32)])


def _joined(before: Painted, after: Painted) -> Painted:
    """`after`, and first those of the pages `before` that its document still uses."""
    pages = [page for page in before.pages if _is_used(page.maps.png["base_color"], after.document)]
    return replace(after, pages=pages + after.pages)


def _is_used(image: bytes, document: Document) -> bool:
    return any(view is image for view in document.views)
