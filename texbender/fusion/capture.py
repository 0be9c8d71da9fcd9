"""Fuse many frames. They are matched to each other as they were taken, and the light is taken out once, from all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment.view import View
from texbender.appearance.inverse_rendering import Anchor
from texbender.appearance.observation import Observation, Seen
from texbender.arrays import Array
from texbender.fusion.backdrop import without_backdrop
from texbender.fusion.blending import SHARPEST, blend, shares
from texbender.fusion.consensus import Consensus, Readings
from texbender.fusion.selection import covering, resolution
from texbender.fusion.shading import Shading, without_sheen
from texbender.fusion.sharpness import edge_energies, energies_at, relative_blur
from texbender.fusion.source import Source
from texbender.fusion.warping import matching_shifts
from texbender.geometry.surface import Samples, Surface
from texbender.memory import release_freed_memory
from texbender.parallel import in_threads
from texbender.renderers.visibility import Visibility

_MOST_SOURCES = 32
_POINTS = 30_000  # on which frames are compared
_FEW_POINTS = 4000  # of those, for what is found once for each frame
_KEY_VIEWS = 4  # that the de-lighter reads
_FITTED_VIEWS = 14  # to which the light is fitted


@dataclass(frozen=True)
class FusedCapture:
    """The V frames that were chosen, warped onto each other and levelled to the surface's base colours."""

    sources: list[Source]
    ranked: list[View]  # theirs, in the order of what each adds to those before
    observations: list[Observation]  # of a few key frames, with the fused base colours
    sheen: float  # linear; the surroundings' even reflection, which is left in the sources
    gains: Array  # [V, 3], which brought the frames to one exposure
    outvoted: Array  # [V]: the share of what each shows that the others contradict
    anchor: Anchor  # what their light stood still against

    @classmethod
    def of(
        cls,
        surface: Surface,
        visibility: Visibility,
        views: Sequence[View],
        largest_span: int,
        observe: Callable[[list[View]], list[Observation]],
    ) -> "FusedCapture | None":
        """Fuse frames.

        Args:
            surface: The mesh.
            visibility: For that mesh.
            views: The frames, in any order.
            largest_span: The most pixels across the object that the texture can hold.
            observe: Takes the light out of a few of them.

        Returns:
            The fusion, or None if no frame shows any of the mesh.
        """
        samples = surface.sample(_POINTS)
        few = samples[:_FEW_POINTS]
        # Sorting by place makes even the rounding independent of the order in which the frames came.
        views = sorted(views, key=lambda view: view.camera.projection.ravel().tolist())
        if len(views) > _MOST_SOURCES:
            resolutions = np.array([resolution(surface, view.camera, few) for view in views])
            views = [views[number] for number in covering(resolutions, _MOST_SOURCES)]
        release_freed_memory()
        read = in_threads(lambda view: Source.of(surface, visibility, view, samples, largest_span), views)
        sources = [source for source in read if source and source.is_usable.any()]
        if not sources:
            return None
        consensus = Consensus.of(Readings.of(sources, surface, samples))
        sources = _with_blur(sources, few, consensus.trust[:, :_FEW_POINTS])
        shifts = matching_shifts(consensus.voted(consensus.levelled(sources)))
        sources = [replace(source, shift=shift) for source, shift in zip(sources, shifts, strict=True)]
        sources = list(in_threads(without_backdrop, sources))
        consensus = Consensus.of(Readings.of(sources, surface, samples))
        blur = np.array([[source.blur] for source in sources])
        ranking = covering(consensus.trust[:, :_FEW_POINTS] / blur, len(sources))
        release_freed_memory()
        observations = observe([sources[number].view for number in ranking[:_KEY_VIEWS]])
        fitted = list(ranking[:_FITTED_VIEWS])
        shading = Shading.fitted(surface, consensus, fitted, [sources[own].camera for own in fitted], observations)
        odds = shading.metal_odds, shading.matte_odds
        observations = [replace(own, votes=own.votes and own.votes.given(*odds)) for own in observations]
        sources = consensus.voted(consensus.levelled(sources, shading.log_light, shading.is_glossy_and_plain))
        observations = [own.exposed(gain) for own, gain in zip(observations, shading.gains, strict=True)]
        observations = list(in_threads(lambda own: _recoloured(own, sources, shading.sheen), observations))
        ranked = [sources[number].view for number in ranking]
        return cls(sources, ranked, observations, shading.sheen, consensus.gains, consensus.outvoted, shading.anchor)

    @property
    def blur(self) -> Array:
        """[V]: the width of each frame's edges, over that of the sharp ones."""
        return np.array([source.blur for source in self.sources])

    def look_up(self, points: Array, normals: Array, patch: Array, slack: Array | float, side: Array | int) -> Seen:
        """Read each point from the frames that show it best. See `Evidence.look_up`."""
        seen = blend(self.sources, points, normals, slack, side)
        return replace(seen, colour=without_sheen(seen.colour, self.sheen))

    def shares(self, samples: Samples, patch: Array) -> Array:
        """[V, P]: each frame's part in the colour of the `samples`, whichever their `patch`."""
        return shares(self.sources, samples.points, samples.normals)


def _with_blur(sources: Sequence[Source], samples: Samples, weights: Array) -> list[Source]:
    def measure(source: Source) -> Array:
        return energies_at(edge_energies(source.picture, source.is_usable), source.camera, samples.points)

    blur = relative_blur(np.array(list(in_threads(measure, sources))), weights)
    return [replace(source, blur=float(own)) for source, own in zip(sources, blur, strict=True)]


def _recoloured(observation: Observation, sources: Sequence[Source], sheen: float) -> Observation:
    """The `observation` with the base colours of all the `sources`, from which patterns are copied to unseen sides."""
    is_shown = observation.patch[..., 0] >= 0
    placement = observation.geometry[is_shown, 0]
    seen = blend(sources, placement[:, :3], placement[:, 3:], least=SHARPEST)
    albedo = observation.albedo.copy()
    albedo[is_shown, :3] = np.where(
        seen.confidence[:, None] > 0, without_sheen(seen.colour, sheen), albedo[is_shown, :3]
    )
    return replace(observation, albedo=albedo)
