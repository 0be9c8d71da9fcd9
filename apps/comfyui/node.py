"""The node."""

import io
import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import torch
from comfy_api.latest import Types

from . import meshes
from .command import run

_MODELS = "MESH,FILE_3D,FILE_3D_GLB,FILE_3D_GLTF,FILE_3D_OBJ,FILE_3D_FBX,FILE_3D_STL,FILE_3D_USDZ,FILE_3D_PLY"


class TexBender:
    """Textures a MESH or a 3D file so that it looks like the pictures."""

    DESCRIPTION = "Texture a mesh so that it looks like the pictures. Their cameras and light are found."
    CATEGORY = "3d"
    FUNCTION = "texture"
    RETURN_TYPES = ("MESH,FILE_3D_GLB", "FILE_3D_GLB", "STRING")
    RETURN_NAMES = ("mesh", "glb", "warnings")
    OUTPUT_IS_LIST = (False, True, False)
    OUTPUT_TOOLTIPS = (
        "A MESH if one went in, and otherwise the GLB file.",
        "The GLB file, with every map. One for each mesh of a batch.",
        "What to check in the result, one to a line.",
    )

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        """ComfyUI's description of the inputs."""
        existing = "What becomes of the mesh's own colours. auto is match if it has any, and otherwise replace."
        return {
            "required": {
                "mesh": (_MODELS, {"tooltip": "A generator's MESH, or a 3D file."}),
                "image": ("IMAGE", {"tooltip": "Pictures of the object; for a batch of meshes, one for each."}),
                "existing": (["auto", "match", "replace", "keep"], {"tooltip": existing}),
                "texture_size": ("INT", {"default": 2048, "min": 64, "max": 8192, "step": 64}),
                "invert_mask": (
                    "BOOLEAN",
                    {"default": False, "tooltip": "Load Image's mask is white around the object."},
                ),
            },
            "optional": {"mask": ("MASK", {"tooltip": "White on the object. Without one, the object is found."})},
        }

    def texture(
        self,
        mesh: Any,
        image: torch.Tensor,
        existing: str = "auto",
        texture_size: int = 2048,
        invert_mask: bool = False,
        mask: torch.Tensor | None = None,
    ) -> tuple[Any, list[Any], str]:
        """Run one job for a file, or for each item of a MESH. The inputs are not changed."""
        is_file = isinstance(mesh, Types.File3D)
        count = 1 if is_file else len(mesh.vertices)
        if count > 1 and len(image) not in (1, count):
            raise ValueError(f"A batch of {count} meshes needs 1 or {count} pictures, and not {len(image)}.")
        masks = _masks_for(len(image), mask, invert_mask)
        results = []
        warnings = []
        for item in range(count):
            with tempfile.TemporaryDirectory(prefix="texbender-") as name:
                folder = Path(name)
                source = _file_path(mesh, folder) if is_file else meshes.write_item(mesh, item, folder)
                chosen = range(len(image)) if count == 1 else [item % len(image)]
                words = _picture_words(folder, {number: (image[number], masks[number]) for number in chosen})
                words += ["--texture-size", texture_size, "-o", folder / "out.glb", "--report", folder / "report.json"]
                if (mode := _existing_for(source, folder) if existing == "auto" else existing) != "replace":
                    words += ["--existing", mode]
                if not is_file:
                    words += ["--only", "*"]  # a MESH has one material, so no floor can be left out of it
                run(folder, "texture", source, *words)
                results.append((folder / "out.glb").read_bytes())
                warnings += json.loads((folder / "report.json").read_text("utf-8"))["warnings"]
        for warning in warnings:
            logging.warning("TexBender: %s", warning)
        files = [Types.File3D(io.BytesIO(data), "glb") for data in results]
        return files[0] if is_file else meshes.textured_copy(mesh, results), files, "\n".join(warnings)


def _existing_for(source: Path, folder: Path) -> str:
    return "match" if json.loads(run(folder, "inspect", source, "--json"))["textured"] else "replace"


def _file_path(file: Any, folder: Path) -> Path:
    """A file on the disk is read where it is, beside its textures."""
    if file.is_disk_backed:
        return Path(file.get_source()).absolute()
    path = (folder / "mesh").with_suffix(f".{file.format or 'glb'}")
    path.write_bytes(file.get_bytes())
    return path


def _masks_for(count: int, mask: torch.Tensor | None, is_inverted: bool) -> list[torch.Tensor | None]:
    """One for each of `count` pictures. Load Image gives an empty one for a picture with no alpha, which means none."""
    if mask is None:
        return [None] * count
    masks = mask.reshape(-1, *mask.shape[-2:])
    if len(masks) not in (1, count):
        raise ValueError(f"{count} pictures need 1 or {count} masks, and not {len(masks)}.")
    return [(1 - own if is_inverted else own) if own.any() else None for own in masks.expand(count, -1, -1)]


def _picture_words(folder: Path, pictures: dict[int, tuple[torch.Tensor, torch.Tensor | None]]) -> list[object]:
    """Write the `pictures` and their masks, by number, to `folder`. Returns the command's arguments for them."""
    words: list[object] = []
    for number, (picture, mask) in pictures.items():
        path = folder / f"image_{number + 1}.png"
        path.write_bytes(meshes.png(picture))
        words.append(path)
        if mask is not None:
            path.with_stem(f"mask_{number + 1}").write_bytes(meshes.png(mask))
        if any(other is not None for _, other in pictures.values()):
            words += ["--mask", "auto" if mask is None else path.with_stem(f"mask_{number + 1}")]
    return words
