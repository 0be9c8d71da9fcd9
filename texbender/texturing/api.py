"""`texbender.texture`: the main job with each choice as an argument."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from texbender.assets.loading import Asset
from texbender.assets.pictures import PictureSource
from texbender.capture.frame import Box, Point
from texbender.capture.inputs import CameraSource
from texbender.completion.completer import Completer
from texbender.files import PathLike
from texbender.progress import Listener
from texbender.texturing.inputs import paired_inputs
from texbender.texturing.options import (
    AlphaChoice,
    ExistingChoice,
    Method,
    TextureOptions,
    UnseenChoice,
    UpChoice,
    UvChoice,
)
from texbender.texturing.preview import Preview
from texbender.texturing.result import Result
from texbender.texturing.session.session import Session

if TYPE_CHECKING:  # it loads torch, which a job without a model does not wait for
    from texbender.models.trellis import TextureModel


def texture(
    mesh: PathLike | Asset,
    images: PictureSource | Sequence[PictureSource] = (),
    *,
    masks: PictureSource | Sequence[PictureSource | None] | None = None,
    cameras: CameraSource | Sequence[CameraSource | None] | None = None,
    at: Point | Sequence[Point | None] | None = None,
    box: Box | Sequence[Box | None] | None = None,
    poses: PathLike | None = None,
    light: PathLike | None = None,
    only: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    existing: ExistingChoice = "replace",
    fill: str | Sequence[str] | Mapping[str, PathLike | tuple[int, int, int]] = (),
    metallic: float | None = None,
    roughness: float | None = None,
    model: "PathLike | TextureModel" = "auto",
    adapter: PathLike | None = None,
    resolution: int | None = None,
    dinov3: PathLike | None = None,
    completer: Completer | None = None,
    method: Method = "auto",
    feedback_weight: float | None = None,
    shortcut: float | None = None,
    unseen: UnseenChoice = "auto",
    up: UpChoice = "auto",
    uv: UvChoice = "auto",
    alpha: AlphaChoice = "keep",
    refine: bool = True,
    seed: int = 0,
    texture_size: int = 2048,
    device: str = "auto",
    on_progress: Listener | None = None,
    on_note: Callable[[str], None] | None = None,
    on_step: Callable[[Preview], None] | None = None,
) -> Result:
    """Texture a mesh so that it looks like the pictures. To correct and rerun a job, use a `Session`.

    Args:
        mesh: The file to texture.
        images: One or more pictures of the object, folders of them or videos, the best one first. A fill needs none.
        masks: For each picture, a mask that is white on the object, or None.
        cameras: For each picture, its known camera, or None.
        at: For each picture, a pixel (x, y) on the object, or None.
        box: For each picture, a box (x0, y0, x1, y1) around the object, or None.
        poses: A COLMAP model or a transforms.json for the pictures, in any frame and scale.
        light: The pictures' known lighting, as an .exr or .hdr panorama.
        only: Names or patterns of the nodes or materials to texture.
        exclude: Names or patterns of those to leave as they are.
        existing: What becomes of the mesh's own texture. It is replaced; or, where no picture sees, it is recoloured to
            match them; or it is kept, and only what the pictures cover changes.
        fill: For parts by name, a colour or the path of a swatch to tile: a mapping, or texts PART=VALUE.
        metallic: From 0 to 1, in place of what is estimated.
        roughness: From 0 to 1, in place of what is estimated.
        model: auto, mini, trellis2, a checkpoint folder, or a loaded model.
        adapter: A LoRA adapter's folder.
        resolution: The model's voxel grid.
        dinov3: A local DINOv3 folder, in place of the gated download.
        completer: Your own method for the unseen side, in a model's place.
        method: How the texture is made.
        feedback_weight: The paper's w: how strongly feedback corrects each step.
        shortcut: The time, from 0 to 1, after which feedback reuses the step before's guess.
        unseen: plain copies no lettering or emblem onto the unseen side.
        up: The mesh's axis that points up.
        uv: Whether to keep the file's UVs, or make new ones.
        alpha: Whether to keep the file's transparency, drop it, or generate it.
        refine: Whether the pictures' own pixels sharpen a model's result.
        seed: The same seed gives the same file.
        texture_size: The maps' width in texels.
        device: auto, cpu, cuda, cuda:N or mps.
        on_progress: Called with a stage's name and how far it has come.
        on_note: Called with anything worth reading before the job ends.
        on_step: Called with a preview of each of a model's steps.

    Returns:
        The textured asset and its report. Nothing is written until `save` is called on it.

    Raises:
        InputError: For bad input, with the cause.
    """
    options = TextureOptions.of(locals())  # the arguments, since no other name is bound yet
    inputs = paired_inputs(images, masks, cameras, at, box)
    session = Session(mesh, on_progress=on_progress, on_note=on_note, **vars(options))
    session.extend(inputs)
    if poses is not None:
        session.set_poses(poses)
    return session.texture(on_step=on_step)
