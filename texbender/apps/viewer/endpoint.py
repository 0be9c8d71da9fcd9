"""`/texture`, for programs that use Gradio's client."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

import texbender
from texbender.apps.viewer.outcomes import output_name
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.uploads import mesh_in
from texbender.errors import InputError
from texbender.toolkit import parse_pixels

_MOST_WAITING = 64  # calls in Gradio's queue, beyond which it refuses more


def build_endpoint(resources: SharedResources) -> gr.Blocks:
    """The app, ready to launch. Its jobs wait their turn on the worker in `resources`."""

    def texture(mesh: str, image: str, at: str = "", box: str = "") -> str:
        """Texture a mesh file, or a zip of one, from a picture or a video. Returns the GLB.

        `at` ("X,Y") or `box` ("X0,Y0,X1,Y1") says which object in the picture it is.
        """
        try:
            return resources.worker.submit(_textured, resources, mesh, image, at or "", box or "").result()
        except InputError as error:
            raise gr.Error(resources.scrubbed(str(error)), print_exception=False) from error

    with gr.Blocks(title="TexBender", analytics_enabled=False) as app:
        files = [gr.File(label=name) for name in ("mesh", "image")]
        pointers = [gr.Textbox("", label=name) for name in ("at", "box")]
        gr.Button().click(texture, [*files, *pointers], gr.File(), api_name="texture")
    for block in app.blocks.values():  # Gradio would download any address that is passed in place of a file
        block.async_move_resource_to_block_cache = _refusing_addresses(block.async_move_resource_to_block_cache)
    return app.queue(max_size=_MOST_WAITING, api_open=False)


def _textured(resources: SharedResources, mesh: str, image: str, at: str, box: str) -> str:
    if not mesh or not image:
        raise InputError("Give a mesh and a picture of it.")
    model, picture = (
        resources.private_folder().written(Path(own).name, Path(own).read_bytes()) for own in (mesh, image)
    )
    folder = resources.private_folder()
    asset = mesh_in([model], folder)
    hints = {"at": parse_pixels(at, 2), "box": parse_pixels(box, 4)}
    options = {"device": resources.device, **resources.model_options("auto", "keep")}
    result = texbender.texture(asset, picture.file, **hints, **options)
    path = resources.served_folder() / output_name(asset.path)
    result.save(path)
    return str(path)


def _refusing_addresses(move: Callable[[Any], Any]) -> Callable[[Any], Any]:
    async def checked(source: Any) -> Any:
        if "://" in str(source):
            raise gr.Error("Upload the file itself: the viewer fetches no address.", print_exception=False)
        return await move(source)

    return checked
