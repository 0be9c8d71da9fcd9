"""What all visitors share: one worker, the models, each loaded once, and a folder for their files."""

import os
import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from texbender import TextureOptions
from texbender.devices import resolve_device
from texbender.toolkit import Method, choose_model

_SECRET_BYTES = 24  # random, in a served folder's name, which is all that guards it


class SharedResources:
    """The server's worker, models and folder.

    Args:
        model_settings: The options of `texture` that choose the model and the device.
        folder: Holds all visitors' files. Only what is in `served`, below it, can be fetched.
    """

    def __init__(self, model_settings: dict[str, Any], folder: Path) -> None:
        self.model_settings = model_settings
        self.folder = folder
        self.device = resolve_device(model_settings["device"])
        # Every slow step runs here, in the order asked, so that visitors share the models and the memory safely.
        self.worker: Executor = ThreadPoolExecutor(1)
        self._models: dict[str, Any] = {}
        self.model_options("auto", "keep")  # loads the usual model now, so that a wrong setting shows at the start

    def model_options(self, method: Method, alpha: str) -> dict[str, Any]:
        """The options that give a job with this `method` and `alpha` its model, loaded.

        The model is chosen as the command line would choose it.
        """
        options = TextureOptions.of(self.model_settings | {"method": method, "alpha": alpha})
        if method == "project" or (model := choose_model(options)) is None:
            return {"model": "auto"}
        model = self._models.setdefault(model.name, model)
        model.load()
        return {"model": model}

    def private_folder(self) -> tempfile.TemporaryDirectory[str]:
        """A folder that is never served, and that goes when the object does."""
        return tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True)

    def served_folder(self) -> Path:
        """A new folder that the browser can read, and whose name cannot be guessed."""
        folder = self.folder / "served" / os.urandom(_SECRET_BYTES).hex()
        folder.mkdir(parents=True)
        return folder

    def served_anew(self, path: Path) -> str:
        """A link to the file at `path`, at an address that the browser has not seen."""
        link = self.served_folder() / path.name
        link.hardlink_to(path)
        return str(link)
