"""Give primitives a new atlas as UV set 0, and carry the maps that they keep into it."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array, interpolate, label_rows, to_bytes, unit
from texbender.assets.building import add_map
from texbender.assets.gltf import Document, Json
from texbender.assets.materials import TEXTURE_TRANSFORM, Texture, bilinear, read_texture, texture_slots, variants_of
from texbender.assets.scene import triangles_of
from texbender.assets.tangents import corner_tangents, reframed
from texbender.assets.texels import MARGIN_TEXELS, padded, rasterise_uv
from texbender.assets.topology import area_vectors
from texbender.assets.uv_check import signed_areas
from texbender.errors import InputError

_NORMAL_MAPS = ("normalTexture", "clearcoatNormalTexture", "_BumpMapTexture")
_ANISOTROPY_MAP = "anisotropyTexture"
_TANGENT_MAPS = (*_NORMAL_MAPS, _ANISOTROPY_MAP)
_SET_ZERO_ONLY = (*_TANGENT_MAPS, "occlusionTexture")  # engines read these from no other set
_NOT_BY_UV = ("matcapTexture", "_SphereAddTexture")

_SMALLEST_SIZE = 1024  # texels across a resampled map, unless the page is smaller
_LARGEST_SIZE = 2048  # the same, unless the page is larger
_OVERSAMPLING = 1.5  # new texels across an old one, since filtering twice blurs
_NOTICEABLE_LOSS = 3  # old texels across a new one, from which the user is warned
_CHUNK = 1 << 16  # texels handled at a time, to bound memory
_ALONG_TANGENT = (255, 128, 255)  # an anisotropy map's texel: the direction (1, 0), at full strength


class UnwrappedPrimitive:
    """A primitive, in its own frame, and the new UVs [F, 3, 2] of its corners."""

    def __init__(self, document: Document, primitive: Json, uv: Array) -> None:
        self.document = document
        self.primitive = primitive
        self.uv = uv.astype("<f4")
        self.faces = triangles_of(document, primitive)
        self.set_count = sum(name.startswith("TEXCOORD_") for name in primitive["attributes"])

    def at_corners(self, name: str) -> Array | None:
        """The attribute `name` at each corner [F, 3, C], or None if the primitive lacks it."""
        accessor = self.primitive["attributes"].get(name)
        return None if accessor is None else np.nan_to_num(self.document.floats(accessor))[self.faces]

    def old_uv(self, uv_set: int) -> Array:
        """The corners' UVs [F, 3, 2] in the file's own `uv_set`; zero if it has no such set."""
        found = self.at_corners(f"TEXCOORD_{uv_set}")
        return np.zeros_like(self.uv) if found is None else found

    @cached_property
    def positions(self) -> Array:
        """[F, 3, 3]: the corners."""
        return self.document.floats(self.primitive["attributes"]["POSITION"])[self.faces]

    @cached_property
    def normals(self) -> Array:
        """[F, 3, 3]: the corners' unit normals, from the file or else from their faces."""
        given = self.at_corners("NORMAL")
        return unit(np.repeat(area_vectors(self.positions)[:, None], 3, 1) if given is None else given)

    @cached_property
    def tangents(self) -> Array:
        """[F, 3, 4]: the corners' tangents under the new UVs."""
        return corner_tangents(self.positions, self.normals, self.uv)

    def old_tangents(self, uv_set: int) -> Array:
        """[F, 3, 4]: the tangents that viewers used until now: the file's, or else those of `uv_set`."""
        given = self.at_corners("TANGENT") if "NORMAL" in self.primitive["attributes"] else None
        return corner_tangents(self.positions, self.normals, self.old_uv(uv_set)) if given is None else given


@dataclass(frozen=True)
class _Use:
    """One map of one material, and the primitives that show it."""

    holder: Json
    slot: str
    texture: Texture
    users: list[int]  # among the page's primitives


