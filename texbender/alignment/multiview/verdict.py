"""How far to believe each camera of a reconstruction, and the reconstruction as a whole."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment.multiview.bundle import all_cameras, triangulate
from texbender.alignment.multiview.drawing import OutlineFit, drawings_of
from texbender.alignment.multiview.match_term import Transfer
from texbender.alignment.multiview.photoconsistency import SharedSurface
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.odds import Evidence, log_odds
from texbender.alignment.verdict import SURE_POSE
from texbender.parallel import in_threads

_PARTNERS = 3  # the nearest shots, with which one is compared
_FEW_MATCHES = 20  # of one shot; chance gives about so many
_SAME_TEXTURE = 0.4  # agreement
_OTHER_TEXTURE = 0.25  # of the usual agreement
_USUAL_OUTLINE = 0.7  # a quantile of the shots; over the median, since half may be wrong
_FEWEST_MATCHES = 200  # of all shots, to judge a registration by
_CONVINCING_ERROR = 0.02  # mesh radii
_EXACT_ERROR = 0.01


@dataclass(frozen=True)
class Support:
    """What speaks for one camera."""

    agreement: float  # of its texture detail with its neighbours'
    shared: float  # from 0 to 1: whether it shares enough surface with them to judge by
    matches: int  # on the object, that fit
    outline: float  # of the mesh's outline, how much more has an edge along it than beside it
    creases: float  # the same, of its inner lines
    deficit: float  # from 0 to 1: how far its outline falls short of the other shots' in that

    @property
    def evidence(self) -> Evidence:
        """What tells a right camera from a wrong one."""
        return {
            "agreement": self.agreement,
            "shared": self.shared,
            "matches": np.log1p(self.matches / _FEW_MATCHES),
            "outline": self.outline,
            "creases": self.creases,
            "deficit": self.deficit,
        }

    @property
    def is_sure(self) -> bool:
        """Whether the camera needs no check."""
        return log_odds("tracked", self.evidence) > SURE_POSE

    @property
    def is_confirmed(self) -> bool:
        """Whether it is sure, and its texture is that of its neighbours."""
        return self.is_sure and self.agreement > _SAME_TEXTURE

    @property
    def is_contradicted(self) -> bool:
        """Whether the camera is very likely wrong."""
        return log_odds("tracked", self.evidence) < -SURE_POSE


@dataclass(frozen=True)
class ShapeFit:
    """How well the points that the shots share lie on the mesh. This tells a right registration from a wrong one."""

    matches: int  # with enough parallax to tell
    error: float  # mesh radii by which these typically miss the mesh

    @property
    def merit(self) -> float:
        """About how many of them lie on the mesh."""
        return self.matches / (1 + (self.error / _CONVINCING_ERROR) ** 2)

    @property
    def is_silent(self) -> bool:
        """Whether there are too few matches to tell."""
        return self.matches < _FEWEST_MATCHES

    @property
    def is_convincing(self) -> bool:
        """Whether only the right registration would fit this well."""
        return not self.is_silent and self.error < _CONVINCING_ERROR

    @property
    def is_exact(self) -> bool:
        """Whether a better registration is not worth seeking."""
        return not self.is_silent and self.error < _EXACT_ERROR


def shows_other_texture(number: int, found: Mapping[int, Support]) -> bool:
    """Whether the shots in `found` agree on a texture, which shot `number` faces and does not show."""
    own = found.get(number)
    if own is None or own.shared < 1 or own.matches >= _FEW_MATCHES:
        return False
    usual = float(np.median([support.agreement for support in found.values()]))
    return usual > _SAME_TEXTURE and own.agreement < _OTHER_TEXTURE * usual


def shape_fit(model: Reconstruction) -> ShapeFit:
    """How well the matches of `model` lie on the mesh."""
    transfer = triangulate(model)
    if transfer is None or not len(right := transfer.matches[transfer.is_right]):
        return ShapeFit(0, np.inf)
    transfer = Transfer.of(model.scene, all_cameras(model), right)
    return ShapeFit(int(transfer.is_telling.sum()), transfer.mesh_error)


def supports(model: Reconstruction, shots: Collection[int]) -> dict[int, Support]:
    """What speaks for the cameras of `shots` in `model`."""
    drawn = drawings_of(model)
    counts = np.zeros(len(model.scene.shots), int)
    if transfer := triangulate(model):
        right = transfer.is_right & transfer.is_on_object
        counts = np.bincount(transfer.matches.shots[right].ravel(), minlength=len(counts))

    def measured(number: int) -> tuple[OutlineFit, Support | None]:
        own = drawn(number)
        if number not in shots:
            return own.outline, None
        others = model.nearest(model.cameras[number], number)[:_PARTNERS]
        shared = SharedSurface.of(own, list(map(drawn, others)))
        return own.outline, Support(shared.agreement, shared.evidence, int(counts[number]), *own.on_edges, 0)

    numbers = sorted(model.cameras)
    found = dict(zip(numbers, in_threads(measured, numbers), strict=True))
    usual = float(np.quantile([outline.on_edges for outline, _ in found.values()], _USUAL_OUTLINE))
    return {
        number: replace(support, deficit=outline.deficit(usual))
        for number, (outline, support) in found.items()
        if support
    }
