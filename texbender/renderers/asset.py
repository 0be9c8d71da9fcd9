"""Stills, channels, sheets and turntables of a textured asset."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from texbender.arrays import to_bytes
from texbender.assets.loading import Asset, load_asset
from texbender.assets.mesh import Mesh
from texbender.assets.movies import BACKDROP
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.renderers.camera import Camera
from texbender.renderers.channels import Channel
from texbender.renderers.rig import Rig, load_rig
from texbender.renderers.view import Frame, prepare_view
from texbender.renderers.visibility import visibility_for

_FOV_DEG = 30.0  # a mild perspective
_MOST_PIXELS = 4096**2  # more would take many gigabytes
_CLAY = (0.75, 0.75, 0.75, 0.0, 0.6)  # base colour, metallic and roughness
# Each side's azimuth and elevation. Right and left are as seen from the front.
SIDES = {"front": (0, 0), "right": (90, 0), "back": (180, 0), "left": (270, 0), "top": (0, 90), "bottom": (0, -90)}
_SHEET_COLUMNS = 3
_LABEL_HEIGHT = 0.045  # of a side's picture
_CLEARANCE = 1.05  # times the distance at which the mesh's sphere just fills the picture


class AssetRenderer:
    """Renders one mesh with its own materials, from any number of cameras."""

    def __init__(self, mesh: Mesh, rig: Rig, device: torch.device) -> None:
        self.mesh = mesh
        self.rig = rig
        self.device = device
        self.visibility = visibility_for(mesh.unit_vertices, mesh.faces, device)

    def orbit(self, azimuth_deg: float, elevation_deg: float, size: int) -> Camera:
        """A camera that sees all of the mesh from `azimuth_deg` and `elevation_deg`, `size` pixels square."""
        if size < 1 or not np.isfinite([azimuth_deg, elevation_deg]).all():
            raise InputError("The size must be at least 1, and the angles must be numbers.")
        distance = _CLEARANCE * self.mesh.radius / np.sin(np.radians(_FOV_DEG / 2))
        return Camera.orbit(self.mesh.centre, distance, azimuth_deg, elevation_deg, _FOV_DEG, size)

    def camera(self, given: Camera | PathLike | None, azimuth_deg: float, elevation_deg: float, size: int) -> Camera:
        """The camera that is `given`, or is in that file; without one, the `orbit` of the other arguments."""
        if given is None:
            return self.orbit(azimuth_deg, elevation_deg, size)
        return given if isinstance(given, Camera) else Camera.load(given)

    def turntable(self, first: Camera, frames: int, channel: Channel = "shaded") -> Iterator[Image.Image]:
        """The `frames` pictures of `channel` from a camera that starts as `first`, and circles the vertical axis."""
        if frames < 1:
            raise InputError("A turntable needs at least one frame.")
        centre = self.mesh.centre

        def circled(angle: float) -> Camera:
            turn = np.eye(4)
            turn[:3, :3] = [[np.cos(angle), 0, -np.sin(angle)], [0, 1, 0], [np.sin(angle), 0, np.cos(angle)]]
            turn[:3, 3] = centre - turn[:3, :3] @ centre
            return replace(first, mesh_to_camera=first.mesh_to_camera @ turn)

        return (self.image(circled(2 * np.pi * step / frames), channel) for step in range(frames))

    def sheet(self, size: int, channel: Channel = "shaded") -> Image.Image:
        """One RGB picture of `channel` from all `SIDES`, each named and `size` pixels square."""
        pictures = {side: self.image(self.orbit(*angles, size), channel) for side, angles in SIDES.items()}
        sheet = Image.new("RGB", (_SHEET_COLUMNS * size, len(SIDES) // _SHEET_COLUMNS * size), BACKDROP[:3])
        font = ImageFont.load_default(max(_LABEL_HEIGHT * size, 1))
        for number, (side, picture) in enumerate(pictures.items()):
            row, column = divmod(number, _SHEET_COLUMNS)
            sheet.paste(picture, (column * size, row * size), picture)
            corner = (np.array([column, row]) + _LABEL_HEIGHT / 2) * size
            ImageDraw.Draw(sheet).text(tuple(corner), side, "dimgrey", font)
        return sheet

    def image(self, camera: Camera, channel: Channel = "shaded") -> Image.Image:
        """The RGBA picture of one `channel`, through a `camera` in the file's frame."""
        return Image.fromarray(to_bytes(self.frame(camera, channel).straight().cpu().numpy()))

    def frame(self, camera: Camera, channel: Channel = "shaded") -> Frame:
        """The same picture of `channel` through `camera` as `image` gives, but as tensors."""
        if channel not in get_args(Channel):
            raise InputError(f"There is no channel {channel}. The channels are {', '.join(get_args(Channel))}.")
        if camera.width * camera.height > _MOST_PIXELS:
            raise InputError(f"A render of {camera.width}×{camera.height} is too large: the limit is 4096×4096 pixels.")
        mesh = self.mesh
        settings = self.rig.settings
        if channel not in ("shaded", "clay", "occlusion"):
            settings = settings.model_copy(update={"occlusion_samples": 0})
        camera = camera.to_unit_frame(mesh.centre, mesh.radius)
        view = prepare_view(
            mesh, self.visibility, camera, self.rig.environment, settings, self.device, mesh.see_through
        )
        at = view.surface
        attributes = torch.as_tensor(mesh.attributes(at.face, at.weights)).to(self.device)
        if channel == "shaded":
            return view.render(attributes, torch.as_tensor(mesh.emission(at.face, at.weights)).to(self.device))
        if channel == "clay":
            attributes[:, :5] = attributes.new_tensor(_CLAY)
            return view.render(attributes)
        values = {
            "base_color": attributes[:, :3],
            "metallic": attributes[:, 3:4],
            "roughness": attributes[:, 4:5],
            "alpha": attributes[:, 5:],
            "normal": at.normals / 2 + 0.5,
            "depth": 0.5 - at.points @ camera.rotation[2:].T / 2,
            "occlusion": view.openness[:, None],
        }[channel]
        shown = torch.as_tensor(values, dtype=torch.float32).to(self.device).expand(-1, 3)
        return view.composite(shown, torch.ones_like(view.openness) if channel == "alpha" else attributes[:, 5])


