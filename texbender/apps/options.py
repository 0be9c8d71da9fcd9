"""Command-line options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from texbender.texturing.options import AlphaChoice, Method, UvChoice

Model = Annotated[str, typer.Option(help="auto, mini, trellis2, or a checkpoint folder.")]
Adapter = Annotated[Path | None, typer.Option(help="A LoRA adapter's folder.")]
Resolution = Annotated[int | None, typer.Option(help="trellis2's voxel grid: 512 (default) or 1024.")]
Dinov3 = Annotated[Path | None, typer.Option(help="A local DINOv3 folder, in place of the gated download.")]
HowMade = Annotated[Method, typer.Option(help="How the texture is made.")]
Uv = Annotated[UvChoice, typer.Option(help="auto keeps the file's UVs where they are usable.")]
Alpha = Annotated[AlphaChoice, typer.Option(help="keep leaves the file's cut-outs as they are.")]
Refine = Annotated[bool, typer.Option(help="Sharpen a model's result with the pictures' own pixels.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same file.")]
TextureSize = Annotated[int, typer.Option(help="The maps' width in texels.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Light = Annotated[Path | None, typer.Option(help="The pictures' known lighting, as .exr or .hdr.")]
Only = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Texture just these nodes or materials.")]
Except = Annotated[list[str] | None, typer.Option("--except", metavar="NAME", help="Leave these nodes or materials.")]
Metallic = Annotated[float | None, typer.Option(help="From 0 to 1, in place of what is estimated.")]
Roughness = Annotated[float | None, typer.Option(help="From 0 to 1, in place of what is estimated.")]
FeedbackWeight = Annotated[float | None, typer.Option(help="The paper's w: how strongly feedback corrects each step.")]
Shortcut = Annotated[float | None, typer.Option(help="The time, 0 to 1, after which feedback takes one pass a step.")]
