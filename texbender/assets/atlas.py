"""The maps that a mesh will be painted on: kept UVs, a new atlas, or some of each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, label_rows, length
from texbender.assets.mesh import Mesh, Placement
from texbender.assets.topology import area_vectors
from texbender.assets.unwrap import Unwrapping
from texbender.assets.uv_check import PagePlan, UvMode, check_keepable, faces_of, first_instances, plan_pages
from texbender.assets.whole_polygons import with_whole_polygons
from texbender.progress import Progress

_MOST_FULL_PAGES = 4  # texels in all, however many materials there are
_MOST_HALVINGS = 3  # of the width, for a small part's page
_SMALLEST_PAGE = 16  # texels


@dataclass(frozen=True)
class Page:
    """One square map, `size` texels wide, and what is painted on it."""

    placements: list[Placement]
    size: int
    is_new: bool

    @property
    def faces(self) -> Array:
        """The numbers of its placements' faces."""
        return faces_of(self.placements)


@dataclass(frozen=True)
class Atlas:
    """Where each face lies, and on which page."""

    corner_uv: Array  # [F, 3, 2]
    pages: list[Page]


@contextmanager
def preparing_atlas(
    mesh: Mesh, mode: UvMode, size: int, renew: Array | None = None
) -> Iterator[Callable[[Progress], Atlas]]:
    """Start to judge a mesh's UVs, and any unwrapping that it needs, in the background. That ends with the block.

    Args:
        mesh: With the file's UVs.
        mode: Whether those are kept.
        size: The largest page's width in texels.
        renew: [F], if given. Materials with a face that is not 0 here get new UVs, however good theirs are. Faces with
            different numbers share no texels, even if they lie back to back.

    Returns:
        A block that gives a function, which waits for the atlas.
    """
    if mode == "keep":
        check_keepable(mesh)
    with ExitStack() as unwrappings, ThreadPoolExecutor(1) as background:
        started = background.submit(_start, mesh, mode, size, renew, unwrappings)
        yield lambda progress: started.result()(progress)


def _start(
    mesh: Mesh, mode: UvMode, size: int, renew: Array | None, unwrappings: ExitStack
) -> Callable[[Progress], Atlas]:
    plan = plan_pages(mesh, mode, renew)
    pages = _pages(mesh, plan, size)
    corner_uv = mesh.uvs[0][mesh.faces] if mesh.uvs else np.zeros((len(mesh.faces), 3, 2), np.float32)
    if not plan.new:
        return lambda _: Atlas(corner_uv, pages)
    distinct = first_instances(plan.new)
    counts = [p.faces.stop - p.faces.start for p in distinct]
    group = np.repeat(np.arange(len(distinct)), counts)
    if renew is not None:
        group = label_rows(np.c_[group, renew[faces_of(distinct)].astype(int)])[1]
    faces = mesh.faces[faces_of(distinct)]
    unwrapping = unwrappings.enter_context(Unwrapping(mesh.unit_vertices, faces, group, pages[-1].size))

    def finish(progress: Progress) -> Atlas:
        uv = with_whole_polygons(mesh, faces_of(distinct), unwrapping.result(progress), pages[-1].size)
        pieces = np.split(uv, np.cumsum(counts)[:-1])
        by_primitive = {p.primitive: uv for p, uv in zip(distinct, pieces, strict=True)}
        for placement in plan.new:
            corner_uv[placement.faces] = by_primitive[placement.primitive]
        return Atlas(corner_uv, pages)

    return finish


def _pages(mesh: Mesh, plan: PagePlan, size: int) -> list[Page]:
    """The largest page gets the `size` asked for, and the others about its texel density. A new page comes last."""
    area = length(area_vectors(mesh.unit_vertices[mesh.faces]))
    groups = [(group, False) for group in plan.kept] + ([(plan.new, True)] if plan.new else [])
    shares = np.array([area[faces_of(first_instances(group))].sum() for group, _ in groups]) + 1e-30
    halvings = np.round(np.log2(shares.max() / shares) / 2).clip(0, _MOST_HALVINGS).astype(int)
    while (1 / 4**halvings).sum() > _MOST_FULL_PAGES:
        halvings += 1
    sizes = [max(size >> int(count), _SMALLEST_PAGE) for count in halvings]
    return [Page(group, side, is_new) for (group, is_new), side in zip(groups, sizes, strict=True)]
