"""A material's channels, as data. Completing, merging and baking all read this table, and name no column themselves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from texbender.arrays import Array

Material = dict[str, "Array"]
"""The values at P points, by channel: [P, 3] linear for base_color, and [P] for the others. All are from 0 to 1."""


@dataclass(frozen=True)
class MaterialChannel:
    """One property of a surface, and where glTF stores it."""

    name: str
    width: int  # numbers at each point
    texture: str  # the map that holds it
    component: int  # its first one in that map, where red is 0
    is_srgb: bool = False  # in maps and in rows of attributes. In a `Material` it is linear.

    @property
    def components(self) -> slice:
        """All that it takes up of its map."""
        return slice(self.component, self.component + self.width)


# In the order of a row of attributes, as meshes, the renderer and the models have it.
CHANNELS = {
    channel.name: channel
    for channel in (
        MaterialChannel("base_color", 3, "base_color", 0, is_srgb=True),
        MaterialChannel("metallic", 1, "metallic_roughness", 2),
        MaterialChannel("roughness", 1, "metallic_roughness", 1),
        MaterialChannel("alpha", 1, "base_color", 3),
    )
}


def _columns() -> dict[str, slice | int]:
    columns: dict[str, slice | int] = {}
    start = 0
    for channel in CHANNELS.values():
        columns[channel.name] = start if channel.width == 1 else slice(start, start + channel.width)
        start += channel.width
    return columns


COLUMNS = _columns()
"""Where each channel lies in a row of attributes: `attributes[:, COLUMNS["metallic"]]` is [N]."""

ATTRIBUTE_COUNT = sum(channel.width for channel in CHANNELS.values())
