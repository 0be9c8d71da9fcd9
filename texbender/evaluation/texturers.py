"""Each way to texture an asset for evaluation. All end in frames from the same cameras."""

import json
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import trimesh

from texbender.arrays import to_bytes
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.assets.scene import flatten
from texbender.datasets.loading import Example
from texbender.devices import has_bfloat16
from texbender.errors import InputError
from texbender.evaluation.analysis import analysed
from texbender.evaluation.metrics import psnr
from texbender.evaluation.registration import registered
from texbender.evaluation.scores import measured_cost
from texbender.evaluation.settings import MethodSettings
from texbender.files import write_bytes
from texbender.flow.feedback import FeedbackKind
from texbender.flow.sampler import Descent, Step
from texbender.models import budget
from texbender.models.trellis import Condition, TextureModel, load_model
from texbender.renderers.asset import AssetRenderer
from texbender.renderers.camera import Camera
from texbender.renderers.rig import Rig
from texbender.renderers.view import Frame
from texbender.texturing.api import texture
from texbender.texturing.operator import PictureView, RenderOperator

_TEXTURE_SIZES = (512, 2048)  # the least and the most; between them, twice a view's side


@dataclass(frozen=True)
class Scene:
    """One asset before the cameras. The first camera's picture is what a method is given."""

    example: Example
    rig: Rig
    cameras: list[Camera]
    views: list[PictureView]
    truth: list[Frame]
    inputs: Path

    def write_inputs(self) -> None:
        """As any tool would get them."""
        mesh = self.example.mesh
        write_bytes(
            self.inputs / "mesh.glb", trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(file_type="glb")
        )
        write_bytes(self.inputs / "image.png", encode_png(to_bytes(self.truth[0].straight().cpu().numpy())))
        write_bytes(self.inputs / "camera.json", json.dumps(self.cameras[0].to_json()).encode())


@lru_cache(8)
def cached_model(
    name: str, adapter: Path | None, resolution: int, dinov3: Path | None, device: str, fastest: bool, _: str
) -> TextureModel:
    """Load a model once for many assets.

    Args:
        name: As for `load_model`.
        adapter: Its folder, if any.
        resolution: The data set's.
        dinov3: A local folder, if any.
        device: Where it runs.
        fastest: Compute in bfloat16 on a CPU that has it.
        _: Stands for the files' contents, since a cluster's workers outlive an evaluation.

    Returns:
        The model.
    """
    model = load_model(name, adapter=adapter, resolution=resolution, dinov3=dinov3, device=device)
    model.halves_on_cpu = fastest and has_bfloat16(model.device)
    return model


@dataclass(frozen=True)
class Made:
    """A method's result, and what is known of it without the reference."""

    frames: list[Frame]
    values: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)


def configured(model: TextureModel, method: MethodSettings) -> TextureModel:
    """Return `model`, loaded, with the steps and classifier-free guidance that `method` sets."""
    model.load()
    changes: dict[str, object] = {"steps": method.steps} if method.steps else {}
    if method.cfg is not None:
        changes |= {"guidance_strength": method.cfg, "guidance_interval": (0.0, 1.0)}
    return model.with_sampler(model.sampler.model_copy(update=changes))


def _descent(model: TextureModel, method: MethodSettings) -> Descent:
    usual = model.descent(method.method)
    rate = usual.rate if method.rate is None else method.rate
    return Descent(rate, (method.largest_move or usual.largest_move) if method.polyak else None)


def in_latent_space(scene: Scene, model: TextureModel, method: MethodSettings, seed: int) -> Made:
    """Texture an asset as the paper does: with the true camera and light, and no baking.

    Args:
        scene: The asset and its cameras.
        model: Configured for the method.
        method: How to steer.
        seed: Of the noise.

    Returns:
        The result, with the analysis if the method asks for it.
    """
    gradient = model.adapter.feedback if model.adapter and method.method == "feedback" else "clean"
    levels = [len(level) for level in scene.example.voxels.pyramid(model.decoder.config.halvings)]
    model.recompute(budget.Workload(model, levels, gradient).fit_into(budget.free_bytes(model.device)))
    return budget.retried_with_less(model, lambda: _sampled(scene, model, method, seed))


def _sampled(scene: Scene, model: TextureModel, method: MethodSettings, seed: int) -> Made:
    voxels = scene.example.voxels
    tokens, shape, _ = scene.example.latents
    condition = Condition(tokens, shape, model.encode_image(to_bytes(scene.truth[0].straight().cpu().numpy())))
    given = replace(scene.views[0], target=scene.truth[0].colour)
    operator = RenderOperator(model.decoder_for(voxels, [given.sampler]), [given])
    steering = model.steering(method.method, operator, method.w, method.t_thresh, _descent(model, method))
    steps: list[Step] = []
    with measured_cost(model.dit, model.device) as cost:
        attributes = model.decode(model.sample(condition, model.noise(tokens, seed), steering, steps.append), voxels)
    if not attributes.isfinite().all() or any(step.signal and step.signal.failed.any() for step in steps):
        raise InputError("The model or its render error gave values that are not finite.")
    frames = [view.render(attributes) for view in scene.views]
    if not method.analyse:
        return Made(frames, cost)
    values, curves = analysed(steps, operator, FeedbackKind("clean"), model.path(tokens).batch)
    return Made(frames, cost | values, curves)


def as_a_user_would(
    scene: Scene, model: TextureModel | None, method: MethodSettings, give_camera: bool, seed: int
) -> Made:
    """Texture an asset through `texture`, which recovers the light.

    Args:
        scene: The asset and its cameras. Its inputs must have been written.
        model: None for projection.
        method: How to steer.
        give_camera: Whether the camera is given, or must be recovered too.
        seed: The job's.

    Returns:
        The result.
    """
    assert method.method != "files"
    with measured_cost(model.dit if model else None, scene.example.device) as cost:
        result = texture(
            scene.inputs / "mesh.glb",
            scene.inputs / "image.png",
            cameras=scene.cameras[0] if give_camera else None,
            model=model or "auto",
            method=method.method,
            feedback_weight=method.w if method.method == "feedback" else None,
            shortcut=method.t_thresh if method.t_thresh < 1 else None,
            refine=method.refine or model is None,
            seed=seed,
            texture_size=int(np.clip(2 * scene.cameras[0].width, *_TEXTURE_SIZES)),
            device=str(scene.example.device),
        )
    return Made(frames_of(scene, flatten(result.document)), cost)


def frames_of(scene: Scene, textured: Mesh) -> list[Frame]:
    """Return a frame of `textured` for each of the `scene`'s cameras. It may have been turned, scaled or moved."""

    def match(mesh: Mesh) -> float:
        frame = AssetRenderer(mesh, scene.rig, scene.example.device).frame(scene.cameras[0])
        return psnr(frame.colour.cpu().numpy(), scene.truth[0].colour.cpu().numpy())

    placed = registered(textured, scene.example.mesh, match)
    return list(map(AssetRenderer(placed, scene.rig, scene.example.device).frame, scene.cameras))
