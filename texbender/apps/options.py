"""Command-line options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from texbender import TextureOptions
from texbender.toolkit import AlphaChoice, ExistingChoice, Method, UnseenChoice, UpChoice, UvChoice

Model = Annotated[str, typer.Option(help="auto, mini, trellis2, or a checkpoint folder.")]
Adapter = Annotated[Path | None, typer.Option(help="A LoRA adapter's folder.")]
Resolution = Annotated[int | None, typer.Option(help="trellis2's voxel grid: 512 (default) or 1024.")]
Dinov3 = Annotated[Path | None, typer.Option(help="A local DINOv3 folder, in place of the gated download.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]

# A field of TextureOptions for each, in the order of `--help`. The defaults are that class's.
_TEXTURE_OPTIONS: dict[str, Any] = {
    "light": Annotated[Path | None, typer.Option(help="The pictures' known lighting, as .exr or .hdr.")],
    "only": Annotated[list[str] | None, typer.Option(metavar="NAME", help="Texture just these nodes or materials.")],
    "exclude": Annotated[
        list[str] | None, typer.Option("--except", metavar="NAME", help="Leave these nodes or materials.")
    ],
    "existing": Annotated[
        ExistingChoice,
        typer.Option(help="The mesh's own texture: match recolours it where no picture sees; keep leaves it there."),
    ],
    "fill": Annotated[
        list[str] | None, typer.Option(metavar="PART=COLOUR|PICTURE", help="Give a part a colour, or a tiled swatch.")
    ],
    "metallic": Annotated[float | None, typer.Option(help="From 0 to 1, in place of what is estimated.")],
    "roughness": Annotated[float | None, typer.Option(help="From 0 to 1, in place of what is estimated.")],
    "model": Model,
    "adapter": Adapter,
    "resolution": Resolution,
    "dinov3": Dinov3,
    "method": Annotated[Method, typer.Option(help="How the texture is made.")],
    "feedback_weight": Annotated[
        float | None, typer.Option(help="The paper's w: how strongly feedback corrects each step.")
    ],
    "shortcut": Annotated[
        float | None, typer.Option(help="The time, 0 to 1, after which feedback takes one pass a step.")
    ],
    "unseen": Annotated[UnseenChoice, typer.Option(help="plain copies no lettering or emblem onto the unseen side.")],
    "up": Annotated[UpChoice, typer.Option(help="The mesh's up axis. Naming one also stands the result upright.")],
    "uv": Annotated[UvChoice, typer.Option(help="auto keeps the file's UVs where they are usable.")],
    "alpha": Annotated[AlphaChoice, typer.Option(help="keep leaves the file's cut-outs as they are.")],
    "refine": Annotated[bool, typer.Option(help="Sharpen a model's result with the pictures' own pixels.")],
    "seed": Annotated[int, typer.Option(help="The same seed gives the same file.")],
    "texture_size": Annotated[int, typer.Option(help="The maps' width in texels.")],
    "device": Device,
}


def with_texture_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with a flag for each of a job's options. They reach it together, as its argument `options`."""
    parameters = [own for own in signature(command).parameters.values() if own.name != "options"]
    for name, annotation in _TEXTURE_OPTIONS.items():
        default = getattr(TextureOptions, name)
        default = None if default == () else default  # Typer's form of an empty list
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))

    @wraps(command)
    def with_options(**values: Any) -> None:
        own = {name: value for name, value in values.items() if name not in _TEXTURE_OPTIONS}
        command(**own, options=TextureOptions.of(values))

    vars(with_options)["__signature__"] = Signature(parameters)
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
