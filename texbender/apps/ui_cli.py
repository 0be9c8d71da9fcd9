"""`texbender ui`."""

from pathlib import Path
from typing import Annotated

import typer

from texbender.apps import options


def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 7860.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but this machine's loopback needs a password.")] = "127.0.0.1",
    password: Annotated[
        str | None, typer.Option(envvar="TEXBENDER_PASSWORD", help="Asked for on entry, with any user name.")
    ] = None,
    allow_anyone: Annotated[bool, typer.Option("--allow-anyone", help="Serve another host with no password.")] = False,
    runs: Annotated[Path | None, typer.Option(help="A folder of data sets and evaluations to browse.")] = None,
    max_upload: Annotated[int, typer.Option(min=1, help="The largest file, in MB.")] = 200,
    browser: Annotated[bool, typer.Option(help="Open the page, when started from a terminal.")] = True,
    model: options.Model = "auto",
    adapter: options.Adapter = None,
    resolution: options.Resolution = None,
    dinov3: options.Dinov3 = None,
    device: options.Device = "auto",
) -> None:
    """Open the web viewer."""
    from texbender.apps.viewer.server import ServerSettings, serve

    model_settings = {"model": model, "adapter": adapter, "resolution": resolution, "dinov3": dinov3, "device": device}
    serve(ServerSettings(host, port, password, allow_anyone, runs, max_upload, browser), model_settings)
