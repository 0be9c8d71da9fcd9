"""The paper's protocol for texturing: fidelity on the given view, and plausibility on others."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from texbender.assets.loading import load_asset
from texbender.datasets.loading import Dataset, Example
from texbender.datasets.originals import load_original, original_files
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.evaluation import lpips, metrics, perceptual, texturers
from texbender.evaluation.analysis import ANALYSIS_LEGEND
from texbender.evaluation.registration import registered
from texbender.evaluation.report import Heading
from texbender.evaluation.scores import COST_LEGEND, REFERENCE, Scores, embedded, error_map, frechet_features, strip_of
from texbender.evaluation.settings import EvaluationSettings, MethodSettings
from texbender.jobs.done import contents_of
from texbender.models import bundled, hub
from texbender.models.trellis import TextureModel
from texbender.renderers.asset import AssetRenderer
from texbender.renderers.camera import Camera
from texbender.renderers.view import Frame

_ON_ONE_VIEW = {
    "masked_psnr": "PSNR over the object's pixels, in dB",
    "ssim": "SSIM",
    "lpips": "LPIPS-VGG (lower is better)",
    "clip": "Cosine of CLIP ViT-B/32 embeddings",
}
_LEGEND = {
    **{name: f"{text}, on the given view." for name, text in _ON_ONE_VIEW.items()},
    **{f"mv_{name}": f"{text}, on the other views." for name, text in _ON_ONE_VIEW.items()},
    "fid": "FID over the other views (lower is better).",
    "frechet_dinov2": "Fréchet distance on DINOv2-S features of the other views (lower is better). It is not FID.",
    **COST_LEGEND,
    **ANALYSIS_LEGEND,
}
_REFERENCES = {
    "source": "each source asset, with its own textures",
    "latent": "each asset's true latent, decoded, as in the paper",
}
_SHEET_VIEWS = 3
_PROTOCOL = 4  # raised whenever the same settings would score differently, so that stored scores are made anew
_LATENT_ONLY = {"rate", "largest_move", "polyak", "analyse"}
# The paper's cameras for the other views.
_CAMERA_SEED = 42
_SEEDS_AN_ASSET = 1000
_NEAREST = 2.5  # in the stored mesh's units
_DISTANCE_SPAN = 1.5
_LOWEST_DEGREES = -15
_ELEVATION_SPAN_DEGREES = 60
_FIELD_OF_VIEW_DEGREES = 40


def evaluation_camera(asset: int, view: int, size: int) -> Camera:
    """Return the paper's camera of this `size` for one `view` of one `asset`, both by number.

    It is in the frame of a data set's stored mesh. Its yaw of zero looks from behind.
    """
    generator = torch.Generator().manual_seed(_CAMERA_SEED + _SEEDS_AN_ASSET * asset + view)
    yaw, pitch, radius = (float(torch.rand(1, generator=generator)) for _ in range(3))
    distance = _NEAREST + _DISTANCE_SPAN * radius
    elevation = _LOWEST_DEGREES + _ELEVATION_SPAN_DEGREES * pitch
    return Camera.orbit(np.zeros(3), distance, 180 - 360 * yaw, elevation, _FIELD_OF_VIEW_DEGREES, size)


@dataclass(frozen=True)
class TextureBenchmark:
    """The assets, methods and metrics of one evaluation."""

    dataset: Dataset
    settings: EvaluationSettings
    unavailable: dict[perceptual.Learned, str]
    folder: Path
    device: str

    @cached_property
    def items(self) -> list[str]:
        """Also the names of their folders in inputs/, and of another tool's files."""
        rows = self.dataset.rows[: self.settings.count]
        names = [re.sub(r"[^\w-]+", "_", Path(row["file_identifier"]).stem)[:80] for row in rows]
        taken = [name.casefold() for name in names]
        return [
            n if n and taken.count(n.casefold()) == 1 else row["sha256"] for n, row in zip(names, rows, strict=True)
        ]

    @property
    def learned(self) -> list[perceptual.Learned]:
        """The learned metrics that were asked for and can run."""
        return [name for name in self.settings.metrics if name not in self.unavailable]

    @cached_property
    def reference(self) -> Literal["source", "latent"]:
        """What results are compared with. Only a latent model is held to the latent, since others can do better."""
        if self.settings.reference != "auto":
            return self.settings.reference
        methods = self.settings.methods.values()
        return "source" if any(m.method in ("files", "project") or m.refine for m in methods) else "latent"

    @property
    def heading(self) -> Heading:
        """What the report says around its figures."""
        shown = {
            "lpips": ["lpips", "mv_lpips"],
            "clip": ["clip", "mv_clip"],
            "fid": ["fid"],
            "dinov2": ["frechet_dinov2"],
        }
        return Heading(
            title=f"Texturing on {self.dataset.layout.root.name}",
            settings=self.settings.model_dump(mode="json", exclude={"methods"}, exclude_none=True),
            methods={n: m.model_dump(mode="json", exclude_defaults=True) for n, m in self.settings.methods.items()},
            baseline=self.settings.baseline or next(iter(self.settings.methods)),
            reference=_REFERENCES[self.reference],
            legend=_LEGEND,
            unavailable={column: reason for name, reason in self.unavailable.items() for column in shown[name]},
            sheet_columns=[
                "given view",
                "its error",
                *["other view", "its error"] * min(_SHEET_VIEWS, self.settings.views),
            ],
        )

    def fingerprint(self, method: str, item: int) -> str:
        """Return all that one `method`'s score on one `item` depends on, as text."""
        shared = self.settings.model_dump(mode="json", exclude={"methods", "baseline", "count", "metrics"})
        facts = [
            _PROTOCOL,
            contents_of(self.settings.dinov3),
            shared,
            self.learned,
            self.dataset.layout.manifest.model_dump(),
            item,
            self.dataset.rows[item]["sha256"],
        ]
        if own := self.settings.methods.get(method):
            facts += [own.model_dump(mode="json"), self._weights(own), contents_of(self._file(own, item))]
        return json.dumps(facts)

    def model_for(self, method: MethodSettings | None = None) -> TextureModel:
        """Return the model that `method` uses, or with None, the evaluation's own."""
        name = self._name(method)
        if method and method.method != "feedback" and not method.adapter:
            name = str(bundled.folder_of(name))  # by its folder, a bundled baseline comes without the feedback adapter
        return texturers.cached_model(
            name,
            method and method.adapter,
            self.dataset.layout.manifest.resolution,
            self.settings.dinov3,
            self.device,
            self.settings.precision == "fastest",
            repr(self._weights(method)),
        )

    def check(self) -> None:
        """Refuse what could not run, or would mislead, before any slow step."""
        if self.settings.model == "trellis2":
            hub.fetch_autoencoders()
        self.dataset.require(self.model_for())
        for name, method in self.settings.methods.items():
            if method.folder and not any((method.folder / f"{item}.glb").exists() for item in self.items):
                raise InputError(f"{method.folder} has no file named after an asset, such as {self.items[0]}.glb.")
            if method.method != "files":
                self._check_method(name, method)
        if self.reference == "source":
            original_files(self.dataset.layout, self.dataset.rows[: self.settings.count])

    def _check_method(self, name: str, method: MethodSettings) -> None:
        model = self.model_for(method)
        if method.method == "feedback" and not (model.adapter and model.adapter.feedback):
            raise InputError(f"{name} needs an adapter that was trained with feedback.")
        if self.goes_through_texture(method):
            if given := _LATENT_ONLY & method.model_dump(exclude_defaults=True).keys():
                raise InputError(f"{name} runs as `texbender texture` does, which has no setting {min(given)}.")
            return
        self.dataset.require(model)
        adapter = model.adapter
        if adapter and adapter.needs_its_rig and adapter.rig != self.dataset.rig.digest and not method.other_rig:
            raise InputError(
                f"The adapter of {name} was trained under another rig than {self.dataset.layout.root} has. Build the "
                "set with the training set's rig.toml, or give the method `other_rig = true` in a config."
            )

    def goes_through_texture(self, method: MethodSettings) -> bool:
        """Return whether `method` runs as a user's job does, and not in latent space alone."""
        if method.method in ("project", "files"):
            return method.method == "project"
        return self.settings.cameras == "recovered" or method.refine or self.model_for(method).needs_projection

    def _weights(self, method: MethodSettings | None) -> list[str | None]:
        return contents_of(bundled.folder_of(self._name(method)), method.adapter if method else None)

    def _name(self, method: MethodSettings | None) -> str:
        name = (method and method.model) or self.settings.model
        assert name is not None
        return self.dataset.model_named(name)

    def _file(self, method: MethodSettings, item: int) -> Path | None:
        return method.folder and method.folder / f"{self.items[item]}.glb"

    @torch.no_grad()
    def _scene(self, item: int) -> texturers.Scene:
        example = Example(self.dataset.layout, self.dataset.rows[item]["sha256"], resolve_device(self.device))
        given = example.cameras[int(example.sha256[:8], 16) % len(example.cameras)]
        size = self.settings.size or given.width
        rig = self.dataset.rig
        cameras = [given.resized(size, size), *(evaluation_camera(item, n, size) for n in range(self.settings.views))]
        views = [example.seen_through(camera, rig) for camera in cameras]
        if self.reference == "source":
            original = registered(load_original(self.dataset.layout, self.dataset.rows[item]), example.mesh)
            truth = list(map(AssetRenderer(original, rig, example.device).frame, cameras))
        else:
            attributes = self.model_for().decoder(example.latents[2], example.voxels)
            truth = [view.render(attributes) for view in views]
        return texturers.Scene(example, rig, cameras, views, truth, self.folder / "inputs" / self.items[item])

    def scorer(self, item: int) -> Callable[[str], Scores]:
        """Render one `item`'s truth, and return a function that scores a method on it, by name."""
        scene = self._scene(item)
        scene.write_inputs()
        judge = _Judge(scene.truth, self.learned, self.settings.lpips_views, scene.example.device)

        @torch.no_grad()
        def score(name: str) -> Scores:
            if name == REFERENCE:
                return judge.scores(texturers.Made(scene.truth), is_reference=True)
            method = self.settings.methods[name]
            seed = self.settings.seed + item
            if path := self._file(method, item):
                return judge.scores(texturers.Made(texturers.frames_of(scene, load_asset(path).mesh)))
            model = None if method.method == "project" else texturers.configured(self.model_for(method), method)
            if model and not self.goes_through_texture(method):
                return judge.scores(texturers.in_latent_space(scene, model, method, seed))
            return judge.scores(texturers.as_a_user_would(scene, model, method, self.settings.cameras == "true", seed))

        return score


