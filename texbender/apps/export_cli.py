"""`texbender export`, and its options, which `texture` and `batch` share."""

from pathlib import Path
from typing import Annotated

import typer

import texbender
from texbender import exports
from texbender.apps.console import print_message

MeshArgument = Annotated[
    Path, typer.Argument(help="glTF, GLB, OBJ, FBX, USD, DAE, STL, PLY, 3MF, OFF, .blend or a zip.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="A .glb, .gltf, .vrm, .obj, .usdz, .3mf or .fbx file.")]
Target = Annotated[
    exports.Target | None,
    typer.Option("--for", help="web: a small GLB. unity, unreal: with packed maps. ar: USDZ. print: 3MF."),
]
Up = Annotated[exports.Up | None, typer.Option(help="The mesh's up axis. The result is stood upright.")]
Unit = Annotated[exports.Unit | None, typer.Option(help="One unit of the mesh. The result gets its true size.")]
Occlusion = Annotated[bool, typer.Option("--occlusion", help="Bake an ambient occlusion map.")]
ImageFormat = Annotated[exports.ImageFormat | None, typer.Option(help="The maps for the web.  [default: jpeg]")]


def export(
    mesh: MeshArgument,
    output: Output,
    target: Target = None,
    up: Up = None,
    unit: Unit = None,
    occlusion: Occlusion = False,
    image_format: ImageFormat = None,
) -> None:
    """Convert a mesh and its materials: for the web, an engine, AR or a printer."""
    warnings = texbender.export(
        mesh, output, target=target, up=up, unit=unit, occlusion=occlusion, image_format=image_format
    )
    for warning in warnings:
        print_message(f"Warning: {warning}", "yellow")
    print_message(f"Wrote {output}")
