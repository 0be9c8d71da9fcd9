"""One picture of a finished asset, in NumPy, for jobs that never load torch.

This is the plain twin of `view.PreparedView.render`, with sRGB tone and no ambient occlusion.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, dot, to_linear, to_srgb
from texbender.assets.mesh import Mesh
from texbender.parallel import in_threads, slices
from texbender.renderers.brdf import DIELECTRIC_F0, ROUGHNESS_LEVELS, TABLE_SIZE, split_sum_table
from texbender.renderers.camera import Camera
from texbender.renderers.geometry import shading_points
from texbender.renderers.lighting import Illumination, Light, ShadingPoints
from texbender.renderers.visibility import Layer, Visibility

_MOST_LAYERS = 8  # of see-through surface, as in the default rig
_TENT = np.array([1, 3, 3, 1], np.float32)  # halves a picture's size without aliasing


@dataclass(frozen=True)
class Still:
    """All of a picture that the mesh's base colour, metallic and roughness have no part in."""

    camera: Camera  # of the samples
    supersampled: bool
    layers: list[Layer]
    at: ShadingPoints
    lit: Illumination

    @classmethod
    def of(cls, mesh: Mesh, visibility: Visibility, camera: Camera, light: Light, supersampled: bool) -> "Still":
        """Find what each sample sees, and the light that falls there.

        Args:
            mesh: What to draw.
            visibility: For that mesh.
            camera: In the unit frame.
            light: What shines on it.
            supersampled: Whether each pixel takes four samples, or one.

        Returns:
            The picture, ready to be rendered.
        """
        fine = camera.resized(2 * camera.width, 2 * camera.height) if supersampled else camera
        layers = visibility.layers(fine, _MOST_LAYERS, mesh.see_through)
        at = shading_points(mesh, camera, layers)
        return cls(fine, supersampled, layers, at, light.illuminate(at))

    def render(self, mesh: Mesh) -> Array:
        """[H, W, 4]: sRGB colour and straight alpha, with the materials of `mesh`, which has the same faces."""
        at = self.at
        lit = self.lit
        samples = np.empty((len(at.face), 4), np.float32)

        def shade(part: slice) -> None:
            attributes = mesh.attributes(at.face[part], at.weights[part]).clip(0, 1)
            own = Illumination(lit.normals[part], lit.diffuse[part], lit.specular[part], lit.gloss)
            samples[part, :3] = _shaded(attributes, own, at.towards_camera[part]) * attributes[:, 5:]
            samples[part, 3] = attributes[:, 5]

        list(in_threads(shade, slices(len(samples))))
        image = _composited(samples, self.layers, self.camera)
        if self.supersampled:
            image = _halved(image) / _halved(np.ones(image.shape[:2], np.float32))[..., None]
        alpha = image[..., 3:].clip(0, 1)
        return np.dstack([to_srgb(image[..., :3] / np.maximum(alpha, 1e-6)), alpha])


def _shaded(attributes: Array, lit: Illumination, towards_camera: Array) -> Array:
    """The linear light [P, 3] that points with `attributes` [P, 6] send to the camera."""
    colour = to_linear(attributes[:, :3])
    metallic = attributes[:, 3:4]
    roughness = attributes[:, 4]
    at = np.stack([roughness, dot(lit.normals, towards_camera).clip(0, 1)], 1).astype(np.float32) * (TABLE_SIZE - 1)
    terms = cv2.remap(split_sum_table(), at[None], None, cv2.INTER_LINEAR)[0] if len(at) else at
    scale = terms[:, :1]
    bias = terms[:, 1:]
    reflected = (1 - metallic) * lit.gloss * (DIELECTRIC_F0 * scale + bias) + metallic * (colour * scale + bias)
    level = np.interp(roughness, ROUGHNESS_LEVELS, np.arange(len(ROUGHNESS_LEVELS)))
    lower = np.minimum(level.astype(int), len(ROUGHNESS_LEVELS) - 2)
    smoother, rougher = (lit.specular[np.arange(len(lower)), lower + step] for step in (0, 1))
    specular = smoother + (level - lower)[:, None] * (rougher - smoother)
    return colour * (1 - metallic) * lit.diffuse + reflected * specular


def _composited(samples: Array, layers: list[Layer], camera: Camera) -> Array:
    """[H, W, 4]: the layers' `samples` [P, 4], whose colour is multiplied by their alpha, blended front to back."""
    image = np.zeros((camera.height * camera.width, 4), np.float32)
    nearest, *deeper = np.split(samples, np.cumsum([len(layer.pixel) for layer in layers])[:-1])
    image[layers[0].pixel] = nearest
    for layer, own in zip(layers[1:], deeper, strict=True):
        image[layer.pixel] += own * (1 - image[layer.pixel, 3:])
    return image.reshape(camera.height, camera.width, 4)


def _halved(image: Array) -> Array:
    return cv2.sepFilter2D(image, -1, _TENT, _TENT, anchor=(1, 1), borderType=cv2.BORDER_CONSTANT)[::2, ::2]
