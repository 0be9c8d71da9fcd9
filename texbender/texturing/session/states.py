"""How one view lies over the mesh at one moment, as facts and as pictures."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment import overlays
from texbender.alignment.aligner import Aligner
from texbender.alignment.lens import distorted
from texbender.alignment.segmentation.grabcut import GrabCut
from texbender.alignment.verdict import Doubt, Verdict
from texbender.alignment.view import Rival, View
from texbender.arrays import Array, to_bytes, unit
from texbender.assets.pictures import encode_png
from texbender.capture.window import Bounds, bounds_of
from texbender.renderers.camera import Camera
from texbender.texturing.keeping import camera_file, in_file_frame, picture_mask
from texbender.texturing.session.entries import Entry

_POSE_MARGIN = 1.2  # times the object's size, in a pose's picture
_ORBIT_DISTANCE = 3.6  # mesh radii, from which the whole mesh fits in the field of view below
_ORBIT_FOV = 35  # degrees
_CLAY_LIGHT = unit(np.array([0.4, 0.6, 1]))  # in the camera's frame
# Greys from 0 to 1, such that even a face that is lit head-on stands out from the backdrop.
_CLAY_BACKDROP = 0.95
_CLAY_AMBIENT = 0.2
_CLAY_DIFFUSE = 0.6
_BY_COLOUR = Doubt("Its mask was made by colour alone: SAM 2.1 could not be downloaded.", "download")


@dataclass(frozen=True, eq=False)
class ViewState:
    """It never changes, and reading it runs no search. Cameras are in the file's frame, for the whole picture."""

    _entry: Entry
    _view: View
    _aligner: Aligner
    is_draft: bool = False  # it shows a correction at once; the pose and the verdict are still to be settled

    @property
    def name(self) -> str:
        """Its picture's, with its place in a sheet or a video."""
        return self._view.name

    @property
    def picture_name(self) -> str:
        """Its picture's alone."""
        return self._view.frame.name

    @property
    def source(self) -> str:
        """The name of the picture, folder or video that it came from."""
        return self._entry.source.name

    @property
    def is_one_of_many(self) -> bool:
        """Whether its `source` is a video or a folder."""
        return self._entry.given.index is not None or self.picture_name != self.source

    @property
    def size(self) -> tuple[int, int]:
        """The upright picture's width and height, in which points and boxes are given."""
        return self._view.frame.full_size

    @property
    def verdict(self) -> Verdict:
        """`sure`, `check` or `not used`."""
        return "check" if self._view.verdict == "sure" and self.doubts else self._view.verdict

    @property
    def doubts(self) -> list[Doubt]:
        """Each reason to check it, with what can be done."""
        is_by_colour = self._entry.standing.masked_by == GrabCut.name
        return self._view.doubts + [_BY_COLOUR] * is_by_colour

    @property
    def warnings(self) -> list[str]:
        """Those of a job's warnings that give this view's verdict."""
        return self._view.warnings

    @property
    def overlap(self) -> float:
        """The intersection over union of its mask and the mesh's silhouette."""
        return float(self._view.overlap)

    @property
    def mask(self) -> Array:
        """[H, W] bytes, with 255 on the object."""
        return picture_mask(self._view)

    @cached_property
    def bounds(self) -> Bounds:
        """The left, top, width and height of the mask."""
        return bounds_of(self.mask / np.float32(255))

    @cached_property
    def camera(self) -> Camera:
        """The one in use."""
        return self._in_file_frame(self._view.camera)

    @cached_property
    def poses(self) -> list[Camera]:
        """The distinct poses that fit best, the best one first."""
        return list(self._entry.standing.poses or map(self._in_file_frame, self._aligner.poses_for(self._view)))

    @property
    def rivals(self) -> list[Rival]:
        """The other poses that fit almost as well as the one in use."""
        return [Rival(self._in_file_frame(rival.camera), rival.overlap, rival.degrees) for rival in self._view.rivals]

    @property
    def is_corrected(self) -> bool:
        """Whether the user has changed its mask or its pose."""
        return self._entry.correction is not None

    @property
    def is_pose_chosen(self) -> bool:
        """Whether its camera is the user's, which stays whatever happens to the mask."""
        return self._entry.standing.camera is not None

    def picture(self, side: int) -> Array:
        """[h, w, 3] bytes: the whole picture, with at most `side` pixels along its longer side."""
        return self._view.frame.reduced(side)

    def overlay(self, side: int = 1280) -> Array:
        """[h, w, 3] bytes, `side` pixels long: the picture, faded outside its mask, under the mesh's outline."""
        if not self._view.mask.any():
            return self.picture(side)
        return distorted(overlays.outlined(self._view, self._aligner.finder.fine, side), self._view.camera)

    def pose_picture(self, pose: Camera, side: int = 128) -> Array:
        """[side, side] grey bytes: the bare mesh from `pose`, cropped to the object."""
        mesh = self._aligner.surface.mesh
        left, top, width, height = self.bounds
        span = max(round(_POSE_MARGIN * max(width, height)), 1)
        camera = pose.resized(*self.size).to_unit_frame(mesh.centre, mesh.radius)
        return self._in_clay(camera.cropped(left + (width - span) // 2, top + (height - span) // 2, span, span), side)

    def orbit_picture(self, azimuth: float, elevation: float, side: int = 128) -> Array:
        """[side, side] grey bytes: the whole bare mesh from `azimuth` and `elevation`, in degrees."""
        return self._in_clay(Camera.orbit(np.zeros(3), _ORBIT_DISTANCE, azimuth, elevation, _ORBIT_FOV, side), side)

    def correction_files(self) -> dict[str, bytes]:
        """What gives the same view on the command line: any of mask.png, camera.json and, of a sheet, picture.png."""
        frame = self._view.frame
        files = {}
        if self._entry.given.crop:
            rgb = frame.picture.rgb
            files["picture.png"] = encode_png(
                rgb if frame.picture.alpha is None else np.dstack([rgb, frame.picture.alpha])
            )
        if self._entry.frame.given_mask is not None:
            files["mask.png"] = encode_png(self._entry.frame.given_mask[:])
        if frame.camera is not None:
            files["camera.json"] = camera_file(frame.camera)
        return files

    def _in_file_frame(self, camera: Camera) -> Camera:
        return in_file_frame(camera, self._view, self._aligner.surface.mesh)

    def _in_clay(self, camera: Camera, side: int) -> Array:
        drawn = 2 * side  # for smooth edges
        layer = self._aligner.visibility.layers(camera.resized(drawn, drawn))[0]
        facing = np.abs(self._aligner.surface.normals[layer.face] @ camera.rotation.T @ _CLAY_LIGHT)
        pixels = np.full(drawn * drawn, _CLAY_BACKDROP)
        pixels[layer.pixel] = _CLAY_AMBIENT + _CLAY_DIFFUSE * facing
        return cv2.resize(to_bytes(pixels.reshape(drawn, drawn)), (side, side), interpolation=cv2.INTER_AREA)
