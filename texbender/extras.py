"""The optional parts of an installation, and the error that names the one that is missing."""

import platform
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
    modules: tuple[str, ...]


EXTRAS = {
    "heic": Extra("HEIC photographs", ("pillow_heif",)),
    "formats": Extra("More formats", ("DracoPy", "collada", "opengl_basisu", "pxr", "ufbx")),
    "mp4": Extra("MP4 turntables", ("imageio_ffmpeg",)),
    "train": Extra("Training", ("accelerate", "tensorboard")),
    "metrics": Extra("Evaluation", ("skimage", "torchmetrics")),
    "dask": Extra("Dask clusters", ("distributed",)),
    "diffusers": Extra("Stable Diffusion", ("diffusers", "sentencepiece")),
}


def missing_modules(extra: str) -> list[str]:
    """The modules of `extra` that are not installed. None is imported."""
    return [module for module in EXTRAS[extra].modules if find_spec(module) is None]


def remedy_for(module: str) -> str:
    """How to get `module`: the command that installs its extra, or the news that the extra leaves it out here."""
    if _lacks_wheel(module):
        return "it has no wheel for this system and version of Python"
    extra = next(name for name, extra in EXTRAS.items() if module in extra.modules)
    return f'pip install "texbender[{extra}]"'  # Windows' command prompt does not take single quotes


def require_extra(extra: str, purpose: str) -> None:
    """Raise an InputError unless `extra` is installed. `purpose` starts the message, as in "Training"."""
    if missing := missing_modules(extra):
        raise InputError(f"{purpose} needs {' and '.join(missing)}: {remedy_for(missing[0])}")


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
    return module == "opengl_basisu" and platform.machine() == "aarch64"
