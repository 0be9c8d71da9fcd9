"""A result as a web page shows it."""

import json
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.assets.gltf import Document
from texbender.assets.materials import Material, Texture
from texbender.assets.mesh import Mesh
from texbender.assets.patch import Maps
from texbender.assets.pictures import encode_png
from texbender.assets.prune import drop_textures, prune
from texbender.errors import InputError

_MARKED_SIDE = 1024  # texels: marked maps are reduced to this, to be quick to send
_INVENTED_MARK = np.array([255, 0, 200])  # magenta, which few objects are
_COPIED_MARK = np.array([0, 200, 255])
_MARK_OPACITY = 0.75  # lets the pattern show through
_KTX2 = "KHR_texture_basisu"
_BROWSER_IMAGES = (b"\x89PNG", b"\xff\xd8", b"RIFF")  # how PNG, JPEG and WebP files start
_GLASS_CLEARNESS = 0.75  # glass is drawn by blending, and must still show
_UV_SETS = 2  # that the page's shader takes


def without_ktx2(original: Document) -> Document:
    """A copy of `original` without its KTX2 maps, whose decoder a browser would fetch from the internet."""
    document = original.copy()
    textures = document.json.get("textures", [])
    drop_textures(document, {n for n, texture in enumerate(textures) if _KTX2 in texture.get("extensions", {})})
    for listing in ("extensionsUsed", "extensionsRequired"):
        document.json[listing] = [name for name in document.json.get(listing, []) if name != _KTX2]
    prune(document)
    return document


def with_unseen_marked(original: Document, pages: Sequence[Maps], origins: Sequence[Array]) -> Document:
    """A copy of `original`, which holds the maps of `pages`, with each texel that no picture shows tinted.

    `origins` has each page's shares of seen, copied and kept colour, as [S, S, 3] bytes. The rest was invented.
    """
    document = original.copy()
    for maps, origin in zip(pages, origins, strict=True):
        size = [min(side, _MARKED_SIDE) for side in maps.base_colour.shape[1::-1]]
        marked = cv2.resize(maps.base_colour, size, interpolation=cv2.INTER_AREA)
        shares = cv2.resize(origin, size) / np.float32(255)
        copied = shares[..., 1:2]
        invented = (1 - shares.sum(2, keepdims=True)).clip(0)
        colour = marked[..., :3]
        tint = copied * (_COPIED_MARK - colour) + invented * (_INVENTED_MARK - colour)
        marked[..., :3] = (colour + _MARK_OPACITY * tint).clip(0, 255)
        document.views = [encode_png(marked) if view is maps.png["base_color"] else view for view in document.views]
    return document


def packed_mesh(mesh: Mesh) -> bytes:
    """`mesh` and its materials, ready for WebGL: the length of a JSON header, the header, and the data that it places.

    Positions are in the unit frame, which the header's `origin` and `scale` bring back to the file's.
    """
    pack = _Pack()
    is_blended = np.array([_is_blended(material) for material in mesh.materials])[mesh.face_material]
    order = np.lexsort((mesh.face_material, is_blended))  # what is see-through is drawn last
    arrays = {"positions": mesh.unit_vertices, "normals": mesh.normals}
    arrays |= {f"uv{number}": uv for number, uv in enumerate(mesh.uvs[:_UV_SETS])}
    if has_colours := (mesh.colours != 1).any():
        arrays["colours"] = mesh.colours
    places = {name: pack.add(array.astype("<f4").tobytes()) for name, array in arrays.items()}
    places["indices"] = pack.add(mesh.faces[order].astype("<u4").tobytes())
    runs = np.unique(mesh.face_material[order], return_index=True, return_counts=True)
    materials = []
    for first, number, count in sorted(zip(runs[1], runs[0], runs[2], strict=True)):
        described = pack.material(mesh.materials[number]) | {"first": 3 * int(first), "count": 3 * int(count)}
        if number < 0 and has_colours:  # they take the place of the default grey
            described["baseColour"] = [1, 1, 1, 1]
        materials.append(described)
    frame = {"origin": mesh.centre.tolist(), "scale": mesh.radius} if len(order) else {"origin": [0, 0, 0], "scale": 1}
    header = json.dumps(frame | {"arrays": places, "materials": materials, "images": pack.images}).encode()
    return b"".join([len(header).to_bytes(4, "little"), header, *pack.pieces])


def packed_triangles(corners: Array) -> bytes:
    """The triangles with these `corners` [F, 3, 3], of which there may be none, as `packed_mesh` packs them."""
    vertices = corners.reshape(-1, 3)
    mesh = Mesh.bare(vertices, np.arange(len(vertices)).reshape(-1, 3), np.zeros_like(vertices))
    if not len(vertices):
        mesh.unit_vertices = vertices
    return packed_mesh(mesh)


def _is_blended(material: Material) -> bool:
    return material.alpha_mode == "BLEND" or (material.transmission > 0 and "transmission" not in material.textures)


class _Pack:
    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.images: list[tuple[int, int]] = []
        self._image_numbers: dict[int, int | None] = {}  # by the id of an image's bytes
        self._length = 0

    def add(self, data: bytes) -> tuple[int, int]:
        self.pieces.append(data)
        self._length += len(data)
        return self._length - len(data), len(data)

    def material(self, material: Material) -> dict[str, Any]:
        maps = {
            role: {
                "image": image,
                "uvSet": texture.uv_set,
                "transform": texture.transform.tolist(),
                "wrap": texture.wrap,
                "isNearest": texture.nearest,
            }
            for role, texture in material.textures.items()
            if role != "transmission" and texture.uv_set < _UV_SETS and (image := self._image(texture)) is not None
        }
        *colour, alpha = material.base_colour.tolist()
        is_blended = _is_blended(material)
        return {
            "baseColour": [*colour, alpha * (1 - _GLASS_CLEARNESS * material.transmission * is_blended)],
            "metallic": material.metallic,
            "roughness": material.roughness,
            "emission": material.emission.tolist(),
            "normalScale": material.normal_scale,
            "cutoff": material.alpha_cutoff if material.alpha_mode == "MASK" else 0,
            "isBlended": is_blended,
            "maps": maps,
        }

    def _image(self, texture: Texture) -> int | None:
        """Its number among the images. One that cannot be read is left out, since the rest is still worth showing."""
        key = id(texture.encoded)
        if key not in self._image_numbers:
            try:
                is_plain = bytes(texture.encoded[:4]).startswith(_BROWSER_IMAGES)
                self.images.append(self.add(texture.encoded if is_plain else encode_png(texture.pixels)))
                self._image_numbers[key] = len(self.images) - 1
            except InputError:
                self._image_numbers[key] = None
        return self._image_numbers[key]
