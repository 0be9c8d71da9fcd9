"""A result as a web page shows it."""

from collections.abc import Sequence

import numpy as np

from texbender.assets.gltf import Document
from texbender.assets.patch import Maps
from texbender.assets.pictures import encode_png
from texbender.assets.prune import drop_textures, prune

_MARKED_SIDE = 1024  # texels: marked maps are thinned to about this, to be quick to send
_MARK = np.array([255, 0, 200])  # magenta, which few objects are
_MARK_OPACITY = 0.75  # lets the invented pattern show through
_KTX2 = "KHR_texture_basisu"


def without_ktx2(original: Document) -> Document:
    """A copy of `original` without its KTX2 maps, whose decoder a browser would fetch from the internet."""
    document = original.copy()
    textures = document.json.get("textures", [])
    drop_textures(document, {n for n, texture in enumerate(textures) if _KTX2 in texture.get("extensions", {})})
    for listing in ("extensionsUsed", "extensionsRequired"):
        document.json[listing] = [name for name in document.json.get(listing, []) if name != _KTX2]
    prune(document)
    return document


def with_unseen_marked(original: Document, pages: Sequence[Maps]) -> Document:
    """A copy of `original`, which holds the maps of `pages`, in which what no picture shows is tinted magenta."""
    document = original.copy()
    for maps in pages:
        assert maps.seen is not None
        step = max(len(maps.seen) // _MARKED_SIDE, 1)
        marked = maps.base_colour[::step, ::step].copy()
        unseen = _MARK_OPACITY * (1 - maps.seen[::step, ::step, None] / 255)
        marked[..., :3] = marked[..., :3] + unseen * (_MARK - marked[..., :3])
        document.views = [encode_png(marked) if view is maps.png["base_color"] else view for view in document.views]
    return document
