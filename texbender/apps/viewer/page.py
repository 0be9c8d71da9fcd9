"""A snapshot as the JSON that the page draws. Its pictures and files are addresses, which `files.py` answers."""

import time
from functools import cache
from typing import Any
from urllib.parse import quote

import numpy as np

from texbender import InputError
from texbender.apps.viewer import wording
from texbender.apps.viewer.form import SIDES, SLOTS, Settings, Slot
from texbender.apps.viewer.outcomes import Outcome
from texbender.apps.viewer.scene import Scene, Shot
from texbender.apps.viewer.snapshots import Snapshot
from texbender.apps.viewer.uploads import Upload
from texbender.exports import ExportOptions, Target

Json = dict[str, Any]

_FORMATS: list[tuple[str, Target | None, str]] = [
    ("GLB", None, ".glb"),
    ("Web (small GLB)", "web", ".glb"),
    ("Unity (GLB)", "unity", ".glb"),
    ("Unity (FBX)", "unity", ".fbx"),
    ("Unreal (GLB)", "unreal", ".glb"),
    ("Unreal (FBX)", "unreal", ".fbx"),
    ("AR (USDZ)", "ar", ".usdz"),
    ("Print (3MF)", "print", ".3mf"),
    ("OBJ", None, ".obj"),
]


def described(snapshot: Snapshot) -> Json:
    """All that the page shows of `snapshot`."""
    inputs = snapshot.form.inputs
    scene = snapshot.scene
    jobs = snapshot.jobs
    return {
        "meshFiles": list(map(_upload, inputs.mesh_files)),
        "pictures": list(map(_upload, inputs.pictures)),
        "only": inputs.only,
        "exclude": inputs.exclude,
        "existing": inputs.existing,
        "settings": {slot: _settings(snapshot.form.settings[slot]) for slot in SLOTS},
        "earlier": snapshot.earlier,
        "focus": snapshot.focus,
        "activity": {"text": wording.activity(jobs), "fraction": round(jobs[0].fraction, 2)} if jobs else None,
        "canCancel": any(not job.is_stopped for job in jobs),
        "making": [job.target for job in jobs if job.kind == "make" and not job.is_stopped],
        "isCorrecting": snapshot.is_correcting,
        "isBehind": snapshot.is_running("correct", "turn"),
        "status": wording.status(snapshot),
        "notice": wording.notice(snapshot),
        "steps": _steps(snapshot),
        "mesh": _mesh(snapshot),
        "shots": [_shot(shot, scene) for shot in scene.shots] if scene else [],
        "unseen": f"files/{scene.id}/unseen.bin" if scene and scene.unseen is not None else None,
        "outcomes": {slot: _outcome(outcome, scene) for slot, outcome in snapshot.outcomes.items() if scene},
        "sides": {slot: _side(snapshot, slot) for slot in SIDES},
        "products": {
            order.kind: {
                "order": order.model_dump(),
                "name": product.name,
                "address": f"files/{product.id}/{quote(product.name)}",
                "warnings": wording.lines(product.warnings, "warning"),
            }
            for order, product in snapshot.products
        },
    }


def clock() -> int:
    """Microseconds, by which the page tells the newer of two answers that have crossed."""
    return time.time_ns() // 1000


@cache
def formats() -> list[Json]:
    """The downloads on offer. One that this server cannot write says what it lacks."""
    listed = []
    for label, target, suffix in _FORMATS:
        try:
            ExportOptions(target).check(f"result{suffix}")
            lack = None
        except InputError as error:
            lack = str(error)
        listed.append({"label": label, "target": target, "suffix": suffix, "lack": lack})
    return listed


def _upload(upload: Upload) -> Json:
    return {"id": upload.id, "name": upload.name}


def _settings(settings: Settings) -> Json:
    fill = [
        {"part": part, "colour": value} if isinstance(value, str) else {"part": part, "swatch": value.name}
        for part, value in settings.fill
    ]
    return vars(settings) | {"fill": fill}


def _mesh(snapshot: Snapshot) -> Json | None:
    if (mesh := snapshot.mesh) is None:
        return None
    centre, radius = mesh.session.sphere
    return {
        "files": f"files/{mesh.id}/",
        "hasTexture": mesh.session.has_texture,
        "sphere": {"centre": centre.tolist(), "radius": radius},
    }


def _shot(shot: Shot, scene: Scene) -> Json:
    state = shot.state
    width, height = state.size
    source = next(upload for upload in scene.inputs.pictures if upload.name == state.source)
    return {
        "name": shot.name,
        "key": f"{scene.mesh.id} {source.id} {shot.name}",  # differs for a new file of the same name
        "files": f"files/{shot.id}/",
        "verdict": state.verdict,
        "label": wording.VERDICTS[state.verdict],
        "lines": wording.verdict(state),
        "places": [
            {"label": f"{x},{y}", "at": [(x + 0.5) / width, (y + 0.5) / height]}
            for doubt in state.doubts
            for x, y in doubt.places
        ],
        "angles": shot.turn or (0, 0, 0),
        "canUndo": shot.can_undo,
        "isCorrected": state.is_corrected,
        "isPoseChosen": state.is_pose_chosen,
        "position": state.camera.position.tolist(),
        "rotation": state.camera.rotation.round(3).tolist(),
    }


def _outcome(outcome: Outcome, scene: Scene) -> Json:
    report = outcome.result.report
    has_next = report["surface"]["next_view"] and report["existing"] != "keep" and wording.first_placed(scene)
    return {
        "name": outcome.name,
        "files": f"files/{outcome.id}/",
        "maps": list(outcome.maps),
        "matches": [comparison.name for comparison in outcome.result.comparisons],
        "coverage": wording.coverage(report, scene),
        "hasNextSide": bool(has_next),
        "command": outcome.command.text,
    }


def _side(snapshot: Snapshot, slot: Slot) -> list[wording.Line]:
    if outcome := snapshot.outcomes.get(slot):
        return wording.lines([wording.summary(outcome.result.report)]) + wording.lines(outcome.warnings, "warning")
    return wording.lines(["Something has changed. Run it again."] if slot in snapshot.outdated else [])


def _steps(snapshot: Snapshot) -> Json | None:
    """The model's steps towards the main result, while it is made and after."""
    running = (job for job in snapshot.jobs if job.kind == "texture" and job.target == "main" and not job.is_stopped)
    owner = snapshot.outcomes.get("main") or next(running, None)
    if owner is None or not owner.previews:
        return None
    return {
        "files": f"files/{owner.id}/",
        "errors": np.nan_to_num([preview.error for preview in owner.previews]).tolist(),
        "count": owner.previews[-1].steps,
    }
