"""What all users of the viewer share: the models, each loaded once, and a folder for their files."""

import os
import shlex
import tempfile
from pathlib import Path
from typing import Any

from texbender.devices import resolve_device
from texbender.models.trellis import TextureModel
from texbender.progress import Progress
from texbender.texturing.options import Method
from texbender.texturing.planning import Request, model_for

DEFAULTS: dict[str, Any] = {"method": "auto", "texture_size": 2048, "uv": "auto", "alpha": "keep", "seed": 0}


class Studio:
    def __init__(self, loading: dict[str, Any], folder: Path) -> None:
        self.loading, self.folder, self.device = loading, folder, resolve_device(loading["device"])
        self.models: dict[str, TextureModel] = {}
        self.model_options("auto", "keep")

    def model_options(self, method: Method, alpha: str) -> dict[str, Any]:
        """For `texture`, choosing the model as the command line would."""
        given = self.loading
        request = Request(
            given["model"],
            method,
            given["adapter"],
            given["resolution"],
            given["dinov3"],
            self.device,
            alpha == "generate",
        )
        if method == "project" or (model := model_for(request, Progress())) is None:
            return {"device": str(self.device)}
        model = self.models.setdefault(model.name, model)
        model.load()
        return {"model": model}

    def private_folder(self) -> tempfile.TemporaryDirectory[str]:
        """It is never served, and goes when the object does."""
        return tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True)

    def served_folder(self) -> Path:
        """Its name cannot be guessed."""
        folder = self.folder / "served" / os.urandom(24).hex()
        folder.mkdir(parents=True)
        return folder

    def served_anew(self, path: Path | None) -> str | None:
        """The same file at an address that the browser has not seen."""
        if path is None or not path.exists():
            return None
        (link := self.served_folder() / path.name).hardlink_to(path)
        return str(link)

    def command(self, files: list[str], output: str, options: dict[str, Any]) -> str:
        """The command line that gives the same result. The server's own paths stay private."""
        words = ["texbender", "texture", *files, "-o", output]
        named = (
            {} if options["method"] == "project" else {k: v for k, v in self.loading.items() if v not in (None, "auto")}
        )
        named.pop("device", None)
        for key, value in (named | {key: value for key, value in options.items() if value != DEFAULTS[key]}).items():
            words += [f"--{key.replace('_', '-')}", Path(str(value)).name]
        return shlex.join(words)
