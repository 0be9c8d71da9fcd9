"""What is installed, what can run, and what to do about the rest."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata, util
from typing import get_args

import torch

from texbender import __version__
from texbender.alignment.segmentation.weights import weights_on_disk
from texbender.assets.formats.blender import find_blender
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.extras import EXTRAS, missing_modules, remedy_for
from texbender.models import budget, hub
from texbender.models.attention import xformers_problem
from texbender.models.pipeline_file import FlowSize
from texbender.renderers.rays import ray_caster
from texbender.renderers.visibility import NvdiffrastVisibility, RayVisibility, drawing_problem

_LIBRARIES = ("torch", "numpy", "numba", "transformers", "peft", "huggingface-hub", "trimesh")
_HEAD_WIDTH = 128  # channels in each of TRELLIS.2's attention heads
_NVDIFFRAST_INSTALL = "pip install --no-build-isolation git+https://github.com/NVlabs/nvdiffrast.git"


@dataclass(frozen=True)
class Finding:
    """One line of `texbender doctor`. If an `essential` one is not `usable`, no job can run."""

    topic: str
    usable: bool
    detail: str
    essential: bool = False


def examine(device_name: str = "auto") -> Iterator[Finding]:
    """The findings for the device with `device_name`, in their printed order. Nothing here uses the network."""
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    yield Finding("TexBender", True, f"{__version__} on Python {platform.python_version()}; {versions}")
    device = resolve_device(device_name)
    yield from _device(device)
    yield _ray_casting()
    yield _xatlas()
    yield from _cuda_extras(device)
    yield from map(_extra, EXTRAS)
    yield _blender()
    yield _segmenter()
    yield Finding("mini", True, "Included. --model mini runs it.")
    for size in get_args(FlowSize):
        yield _trellis2(size, device)


def _device(device: torch.device) -> Iterator[Finding]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    yield Finding("Device", True, f"{name}, {budget.free_bytes(device) / 1e9:.1f} GB free")
    if device.type == "cpu" and resolve_device() == device:
        build = "sees no GPU; check the driver" if torch.version.cuda else "is a CPU build; see pytorch.org for others"
        yield Finding("GPU", False, f"This torch {build}. Projection does not need one.")


def _ray_casting() -> Finding:
    problem = drawing_problem(lambda *mesh: RayVisibility(ray_caster(*mesh)))
    library = "embreex" if util.find_spec("embreex") else "Open3D"
    detail = f"{problem} Try: pip install embreex" if problem else f"Embree, through {library}"
    return Finding("Ray casting", not problem, detail, essential=True)


def _xatlas() -> Finding:
    if util.find_spec("xatlas"):
        return Finding("xatlas", True, "unwraps UVs")
    return Finding("xatlas", False, "Box projection is used. Try: pip install xatlas")


def _blender() -> Finding:
    try:
        return Finding("Blender", True, f"{find_blender()} reads .blend files")
    except InputError as error:
        return Finding("Blender", False, str(error))


def _cuda_extras(device: torch.device) -> Iterator[Finding]:
    if device.type != "cuda":
        detail = "Optional, and only for CUDA. Embree and torch's attention are used."
        yield Finding("nvdiffrast, xformers", False, detail)
        return
    problem = drawing_problem(lambda vertices, faces: NvdiffrastVisibility(vertices, faces, device))
    detail = f"{problem} Optional and non-commercial: {_NVDIFFRAST_INSTALL}" if problem else "draws on the GPU"
    yield Finding("nvdiffrast", not problem, detail)
    problem = xformers_problem(device, torch.bfloat16, _HEAD_WIDTH)
    detail = f"{problem}. Optional: torch's attention is used." if problem else "packs batches"
    yield Finding("xformers", not problem, detail)


def _extra(name: str) -> Finding:
    missing = missing_modules(name)
    detail = f"No {', '.join(missing)}: {remedy_for(*missing)}" if missing else "installed"
    return Finding(EXTRAS[name].topic, not missing, detail)


def _segmenter() -> Finding:
    try:
        folder = weights_on_disk(thoroughly=True)
    except InputError as error:
        return Finding("SAM 2.1", False, str(error))
    absent = "Not on disk, or damaged; the first photograph that needs it fetches it. Or: texbender download matte"
    return Finding("SAM 2.1", folder is not None, "On disk; it cuts objects out of photographs." if folder else absent)


def _trellis2(size: FlowSize, device: torch.device) -> Finding:
    topic = f"trellis2 at {size}"
    if missing := hub.missing_files([size]):
        command = f"texbender download trellis2 --resolution {size}"
        return Finding(topic, False, f"Not on disk (no {missing[0]}). Run: {command}")
    if device.type == "cpu":
        return Finding(topic, True, "On disk; pass --model trellis2 to run it on this CPU.")
    return Finding(topic, True, "On disk; --model auto uses it where it fits.")
