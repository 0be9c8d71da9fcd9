"""A run's curves and sample sheets, for TensorBoard and as plain files."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from texbender.arrays import Array
from texbender.assets.pictures import encode_png
from texbender.files import write_bytes


class Journal:
    def __init__(self, folder: Path, first_step: int) -> None:
        self.folder = folder
        self.writer = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step + 1)
        self.pending: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, curves: dict[str, float]) -> None:
        for name, value in curves.items():
            self.pending[name].append(value)

    def flush(self, step: int, levels: dict[str, float]) -> dict[str, float]:
        """Writes the means since the last call, and `levels` as they stand."""
        values = {name: float(np.mean(values)) for name, values in self.pending.items()} | levels
        self.pending.clear()
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)
        self.writer.flush()
        return values

    def sheet(self, step: int, picture: Array) -> None:
        self.writer.add_image("samples", picture, step, dataformats="HWC")
        write_bytes(self.folder / "samples" / f"{step:07d}.png", encode_png(picture))

    def close(self) -> None:
        self.writer.close()
