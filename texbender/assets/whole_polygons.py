"""An unwrapper sees only triangles, and may run a seam across a quad. No format with polygons can store that."""

import numpy as np

from texbender.arrays import Array, label_rows, length, sum_by, tangent_frame, unit
from texbender.assets.mesh import Mesh
from texbender.assets.topology import area_vectors
from texbender.assets.uv_check import signed_areas

_GAP_TEXELS = 4  # between charts


def with_whole_polygons(mesh: Mesh, faces: Array, uv: Array, size: int) -> Array:
    """Move each polygon that a seam crosses to a chart of its own, in a margin along two sides of the atlas.

    Args:
        mesh: With the polygons that its file had.
        faces: [F], the numbers of all the faces in the atlas.
        uv: [F, 3, 2], their corners, within the unit square.
        size: The atlas's width in texels.

    Returns:
        The corners' UVs, which are `uv` itself if no polygon is cut.
    """
    if mesh.polygons is None:
        return uv
    polygon = mesh.polygons[faces]
    first, corner = label_rows(np.c_[np.repeat(polygon, 3), mesh.faces[faces].ravel()])
    differs = (uv.reshape(-1, 2) != uv.reshape(-1, 2)[first[corner]]).reshape(-1, 6).any(1)
    is_cut = np.isin(polygon, polygon[differs])
    if not is_cut.any():
        return uv
    corners = mesh.unit_vertices[mesh.faces[faces]]
    density = np.sqrt(np.abs(signed_areas(uv)).sum() / length(area_vectors(corners)).sum())
    chart = np.unique(polygon[is_cut], return_inverse=True)[1]
    flat = density * _flattened(corners[is_cut], chart)
    extent = np.zeros((chart.max() + 1, 2))
    np.maximum.at(extent, chart, flat.max(1))
    gap = min(_GAP_TEXELS / size, 0.5 / np.sqrt(len(extent)))
    origins, side = _around_unit_square(extent + gap)
    moved = uv.astype(np.float64)
    moved[is_cut] = flat + origins[chart, None] + gap / 2
    return (moved / side).astype(uv.dtype)


def _flattened(corners: Array, chart: Array) -> Array:
    """[F, 3, 2]: `corners` [F, 3, 3] in the plane of their `chart` [F], which starts at 0 and is wider than tall."""
    count = chart.max() + 1
    across, up = tangent_frame(unit(sum_by(chart, area_vectors(corners), count)))
    flat = np.einsum("fkc,fac->fka", corners, np.stack([across, -up], 1)[chart]) @ [1, 1j]
    # A triangle's shortest side is seldom a diagonal, so the polygon's box is tight when that side stands upright.
    sides = np.roll(flat, -1, 1) - flat
    sides = sides[np.unique(chart, return_index=True)[1]]
    shortest = np.take_along_axis(sides, np.abs(sides).argmin(1)[:, None], 1)
    flat = flat * 1j * np.exp(-1j * np.angle(shortest))[chart]
    flat = np.stack([flat.real, flat.imag], 2)
    low = np.full((count, 2), np.inf)
    np.minimum.at(low, chart, flat.min(1))
    return flat - low[chart, None]


def _around_unit_square(boxes: Array) -> tuple[Array, float]:
    """Shelve `boxes` [N, 2] below the unit square and beside it. Returns their origins, and the whole's side."""
    origins = np.empty_like(boxes)
    order = np.argsort(-boxes[:, 1], kind="stable")
    width = max(np.sqrt(1 + boxes.prod(1).sum()), boxes[:, 0].max())
    left, top, bottom = 1.0, 0.0, 0.0
    for number in order:
        if left + boxes[number, 0] > width:
            # Rows run beside the square while they fit there, and then below it.
            top = bottom if 1 + boxes[number, 0] <= width else max(bottom, 1.0)
            left = 1.0 if top < 1 else 0.0
        origins[number] = left, top
        left += boxes[number, 0]
        bottom = max(bottom, top + boxes[number, 1])
    return origins, float(max(1, (origins + boxes).max()))
