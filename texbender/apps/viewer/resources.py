"""What all visitors share: one worker, the models, each loaded once, and a folder for their files."""

from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from texbender import TextureOptions
from texbender.apps.viewer.uploads import Folder, new_id, scrubbed
from texbender.devices import resolve_device
from texbender.toolkit import Method, choose_model


class SharedResources:
    """The server's worker, models and folder.

    Args:
        model_settings: The options of `texture` that choose the model and the device.
        folder: Holds all visitors' files. Gradio serves only what is in `served`, below it.
    """

    def __init__(self, model_settings: dict[str, Any], folder: Path) -> None:
        self.model_settings = model_settings
        self.folder = folder
        self.device = str(resolve_device(model_settings["device"]))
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

    def private_folder(self) -> Folder:
        """A folder that is never served, and that goes when the object does."""
        return Folder(self.folder)

    def scrubbed(self, text: str) -> str:
        """`text` without the paths of private folders."""
        return scrubbed(text, self.folder)

    def served_folder(self) -> Path:
        """A new folder that Gradio serves, and whose name cannot be guessed."""
        folder = self.folder / "served" / new_id()
        folder.mkdir(parents=True)
        return folder
