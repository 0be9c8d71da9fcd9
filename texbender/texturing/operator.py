"""The operator H: decode the latent, and render it with each picture's recovered camera and light."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from texbender.appearance.observation import Observation
from texbender.arrays import Array, unit
from texbender.assets.mesh import Mesh
from texbender.flow.feedback import Mismatch
from texbender.renderers.rig import RenderSettings
from texbender.renderers.view import Frame, PreparedView, prepare_view
from texbender.renderers.visibility import Visibility
from texbender.voxels.frame import to_grid, to_model_frame
from texbender.voxels.sparse import Trilinear, Voxels

_LARGEST_SIDE = 512  # pixels, as the paper renders
_VIEWS_A_STEP = 4
_MOST_VIEWS = 12  # that steer a model, so that each has a quarter or more of the steps
_HOLE_BELOW = 0.05  # the mask, where the picture shows only backdrop
# The recovered light casts its own shadows, and was fitted to the picture's sRGB values.
_AS_RECOVERED = RenderSettings(supersampling=2, occlusion_samples=0, tone="srgb")


@dataclass(frozen=True)
class VoxelField:
    """A mesh's voxels, addressed by points in its unit frame."""

    mesh: Mesh
    voxels: Voxels
    resolution: int

    def at(self, points: Array) -> Trilinear:
        """Return a sampler of the voxels at `points` [P, 3]."""
        bounds = (self.mesh.bounds - self.mesh.centre) / self.mesh.radius
        grid = to_grid(to_model_frame(points, bounds), self.resolution)
        found = self.voxels.trilinear(torch.as_tensor(grid, dtype=torch.float32).to(self.voxels.coords.device))
        # A wire thinner than a voxel may activate none, and would come out black.
        if len(missed := (found.weight.sum(1) == 0).nonzero()[:, 0]):
            nearest = cKDTree(self.voxels.coords[:, 1:].cpu().numpy() + 0.5).query(grid[missed.cpu().numpy()])[1]
            found.index[missed, 0] = torch.as_tensor(nearest).to(missed.device)
            found.weight[missed, 0] = 1
        return found


@dataclass(frozen=True)
class PictureView:
    """One picture, with all that is needed to render voxels as it shows the mesh."""

    view: PreparedView
    sampler: Trilinear
    alpha: Tensor | None  # [P], the mesh's own; None where the model generates it
    target: Tensor  # [H, W, 3], on black
    weight: Tensor  # [H, W, 1]

    @classmethod
    def of(
        cls,
        field: VoxelField,
        visibility: Visibility,
        observation: Observation,
        generate_alpha: bool,
        largest_side: int | None = None,
    ) -> "PictureView":
        """Prepare the view.

        Args:
            field: The mesh's voxels.
            visibility: Finds what each pixel sees.
            observation: The picture, with its camera and light.
            generate_alpha: Whether the model makes alpha, in place of the mesh's own.
            largest_side: In pixels, if the picture is to be compared at less than the usual size.

        Returns:
            The view, on the voxels' device.
        """
        zoom = min(min(largest_side or _LARGEST_SIDE, _LARGEST_SIDE) / max(observation.trust.shape), 1)
        size = tuple(max(round(side * zoom), 1) for side in observation.trust.shape[::-1])
        mesh = field.mesh
        device = field.voxels.coords.device
        camera = observation.camera.resized(*size)
        see_through = None if generate_alpha else mesh.see_through
        view = prepare_view(mesh, visibility, camera, observation.light, _AS_RECOVERED, device, see_through)

        def tensor(image: Array) -> Tensor:
            resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            return torch.as_tensor(np.atleast_3d(resized)).float().to(device)

        sampler = field.at(view.surface.points)
        picture = tensor(observation.picture)
        if generate_alpha:  # holes in the mask are evidence too
            return cls(
                view,
                sampler,
                None,
                picture * tensor(observation.mask),
                tensor(np.maximum(observation.trust, observation.mask < _HOLE_BELOW)),
            )
        alpha = torch.as_tensor(mesh.attributes(view.surface.face, view.surface.weights)[:, 5]).to(device)
        cover = view.composite(alpha[:, None], alpha).alpha[..., None]
        return cls(view, sampler, alpha, picture * cover, tensor(observation.trust))

    @property
    def covered_pixels(self) -> float:
        """How many of the picture's pixels the mesh covers."""
        return len(self.view.pixels[0]) / self.view.settings.supersampling**2

    def render(self, attributes: Tensor) -> Frame:
        """Return the frame, from the voxels' `attributes` [N, 6]."""
        at_points = self.sampler(attributes)
        return self.view.render(
            at_points if self.alpha is None else torch.cat([at_points[:, :5], self.alpha[:, None]], 1)
        )

    def error(self, attributes: Tensor) -> Tensor:
        """Return the weighted sum of squared errors of `attributes` [N, 6], against the picture."""
        return (self.weight * (self.render(attributes).colour - self.target) ** 2).sum()


