"""Choose where the pictures give way to the old texture, so that the seam cuts through no detail that differs.

This is the random walker of Grady 2006, "Random walks for image segmentation", with its links turned round: places
where the two disagree hang together, and so go to one side as a whole.
"""

import numpy as np
from scipy.sparse import coo_matrix, diags
from scipy.sparse.linalg import spsolve

from texbender.arrays import Array, length, smoothstep
from texbender.completion.nodes import LEAST_FLOW, Nodes

_HEAD_ON = 0.9  # the quantile of the pictures' detail that stands for a surface that faces them
_OBLIQUE = (0.35, 0.75)  # of that detail: from a place that may go to either side, to one that is the pictures'
_FIRM = 30.0  # how hard an unseen node, or one that is seen head on, holds to its side
_LOOSE = 1.0  # and an oblique one to the pictures
_CLASH = (0.06, 0.25)  # sRGB distance, from no link between neighbours to the strongest
_STRONGEST = 30.0
_SHARE = (0.3, 0.7)  # the walker's probability, from none of the pictures to all


def pictures_share(nodes: Nodes, known: Array, detail: Array, difference: Array) -> Array:
    """Weigh the pictures against the old texture.

    Args:
        nodes: N of them.
        known: [N], from 0 to 1: how much of each the pictures show.
        detail: [N]: their pixels per unit of surface there.
        difference: [N, 3]: their sRGB colour less that of the recoloured old texture.

    Returns:
        [N], from 0 to 1: how much of what the pictures show of each node is to be used.
    """
    facing = detail / (np.quantile(detail[known > known.max() / 2], _HEAD_ON) + 1e-12)
    to_pictures = known * (_LOOSE + _FIRM * smoothstep(facing, *_OBLIQUE))
    to_old = _FIRM * (1 - known)
    clash = smoothstep(length(difference), *_CLASH) * (known > 0)
    a, b, kind = nodes.links
    links = coo_matrix((_STRONGEST * LEAST_FLOW[kind] * np.maximum(clash[a], clash[b]), (a, b)), (len(nodes),) * 2)
    links = (links + links.T).tocsc()
    links.eliminate_zeros()
    system = diags(np.asarray(links.sum(1)).ravel() + to_pictures + to_old) - links
    # Without links, a node that is partly seen would get this. Only what the links take from that is given up.
    alone = to_pictures / (to_pictures + to_old)
    return np.where(known > 0, smoothstep(spsolve(system.tocsc(), to_pictures) / (alone + 1e-12), *_SHARE), 1)
