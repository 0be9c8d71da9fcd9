"""One view of a session, and the corrections that a user can make to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from texbender.alignment.verdict import Verdict
from texbender.arrays import Array
from texbender.assets.pictures import PictureSource
from texbender.capture.frame import Box, Point
from texbender.capture.inputs import CameraSource
from texbender.errors import InputError
from texbender.renderers.camera import Camera
from texbender.texturing.session.correcting import Corrector
from texbender.texturing.session.entries import Key
from texbender.texturing.session.ledger import Ledger
from texbender.texturing.session.states import ViewState


@dataclass(frozen=True)
class SessionView:
    """A picture, a frame of a video or a view of a sheet. Places are in pixels of the upright picture, from top left.

    A correction that raises an InputError changes nothing.
    """

    _session: Ledger = field(repr=False)
    _key: Key

    @property
    def state(self) -> ViewState:
        """How it lies over the mesh. If anything has changed, reading this aligns the pictures first."""
        return self._session._state_of(self._key, True)

    @property
    def draft(self) -> ViewState:
        """The newest state that is known, which shows a correction before the pictures are aligned again."""
        return self._session._state_of(self._key, False)

    @property
    def verdict(self) -> Verdict:
        """`state.verdict`: `sure`, `check` or `not used`."""
        return self.state.verdict

    @property
    def mask(self) -> Array:
        """`state.mask`: [H, W] bytes, with 255 on the object."""
        return self.state.mask

    @property
    def camera(self) -> Camera:
        """`state.camera`: the one in use, in the file's frame."""
        return self.state.camera

    @property
    def poses(self) -> list[Camera]:
        """`state.poses`: the distinct poses that fit best, to choose among."""
        return self.state.poses

    @property
    def can_undo(self) -> bool:
        """Whether there is a correction to take back."""
        return self._session._can_undo(self._key)

    def select(self, at: Point | None = None, *, box: Box | None = None, mask: PictureSource | None = None) -> None:
        """Say which object it is: by a click `at` a pixel on it, by a `box` around it, or by its `mask`."""
        if sum(hint is not None for hint in (at, box, mask)) != 1:
            raise InputError("Select by just one of a point, a box and a mask.")
        if at is not None:
            self._session._correct(self._key, lambda corrector: corrector.clicked(at, "select"))
        elif box is not None:
            self._session._correct(self._key, lambda corrector: corrector.boxed(box))
        elif mask is not None:
            self._session._correct(self._key, lambda corrector: corrector.masked(mask))

    def add_part(self, at: Point) -> None:
        """Add the part `at` a pixel to the mask."""
        self._session._correct(self._key, lambda corrector: corrector.clicked(at, "add"))

    def remove_part(self, at: Point) -> None:
        """Take the part `at` a pixel out of the mask."""
        self._session._correct(self._key, lambda corrector: corrector.clicked(at, "remove"))

    def brush(self, points: Sequence[Point], radius: float, *, erase: bool = False) -> None:
        """Paint the mask through `points` with a brush of `radius` pixels, or `erase` it there."""
        self._session._correct(self._key, lambda corrector: corrector.brushed(points, radius, not erase))

    def choose_pose(self, pose: int | Camera) -> None:
        """Use the best fit near `pose`: one of `poses`, its number among them, or any rough camera."""
        if not isinstance(pose, Camera):
            poses = self.poses
            if not -len(poses) <= pose < len(poses):
                raise InputError(f"{self.state.name} has {len(poses)} poses to choose from, counted from 0.")
            pose = poses[pose]
        self._session._correct(self._key, lambda corrector: corrector.refitted(pose))

    def refit(self) -> None:
        """Use the best fit near the present pose."""
        self._session._correct(self._key, lambda corrector: corrector.refitted())

    def turn(self, around: float = 0, above: float = 0, roll: float = 0) -> None:
        """Turn the mesh by degrees: `around` its vertical, `above` to see more of its top, and in `roll`."""
        self._session._correct(self._key, lambda corrector: corrector.turned(around, above, roll))

    def set_camera(self, camera: CameraSource) -> None:
        """Use a known `camera`, or its file, as it is."""
        self._session._correct(self._key, lambda corrector: corrector.with_camera(camera))

    def release_pose(self) -> None:
        """Forget a pose that was chosen or given, so that it is searched for again."""
        self._session._correct(self._key, Corrector.released)

    def undo(self) -> None:
        """Take back its last correction, if it has one."""
        self._session._undo(self._key)