@dataclass(frozen=True)
class ColourHints:
    """Base colours that some surface points should have, though no picture shows them."""

    sampler: Trilinear
    target: Tensor  # [P, 3] sRGB
    weight: Tensor  # [P, 1], in pixels

    def error(self, attributes: Tensor) -> Tensor:
        """Return the weighted sum of squared errors of `attributes` [N, 6], against the hints."""
        return (self.weight * (self.sampler(attributes[:, :3]) - self.target) ** 2).sum()


@dataclass(frozen=True)
class RenderOperator:
    """The squared render error of one latent, summed over all pictures and any hints."""

    decode: Callable[[Tensor], Tensor]
    views: list[PictureView]
    hints: ColourHints | None = None
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        attributes = self.decode(x_1)
        error = self.error(attributes)[None]
        return Mismatch(error + self.hints.error(attributes), observed=error) if self.hints else Mismatch(error)

    def error(self, attributes: Tensor) -> Tensor:
        """Return the error of `attributes` [N, 6] against the pictures alone."""
        return torch.stack([view.error(attributes) for view in self.views]).sum()

    def in_turns(self) -> "ViewsInTurn":
        """Return an operator that estimates this one from a few of its views at each step."""
        groups = [self.views[first : first + _VIEWS_A_STEP] for first in range(0, len(self.views), _VIEWS_A_STEP)]
        return ViewsInTurn(self, groups)

    def psnr(self, error: Tensor) -> float:
        """Return the pictures' summed `error` as a PSNR, in dB."""
        values = sum(3 * view.weight.sum() + 1e-6 for view in self.views)
        return round(-10 * float(torch.log10(error.sum() / values + 1e-8)), 2)


@dataclass
class ViewsInTurn:
    """The render error of one group of views, scaled to stand for all. `advance` moves on to the next group."""

    whole: RenderOperator
    groups: list[list[PictureView]]
    turn: int = 0
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        if len(self.groups) == 1:
            return self.whole(x_1)
        views = self.groups[self.turn % len(self.groups)]
        attributes = self.whole.decode(x_1)
        all_weight, own_weight = (sum(view.weight.sum() + 1e-6 for view in some) for some in (self.whole.views, views))
        error = (all_weight / own_weight * replace(self.whole, views=views).error(attributes))[None]
        hints = self.whole.hints
        return Mismatch(error + hints.error(attributes), observed=error) if hints else Mismatch(error)

    def advance(self) -> None:
        """Take the next group from now on."""
        self.turn += 1


def spread_out(observations: list[Observation]) -> list[Observation]:
    """Return the few `observations` that steer: the first, then each time the one that is farthest round from those."""
    if len(observations) <= _VIEWS_A_STEP:
        return observations
    directions = unit(np.array([observation.camera.position for observation in observations]))
    chosen = [0]
    while len(chosen) < min(len(observations), _MOST_VIEWS):
        nearness = (directions @ directions[chosen].T).max(1)
        nearness[chosen] = np.inf
        chosen.append(int(nearness.argmin()))
    return [observations[number] for number in chosen]
