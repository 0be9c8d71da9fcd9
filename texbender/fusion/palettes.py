"""Match the white balance of pictures that share little surface. Opposite sides usually share their materials."""

import numpy as np

from texbender.appearance.observation import Observation
from texbender.arrays import Array, sum_by, to_linear

_FLOOR = 0.02  # linear; added before a logarithm
_BLACK = 1e-4  # likewise, before a ratio
_BIN = 0.15  # in log colour
_MOST_COLOURS = 32
_SAME_COLOUR = 0.15  # a distance in log colour
_MOST_EXPOSURE = np.log(4)
_MOST_TINT = np.log(1.7)
_NO_TINT = 0.06
_LEAST_MATCHED = 0.45  # of either palette
_LEAST_GAIN = 1.3  # in that share, over what exposure alone matches
_LEAST_VARIETY = 0.2  # the deviation of the matched hues; any one colour can be tinted into another
_SAME_TINT = 0.1  # between the object's change and the backdrop's
_SAME_EXPOSURE = 0.3  # likewise; the object's two sides may be lit differently
_STRIDE = 4  # pixels
_OFF_THE_OBJECT = 0.01  # of a mask


def palette_ratio(wanted: Array, found: Array) -> Array | None:
    """[3]: the log gain that lays the linear colours `found` on those `wanted` [P, 3]; None unless that needs a tint.

    Every pair of palette colours proposes a gain, and the one that matches most of both palettes wins.
    """
    if not (len(wanted) and len(found)):
        return None
    ours, our_shares = _palette(wanted)
    theirs, their_shares = _palette(found)
    ratios = np.log((ours[:, None] + _BLACK) / (theirs + _BLACK)).reshape(-1, 3)
    tints = _tint_of(ratios)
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


def ratio_by_backdrop(wanted: Observation, found: Observation) -> Array | None:
    """[3]: the log gain from the base colours `found` to those `wanted`, if the backdrop is tinted as the object is.

    An object of one colour may be painted otherwise behind, but then its backdrop does not change with it.
    """
    ours, theirs = (_usual_logs(own) for own in (wanted, found))
    if ours is None or theirs is None:
        return None
    of_backdrop, of_object, of_base = ours - theirs
    apart = of_object - of_backdrop
    is_tinted = _NO_TINT < _tint_of(of_backdrop) < _MOST_TINT
    return of_base if is_tinted and _tint_of(apart) < _SAME_TINT and abs(apart.mean()) < _SAME_EXPOSURE else None


def _usual_logs(observation: Observation) -> Array | None:
    """[3, 3]: the median log colours of the backdrop, of the object, and of the object without its light."""
    some = np.s_[::_STRIDE, ::_STRIDE]
    picture = to_linear(observation.picture[some])
    on_object = observation.trust[some] > 0.5
    groups = picture[observation.mask[some] < _OFF_THE_OBJECT], picture[on_object], observation.albedo[some][on_object]
    if observation.view.has_alpha or not all(map(len, groups)):
        return None
    return np.log(np.array([np.median(colours[:, :3], 0) for colours in groups]) + _BLACK)


def _tint_of(ratios: Array) -> Array:
    """[...]: how far the log `ratios` [..., 3] are from a change of exposure."""
    return np.abs(ratios - ratios.mean(-1, keepdims=True)).max(-1)


def _palette(colours: Array) -> tuple[Array, Array]:
    """The commonest of the `colours` [K, 3], and their shares [K], evened out so that small parts have a say."""
    cells = np.round(np.log(colours + _FLOOR) / _BIN)
    _, bins, counts = np.unique(cells, return_inverse=True, return_counts=True, axis=0)
    means = sum_by(bins.ravel(), colours, len(counts)) / counts[:, None]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_COLOURS]
    shares = np.sqrt(counts[commonest])
    return means[commonest], shares / shares.sum()
