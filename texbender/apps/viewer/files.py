"""The pictures and files that the page names. Each is drawn when it is fetched, and only from what is current."""

import json
import re
from collections.abc import Mapping

import numpy as np

from texbender import Preview, ViewState
from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.meshes import OwnMesh
from texbender.apps.viewer.outcomes import Outcome
from texbender.apps.viewer.products import zipped
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.snapshots import Snapshot
from texbender.arrays import to_bytes
from texbender.toolkit import error_map, packed_mesh, packed_triangles

_SAME_POSE = np.cos(np.radians(10))  # one on offer that is this near the camera counts as the one in use


def file_in(snapshot: Snapshot, owner: str, name: str, query: Mapping[str, str]) -> bytes | None:
    """The file of this `name` and `query` from the thing in `snapshot` whose id is `owner`. None if there is none."""
    scene = snapshot.scene
    if snapshot.mesh and snapshot.mesh.id == owner:
        return _of_mesh(snapshot.mesh, name, query)
    if scene is None:
        return None
    if scene.id == owner and name == "unseen.bin" and scene.unseen is not None:
        return packed_triangles(scene.unseen)
    for shot in scene.shots:
        if shot.id == owner:
            return _of_view(shot.state, name)
    for outcome in snapshot.outcomes.values():
        if outcome.id == owner:
            return _of_outcome(outcome, scene, name)
    for job in snapshot.jobs:
        if job.id == owner:
            return _of_steps(job.previews, name)
    return next((product.data for _, product in snapshot.products if product.id == owner), None)


def _of_mesh(mesh: OwnMesh, name: str, query: Mapping[str, str]) -> bytes | None:
    match name:
        case "model.bin":
            return packed_mesh(mesh.session.asset.mesh)
        case "names.json":
            return json.dumps(mesh.session.part_names).encode()
        case "part.bin":
            return packed_triangles(mesh.triangles_of([query.get("name", "")]))
        case "parts.json":
            try:
                origin, direction = np.array(query.get("ray", "").split(","), float).reshape(2, 3)
            except ValueError:
                return None
            parts = mesh.parts_along(origin, direction)
            return json.dumps([{"name": part.name, "kind": part.kind, "share": part.share} for part in parts]).encode()
    return None


def _of_view(state: ViewState, name: str) -> bytes | None:
    match name:
        case "overlay.jpg":
            return drawings.jpeg(state.overlay())
        case "thumbnail.jpg":
            return drawings.jpeg(state.picture(drawings.THUMBNAIL_SIDE))
        case "details.json":
            left, top, width, height = state.bounds
            middle = [(left + width / 2) / state.size[0], (top + height / 2) / state.size[1]]
            return json.dumps({"middle": middle, "poses": len(state.poses), "inUse": _pose_in_use(state)}).encode()
    if (number := _number_in(name, "pose", len(state.poses))) is not None:
        return drawings.jpeg(state.pose_picture(state.poses[number], drawings.THUMBNAIL_SIDE))
    return None


def _pose_in_use(state: ViewState) -> int | None:
    cosines = [(np.trace(pose.rotation @ state.camera.rotation.T) - 1) / 2 for pose in state.poses]
    is_among = state.verdict != "not used" and max(cosines, default=-1) > _SAME_POSE
    return int(np.argmax(cosines)) if is_among else None


def _of_outcome(outcome: Outcome, scene: Scene, name: str) -> bytes | None:
    result = outcome.result
    match name:
        case outcome.name:
            return result.to_glb()
        case "model.bin" | "marked.bin":
            return packed_mesh(result.preview_asset(mark_unseen=name == "marked.bin").mesh)
        case "report.json":
            return result.report_file()
        case "maps.zip":
            return zipped(outcome.maps | result.provenance_files())
        case "next.jpg" if (view := result.report["surface"]["next_view"]) and (first := wording.first_placed(scene)):
            return drawings.jpeg(first.orbit_picture(view["azimuth"], view["elevation"]))
    for side in ("picture", "render"):
        if (number := _number_in(name, side, len(result.comparisons))) is not None:
            return drawings.jpeg(drawings.on_grey(getattr(result.comparisons[number], side)))
    return outcome.maps.get(name) or _of_steps(outcome.previews, name)


def _of_steps(previews: list[Preview], name: str) -> bytes | None:
    if (number := _number_in(name, "guess", len(previews))) is not None:
        return drawings.jpeg(to_bytes(previews[number].render))
    if (number := _number_in(name, "error", len(previews))) is not None:
        return drawings.jpeg(to_bytes(error_map(previews[number].render, previews[number].picture)))
    return None


def _number_in(name: str, kind: str, count: int) -> int | None:
    """The number in a `name` such as pose-2.jpg, if it is of that `kind` and under `count`."""
    found = re.fullmatch(rf"{kind}-(\d{{1,6}})\.jpg", name)
    return int(found[1]) if found and int(found[1]) < count else None
