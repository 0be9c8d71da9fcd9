"""The stages that give each texel its material: from the pictures, from copies of them, and from a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from texbender.assets.mesh import Mesh
from texbender.devices import resolve_device
from texbender.models.trellis import TextureModel
from texbender.progress import Progress
from texbender.recovery.aligner import Aligner
from texbender.recovery.alignment import Alignment
from texbender.recovery.evidence import Evidence
from texbender.recovery.observation import Seen
from texbender.renderers.visibility import visibility_for
from texbender.texturing.bake import Canvas
from texbender.texturing.fill import Projection
from texbender.texturing.generation import Generation, Preview, generate
from texbender.texturing.merging import merged
from texbender.texturing.options import TextureOptions
from texbender.texturing.planning import Plan, Request, announce, method_asked, plan_job, without_steering
from texbender.texturing.projection import Paint, project, read_pictures


@dataclass(frozen=True)
class Painting:
    paint: Paint
    seen: Seen
    report: dict[str, Any]  # this stage's entries


@dataclass(frozen=True)
class Painter:
    """The model and the method of one job."""

    options: TextureOptions
    plan: Plan | None  # None for projection
    device: torch.device
    on_step: Callable[[Preview], None] | None
    finish_loading: Callable[[], None]

    @classmethod
    def planned(
        cls, mesh: Mesh, options: TextureOptions, progress: Progress, on_step: Callable[[Preview], None] | None
    ) -> "Painter":
        """Settle what will paint `mesh`, and check that it fits. A model then loads while the job goes on."""
        model = options.model
        device = model.device if isinstance(model, TextureModel) else resolve_device(options.device)
        needs_model = options.alpha == "generate"
        request = Request(
            model, method_asked(options), options.adapter, options.resolution, options.dinov3, device, needs_model
        )
        plan = plan_job(request, mesh, progress)
        announce(plan, progress)
        if plan is None and not options.refine:
            progress.warn("--no-refine has no effect without a model: projection always uses the pictures' pixels.")
        return cls(options, plan, device, on_step, plan.model.start_loading() if plan else lambda: None)

    def paint(
        self, aligner: Aligner, alignments: Sequence[Alignment], evidence: Evidence, canvas: Canvas, progress: Progress
    ) -> Painting:
        """A material at each of `canvas`'s points."""
        options = self.options
        surface = aligner.surface
        with progress.stage("project"):
            seen = read_pictures(surface, canvas, evidence)
        with progress.stage("complete"):
            paint = project(surface, aligner.symmetries, canvas, evidence, seen, alignments[0], options.seed, progress)
        if self.plan is None:
            return Painting(paint, seen, {"model": None, "method": "project", "generation": None})
        plan = self.plan if evidence.observations else without_steering(self.plan, method_asked(options), progress)
        with progress.stage("encode"):
            self.finish_loading()
        reference = next((alignment for alignment in alignments if alignment.shows_mesh), alignments[0])
        drawer = visibility_for(surface.mesh.unit_vertices, surface.mesh.faces, self.device)
        projection = Projection(canvas, paint, seen)
        job = Generation(plan, surface, drawer, reference, evidence.observations, projection, options, self.on_step)
        generated = generate(job, progress)
        with progress.stage("correct"):
            paint = merged(projection, generated, surface, options)
        account = generated.account | {"visibility": drawer.name, "refined": options.refine}
        return Painting(paint, seen, {"model": plan.model.name, "method": plan.method, "generation": account})
