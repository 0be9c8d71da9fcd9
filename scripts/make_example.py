"""Build the bundled example: a bare toy locomotive, and a path-traced picture of a painted one on a table."""

from pathlib import Path

import numpy as np
from props import tracing
from props.objects import locomotive
from props.parts import write_bare

FOLDER = Path(__file__).parent.parent / "texbender" / "example"
SAMPLES = 100  # in each pixel, which leaves less noise than the JPEG adds
JPEG_QUALITY = 92


def main() -> None:
    """Write the mesh, the picture and its mask into the package."""
    write_bare(locomotive(), FOLDER / "locomotive.glb")
    alone = tracing.stage(eye=(4.3, 2.5, 3.9), target=(0, 0.72, 0.08), degrees=32, size=(960, 720))
    alone |= tracing.meshes(locomotive(), "part", smooth=False)
    tracing.coverage(alone).save(FOLDER / "locomotive_mask.png", optimize=True)

    shades = 0.05 * np.random.default_rng(0).random((12, 1, 1))
    boards = shades.repeat(8, 0).repeat(2, 1) + np.array([0.5, 0.47, 0.43])
    surroundings = {
        "sky": {"type": "constant", "radiance": 0.6},
        "sun": {"type": "directional", "direction": [-0.7, -0.8, -0.25], "irradiance": 2.0},
        "table": tracing.table(boards, half_side=14),
    }
    picture = tracing.picture(surroundings | alone, SAMPLES)
    picture.save(FOLDER / "locomotive.jpg", quality=JPEG_QUALITY, subsampling=0)


if __name__ == "__main__":
    main()
