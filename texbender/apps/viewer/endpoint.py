"""`/texture`, for programs."""

from contextlib import closing

import gradio as gr

import texbender
from texbender.apps.viewer.outcomes import output_name
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.uploads import Uploads
from texbender.apps.viewer.widgets import plain_errors
from texbender.errors import InputError
from texbender.toolkit import parse_pixels


def add_endpoint(resources: SharedResources) -> None:
    """Add it to the page that is being built. Its jobs wait their turn on the worker in `resources`."""

    def texture(mesh: str, image: str, at: str = "", box: str = "") -> str:
        """Texture a mesh file, or a zip of one, from a picture file. Returns the GLB.

        `at` ("X,Y") or `box` ("X0,Y0,X1,Y1") says which object in the picture it is.
        """
        return resources.worker.submit(_textured, resources, mesh, image, at or "", box or "").result()

    files = [gr.File(label=name, visible=False) for name in ("mesh", "image")]
    pointers = [gr.Textbox("", label=name, visible=False) for name in ("at", "box")]
    gr.Button(visible=False).click(texture, [*files, *pointers], gr.File(visible=False), api_name="texture")


def _textured(resources: SharedResources, mesh: str, image: str, at: str, box: str) -> str:
    with closing(Uploads(resources.private_folder())) as uploads, plain_errors(uploads.scrubbed):
        if not mesh or not image:
            raise InputError("Give a mesh and a picture of it.")
        asset = uploads.mesh([mesh])
        hints = {"at": parse_pixels(at, 2), "box": parse_pixels(box, 4)}
        options = {"device": str(resources.device), **resources.model_options("auto", "keep")}
        result = texbender.texture(asset, uploads.picture(image, []).path, **hints, **options)
        path = resources.served_folder() / output_name(asset.path)
        result.save(path)
    return str(path)
