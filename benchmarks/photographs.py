"""Camera and matte accuracy on folders that each hold image.png, mask.png, mesh.glb and perhaps camera.json."""

import sys
from pathlib import Path

from texbender.assets.loading import load_asset
from texbender.assets.pictures import load_mask, load_picture
from texbender.progress import Progress
from texbender.recovery.alignment import align
from texbender.recovery.pose.model import degrees_between
from texbender.recovery.pose.search import PoseFinder
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import whole_symmetries
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import RayVisibility


def main(folders: list[Path]) -> None:
    print("| Pair | Overlap, with mask | Degrees off, with mask | Matte IoU, without |\n|---|---|---|---|")
    for folder in folders:
        surface, picture = Surface(load_asset(folder / "mesh.glb").mesh), load_picture(folder / "image.png")
        mask, finder = load_mask(folder / "mask.png", picture), PoseFinder(surface, whole_symmetries(surface))
        masked, alone = (
            align(picture, m, None, finder, RayVisibility(surface.caster), [], Progress()) for m in (mask, None)
        )
        degrees = ""
        if (folder / "camera.json").exists():
            degrees = f"{degrees_between(Camera.load(folder / 'camera.json').rotation, masked.camera.rotation):.0f}"
        ours, theirs = alone.matte > 0.5, mask > 127
        matte_iou = (ours & theirs).sum() / (ours | theirs).sum()
        print(f"| {folder.name} | {masked.overlap:.3f} | {degrees} | {matte_iou:.2f} |")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
