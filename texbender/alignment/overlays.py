"""Pictures that show a user how a mesh lies over a photograph."""

import cv2
import numpy as np

from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.view import View
from texbender.arrays import Array, to_bytes
from texbender.capture.window import Window

_FADE = 0.65  # how far the background goes towards that colour
_FADE_COLOUR = np.array([0.1, 0.2, 0.45], np.float32)  # blue, which few backgrounds are
_LINE_COLOUR = (255, 220, 0)  # yellow, which stands out from that
_CREASE_OPACITY = 0.55  # against the outline's 1


def faded_outside_mask(view: View, side: int) -> Array:
    """[h, w, 3] bytes, `side` pixels on the longer side: `view`'s picture, faded to blue outside its mask."""
    window = Window.whole(view.mask.shape, side)
    rgb = window.crop(view.rgb)
    return to_bytes(rgb + _FADE * (1 - window.crop(view.mask)[..., None]) * (_FADE_COLOUR - rgb))


def outlined(view: View, proxy: Proxy, side: int) -> Array:
    """Draw the mesh's outline over a picture, with its creases fainter, which show whether it faces the right way.

    Args:
        view: The picture, with its mask and camera.
        proxy: The mesh.
        side: Pixels along the longer side.

    Returns:
        [h, w, 3] bytes.
    """
    window = Window.whole(view.mask.shape, side)
    picture = faded_outside_mask(view, side)
    sketch = proxy.sketch(Pose.of(view.camera).into(window), window.width, window.height)
    column, row = sketch.edges()[1][:, :2].astype(int).T
    picture[row, column] = picture[row, column] + _CREASE_OPACITY * (_LINE_COLOUR - picture[row, column].astype(float))
    contours, _ = cv2.findContours((sketch.face >= 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return cv2.drawContours(picture, contours, -1, _LINE_COLOUR, 2, cv2.LINE_AA)
