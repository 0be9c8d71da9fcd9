"""The jobs in a folder: each mesh with the pictures, masks and cameras that are named after it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from texbender.assets.loading import MESH_SUFFIXES
from texbender.assets.pictures import PICTURE_SUFFIXES
from texbender.errors import InputError
from texbender.jobs.outputs import Inputs
from texbender.texturing.batch.job import Job
from texbender.texturing.inputs import Input

_Words = tuple[str, ...]
"""A file's stem, or the end of it, as words in lower case: Chair_Back-2 is ("chair", "back", "2")."""

# The first picture counts most, so views that show most of what people look at come first. Other words rank as "".
_VIEW_ORDER = ("front", "", "side", "left", "right", "back", "rear", "top", "bottom")
_SORTED_DIGITS = 20  # to which numbers in names are padded, so that they sort by value
# Exporters leave such maps beside a mesh, which often does not name them. Overlays come of --keep.
_MAP_NAME = re.compile(
    r"(^|_)(albedo|base_?colou?r|diffuse|normal(_?map)?|roughness|metal(lic|ness)|specular|occlusion|ao|orm"
    r"|emissive|opacity|displacement|bump|overlay)(_\d+k?)?$"
)


def _words(stem: str) -> _Words:
    return tuple(filter(None, re.split(r"[-_. ()]+", unicodedata.normalize("NFC", stem).casefold())))


def meshes_among(files: Sequence[Path]) -> list[Path]:
    """The `files` that are in a mesh format."""
    return [path for path in files if path.suffix.lower() in MESH_SUFFIXES]


def jobs_in_folder(folder: Path, files: Sequence[Path], suffix: str, side_files: Inputs | None = None) -> list[Job]:
    """Pair each mesh with its pictures, by their names.

    Args:
        folder: What the results' names are relative to.
        files: The files in and below it.
        suffix: That of the results.
        side_files: The files that any of the meshes names, which are no pictures of it or of another.

    Returns:
        One job for each mesh. Where the names leave a doubt, the job has a failure that says so.
    """
    side_files = side_files or Inputs()
    by_folder = defaultdict(list)
    for path in files:
        by_folder[path.parent].append(path)
    jobs = []
    for beside in by_folder.values():
        meshes = meshes_among(beside)
        stems = Counter(mesh.stem.casefold() for mesh in meshes)
        owned = _by_owner([path for path in beside if _is_picture_or_json(path) and path not in side_files], meshes)
        for mesh in meshes:
            stem = mesh.name.replace(".", "_") if stems[mesh.stem.casefold()] > 1 else mesh.stem
            name = mesh.relative_to(folder).with_name(stem + suffix).as_posix()
            try:
                jobs.append(Job(mesh, _pictures_of(mesh, owned, is_alone=len(meshes) == 1), name))
            except InputError as error:
                jobs.append(Job(mesh, (), name, failure=str(error)))
    return jobs


def _is_picture_or_json(path: Path) -> bool:
    return path.suffix.lower() in (*PICTURE_SUFFIXES, ".json")


def _by_owner(files: list[Path], meshes: list[Path]) -> dict[_Words, dict[Path, _Words]]:
    """Each file with the rest of its name, under the longest mesh's name that it starts with, or else under ()."""
    owners = {_words(mesh.stem) for mesh in meshes} | {()}
    names = {path: _words(path.stem) for path in files}
    known = set(names.values())
    owned: dict[_Words, dict[Path, _Words]] = defaultdict(dict)
    for path, words in names.items():
        # chairMask.png is the mask of a chair.png. Without one, it is no more a mask than damask.png is.
        without_mask = _words(re.sub("mask$", "", path.stem, flags=re.IGNORECASE))
        if words not in owners and without_mask != words and without_mask in known:
            words = (*without_mask, "mask")
        owner = next(words[:length] for length in range(len(words), -1, -1) if words[:length] in owners)
        owned[owner][path] = words[len(owner) :]
    return owned


def _pictures_of(mesh: Path, owned: dict[_Words, dict[Path, _Words]], is_alone: bool) -> tuple[Input, ...]:
    """The mesh's pictures, the most telling first. A mesh that `is_alone` in its folder may take unnamed ones."""
    named = owned.get(_words(mesh.stem), {})
    others = owned.get((), {}) if is_alone else {}
    if not any(_role(path, rest) == "image" for path, rest in named.items()):
        files = named | others
    else:
        files = named | {path: rest for path, rest in others.items() if rest in (("mask",), ("camera",))}
    images = [path for path, rest in files.items() if _role(path, rest) == "image"]
    images.sort(key=lambda path: _rank(files[path]))
    if not images:
        raise InputError(f"It has no picture. Put one beside it, named like {mesh.stem}_front.png.")
    masks = _paired(images, files, "mask")
    cameras = _paired(images, files, "camera")
    return tuple(Input(image, masks.get(image), cameras.get(image)) for image in images)


def _role(path: Path, rest: _Words) -> str | None:
    """image, mask, camera or None, by the `rest` of the file's name after its mesh's."""
    if path.suffix.lower() == ".json":
        return "camera" if "camera" in rest else None
    if "mask" in rest:
        return "mask"
    return None if _MAP_NAME.search("_".join(rest)) else "image"


def _rank(rest: _Words) -> tuple[bool, int, str]:
    """The bare name first, then by view, then as people count: 2 before 10."""
    views = [word for word in re.findall(r"[^\W\d]+", " ".join(rest)) if word in _VIEW_ORDER] or [""]
    counted = re.sub(r"\d+", lambda number: number[0].zfill(_SORTED_DIGITS), " ".join(rest))
    return bool(rest), min(map(_VIEW_ORDER.index, views)), counted


def _paired(images: list[Path], files: dict[Path, _Words], role: str) -> dict[Path, Path]:
    """Each picture's mask or camera: the one named after it, or else, if it is the only picture, after the mesh."""
    paired: dict[Path, Path] = {}
    for path in (path for path, rest in files.items() if _role(path, rest) == role):
        view = tuple(word for word in files[path] if word != role)
        owners = [image for image in images if files[image] == view]
        if not owners and not view and len(images) == 1:
            owners = images
        if not owners:
            wanted = f"{images[0].stem}_{role}{path.suffix}"
            raise InputError(f"It is not clear which picture {path.name} is the {role} of. Name it like {wanted}.")
        for image in owners:
            if paired.setdefault(image, path) != path:
                raise InputError(f"{image.name} has two {role}s: {paired[image].name} and {path.name}. Remove one.")
    return paired
