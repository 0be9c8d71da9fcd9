"""The part of painting that a model does: it is planned and loaded early, and then paints over the projection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from texbender.alignment.view import View
from texbender.assets.mesh import Mesh
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.progress import Progress
from texbender.renderers.visibility import visibility_for
from texbender.texturing.fill import Projection
from texbender.texturing.generation import Generation, generate
from texbender.texturing.merging import merged
from texbender.texturing.methods import method_asked
from texbender.texturing.options import TextureOptions
from texbender.texturing.planning import Plan, announce, plan_job, without_steering
from texbender.texturing.preview import Preview
from texbender.texturing.projection import Paint


@dataclass(frozen=True)
class ModelPainter:
    """A model that fits the job, and is loading in the background."""

    options: TextureOptions
    plan: Plan
    on_step: Callable[[Preview], None] | None
    finish_loading: Callable[[], None]

    @classmethod
    def planned(
        cls, mesh: Mesh, options: TextureOptions, progress: Progress, on_step: Callable[[Preview], None] | None
    ) -> "ModelPainter | None":
        """Choose the model and the method, check that they fit, and start loading.

        Args:
            mesh: What will be painted.
            options: The job's choices.
            progress: Told of the choice, and of any doubts about it.
            on_step: Shown the model's guess at each sampling step.

        Returns:
            The painter, or None where the options leave the choice open and no model suits.
        """
        plan = plan_job(options, mesh, progress)
        if plan is None:
            return None
        announce(plan, progress)
        return cls(options, plan, on_step, plan.model.start_loading())

    def paint_over(
        self,
        projection: Projection,
        surface: Surface,
        views: Sequence[View],
        evidence: Evidence,
        progress: Progress,
    ) -> tuple[Paint, dict[str, Any]]:
        """Generate a material, and put it under what the pictures and their copies show.

        Args:
            projection: The texels as the pictures and their copies paint them.
            surface: The mesh, ready for rays.
            views: Every picture. The model is shown the first that shows the mesh.
            evidence: The pictures that steer, each with its light.
            progress: Times the stages.

        Returns:
            Each texel's material, and this stage's entries in the report.
        """
        plan = self.plan
        if not evidence.observations:
            plan = without_steering(plan, method_asked(self.options), progress)
        with progress.stage("encode"):
            self.finish_loading()
        visibility = visibility_for(surface.mesh.unit_vertices, surface.mesh.faces, plan.model.device)
        job = Generation(
            plan=plan,
            surface=surface,
            visibility=visibility,
            reference=next((view for view in views if view.shows_mesh), views[0]),
            observations=evidence.observations,
            projection=projection,
            options=self.options,
            on_step=self.on_step,
        )
        generated = generate(job, progress)
        with progress.stage("correct"):
            paint = merged(projection, generated, surface, self.options)
        account = generated.account | {"visibility": visibility.name, "refined": self.options.refine}
        return paint, {"model": plan.model.name, "method": plan.method, "generation": account}
