"""What several pictures, taken together, say about the surface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from texbender.alignment.view import View
from texbender.appearance.gbuffer import shown_at
from texbender.appearance.inverse_rendering import Anchor
from texbender.appearance.metallic_roughness import MATTE_ROUGHNESS, KnownMetalRough, MetalRoughVotes, Places
from texbender.appearance.observation import Observation, Seen
from texbender.arrays import LUMINANCE, Array
from texbender.fusion.capture import FusedCapture
from texbender.fusion.pictures import FusedPictures
from texbender.geometry.surface import Surface

Role = Literal["texture", "spare", "blurred"]

_POINTS = 20_000  # on which pictures are compared
_LEAST_SHARE = 0.1  # of an equal share of the surface, for a picture to count as used
_BLURRED = 1.5  # times the width of a sharp picture's edges


@dataclass(frozen=True)
class Use:
    """What one picture was used for."""

    role: Role  # a "spare" one shows nothing that others do not show better
    share: float = 0.0  # of the seen surface takes its detail from this picture
    exposure: float = 0.0  # stops by which it was brightened, to match the others
    blur: float = 1.0  # the width of its edges, over that of the sharp pictures'
    voted_out: float = 0.0  # of what it shows is contradicted by the others


@dataclass(frozen=True)
class Evidence:
    """The fused pictures of one object, and what the user says of its metal and roughness."""

    observations: list[Observation]  # every picture of a few, or the key frames of many
    known: KnownMetalRough = field(default_factory=KnownMetalRough)
    fused: FusedPictures | FusedCapture | None = None  # by default, the observations as they are
    uses: Sequence[tuple[View, Use]] = ()
    anchor: Anchor | None = None  # what the light of many frames stood still against

    @classmethod
    def matched(cls, surface: Surface, observations: list[Observation], metal_rough: KnownMetalRough) -> "Evidence":
        """A few `observations` of `surface`, at the first one's exposure and white balance, with `metal_rough`."""
        if len(observations) < 2:
            return cls(observations, metal_rough, uses=[(own.view, Use("texture", 1.0)) for own in observations])
        fused = FusedPictures.of(observations, surface, surface.sample(_POINTS))
        uses = _uses(surface, fused, np.zeros(len(observations)))
        return cls(
            fused.observations, metal_rough, fused, list(zip((own.view for own in observations), uses, strict=True))
        )

    @classmethod
    def captured(cls, surface: Surface, fused: FusedCapture, metal_rough: KnownMetalRough) -> "Evidence":
        """The many `fused` frames of `surface`, with `metal_rough`."""
        uses = zip((source.view for source in fused.sources), _uses(surface, fused, fused.outvoted), strict=True)
        return cls(fused.observations, metal_rough, fused, list(uses), fused.anchor)

    def use_of(self, view: View) -> Use | None:
        """What `view` was used for, or None if it does not show the mesh."""
        if not view.shows_mesh:
            return None
        return next((use for own, use in self.uses if own is view), Use("spare"))

    def metal_rough_at(self, surface: Surface, places: Places) -> Array:
        """[N, 2]: metallic and roughness at `places` on `surface`: the user's, or else the pictures'."""
        votes = [observation.votes for observation in self.observations if observation.votes]
        if votes:
            metal_rough = MetalRoughVotes.joined(votes).metal_rough_at(surface, places)
        else:
            roughness = min((observation.roughness for observation in self.observations), default=MATTE_ROUGHNESS)
            metal_rough = np.tile([0, roughness], (len(places.face), 1))
        for column, value in enumerate((self.known.metallic, self.known.roughness)):
            if value is not None:
                metal_rough[:, column] = value
        return metal_rough.astype(np.float32)

    def lettering_at(self, points: Array, normals: Array, patch: Array, slack: float) -> Array:
        """[P] booleans: whether any picture shows words at `points`.

        `normals`, `patch` and `slack` are as for `look_up`.
        """
        lettered = np.zeros(len(points), bool)
        for observation in self.observations:
            under = np.flatnonzero(shown_at(observation.camera, observation.lettering, points))
            lettered[under] |= observation.look_up(points[under], normals[under], patch[under], slack).confidence > 0
        return lettered

    def look_up(
        self, points: Array, normals: Array, patch: Array, slack: Array | float = 0.0, side: Array | int = 0
    ) -> Seen:
        """Read each point from the pictures that show it best.

        Args:
            points: [P, 3], in the unit frame.
            normals: [P, 3], outward.
            patch: [P], the smooth patch of each.
            slack: How far off the surface the points may lie: one distance, or [P].
            side: `Surface.side` at each. Of two faces that lie back to back, each prefers the pictures of its own side.

        Returns:
            What the pictures show at each, and how well.
        """
        fused = self.fused or FusedPictures.as_they_are(self.observations)
        if not self.observations:
            return Seen(np.zeros((len(points), 3), np.float32), *np.zeros((2, len(points)), np.float32))
        return fused.look_up(points, normals, patch, slack, side)


def _uses(surface: Surface, fused: FusedPictures | FusedCapture, outvoted: Array) -> list[Use]:
    samples = surface.sample(_POINTS)
    shares = fused.shares(samples, surface.patch[samples.face]).sum(1)
    shares = shares / max(shares.sum(), 1e-9)
    uses = []
    for share, stops, blur, out in zip(shares, np.log2(fused.gains @ LUMINANCE), fused.blur, outvoted, strict=True):
        role: Role = "texture" if share * len(shares) > _LEAST_SHARE else "blurred" if blur > _BLURRED else "spare"
        uses.append(Use(role, *(round(float(value), 3) for value in (share, stops, blur, out))))
    return uses
