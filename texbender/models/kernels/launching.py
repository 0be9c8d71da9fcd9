"""Start a Triton kernel."""

from typing import Any

import torch


def launch(kernel: Any, programs: int, *arguments: Any, **options: int) -> None:
    """Run `programs` copies of `kernel` on the GPU that holds the first of its `arguments`, with Triton's `options`."""
    with torch.cuda.device_of(arguments[0]):  # Triton itself would take the current one
        kernel[(programs,)](*arguments, **options)
