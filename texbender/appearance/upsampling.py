"""Carry the de-lighter's result from regions to pixels, at the picture's own resolution."""

from texbender.appearance.network import PIXEL_WIDTH, Prediction
from texbender.appearance.operations import Operations, Values
from texbender.appearance.regions import DARK, Neighbourhood

# These are part of the trained model.
_PIXEL_GAIN = 0.1  # on a pixel's own correction to its brightness
_MOST_DETAIL = 1.2  # of a pixel's difference from its region is kept
_LOG_WEIGHT_RANGE = -12, 12


def predict_pixels(ops: Operations, prediction: Prediction, pixels: Neighbourhood) -> tuple[Values, Values]:
    """Carry the regions' split over to pixels.

    Each region divides the pixel by its own shading, and says how much of what then still differs is paint.

    Args:
        ops: The network's weights.
        prediction: Its result for the regions.
        pixels: P pixels of each picture, with their K nearest regions.

    Returns:
        Each pixel's linear base colour [B, P, 3], and how much it takes after each of those regions [B, P, K].
    """
    xp = ops.xp
    split = prediction.splits[-1]
    near = ops.rows(ops.joined(prediction.for_pixels, split.glare, split.log_base, split.log_shading), pixels.region)
    glare, log_base, log_shading = (near[..., PIXEL_WIDTH + 3 * part : PIXEL_WIDTH + 3 * part + 3] for part in range(3))
    hidden = ops.relu(near[..., :PIXEL_WIDTH] + ops.layer("pixel.in", pixels.features, PIXEL_WIDTH))
    output = ops.layer("pixel.out", hidden, 3, starts_near_zero=True)
    gain = xp.exp(_PIXEL_GAIN * output[..., :1] - log_shading / 2)
    divided = xp.sqrt(ops.relu(pixels.colour[:, :, None] - glare) + DARK) * gain
    plain = xp.exp(log_base / 2)
    tone = plain + _MOST_DETAIL * ops.sigmoid(output[..., 1:2] + 1) * (divided - plain)
    weight = pixels.weight * xp.exp((output[..., 2] - pixels.features[..., 5]).clip(*_LOG_WEIGHT_RANGE))
    weight = weight / weight.sum(-1)[..., None]
    return ops.relu((weight[..., None] * tone).sum(2)) ** 2 - DARK, weight
