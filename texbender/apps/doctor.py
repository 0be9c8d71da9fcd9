"""What is installed, what can run, and what to do about the rest."""

import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata, util

import numpy as np
import torch

from texbender import __version__
from texbender.assets.formats.blender import find_blender
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.extras import EXTRAS, missing_modules, remedy_for
from texbender.models import budget, hub
from texbender.models.attention import xformers_problem
from texbender.recovery.cutout.weights import weights_on_disk
from texbender.renderers.camera import Camera
from texbender.renderers.rays import ray_caster
from texbender.renderers.visibility import NvdiffrastVisibility, RayVisibility, Visibility

_LIBRARIES = ("torch", "numpy", "numba", "transformers", "peft", "huggingface-hub", "trimesh")
_TRIANGLE = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0, 0.5, 0]]), np.array([[0, 1, 2]])


@dataclass(frozen=True)
class Finding:
    topic: str
    usable: bool
    detail: str
    essential: bool = False


def examine() -> Iterator[Finding]:
    """Nothing here uses the network."""
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    yield Finding("TexBender", True, f"{__version__} on Python {platform.python_version()}; {versions}")
    device = resolve_device()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    yield Finding("Device", True, f"{name}, {budget.free_bytes(device) / 1e9:.1f} GB free")
    if device.type == "cpu":
        build = "sees no GPU; check the driver" if torch.version.cuda else "is a CPU build; see pytorch.org for others"
        yield Finding("GPU", False, f"This torch {build}. Projection does not need one.")
    problem = _draws(lambda: RayVisibility(ray_caster(*_TRIANGLE)))
    library = "embreex" if util.find_spec("embreex") else "Open3D"
    yield Finding(
        "Ray casting",
        not problem,
        f"{problem} Try: pip install embreex" if problem else f"Embree, through {library}",
        True,
    )
    has_xatlas = util.find_spec("xatlas") is not None
    yield Finding(
        "xatlas", has_xatlas, "unwraps UVs" if has_xatlas else "Box projection is used. Try: pip install xatlas"
    )
    yield from _cuda_extras(device)
    yield from map(_extra, EXTRAS)
    try:
        yield Finding("Blender", True, f"{find_blender()} reads .blend files")
    except InputError as error:
        yield Finding("Blender", False, str(error))
    yield _segmenter()
    yield Finding("mini", True, "Included. --model mini runs it.")
    for size in (512, 1024):
        yield _trellis2(size, device)


def _draws(make: Callable[[], Visibility]) -> str | None:
    try:
        drawn = make().layers(Camera.orbit(np.zeros(3), 3, 0, 0, 40, 8))[0].pixel
    except Exception as error:  # whatever a compiled library raises is the finding
        return f"{type(error).__name__}: {error}."
    return None if len(drawn) else "It drew nothing."


def _cuda_extras(device: torch.device) -> Iterator[Finding]:
    if device.type != "cuda":
        yield Finding(
            "nvdiffrast, xformers", False, "Optional, and only for CUDA. Embree and torch's attention are used."
        )
        return
    problem = _draws(lambda: NvdiffrastVisibility(*_TRIANGLE, device))
    remedy = (
        "Optional and non-commercial: pip install --no-build-isolation git+https://github.com/NVlabs/nvdiffrast.git"
    )
    yield Finding("nvdiffrast", not problem, f"{problem} {remedy}" if problem else "draws on the GPU")
    problem = xformers_problem(device, torch.bfloat16, 128)
    yield Finding(
        "xformers", not problem, f"{problem}. Optional: torch's attention is used." if problem else "packs batches"
    )


def _extra(name: str) -> Finding:
    missing = missing_modules(name)
    detail = f"No {', '.join(missing)}: {remedy_for(missing[0])}" if missing else "installed"
    return Finding(EXTRAS[name].topic, not missing, detail)


def _segmenter() -> Finding:
    try:
        folder = weights_on_disk()
    except InputError as error:
        return Finding("SAM 2.1", False, str(error))
    absent = "Not on disk; the first photograph without a mask fetches it. Or run: texbender download matte"
    return Finding("SAM 2.1", folder is not None, "On disk; it cuts objects out of photographs." if folder else absent)


def _trellis2(size: hub.FlowSize, device: torch.device) -> Finding:
    topic = f"trellis2 at {size}"
    if missing := hub.missing_files([size]):
        return Finding(
            topic, False, f"Not on disk (no {missing[0]}). Run: texbender download trellis2 --resolution {size}"
        )
    use = (
        "pass --model trellis2 to run it on this CPU" if device.type == "cpu" else "--model auto uses it where it fits"
    )
    return Finding(topic, True, f"On disk; {use}.")
