"""Get the segmenter, when a picture first needs one."""

from importlib import import_module

from texbender.alignment.segmentation import weights
from texbender.alignment.segmentation.backdrop import has_plain_border
from texbender.alignment.segmentation.grabcut import GrabCut
from texbender.alignment.segmentation.regions import Segmenter
from texbender.capture.frame import Frame
from texbender.parallel import in_background
from texbender.progress import Progress

_BORDER_SIDE = 512  # pixels, at which the backdrop is judged


def prepare_segmenter(frame: Frame) -> None:
    """Begin to import SAM in the background, if `frame` will need it."""
    is_cluttered = frame.mask_source is None and not has_plain_border(frame.reduced(_BORDER_SIDE))
    if (is_cluttered or frame.is_pointed_at) and weights.weights_on_disk():
        in_background(lambda: import_module("texbender.alignment.segmentation.sam"))


def load_segmenter(device: str, progress: Progress) -> Segmenter:
    """Return SAM on `device`, or GrabCut if SAM cannot be downloaded. `progress` is told of either."""
    folder = weights.weights_on_disk()
    if folder is None:
        progress.note(f"Downloading SAM 2.1 ({weights.MEGABYTES} MB, once), which masks objects in pictures.")
        try:
            with progress.stage("download"):
                folder = weights.fetch_weights(progress.advance)
        except weights.DownloadError as error:
            progress.note(str(error))
            return GrabCut()
    # These import torch, which a picture with alpha or a mask does not wait for.
    from texbender.alignment.segmentation.sam import Sam
    from texbender.devices import resolve_device

    return Sam(folder, resolve_device(device))
