"""Get the segmenter, when a picture first needs one."""

from texbender.progress import Progress
from texbender.recovery.cutout import weights
from texbender.recovery.cutout.grabcut import GrabCut
from texbender.recovery.cutout.regions import Segmenter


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
