"""Match the white balance of pictures that share little surface. Opposite sides usually share their materials."""

import numpy as np

from texbender.arrays import Array, sum_by

_FLOOR = 0.02  # linear; added before a logarithm
_BIN = 0.15  # in log colour
_MOST_COLOURS = 32
_SAME_COLOUR = 0.15  # a distance in log colour
_MOST_EXPOSURE = np.log(4)
_MOST_TINT = np.log(1.7)
_NO_TINT = 0.06
_LEAST_MATCHED = 0.45  # of either palette
_LEAST_GAIN = 1.3  # in that share, over what exposure alone matches
_LEAST_VARIETY = 0.2  # the deviation of the matched hues; any one colour can be tinted into another


def palette_ratio(wanted: Array, found: Array) -> Array | None:
    """[3]: the log gain that lays the linear colours `found` on those `wanted` [P, 3]; None unless that needs a tint.

    Every pair of palette colours proposes a gain, and the one that matches most of both palettes wins.
    """
    if not (len(wanted) and len(found)):
        return None
    ours, our_shares = _palette(wanted)
    theirs, their_shares = _palette(found)
    ratios = np.log((ours[:, None] + 1e-4) / (theirs + 1e-4)).reshape(-1, 3)
    tints = np.abs(ratios - ratios.mean(1, keepdims=True)).max(1)
    is_likely = (tints < _MOST_TINT) & (np.abs(ratios.mean(1)) < _MOST_EXPOSURE)
    ratios = np.r_[np.zeros((1, 3)), ratios[is_likely]]
    tints = np.r_[0, tints[is_likely]]
    logs = np.log(ours + _FLOOR)
    apart = logs[:, None] - np.log(theirs * np.exp(ratios)[:, None] + _FLOOR)[:, None]
    likeness = np.exp(-(apart**2).sum(3) / (2 * _SAME_COLOUR**2))
    matched = np.minimum(likeness.max(2) @ our_shares, likeness.max(1) @ their_shares)
    best = matched.argmax()
    if matched[best] < max(_LEAST_MATCHED, _LEAST_GAIN * matched[tints < _NO_TINT].max()):
        return None
    hues = logs - logs.mean(1, keepdims=True)
    variety = np.cov(hues.T, aweights=our_shares * likeness[best].max(1) + 1e-9, ddof=0)
    return ratios[best] if np.sqrt(np.trace(variety)) > _LEAST_VARIETY else None


def _palette(colours: Array) -> tuple[Array, Array]:
    """The commonest of the `colours` [K, 3], and their shares [K], evened out so that small parts have a say."""
    cells = np.round(np.log(colours + _FLOOR) / _BIN)
    _, bins, counts = np.unique(cells, return_inverse=True, return_counts=True, axis=0)
    means = sum_by(bins.ravel(), colours, len(counts)) / counts[:, None]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_COLOURS]
    shares = np.sqrt(counts[commonest])
    return means[commonest], shares / shares.sum()