class _Judge:
    def __init__(
        self, truth: list[Frame], learned: list[perceptual.Learned], lpips_views: int | None, device: torch.device
    ) -> None:
        self.truth = [frame.colour.cpu().numpy() for frame in truth]
        self.learned = learned
        self.device = device
        self.lpips_count = 1 + (lpips_views or len(truth))
        self.lpips = lpips.References(self.truth[: self.lpips_count], device) if "lpips" in learned else None
        self.clip = embedded("clip", self.truth, device) if "clip" in learned else None

    def scores(self, result: texturers.Made, is_reference: bool = False) -> Scores:
        frames = result.frames
        pictures = [frame.colour.cpu().numpy() for frame in frames]
        if not np.isfinite(pictures).all():
            raise InputError("A render has values that are not finite.")
        pairs = list(zip(self.truth, pictures, strict=True))
        strip = strip_of([tile for true, made in pairs[: 1 + _SHEET_VIEWS] for tile in (made, error_map(made, true))])
        features = frechet_features(pictures[1:], self.learned, self.device)
        if is_reference:
            return Scores({}, features, strip)
        alphas = [frame.alpha.cpu().numpy() for frame in frames]
        by_view = {
            "masked_psnr": [metrics.masked_psnr(*pair, alpha) for pair, alpha in zip(pairs, alphas, strict=True)],
            "ssim": [metrics.ssim(*pair) for pair in pairs],
        }
        if self.lpips:
            by_view["lpips"] = self.lpips.distances(pictures[: self.lpips_count])
        if self.clip is not None:
            by_view["clip"] = (embedded("clip", pictures, self.device) * self.clip).sum(1).tolist()
        values = {name: column[0] for name, column in by_view.items()}
        values |= {f"mv_{name}": float(np.mean(column[1:])) for name, column in by_view.items()}
        return Scores(values | result.values, features, strip, curves=result.curves)
