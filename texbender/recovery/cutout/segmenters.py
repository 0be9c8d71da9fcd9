"""Get the segmenter, when a picture first needs one."""

from importlib import import_module

from texbender.parallel import in_background
from texbender.progress import Progress
from texbender.recovery.cutout import weights
from texbender.recovery.cutout.backdrop import has_plain_border
from texbender.recovery.cutout.grabcut import GrabCut
from texbender.recovery.cutout.regions import Segmenter
from texbender.recovery.views import View


def prepare_segmenter(view: View) -> None:
    """Begin to import SAM in the background, if `view` will need it."""
    is_cluttered = view.mask is None and view.picture.alpha is None and not has_plain_border(view.picture.rgb)
    if (is_cluttered or view.is_pointed_at) and weights.weights_on_disk():
        in_background(lambda: import_module("texbender.recovery.cutout.sam"))


def load_segmenter(device: str, progress: Progress) -> Segmenter:
    """Return SAM on `device`, or GrabCut if SAM cannot be downloaded. `progress` is told of either."""
    folder = weights.weights_on_disk()
    if folder is None:
        progress.note(f"Downloading SAM 2.1 ({weights.MEGABYTES} MB, once), which cuts objects out of pictures.")
        try:
            with progress.stage("download"):
                folder = weights.fetch_weights(progress.advance)
        except weights.DownloadError as error:
            progress.note(str(error))
            return GrabCut()
    # These import torch, which a picture with alpha or a mask does not wait for.
    from texbender.devices import resolve_device
    from texbender.recovery.cutout.sam import Sam

    return Sam(folder, resolve_device(device))
