"""Rasterise once, shade many times.

A prepared view holds all that depends only on geometry, camera and light. Rendering it is gather, shade and
composite in plain torch, differentiable in the material.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.arrays import Array, dot
from texbender.assets.mesh import Mesh
from texbender.renderers import tone
from texbender.renderers.brdf import DIELECTRIC_F0, LEAST_COSINE, ROUGHNESS_LEVELS, split_sum_table
from texbender.renderers.camera import Camera
from texbender.renderers.geometry import shading_points
from texbender.renderers.lighting import Light, ShadingPoints
from texbender.renderers.occlusion import occluded_fraction
from texbender.renderers.rig import RenderSettings
from texbender.renderers.visibility import Visibility


@dataclass(frozen=True)
class Frame:
    """A rendered picture."""

    colour: Tensor  # [H, W, C], on black
    alpha: Tensor  # [H, W]

    def straight(self) -> Tensor:
        """[H, W, C + 1], as image files store it."""
        alpha = self.alpha[..., None]
        return torch.cat([self.colour / alpha.clamp_min(1e-6), alpha], -1)


@dataclass(frozen=True)
class PreparedView:
    """The P surface points are those of every layer, nearest layer first."""

    height: int
    width: int
    settings: RenderSettings
    surface: ShadingPoints
    pixels: list[Tensor]  # for each layer, its points' numbers in the supersampled picture
    n_dot_v: Tensor  # [P]
    diffuse: Tensor  # [P, 3]
    specular: Tensor  # [P, L, 3]
    openness: Tensor  # [P], what ambient occlusion lets through
    gloss: float
    levels: Tensor  # [L]
    table: Tensor  # [n·v, roughness, 2]

    def render(self, attributes: Tensor, emission: Tensor | None = None) -> Frame:
        """Render the view with a material.

        Args:
            attributes: [P, 6]: sRGB base colour, metallic, roughness and alpha.
            emission: [P, 3], linear, if any.

        Returns:
            The picture, after its tone curve.
        """
        colour, metallic, roughness, alpha = attributes.clamp(0, 1).split([3, 1, 1, 1], 1)
        light = self._shade(colour, metallic, roughness[:, 0])
        linear = self.composite(light if emission is None else light + emission, alpha[:, 0])
        mapped = tone.encode(linear.straight()[..., :3], self.settings.tone)
        return Frame(mapped * linear.alpha[..., None], linear.alpha)

    def shade(self, attributes: Tensor) -> Tensor:
        """The linear light [P, 3] that points with these `attributes` [P, 6] send to the camera."""
        return self._shade(attributes[:, :3], attributes[:, 3:4], attributes[:, 4])

    def _shade(self, stored: Tensor, metallic: Tensor, roughness: Tensor) -> Tensor:
        colour = tone.decode(stored, self.settings.tone)
        scale, bias = self._split_sum(roughness).split(1, 1)
        reflected = (1 - metallic) * self.gloss * (DIELECTRIC_F0 * scale + bias) + metallic * (colour * scale + bias)
        light = colour * (1 - metallic) * self.diffuse + reflected * self._prefiltered(roughness)
        return light * self.openness[:, None]

    def composite(self, values: Tensor, alpha: Tensor) -> Frame:
        """The picture of `values` [P, C], blended front to back by `alpha` [P], and downsampled."""
        factor = self.settings.supersampling
        rows = torch.cat([values, torch.ones_like(alpha)[:, None]], 1) * alpha[:, None]
        image = rows.new_zeros(self.height * self.width * factor**2, rows.shape[1])
        sizes = [len(pixel) for pixel in self.pixels]
        for depth, (pixel, layer) in enumerate(zip(self.pixels, rows.split(sizes), strict=True)):
            image = image.index_add(0, pixel, layer * (1 - image[pixel, -1:]) if depth else layer)
        image = image.reshape(self.height * factor, self.width * factor, -1)
        if factor > 1:
            image = _downsample(image, factor)
        return Frame(image[..., :-1], image[..., -1].clamp(0, 1))

    def _prefiltered(self, roughness: Tensor) -> Tensor:
        low = torch.bucketize(roughness.detach().contiguous(), self.levels[1:-1], right=True)
        mix = ((roughness - self.levels[low]) / self.levels.diff()[low]).clamp(0, 1)
        row = torch.arange(len(low), device=low.device) * len(self.levels) + low
        rows = self.specular.flatten(0, 1)
        return torch.lerp(rows.index_select(0, row), rows.index_select(0, row + 1), mix[:, None])

    def _split_sum(self, roughness: Tensor) -> Tensor:
        last = len(self.table) - 1
        y = self.n_dot_v * last
        x = roughness * last
        row = y.long().clamp_max(last - 1)
        column = x.detach().long().clamp(0, last - 1)
        pairs = torch.cat([self.table[:, :-1], self.table[:, 1:]], 2).flatten(0, 1)
        at = row * last + column
        both = torch.lerp(pairs.index_select(0, at), pairs.index_select(0, at + last), (y - row)[:, None])
        left, right = both.split(2, 1)
        return torch.lerp(left, right, (x - column)[:, None])


def _downsample(image: Tensor, factor: int) -> Tensor:
    """Antialiased bilinear, as two strided filters: torch's own has no gradient on every device."""
    reach = torch.arange(2 * factor - factor % 2, device=image.device, dtype=image.dtype)
    tent = 1 - (reach - reach[-1] / 2).abs() / factor
    planes = torch.cat([image, torch.ones_like(image[..., :1])], -1).permute(2, 0, 1)[None]
    count = planes.shape[1]
    rows = F.conv2d(
        planes, tent.view(1, 1, -1, 1).repeat(count, 1, 1, 1), None, (factor, 1), (factor // 2, 0), 1, count
    )
    both = F.conv2d(rows, tent.view(1, 1, 1, -1).repeat(count, 1, 1, 1), None, (1, factor), (0, factor // 2), 1, count)
    return (both[0, :-1] / both[0, -1:]).permute(1, 2, 0)


def prepare_view(
    mesh: Mesh,
    visibility: Visibility,
    camera: Camera,
    light: Light,
    settings: RenderSettings,
    device: torch.device,
    see_through: Array | None = None,
    dtype: torch.dtype = torch.float32,
) -> PreparedView:
    """Work out all of a view that its material has no part in.

    Args:
        mesh: What is seen.
        visibility: For that mesh.
        camera: In the unit frame.
        light: What shines on it.
        settings: The sampling, ambient occlusion and tone curve.
        device: Where it will be rendered.
        see_through: [F], if given; nothing is kept behind a face for which it is false.
        dtype: Of the tensors.

    Returns:
        The view, ready to be rendered with any material.
    """
    fine = camera.resized(camera.width * settings.supersampling, camera.height * settings.supersampling)
    layers = visibility.layers(fine, settings.layers, see_through)
    surface = shading_points(mesh, camera, layers)
    face = surface.face
    points = surface.points
    towards = surface.towards_camera
    lit = light.illuminate(surface)
    occluded = np.zeros(len(face))
    if settings.occlusion_samples:
        extent = float(np.ptp(mesh.bounds, axis=0).max() / mesh.radius)
        spans = np.split(np.arange(len(face)), np.cumsum([len(layer.pixel) for layer in layers])[:-1])
        for layer, own in zip(layers, spans, strict=True):
            normals = surface.normals[own]
            occluded[own] = occluded_fraction(
                fine, layer.pixel, points[own], normals, settings.occlusion_samples, extent
            )

    def tensor(values: object) -> Tensor:
        return torch.as_tensor(values, dtype=dtype).to(device)

    return PreparedView(
        height=camera.height,
        width=camera.width,
        settings=settings,
        surface=surface,
        pixels=[torch.as_tensor(layer.pixel, dtype=torch.long).to(device) for layer in layers],
        n_dot_v=tensor(dot(lit.normals, towards).clip(LEAST_COSINE, 1)),
        diffuse=tensor(lit.diffuse),
        specular=tensor(lit.specular),
        openness=tensor(1 - np.minimum(1, settings.occlusion_strength * occluded)),
        gloss=lit.gloss,
        levels=tensor(ROUGHNESS_LEVELS),
        table=tensor(split_sum_table()),
    )
