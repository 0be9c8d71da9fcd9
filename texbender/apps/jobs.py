"""The jobs of a batch, from a table or from a folder."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from texbender.assets.loading import MESH_SUFFIXES
from texbender.assets.pictures import PICTURE_SUFFIXES
from texbender.errors import InputError
from texbender.jobs.tables import read_table

_COLUMN = re.compile(r"(image|picture|mask|camera)s?_?(\d*)")
_MASK = re.compile(r"(.*?)[-_. ]?mask", re.IGNORECASE)


@dataclass(frozen=True)
class Job:
    mesh: Path
    images: tuple[Path, ...]
    masks: tuple[Path | None, ...]
    cameras: tuple[Path | None, ...]
    name: str  # of the result, relative to the output folder; it may have a suffix of its own
    seed: int | None = None
    guessed: bool = False  # its pictures were picked by name, so some may be the mesh's own textures


def jobs_in_table(path: Path) -> list[Job]:
    """Paths are relative to the table."""
    jobs = []
    for number, row in enumerate(read_table(path, ["mesh"]), 1):

        def place(text: str) -> Path:
            return path.parent / Path(text.replace("\\", "/")).expanduser()

        views: dict[int, dict[str, Path]] = {}
        for column, text in row.items():
            if text and (match := _COLUMN.fullmatch(column)):
                views.setdefault(int(match[2] or 1), {})[match[1].replace("picture", "image")] = place(text)
        seed, name = row.get("seed", ""), PurePosixPath(row.get("output", "").replace("\\", "/"))
        if not row.get("mesh") or not views or not all("image" in view for view in views.values()):
            raise InputError(f"Row {number} of {path} needs a mesh, and an image for each mask and camera.")
        if seed and not re.fullmatch(r"\d+([.,]0)?", seed):
            raise InputError(f"Row {number} of {path} has the seed {seed}, which is not a whole number.")
        if name.is_absolute() or ".." in name.parts or ":" in str(name):
            raise InputError(f"Row {number} of {path} has the output {name}, which is not inside the output folder.")
        ordered, mesh = [views[key] for key in sorted(views)], place(row["mesh"])
        masks, cameras = (tuple(view.get(kind) for view in ordered) for kind in ("mask", "camera"))
        images, whole = tuple(view["image"] for view in ordered), int(re.split("[.,]", seed)[0]) if seed else None
        jobs.append(Job(mesh, images, masks, cameras, str(name) if name.name else f"{mesh.stem}.", whole))
    return jobs


def jobs_in_folder(folder: Path, output: Path) -> list[Job]:
    """A mesh takes the pictures whose names start with its own. Alone in its folder, it takes any if none do."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not path.is_relative_to(output)
        and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    ]
    by_folder: dict[Path, list[Path]] = {}
    for path in files:
        by_folder.setdefault(path.parent, []).append(path)
    return [job for beside in by_folder.values() for job in _jobs_among(beside, folder)]


def _jobs_among(files: list[Path], top: Path) -> list[Job]:
    meshes = [path for path in files if path.suffix.lower() in MESH_SUFFIXES]
    pictures = [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]
    masks = {match[1].casefold(): path for path in pictures if (match := _MASK.fullmatch(path.stem))}
    cameras = {path.stem.casefold(): path for path in files if path.suffix.lower() == ".json"}
    pictures = [path for path in pictures if path not in masks.values()]

    def owner(picture: Path) -> str:
        stems = (mesh.stem.casefold() for mesh in meshes)
        return max(
            (s for s in stems if re.match(re.escape(s) + r"($|[-_. ])", picture.stem.casefold())), key=len, default=""
        )

    owners, jobs = {picture: owner(picture) for picture in pictures}, []
    for mesh in meshes:
        own = [p for p in pictures if owners[p] == mesh.stem.casefold()] or (pictures if len(meshes) == 1 else [])
        alone, stems = len(own) == len(meshes) == 1, [picture.stem.casefold() for picture in own]
        own_masks = tuple(masks.get(stem, masks.get("") if alone else None) for stem in stems)
        own_cameras = tuple(cameras.get(f"{stem}_camera", cameras.get("camera") if alone else None) for stem in stems)
        twins = sum(other.stem.casefold() == mesh.stem.casefold() for other in meshes) > 1
        name = mesh.relative_to(top).with_name(mesh.name.replace(".", "_") if twins else mesh.stem)
        jobs.append(Job(mesh, tuple(own), own_masks, own_cameras, f"{name.as_posix()}.", guessed=True))
    return jobs
