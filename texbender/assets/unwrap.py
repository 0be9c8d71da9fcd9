"""Make a new UV atlas in the background, within a time limit."""

import importlib.util
import subprocess
import tempfile
import time

import numpy as np

from texbender.arrays import Array, label_rows, length
from texbender.assets import xatlas_worker
from texbender.assets.box_unwrap import box_unwrap
from texbender.assets.topology import Hinges, area_vectors, weld
from texbender.assets.uv_check import signed_areas
from texbender.errors import InputError
from texbender.interrupts import STOP_SIGNALS, end_child, start_python
from texbender.progress import Progress

TIME_LIMIT_SECONDS = 120.0  # after which box projection takes over
# xatlas's time grows much faster than a connected piece's face count, and small pieces make more seams.
_PIECE_FACES = 6000
_DENSE_PIECE_FACES = 3000
_DENSE_FACES = 120_000  # from which a mesh is cut into those smaller pieces
_XATLAS_SCALE = 1000  # it ignores faces under an absolute area
_POLL_SECONDS = 0.05
_WINDOWS_CTRL_C = 0xC000013A  # an exit status
_MOST_LEFT_OUT = 0.01  # of the area; xatlas always drops a few slivers
_XATLAS_PAGE = 1024  # about how many texels across it packs for
_SMOOTH_BEND = np.radians(8)  # between neighbouring faces
_MOST_BENT = 0.02  # of the edges of a smooth mesh


class Unwrapping:
    """Starts when made, so that other work can go on. Use it as a context manager, to end the child process."""

    def __init__(self, vertices: Array, faces: Array, group: Array, size: int) -> None:
        """No chart spans two values of `group` [F]. Vertices are in the unit frame."""
        vertices, faces = weld(vertices, faces)
        first, apart = label_rows(np.stack([np.repeat(group, 3), faces.ravel()], 1))
        self.vertices = vertices[faces.ravel()[first]]
        faces = apart.reshape(-1, 3)
        # Doubled faces share their texels: they are one surface, and would make every edge non-manifold.
        distinct, self.twin = label_rows(np.sort(faces, 1))
        self.faces = faces[distinct]
        self.size = size
        self.corner = (faces[:, :, None] == self.faces[self.twin][:, None, :]).argmax(2)
        # The child's files have no names, so that nothing is left of them, however the job ends.
        self.answer = tempfile.TemporaryFile()  # noqa: SIM115
        self.deadline = time.monotonic() + TIME_LIMIT_SECONDS
        self.child = self._start() if importlib.util.find_spec("xatlas") else None

    def __enter__(self) -> "Unwrapping":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self.answer.close()

    def result(self, progress: Progress) -> Array:
        """Wait for the UVs [F, 3, 2], and return them. `progress` is warned if xatlas failed."""
        uv = self._from_xatlas(progress)
        if isinstance(uv, str):
            progress.warn(f"xatlas {uv}, so the UV atlas was made by box projection, which has more seams.")
            uv = box_unwrap(self.vertices, self.faces, self.size)
        return uv[self.twin[:, None], self.corner]

    def _start(self) -> "subprocess.Popen[bytes]":
        piece = _pieces(self.vertices[self.faces].mean(1))
        padding = max(1, _XATLAS_PAGE // self.size)
        is_smooth = piece.any() and _is_smooth(self.vertices, self.faces)
        vertices = self.vertices * _XATLAS_SCALE
        with tempfile.TemporaryFile() as job:
            np.savez(job, vertices=vertices, faces=self.faces, piece=piece, padding=padding, is_smooth=is_smooth)
            job.seek(0)
            one_thread = {"OPENBLAS_NUM_THREADS": "1"}  # it needs none, and they spin as NumPy loads
            script = xatlas_worker.__file__
            return start_python([script], one_thread, stdin=job, stdout=self.answer, stderr=subprocess.DEVNULL)

    def _stop(self) -> None:
        if self.child:
            end_child(self.child)

    def _from_xatlas(self, progress: Progress) -> Array | str:
        """The UVs, or why there are none."""
        if self.child is None:
            return "is not installed"
        while self.child.poll() is None:
            left = self.deadline - time.monotonic()
            if left <= 0:
                self._stop()
                return f"did not finish in {TIME_LIMIT_SECONDS:.0f} s"
            progress.advance(1 - left / TIME_LIMIT_SECONDS)
            time.sleep(_POLL_SECONDS)
        if (status := self.child.returncode) == _WINDOWS_CTRL_C or -status in STOP_SIGNALS:
            raise InputError("The job was interrupted while it unwrapped the mesh.")
        if status == xatlas_worker.OUT_OF_MEMORY:
            raise MemoryError
        if status:
            return f"failed (exit status {status})"
        self.answer.seek(0)
        uv = np.load(self.answer)
        area = length(area_vectors(self.vertices[self.faces]))
        if not np.isfinite(uv).all() or area[signed_areas(uv) == 0].sum() > _MOST_LEFT_OUT * area.sum():
            return "left part of the surface out"
        return uv


def _is_smooth(vertices: Array, faces: Array) -> bool:
    """Whether whole pieces may become single charts."""
    bend = Hinges.find(vertices, faces).bend
    return len(bend) > 0 and bool(np.mean(bend > _SMOOTH_BEND) < _MOST_BENT)


def _pieces(centres: Array) -> Array:
    """A label per face, from halving space until every piece is small."""
    piece = np.zeros(len(centres), np.int64)
    pending = [np.arange(len(centres))]
    count = 0
    while pending:
        own = pending.pop()
        if len(own) <= (_DENSE_PIECE_FACES if len(centres) > _DENSE_FACES else _PIECE_FACES):
            piece[own] = count
            count = count + 1
        else:
            order = np.argsort(centres[own, np.ptp(centres[own], axis=0).argmax()], kind="stable")
            pending += np.array_split(own[order], 2)
    return piece