def render(
    mesh: PathLike | Asset,
    *,
    camera: Camera | PathLike | None = None,
    azimuth: float = 30.0,
    elevation: float = 15.0,
    size: int = 512,
    channel: Channel = "shaded",
    rig: Rig | PathLike = "preview",
    light: PathLike | None = None,
    device: str = "auto",
) -> Image.Image:
    """Render one picture of an asset, with its own materials.

    Args:
        mesh: The file, or the asset that was loaded from it.
        camera: A camera or its file, in place of the angles and the size.
        azimuth: Degrees around the mesh; 0 is its front.
        elevation: Degrees above the horizon.
        size: Width and height in pixels.
        channel: What to show.
        rig: preview, paper, a TOML file or a loaded rig.
        light: An .exr or .hdr panorama, in place of the rig's.
        device: auto, cpu, cuda, cuda:N or mps.

    Returns:
        The RGBA picture.

    Raises:
        InputError: For bad input, with the cause.
    """
    pictures = turntable(
        mesh,
        frames=1,
        camera=camera,
        azimuth=azimuth,
        elevation=elevation,
        size=size,
        channel=channel,
        rig=rig,
        light=light,
        device=device,
    )
    return next(pictures)


def turntable(
    mesh: PathLike | Asset,
    *,
    frames: int = 36,
    camera: Camera | PathLike | None = None,
    azimuth: float = 30.0,
    elevation: float = 15.0,
    size: int = 512,
    channel: Channel = "shaded",
    rig: Rig | PathLike = "preview",
    light: PathLike | None = None,
    device: str = "auto",
) -> Iterator[Image.Image]:
    """Render an asset from a camera that circles its vertical axis once.

    Args:
        mesh: The file, or the asset that was loaded from it.
        frames: How many pictures.
        camera: Where the circle starts, in place of the angles and the size.
        azimuth: Degrees around the mesh, at the start; 0 is its front.
        elevation: Degrees above the horizon.
        size: Width and height in pixels.
        channel: What to show.
        rig: preview, paper, a TOML file or a loaded rig.
        light: An .exr or .hdr panorama, in place of the rig's.
        device: auto, cpu, cuda, cuda:N or mps.

    Returns:
        The RGBA pictures, each rendered when it is asked for.

    Raises:
        InputError: For bad input, with the cause.
    """
    asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
    renderer = AssetRenderer(asset.mesh, load_rig(rig, light), resolve_device(device))
    return renderer.turntable(renderer.camera(camera, azimuth, elevation, size), frames, channel)
