"""List the compiled kernels that a job calls, with their argument types, for texbender/texturing/precompiling.py.

Run it after changing a kernel's name or arguments: python scripts/list_kernels.py
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from PIL import Image, ImageChops

import texbender
import texbender.texturing.api
from texbender.texturing.precompiling import KERNELS_FILE

EXAMPLE = Path(texbender.__file__).parent / "example"
_BLOTS = 150  # across the picture
_DARKEST_BLOT = 120  # of 255
_TEXTURE_SIZE = 256  # texels; the kernels are the same at any size


def loaded_kernels() -> dict[str, Any]:
    """Every kernel of the modules that are imported, by `module:function`."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("texbender.")]
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    return {f"{kernel.py_func.__module__}:{kernel.__name__}": kernel for kernel in kernels}


def kernels_called_by(job: Callable[[], object]) -> dict[str, list[str]]:
    """The argument types with which `job` calls each kernel, in the order of first use. It must be the first job."""
    called: dict[str, list[str]] = {}

    def watch(name: str, kernel: Any) -> None:
        compile_for = kernel._compile_for_args  # numba calls this for each new set of argument types

        def recorded(*arguments: object) -> object:
            types = repr(tuple(kernel.typeof_pyval(argument) for argument in arguments))
            called[name] = sorted({*called.get(name, []), types})
            return compile_for(*arguments)

        kernel._compile_for_args = recorded

    for name, kernel in loaded_kernels().items():
        watch(name, kernel)
    job()
    return called


def example_job() -> None:
    """The example, with a mottled picture, so that a pattern is carried onto its unseen side too."""
    picture = Image.open(EXAMPLE / "locomotive.jpg")
    blots = np.random.default_rng(0).integers(_DARKEST_BLOT, 256, (_BLOTS, _BLOTS, 3), np.uint8)
    mottled = ImageChops.multiply(picture, Image.fromarray(blots).resize(picture.size))
    mask = EXAMPLE / "locomotive_mask.png"
    texbender.texture(EXAMPLE / "locomotive.glb", mottled, masks=mask, method="project", texture_size=_TEXTURE_SIZE)


def main() -> None:
    """Write the list to the package, or to the file that the command line names."""
    called = kernels_called_by(example_job)
    for name in [name for name, types in called.items() if len(types) > 1]:
        # Two processes that store different versions of one kernel at once can mix their files up.
        print(f"{name} is left out, since it is called with several sets of types: {called.pop(name)}")
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else KERNELS_FILE
    target.write_text(json.dumps({name: types[0] for name, types in called.items()}, indent=2) + "\n")


if __name__ == "__main__":
    main()
