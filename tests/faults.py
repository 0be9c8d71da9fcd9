"""Assets that harm the worker which opens them."""

import os
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Harmful:
    how: str

    def fetch(self, raw):
        if self.how == "crash":
            os.abort()
        hoard = b"x" * 1_300_000_000 if self.how == "memory" else b""
        time.sleep(600)
        return hoard
