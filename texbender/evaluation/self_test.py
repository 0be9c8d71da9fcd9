"""`texbender doctor --test`: run the networks on this machine, and see that steering lowers the render error."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from time import perf_counter

import torch

from texbender.devices import resolve_device
from texbender.models import hub, speedups
from texbender.models.checks import Check, against_the_cpu, checked
from texbender.models.pipeline_file import DEFAULT_RESOLUTION, flow_size
from texbender.texturing.api import texture

_EXAMPLE = Path(__file__).parents[1] / "example" / "locomotive"
_LEAST_GAIN_DB = 1.0  # from the first step to the result
_TEXTURE_SIZE = 256


def self_test(device: str = "auto", on_note: Callable[[str], None] | None = None) -> Iterator[Check]:
    """Test the models on a device. Nothing is downloaded.

    Args:
        device: auto, cpu, cuda, cuda:N or mps.
        on_note: Told what TRELLIS.2's job is doing, since on a CPU it takes minutes.

    Returns:
        The checks, each made when it is asked for.
    """
    where = resolve_device(device)
    yield Check("System", True, _system(where))
    yield from against_the_cpu(where)
    yield checked("mini", partial(_steers, "mini", where, None))
    if hub.missing_files([flow_size(DEFAULT_RESOLUTION)]):
        yield Check("trellis2", True, "Not tested, since it is not on disk.")
    else:
        yield checked("trellis2", partial(_steers, "trellis2", where, on_note))


def _system(device: torch.device) -> str:
    facts = [platform.platform(terse=True), platform.machine(), f"torch {metadata.version('torch')}"]
    if device.type == "cuda":
        capability = ".".join(map(str, torch.cuda.get_device_capability(device)))
        facts += [torch.cuda.get_device_name(device), f"compute capability {capability}", f"CUDA {torch.version.cuda}"]
    else:
        facts += [device.type, torch.backends.cpu.get_cpu_capability()]
    return ", ".join([*facts, f"{speedups.VARIABLE}={','.join(speedups.wanted())}"])


def _steers(model: str, device: torch.device, on_note: Callable[[str], None] | None) -> tuple[bool, str]:
    start = perf_counter()
    report = texture(
        f"{_EXAMPLE}.glb",
        f"{_EXAMPLE}.jpg",
        masks=f"{_EXAMPLE}_mask.png",
        model=model,
        texture_size=_TEXTURE_SIZE,
        device=str(device),
        on_note=on_note,
    ).report
    generation = report["generation"]
    assert generation is not None
    curve = generation["psnr_by_step"]
    last = generation["psnr_before_refinement"]
    if None in curve:
        return False, f"The render error overflowed in {curve.count(None)} of {len(curve)} steps."
    detail = f"With {report['method']}, the example's match went from {curve[0]:.1f} to {last:.1f} dB"
    return last >= curve[0] + _LEAST_GAIN_DB, f"{detail}; the job took {perf_counter() - start:.0f} s."
