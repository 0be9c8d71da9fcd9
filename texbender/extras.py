"""The optional parts of an installation, and the error that names the one that is missing."""

import platform
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from texbender.errors import InputError


@dataclass(frozen=True)
class Extra:
    """One of pyproject.toml's extras."""

    topic: str
    modules: dict[str, str]  # each one's requirement, as that file has it


EXTRAS = {
    "heic": Extra("HEIC photographs", {"pillow_heif": "pillow-heif>=1"}),
    "formats": Extra(
        "More formats",
        {
            "collada": "pycollada>=0.9.2",
            "opengl_basisu": "opengl-basisu>=0.1.0a2,<0.2",
            "pxr": "usd-core>=25.2",
            "ufbx": "ufbx==0.0.5",
        },
    ),
    "export": Extra("USDZ and 3MF output", {"pxr": "usd-core>=25.2", "lib3mf": "lib3mf>=2.5"}),
    "mp4": Extra("MP4 turntables", {"imageio_ffmpeg": "imageio-ffmpeg>=0.5"}),
    "train": Extra("Training", {"accelerate": "accelerate>=1.6", "tensorboard": "tensorboard>=2.18"}),
    "metrics": Extra(
        "Evaluation",
        {"matplotlib": "matplotlib>=3.9", "skimage": "scikit-image>=0.24", "torchmetrics": "torchmetrics>=1.8"},
    ),
    "dask": Extra("Dask clusters", {"distributed": "dask[distributed]>=2024.1"}),
    "diffusers": Extra("Stable Diffusion", {"diffusers": "diffusers>=0.44", "sentencepiece": "sentencepiece>=0.2"}),
}


def missing_modules(extra: str) -> list[str]:
    """The modules of `extra` that are not installed. None is imported."""
    return [module for module in EXTRAS[extra].modules if find_spec(module) is None]


def remedy_for(*modules: str) -> str:
    """How to get the `modules`: a command that installs them into this Python, or the news that they have no wheel.

    It names their own packages and not TexBender's extra, since TexBender is on no package index.
    """
    requirements = {module: line for extra in EXTRAS.values() for module, line in extra.modules.items()}
    if not (wanted := [requirements[module] for module in modules if not _lacks_wheel(module)]):
        return "it has no wheel for this system and version of Python"
    # An environment that uv made has no pip.
    installer = (
        [sys.executable, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "-p", sys.executable]
    )
    # Double quotes serve every shell, and Windows' command prompt takes no others.
    quoted = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return " ".join([quoted(installer), *(f'"{line}"' for line in wanted)])


def require_extra(extra: str, purpose: str) -> None:
    """Raise an InputError unless `extra` is installed. `purpose` starts the message, as in "Training"."""
    if missing := missing_modules(extra):
        raise InputError(f"{purpose} needs {' and '.join(missing)}: {remedy_for(*missing)}")


def optional_library(module: str, purpose: str) -> ModuleType:
    """The imported `module`. Its absence is an InputError that names the `purpose` and the install command."""
    package = module.partition(".")[0]
    if find_spec(package) is None:
        raise InputError(f"{purpose} needs {package}: {remedy_for(package)}")
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {package}, which is installed but does not load ({error}).") from error


def _lacks_wheel(module: str) -> bool:
    """As pyproject.toml's markers have it."""
    if module == "ufbx":
        return sys.platform == "win32" and sys.version_info >= (3, 14)
    return module in ("opengl_basisu", "lib3mf") and platform.machine() == "aarch64"