def move_to_atlas(
    parts: list[UnwrappedPrimitive],
    size: int,
    done: Container[int],
    animated: Container[int],
    warn: Callable[[str], None],
) -> None:
    """Edit the document so that `parts` use their new UVs, and look as they did.

    Args:
        parts: The primitives of one page. Nothing else may use their materials.
        size: The page's width in texels.
        done: Textures that are laid out for the new UVs already.
        animated: The `id` of each reference whose texture transform is animated.
        warn: Called about detail that is lost.
    """
    document = parts[0].document
    resampled: list[_Use] = []
    on_old_set: list[_Use] = []
    for use, is_variant in _uses(parts, done):
        # A variant's own colours are best left untouched. Only its tangents have to be the same as everyone's.
        must_move = use.slot in (_TANGENT_MAPS if is_variant else _SET_ZERO_ONLY)
        may_move = not is_variant and use.texture.uv_set == 0
        if (must_move or may_move) and id(use.holder[use.slot]) not in animated and _is_readable(use, warn):
            resampled.append(use)
        elif use.texture.uv_set == 0:
            on_old_set.append(use)
    for layer in _layers(resampled):
        texture = add_map(document, _resampled(parts, layer, size, warn))["index"]
        for use in layer:
            _point_at(use.holder[use.slot], 0, texture)
            use.holder.pop("anisotropyRotation", None)
    readers = {user for use in on_old_set for user in use.users}
    spare_set = max([1, *(parts[user].set_count for user in readers)])
    for use in on_old_set:
        _point_at(use.holder[use.slot], spare_set)
    with_tangent_map = {user for use in resampled if use.slot in _TANGENT_MAPS for user in use.users}
    for number, part in enumerate(parts):
        _give_new_uvs(part, spare_set if number in readers else None, number in with_tangent_map)


def _uses(parts: list[UnwrappedPrimitive], done: Container[int]) -> Iterator[tuple[_Use, bool]]:
    """Each map that follows UVs, and whether it is of a variant rather than of the look that is painted."""
    document = parts[0].document
    users: dict[int, list[int]] = defaultdict(list)
    for number, part in enumerate(parts):
        for material in {holder["material"] for holder in (part.primitive, *variants_of(part.primitive))}:
            users[material].append(number)
    painted = {part.primitive["material"] for part in parts}
    for number, own in sorted(users.items()):
        material = document.json["materials"][number]
        anisotropy = material.get("extensions", {}).get("KHR_materials_anisotropy")
        if anisotropy and _ANISOTROPY_MAP not in anisotropy:  # its direction was the old tangent, which is about to go
            anisotropy[_ANISOTROPY_MAP] = add_map(document, np.array([[_ALONG_TANGENT]], np.uint8))
        for holder, slot in texture_slots(material):
            if slot not in _NOT_BY_UV and holder[slot]["index"] not in done:
                yield _Use(holder, slot, read_texture(document, holder[slot]), own), number not in painted


def _is_readable(use: _Use, warn: Callable[[str], None]) -> bool:
    try:
        return use.texture.pixels.size > 0
    except InputError as error:
        warn(f"A {use.slot} stays on the old UVs, in a later set, which some engines do not read. {error}")
        return False


def _layers(uses: list[_Use]) -> list[list[_Use]]:
    """Maps of one kind share an image, unless they are for the same primitive."""
    layers: list[tuple[list[_Use], set[int]]] = []
    for use in uses:
        fitting = [layer for layer in layers if layer[0][0].slot == use.slot and layer[1].isdisjoint(use.users)]
        if not fitting:
            layers.append(([], set()))
        members, taken = (fitting or layers[-1:])[0]
        members.append(use)
        taken.update(use.users)
    return [members for members, _ in layers]


def _resampled(
    parts: list[UnwrappedPrimitive], layer: list[_Use], page_size: int, warn: Callable[[str], None]
) -> Array:
    """One image, as bytes, that shows through the new UVs what `layer`'s maps showed through the old."""
    samplers = [_Sampler(parts[user], use) for use in layer for user in use.users]
    uv = np.concatenate([sampler.part.uv for sampler in samplers])
    needed = np.sqrt(sum(s.old_texels.sum() for s in samplers) / max(np.abs(signed_areas(uv)).sum(), 1e-12))
    wanted = 2 ** np.ceil(np.log2(max(_OVERSAMPLING * needed, 1)))
    size = int(np.clip(wanted, min(page_size, _SMALLEST_SIZE), max(page_size, _LARGEST_SIZE)))
    if needed > _NOTICEABLE_LOSS * size:
        warn(
            f"The {layer[0].slot} is {needed / size:.0f} times finer than the new atlas, so it lost detail. "
            "A larger --texture-size keeps more."
        )
    texels = rasterise_uv(uv, np.arange(len(uv)), size, margin=MARGIN_TEXELS)
    starts = np.cumsum([0] + [len(sampler.part.uv) for sampler in samplers])
    order = np.argsort(texels.face, kind="stable")
    bounds = np.searchsorted(texels.face[order], starts)
    values = np.empty((len(order), 4), np.uint8)
    for number, sampler in enumerate(samplers):
        for first in range(bounds[number], bounds[number + 1], _CHUNK):
            own = order[first : min(first + _CHUNK, bounds[number + 1])]
            values[own] = to_bytes(sampler.at(texels.face[own] - starts[number], texels.weights[own], size))
    image = padded(texels.index, values, size)
    return image[..., :3] if (image[..., 3] == 255).all() else image


