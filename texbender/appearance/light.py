"""The de-lighter's guess of the light: draw it through the regions' transfer, and fit it to the error."""

from dataclasses import dataclass, replace

import numpy as np

from texbender.appearance.features import RegionFeatures
from texbender.appearance.operations import Operations, Values
from texbender.appearance.regions import DARK
from texbender.appearance.transport import DIRECTIONS, FILL, FLASH
from texbender.renderers.brdf import DIELECTRIC_F0

_IS_DISTANT = np.arange(FILL + 1) < FLASH
_HEIGHT, _NEARNESS = np.r_[DIRECTIONS[:, 1:], np.zeros((2, 2))].T
# Kinds of light that the network can turn up or down. A mirror changes none, so it need not renumber the lights.
KINDS = np.stack(
    [np.ones(FILL + 1), _HEIGHT, _NEARNESS, _HEIGHT < 0, *np.eye(FILL + 1)[[FLASH, FILL]]], dtype=np.float32
)
# Before the picture is read: an even sky, a dimmer ground, and a trace of a flash and a fill.
USUAL_STRENGTHS = np.where(_IS_DISTANT, np.where(_HEIGHT > 0, 1.0, 0.15), 0.03).astype(np.float32)

_LEAST_RADIANCE = 0.02
_FITTING_STEPS = 6
_OVERSHOOT = 1.6  # a power; Richardson and Lucy's steps are too short
_MOST_STEP = 3.0  # a factor
_UNSEEN_LIGHT = 1e-3  # of a light's say in the picture; with less, it stays as it is
_DIM = 0.03  # linear; a darker region says little about its light


@dataclass(frozen=True)
class Light:
    """L lights of one tint, and what the floor and the mesh send back."""

    strengths: Values  # [B, L]
    tint: Values  # [B, 1, 3]
    bounce: Values  # [B, N]: how much is believed of the bounce light that the picture shows

    def radiance(self, inputs: RegionFeatures) -> Values:
        """[B, N, 3 lobes, 3]: what the regions of `inputs` would send to the camera, if they were white."""
        batch, count, lobes, _ = inputs.transfer.shape
        direct = inputs.transfer.reshape(batch, count * lobes, -1) @ self.strengths[..., None]
        bounced = self.bounce[..., None, None] * inputs.colours[:, :, 1:4]
        return direct.reshape(batch, count, lobes, 1) * self.tint[:, None] + bounced + _LEAST_RADIANCE

    def fitted(self, ops: Operations, inputs: RegionFeatures, lobes: Values, log_shading: Values) -> "Light":
        """Move the strengths towards a shading, by Richardson and Lucy's multiplicative steps.

        Args:
            ops: The back end.
            inputs: The regions.
            lobes: [B, N, 3]: each lobe's share in each region's shading.
            log_shading: [B, N, 3]: the picture over the base colours.

        Returns:
            The light, with no gradient. It stays positive, and so gathers into a few lamps where the shadows are sharp.
        """
        strengths, tint, bounce, lobes = (ops.constant(own) for own in (self.strengths, self.tint, self.bounce, lobes))
        transfer = (lobes[:, :, None] @ inputs.transfer)[:, :, 0] * tint.mean(-1)[..., None]
        bounced = (bounce * (lobes * inputs.colours[:, :, 1:4].mean(-1)).sum(-1))[..., None] + _LEAST_RADIANCE
        wanted = ops.xp.exp(ops.constant(log_shading).mean(-1))[..., None]
        level = inputs.colours[:, :, 0].mean(-1)
        weight = (inputs.area * level / (level + _DIM))[..., None]
        for _ in range(_FITTING_STEPS):
            drawn = transfer @ strengths[..., None] + bounced
            sums = transfer.mT @ (weight / drawn * ops.joined(wanted / drawn, ops.xp.ones_like(drawn))) + _UNSEEN_LIGHT
            strengths = strengths * (sums[..., 0] / sums[..., 1]).clip(1 / _MOST_STEP, _MOST_STEP) ** _OVERSHOOT
        return replace(self, strengths=strengths, tint=tint, bounce=bounce)


def reflections(inputs: RegionFeatures, radiance: Values) -> Values:
    """[B, N, 2, 3]: what glossy and rough paint on the regions of `inputs` would reflect of a light's `radiance`."""
    return radiance[:, :, 1:] * (DIELECTRIC_F0 * inputs.fresnel[..., :1] + inputs.fresnel[..., 1:])


def render_errors(ops: Operations, inputs: RegionFeatures, radiance: Values, log_shading: Values) -> Values:
    """Compare the picture with its render, as if all regions were paint, glossy metal, and rough metal.

    Args:
        ops: The back end.
        inputs: The regions.
        radiance: [B, N, 3 lobes, 3], under the light that was found.
        log_shading: [B, N, 3]: the picture over the base colours that were found.

    Returns:
        [B, N, 18]: each error as a log ratio, and its size; and the share of the picture that reflections would take.
    """
    xp = ops.xp
    batch, count = inputs.area.shape
    errors = ops.constant(log_shading)[:, :, None] - xp.log(radiance)
    grey = errors.mean(-1)
    usual = inputs.area[:, None] @ grey
    taken = reflections(inputs, radiance) / (inputs.colours[:, :, :1] + DARK)
    parts = errors - usual[..., None], xp.abs(grey - usual), xp.tanh(taken)
    return 2 * ops.joined(*(part.reshape(batch, count, -1) for part in parts))
