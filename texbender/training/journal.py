"""A run's curves and sample sheets, for TensorBoard and as plain files."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from texbender.arrays import Array
from texbender.assets.pictures import encode_png
from texbender.extras import optional_library
from texbender.files import write_bytes, writing


class Journal:
    """The log of the run in one folder, from its first step on.

    It writes TensorBoard's events itself, since SummaryWriter does so in a thread, where a full disk cannot be caught.
    """

    def __init__(self, folder: Path, first_step: int) -> None:
        self._events = optional_library("tensorboard.compat.proto.event_pb2", "Training")
        writers = optional_library("tensorboard.summary.writer.record_writer", "Training")
        self.folder = folder
        self.path = folder / "tensorboard" / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self.pending: defaultdict[str, list[float]] = defaultdict(list)
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.records = writers.RecordWriter(self.path.open("xb"))
        self._write(0, file_version="brain.Event:2")
        # This makes TensorBoard drop what a killed run logged after its last checkpoint.
        self._write(first_step + 1, session_log={"status": "START"})

    def add(self, curves: dict[str, float]) -> None:
        """Note one step's value of each of `curves`, for the next `flush` to average."""
        for name, value in curves.items():
            self.pending[name].append(value)

    def flush(self, step: int, levels: dict[str, float]) -> dict[str, float]:
        """Write at `step`, and return, each curve's mean since the last call, and `levels` as they stand."""
        values = {name: float(np.mean(noted)) for name, noted in self.pending.items()} | levels
        self.pending.clear()
        scalars = [{"tag": name, "simple_value": value} for name, value in values.items()]
        self._write(step, summary={"value": scalars})
        return values

    def sheet(self, step: int, picture: Array) -> None:
        """Write `picture`, which is [H, W, 3] bytes, as the sample sheet of `step`."""
        png = encode_png(picture)
        height, width, channels = picture.shape
        image = {"height": height, "width": width, "colorspace": channels, "encoded_image_string": png}
        self._write(step, summary={"value": [{"tag": "samples", "image": image}]})
        write_bytes(self.sheet_path(step), png)

    def sheet_path(self, step: int) -> Path:
        """Return where the sample sheet of `step` goes."""
        return self.folder / "samples" / f"{step:07d}.png"

    def close(self) -> None:
        """Close the events' file."""
        with suppress(OSError):  # each event was flushed, so this can only repeat an error that has been raised
            self.records.close()

    def _write(self, step: int, **contents: Any) -> None:
        event = self._events.Event(wall_time=time.time(), step=step, **contents)
        with writing(self.path):
            self.records.write(event.SerializeToString())
            self.records.flush()