class _Sampler:
    """Reads one map on one primitive."""

    def __init__(self, part: UnwrappedPrimitive, use: _Use) -> None:
        self.part = part
        self.use = use
        transform = use.texture.transform
        self.old_uv = part.old_uv(use.texture.uv_set) @ transform[:, :2].T + transform[:, 2]
        self.old_texels = np.abs(signed_areas(self.old_uv)) * np.prod(use.texture.pixels.shape[:2])
        self.uv_area = np.abs(signed_areas(part.uv))

    @cached_property
    def old_tangents(self) -> Array:
        return self.part.old_tangents(self.use.texture.uv_set)

    def at(self, face: Array, weights: Array, size: int) -> Array:
        """Values [P, 4] from 0 to 1, for texels of a map of width `size`."""
        texture = self.use.texture
        shrinkage = self.old_texels[face] / np.maximum(self.uv_area[face] * size**2, 1e-9)
        level = np.round(np.log2(np.maximum(shrinkage, 1)) / 2).astype(int).clip(0, len(texture.mipmaps) - 1)
        uv = interpolate(self.old_uv[face], weights)
        values = np.empty((len(face), 4), np.float32)
        for number in np.unique(level):
            own = level == number
            values[own] = bilinear(texture.mipmaps[number], uv[own], texture.wrap, texture.nearest)
        if self.use.slot in _NORMAL_MAPS:
            values[:, :3] = self._reframed(2 * values[:, :3] - 1, face, weights) / 2 + 0.5
        elif self.use.slot == _ANISOTROPY_MAP:
            angle = np.arctan2(values[:, 1] - 0.5, values[:, 0] - 0.5) + self.use.holder.get("anisotropyRotation", 0)
            direction = np.c_[np.cos(angle), np.sin(angle), 0 * angle]
            values[:, :2] = self._reframed(direction, face, weights)[:, :2] / 2 + 0.5
        return values

    def _reframed(self, vectors: Array, face: Array, weights: Array) -> Array:
        frames = self.part.normals, self.old_tangents, self.part.tangents
        return reframed(vectors, *(interpolate(corners[face], weights) for corners in frames))


def _point_at(reference: Json, uv_set: int, texture: int | None = None) -> None:
    """Make `reference` read another UV set, or else, with no transform, another `texture`."""
    extensions = reference.get("extensions", {})
    extensions.get(TEXTURE_TRANSFORM, {}).pop("texCoord", None)
    reference["texCoord"] = uv_set
    if texture is not None:
        reference["index"] = texture
        extensions.pop(TEXTURE_TRANSFORM, None)
        if not extensions:
            reference.pop("extensions", None)


def _give_new_uvs(part: UnwrappedPrimitive, spare_set: int | None, has_tangent_map: bool) -> None:
    """Split vertices along the new seams. The old set 0 becomes `spare_set`, or else a custom attribute."""
    primitive = part.primitive
    attributes = primitive["attributes"]
    new = {"TEXCOORD_0": part.uv.reshape(-1, 2)}
    # Without normals, viewers ignore tangents and make their own.
    if "NORMAL" in attributes and (has_tangent_map or "TANGENT" in attributes):
        new["TANGENT"] = part.tangents.reshape(-1, 4).astype("<f4")
    corners = part.faces.ravel()
    first, index = label_rows(np.column_stack([corners, *(values.view("<i4") for values in new.values())]))
    attributes.pop("TANGENT", None)
    part.document.reindex(primitive, corners[first], index.reshape(-1, 3))
    for holder in (attributes, *primitive.get("targets", [])):
        if "TANGENT" in holder:  # a morph's change of the old tangent means nothing for the new one
            del holder["TANGENT"]
            holder.setdefault("POSITION", part.document.add_accessor(np.zeros((len(first), 3), "<f4")))
        if (old := holder.pop("TEXCOORD_0", None)) is None:
            continue
        if spare_set is None:
            holder.setdefault("_TEXCOORD_0", old)
        else:  # glTF allows no gap among the sets
            holder.update({f"TEXCOORD_{number}": old for number in range(part.set_count, spare_set + 1)})
    attributes.update({name: part.document.add_accessor(values[first]) for name, values in new.items()})
